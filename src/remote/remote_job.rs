//! A job that another machine has sent: starting it only once, finding it again, and cleaning up
//! after it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::check;
use crate::control::plan::{Draft, machine};
use crate::control::{Caller, launch};
use crate::error::{Context, Error, OrLog, Result};
use crate::job::machine::Resumed;
use crate::job::{Kind, MemberState, Name, Plan, Session};
use crate::settings::Settings;
use crate::store::{SlugScope, Store};
use crate::sys::lock::Lock;
use crate::sys::{self, blocking, files, login};
use crate::worker::machine::messages::{LaunchOrder, owner};
use crate::worktree::transfer::remote_trees::{self, Contents, RemoteTrees};
use crate::worktree::transfer::{self, FILES, Project};

/// How long a launch may go on after its link has ended.
pub const LAUNCH_TIMEOUT: Duration = Duration::from_secs(1800);

const AGENT: &str = "SSH_AUTH_SOCK";

/// It is written before the launch and again after it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RemoteJob {
    job: Option<Name>,
    /// The working tree that it has taken, and what is in that.
    pub top: Option<PathBuf>,
    pub contents: Contents,
    /// The files that were sent along or that `--fetch` matched, as they were before it began.
    earlier_files: BTreeMap<PathBuf, Stamp>,
    /// Set once the sender has been told that the job never ran, so that a late launch cannot start
    /// it.
    is_closed: bool,
}

/// Identifies a version of a file. It changes with any write, whatever the clock does.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp(u64, u64, i64, i64);

pub struct Launch {
    pub order: LaunchOrder,
    pub env: BTreeMap<String, String>,
    pub members: Vec<MemberState>,
    pub project: Option<Project>,
    /// The folder with its shipment.
    pub arrived: TempDir,
}

fn path(store: &Store, origin: &str, job: &Name) -> PathBuf {
    store.remote_jobs_dir(origin).join(job.as_str())
}

/// The job's way to a forwarded ssh agent. Each link has its own socket, and points this at it.
fn agent_link(owner: &str) -> PathBuf {
    files::cache_dir().join("agents").join(files::key(owner))
}

fn point_at_agent(owner: &str) -> Option<PathBuf> {
    let socket = sys::env(AGENT)?;
    let link = agent_link(owner);
    files::discard(&link);
    files::with_dir(&link, || symlink(&socket, &link)).or_log("link to the ssh agent")?;
    Some(link)
}

