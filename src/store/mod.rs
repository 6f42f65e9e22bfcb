//! The state directory. This file is its map; `docs/state.md` describes the formats.

mod accounts;
mod check_trees;
mod history;
pub mod launches;
pub mod live;
pub mod log;
mod members;
mod newest;
mod outbox;
mod parents;
mod records;
mod reruns;
mod sweep;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use history::Step;
pub use newest::SlugScope;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::job::Name;
use crate::sys::{files, pi};

/// How soon a write that must not be lost is tried again, as on a full disk.
pub const WRITE_RETRY: Duration = Duration::from_secs(1);

/// Tries a write again for as long as the disk is full.
pub async fn with_room<T, F: Future<Output = Result<T>>>(
    mut write: impl FnMut() -> F,
) -> Result<T> {
    loop {
        match write().await {
            Err(error) if error.is_disk_full() => tracing::warn!("{error}; trying again"),
            written => return written,
        }
        tokio::time::sleep(WRITE_RETRY).await;
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Store {
    root: PathBuf,
    /// Set if pi's directory is not the parent of the state directory.
    agent_dir: Option<PathBuf>,
}

impl Store {
    pub fn new(agent_dir: &Path) -> Self {
        Self { root: agent_dir.join("bg-tasks"), agent_dir: None }
    }

    pub fn at(root: PathBuf, agent_dir: &Path) -> Self {
        Self { root, agent_dir: Some(agent_dir.into()) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn agent_dir(&self) -> &Path {
        self.agent_dir.as_deref().or(self.root.parent()).unwrap_or(&self.root)
    }

    pub fn record_path(&self, name: &Name) -> PathBuf {
        self.root.join(format!("{name}.json"))
    }

    pub fn log_path(&self, name: &Name) -> PathBuf {
        self.root.join(format!("{name}.log"))
    }

    /// A job's further files, which expire with its record.
    pub fn job_dir(&self, name: &Name) -> PathBuf {
        self.root.join("jobs").join(name.as_str())
    }

    pub fn inbox_path(&self, name: &Name) -> PathBuf {
        self.job_dir(name).join("inbox.jsonl")
    }

    /// Workers' conversations, which do not expire.
    pub fn session_path(&self, id: &str) -> PathBuf {
        self.root.join("sessions").join(format!("{id}.jsonl"))
    }

    /// Files that workers load or run, shared among all jobs.
    pub fn kit_dir(&self) -> PathBuf {
        self.root.join("kit")
    }

    pub fn queue_path(&self) -> PathBuf {
        self.root.join("slots/pools.json")
    }

    /// What running jobs are waiting for.
    pub fn waits_dir(&self) -> PathBuf {
        self.root.join("waits")
    }

    /// What is known of the jobs that another state directory has sent here.
    pub fn remote_jobs_dir(&self, origin: &str) -> PathBuf {
        self.root.join("guests").join(files::key(origin))
    }

    /// The sockets of the links to other machines, and why each has last failed.
    pub fn links_dir(&self) -> PathBuf {
        self.root.join("links")
    }

    pub fn squeue_path(&self, cluster: &str) -> PathBuf {
        self.root.join("slurm").join(files::key(cluster))
    }

    /// An id that is unique to this state directory.
    pub fn id(&self) -> io::Result<String> {
        let link = self.root.join("id");
        // If several processes create it at once, one wins and all of them read its id.
        _ = files::with_dir(&link, || std::os::unix::fs::symlink(pi::session::new_id(), &link));
        Ok(files::key(&link.read_link()?.to_string_lossy()))
    }

    pub fn live_dir(&self) -> PathBuf {
        self.root.join("live")
    }

    fn sockets_dir(&self) -> PathBuf {
        self.root.join("sockets")
    }

    pub fn doorbell_path(&self, name: &Name) -> PathBuf {
        self.sockets_dir().join(name.as_str())
    }

    /// Where a job that waits for a pool is woken.
    pub fn turn_path(&self, name: &Name) -> PathBuf {
        self.sockets_dir().join(format!("{name}.turn"))
    }

    /// Where a launcher waits for its wrapper. It is on the wrapper's command line, where the job's
    /// own name could be matched by the job's `pkill -f`.
    pub fn handover_path(&self, name: &Name) -> PathBuf {
        self.sockets_dir().join(format!("{}.new", files::key(name.as_str())))
    }

    /// Where the hook that is to wake a conversation listens.
    pub fn waker_path(&self, parent: &str) -> PathBuf {
        self.root.join("hosts").join(files::key(parent))
    }

    /// Names the conversation that a host's tool call is from.
    pub fn call_path(&self, call: &str) -> PathBuf {
        self.waker_path(call).with_extension("call")
    }

    /// Where that hook notes the conversation's directory.
    pub fn call_directory_path(&self, call: &str) -> PathBuf {
        self.waker_path(call).with_extension("dir")
    }

    fn launches_dir(&self) -> PathBuf {
        self.root.join("launches")
    }

    pub fn diagnostics_path(&self) -> PathBuf {
        self.root.join("debug.log")
    }

    fn outboxes_dir(&self) -> PathBuf {
        self.root.join("outbox")
    }

    pub fn outbox_dir(&self, parent: &str) -> PathBuf {
        self.outboxes_dir().join(files::key(parent))
    }

    fn acked_dir(&self) -> PathBuf {
        self.root.join("acked")
    }

    fn newest_dir(&self) -> PathBuf {
        self.root.join("newest")
    }

    fn locks_dir(&self) -> PathBuf {
        self.root.join("locks")
    }

    /// A lock file for any purpose that the words name.
    pub fn lock_path(&self, purpose: &[&str]) -> PathBuf {
        self.locks_dir().join(files::key(&purpose.join("\0")))
    }

    /// How long ago someone first asked for this lock.
    pub fn lock_age(&self, purpose: &[&str]) -> Duration {
        let created = self.lock_path(purpose).metadata().and_then(|file| file.modified());
        created.ok().and_then(|at| at.elapsed().ok()).unwrap_or_default()
    }

    /// For `map_err`: "cannot `action` in the state directory".
    pub fn cannot<'a>(&'a self, action: &'a str) -> impl Fn(io::Error) -> Error + 'a {
        move |cause| {
            Error::failed(format!("cannot {action} in {}", self.root.display()))
                .because(cause)
                .hint(format!(
                    "make it a writable directory with free space, or move it with PI_BG_STATE_DIR or {}",
                    pi::AGENT_DIR
                ))
        }
    }
}
