//! The index of live jobs. An entry is locked by its wrapper before it becomes visible, and is
//! removed last. So a held lock means that the job is alive, and a free one that it needs a repair.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Store;
use crate::error::Result;
use crate::job::{Account, Millis, Name};
use crate::sys::process_tree::{ProcessTree, Root};
use crate::sys::{crash, files, lock};

/// The first line of an entry: what others need without reading the record.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub parent: Option<String>,
    pub ancestors: Vec<Name>,
    /// The value of the variable that marks the job's processes.
    pub mark: String,
    /// The file that they have open, where the variable is not enough.
    pub token: Option<PathBuf>,
    pub kill_grace: Duration,
    pub lineage: Lineage,
    /// The session file that the job's agent writes.
    pub session: Option<PathBuf>,
    pub cwd: PathBuf,
    pub on_finish: Option<String>,
    pub on_attention: Option<String>,
    /// The pid and start time of the newest worker process, from the entry's last line.
    #[serde(skip)]
    pub worker: Option<(u32, Millis)>,
}

/// What a job passes down to the jobs that it starts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// How many agents there are among the job and those above it.
    pub depth: u32,
    /// The lowest `max_depth` that any of those agents was started with.
    pub max_depth: Option<u32>,
    /// Whether a model, and not a person, started it or one above it.
    pub by_model: bool,
    /// The agents that the nearest of them may start, if not all.
    pub spawns: Option<Vec<String>>,
    /// The mark of the `bash` call that started the topmost of them. That call may become a job.
    pub call: Option<String>,
    /// The budgets of the jobs above it and then its own.
    pub accounts: Vec<Account>,
}

impl Lineage {
    pub fn may_start_agents(&self, max_depth: u32) -> bool {
        self.depth < self.max_depth.unwrap_or(u32::MAX).min(max_depth)
    }

    pub fn may_start(&self, agent: &str) -> bool {
        let covers = |name: &String| name == "*" || name.eq_ignore_ascii_case(agent);
        self.spawns.as_ref().is_none_or(|names| names.iter().any(covers))
    }
}

/// The wrapper's hold on its entry. The job is alive until this is dropped.
pub struct Liveness(File);

impl Liveness {
    pub fn note_worker(&self, pid: u32, started_at: Millis) -> io::Result<()> {
        (&self.0).write_all(format!("[{pid},{started_at}]\n").as_bytes())
    }
}

impl Store {
    fn entry_path(&self, name: &Name) -> PathBuf {
        self.live_dir().join(name.as_str())
    }

    pub fn enter(&self, name: &Name, entry: &Entry) -> Result<Liveness> {
        let path = self.entry_path(name);
        let create = || {
            let mut draft = files::draft(&path)?;
            draft.as_file().lock()?;
            draft.write_all(format!("{}\n", serde_json::to_string(entry)?).as_bytes())?;
            crash::point();
            Ok(Liveness(draft.persist(&path)?))
        };
        create().map_err(self.cannot("register the job"))
    }

    pub fn leave(&self, name: &Name) {
        files::discard(&self.doorbell_path(name));
        files::discard(&self.turn_path(name));
        crash::point();
        files::discard(&self.entry_path(name));
    }

    /// Removes the entries of a list's items, once the processes with its mark have been stopped.
    pub fn leave_items(&self, list: &Name, mark: &str) {
        let names = self.live_names().unwrap_or_default().into_iter();
        names
            .filter(|name| name != list && name.as_str().starts_with(list.as_str()))
            .filter(|name| self.entry(name).is_some_and(|entry| entry.mark == mark))
            .for_each(|item| self.leave(&item));
    }

    pub fn entry(&self, name: &Name) -> Option<Entry> {
        let text = fs::read_to_string(self.entry_path(name)).ok()?;
        let mut lines = text.lines();
        let entry = serde_json::from_str(lines.next()?).ok()?;
        Some(Entry {
            worker: lines.last().and_then(|line| serde_json::from_str(line).ok()),
            ..entry
        })
    }

    pub fn has_entry(&self, name: &Name) -> bool {
        self.entry_path(name).exists()
    }

    pub fn is_alive(&self, name: &Name) -> Result<bool> {
        lock::is_held(&self.entry_path(name)).map_err(self.cannot("test a job's lock"))
    }

    pub fn live_names(&self) -> Result<Vec<Name>> {
        let files = files::names_in(&self.live_dir()).map_err(self.cannot("list the live jobs"))?;
        Ok(files.iter().filter_map(|file| Name::parse(file)).collect())
    }

    /// The live jobs whose entries pass a test.
    pub fn live_where(&self, test: impl Fn(&Entry) -> bool) -> Result<Vec<Name>> {
        let mut names = self.live_names()?;
        names.retain(|name| self.entry(name).is_some_and(|entry| test(&entry)));
        Ok(names)
    }
}

impl Entry {
    /// The job's processes, as they can be found from outside its wrapper.
    pub fn processes(&self) -> ProcessTree {
        let root = self.worker.map(|(pid, started_at)| Root::Worker { pid, started_at });
        ProcessTree { mark: self.mark.clone(), token: self.token.clone(), root }
    }
}