/// Of the files below `dir` that match, and of the `extras`.
fn stamps(dir: &Path, globs: &[String], extras: &[PathBuf]) -> Result<BTreeMap<PathBuf, Stamp>> {
    let stamped = |path: PathBuf| {
        let file = path.metadata().ok()?;
        Some((path, Stamp(file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
    };
    let matching = transfer::matching(dir, globs)?.into_iter().map(|path| dir.join(path));
    Ok(matching.chain(extras.iter().cloned()).filter_map(stamped).collect())
}

impl RemoteJob {
    /// The job may have started although its launcher did not live to note that.
    async fn open(store: &Store, order: &LaunchOrder) -> Result<(Lock, Self)> {
        let owner = order.owner();
        let lock = Lock::acquire(store.lock_path(&["guest", &owner]));
        let lock = lock.await.map_err(store.cannot("take a lock"))?;
        let mut this: Self =
            files::read_json(&path(store, &order.origin, &order.job)).unwrap_or_default();
        // A loop that must mend its work is sent again, and goes on from the job that it was.
        let is_current = |job: &Name| order.resumes.as_ref().is_none_or(|it| it.job != *job);
        let newest = || Some(store.newest(SlugScope::Parent(&owner), order.job.slug())?.name);
        this.job = this.job.filter(is_current).or_else(newest).filter(is_current);
        Ok((lock, this))
    }

    fn save(&self, store: &Store, origin: &str, job: &Name) -> Result<()> {
        let json = serde_json::to_vec(self).cannot("encode a remote job")?;
        files::replace(&path(store, origin, job), &json).map_err(store.cannot("note a remote job"))
    }

    pub async fn launch(caller: &Caller, launch: Launch) -> Result<()> {
        let Launch { order, env, members, project, arrived } = launch;
        let store = &caller.store;
        let (_alone, mut this) = Self::open(store, &order).await?;
        if this.job.is_some() || this.is_closed {
            return Ok(());
        }
        let owner = order.owner();
        let LaunchOrder { origin, job, plan, code, resumes, budget, by_model, age_ms, .. } = order;
        let mut plan = plan.into_plan();
        let fetch = plan.on.clone().unwrap_or_default().fetch;
        let is_persons = check::named_directory(&plan)?.is_some();
        let start = project.as_ref().map(|project| project.start.clone());
        let (from, to) = match code.zip(project) {
            Some((code, project)) => {
                let trees = RemoteTrees::of(&origin, &project);
                let dir = arrived.path().to_owned();
                let top = this.take_tree(trees, &owner, project, dir, resumes.as_ref()).await?;
                (code.checkout, top)
            }
            None => {
                let earlier = resumes.as_ref().map(|it| it.cwd.clone());
                let dir = check::named_directory(&plan)?.or(earlier);
                (plan.dir.clone(), dir.unwrap_or(remote_trees::fresh_folder(&origin, job.as_str())))
            }
        };
        this.save(store, &origin, &job)?;

        let agent = point_at_agent(&owner).map(|link| (AGENT.to_owned(), Some(link.into())));
        let env = env.into_iter().map(|(name, value)| (name, Some(value.into())));
        let inheritance = Some(login::inheritance()?.with(agent).with(env));
        let caller =
            Caller { parent: Some(owner), is_model: by_model, inheritance, ..caller.clone() };
        let settings = Settings {
            notify: true,
            on_finish: None,
            on_attention: None,
            ..caller.settings(Path::new("/"))?
        };
        let left = |timeout: Duration| {
            timeout.saturating_sub(Duration::from_millis(age_ms)).max(Duration::from_millis(1))
        };
        plan.timeout = plan.timeout.map(left);
        plan.slug = job.slug().into();
        plan.kind.limit(budget);
        let mut plan = machine::fit(&caller, &settings, plan, &from, &to)?;
        fs::create_dir_all(&plan.dir).cannot("create the job's directory")?;
        plan.dir = files::resolve(&plan.dir);

        let dir = plan.dir.clone();
        let add_files = move || {
            let sent = arrived.path().join(FILES);
            let mut all = transfer::all_files(&sent)?.into_iter();
            if let Some(taken) = all.find(|path| is_persons && dir.join(path).exists()) {
                let taken = dir.join(taken);
                return Err(Error::refused(format!("--send would overwrite {}", taken.display())));
            }
            let extras: Vec<_> =
                transfer::move_in(&sent, &dir)?.iter().map(|it| dir.join(it)).collect();
            stamps(&dir, &fetch, &extras).map(|stamps| (extras, stamps))
        };
        (this.contents.extras, this.earlier_files) = blocking::run(add_files).await?;
        this.save(store, &origin, &job)?;

        // The sender has decided who may use which machine.
        let settings = Settings {
            machines: plan.on.iter().map(|on| (on.name.clone(), Default::default())).collect(),
            ..settings
        };
        let draft = Draft { members, ..going_on(plan, resumes, start) };
        this.job = Some(launch::launch_with(&caller, settings, draft).await?.record.name);
        this.save(store, &origin, &job)
    }

    async fn take_tree(
        &mut self,
        trees: RemoteTrees,
        owner: &str,
        project: Project,
        arrived: PathBuf,
        resumes: Option<&Resumed>,
    ) -> Result<PathBuf> {
        let earlier = resumes.and_then(|it| trees.around(&it.cwd));
        let take = {
            let owner = owner.to_owned();
            let earlier = earlier.clone();
            move || trees.take(&owner, &project, &arrived, earlier)
        };
        let (top, contents) = blocking::run(take).await?;
        if let Some(earlier) = earlier
            && earlier != top
            && resumes.is_some_and(|it| it.session.is_some())
        {
            remote_trees::release(&top, owner);
            let holder = remote_trees::other_holder(&earlier, owner);
            return Err(check::tree_in_use(holder.as_deref().unwrap_or("another")));
        }
        self.contents = contents;
        Ok(self.top.insert(top).clone())
    }

    /// Whether the job was sent to another login node, so that this one cannot tell how it is.
    /// A machine may also have been renamed, and then still has the job on its own disk.
    pub fn is_on_other_node(store: &Store, order: &LaunchOrder) -> bool {
        let is_known = path(store, &order.origin, &order.job).exists();
        order.login_node.as_ref().is_some_and(|node| *node != sys::node_name())
            && (!is_known || files::is_on_network(store.root()))
    }

    /// Returns `None` if the job has not been launched, and then makes sure that it never is.
    pub async fn find(store: &Store, order: &LaunchOrder) -> Result<Option<(Self, Name)>> {
        let (_alone, mut this) = Self::open(store, order).await?;
        let Some(job) = this.job.clone() else {
            this.is_closed = true;
            return this.save(store, &order.origin, &order.job).map(|()| None);
        };
        point_at_agent(&order.owner());
        Ok(Some((this, job)))
    }

    /// The files that it has written, of those that match below its directory or were sent along.
    pub fn own_files(&self, dir: &Path, globs: &[String]) -> Result<Vec<PathBuf>> {
        let mut now = stamps(dir, globs, &self.contents.extras)?;
        now.retain(|path, stamp| self.earlier_files.get(path) != Some(stamp));
        Ok(now.into_keys().collect())
    }

    pub fn release(store: &Store, origin: &str, job: &Name) -> Result<()> {
        let path = path(store, origin, job);
        let owner = owner(origin, job);
        let this: Self = files::read_json(&path).unwrap_or_default();
        store.pending_ids(&owner)?.iter().try_for_each(|id| store.ack(&owner, id))?;
        this.contents.extras.iter().for_each(|file| files::discard(file));
        match &this.top {
            Some(top) => remote_trees::release(top, &owner),
            // Only if it is empty, since what the job has left there may be its only result.
            None => _ = fs::remove_dir(remote_trees::fresh_folder(origin, job.as_str())),
        }
        files::discard(&agent_link(&owner));
        files::discard(&path);
        Ok(())
    }
}

/// Points the plan at the conversation or the loop that it goes on from here. `start` is the commit
/// that its work is measured against.
fn going_on(mut plan: Plan, resumes: Option<Resumed>, start: Option<String>) -> Draft {
    let earlier = resumes.as_ref().map(|it| it.job.clone());
    let mut session = None;
    match &mut plan.kind {
        Kind::Agent(agent) => {
            session = resumes.and_then(|it| it.session).map(|file| Session { file, start: 0 });
            agent.task.resumes = if session.is_some() { earlier } else { None };
        }
        Kind::Loop(own) => {
            own.resumes = earlier;
            own.message = resumes.and_then(|it| it.message).or(own.message.take());
            own.base = start;
        }
        _ => {}
    }
    let mut draft = Draft::from(plan);
    draft.workspace.session = session;
    draft
}
