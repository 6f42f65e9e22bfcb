//! Prepares a job's worktree and its agent's session. A launch that fails leaves neither behind,
//! and neither is taken from a live job.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{repair, wait};
use crate::error::{Context, Error, OrLog, Result};
use crate::job::{Name, Plan, Record, Session, Workspace, Worktree};
use crate::settings::Settings;
use crate::store::Store;
use crate::store::launches::Launch;
use crate::store::live::Entry;
use crate::sys::lock::{self, Lock};
use crate::sys::pi::session;
use crate::sys::{blocking, files};
use crate::worktree::{self, Made, Work};

/// What a launch has made so far.
#[derive(Default)]
pub struct Prepared {
    /// Set while there is a worktree that a failed launch must remove.
    pub launch: Option<Arc<Launch>>,
    session: Option<PathBuf>,
    /// Held until the job is in the live index, where the next resume finds it.
    _resuming: Option<Lock>,
}

type WorktreeStep = fn(&mut Worktree, &str, &Settings, worktree::Note) -> Result<PathBuf>;

impl Prepared {
    /// Places or makes a worktree, so that it is taken back if this process dies. Returns the job's
    /// directory in it.
    pub async fn worktree(
        &mut self,
        store: &Store,
        step: WorktreeStep,
        tree: &mut Worktree,
        slug: &str,
        settings: &Settings,
    ) -> Result<PathBuf> {
        let launch = Arc::clone(self.launch.insert(store.begin_launch()?.into()));
        let mut own = tree.clone();
        let slug = slug.to_owned();
        let settings = settings.clone();
        let make = move || {
            let processes = launch.processes.clone();
            blocking::mark_children(move |command| processes.enrol(command));
            let mut note = |tree: &Worktree, made: &Made| {
                launch.note(&(tree, made)).cannot("note the worktree")
            };
            step(&mut own, &slug, &settings, &mut note).map(|dir| (dir, own))
        };
        let (dir, made) = blocking::run(make).await?;
        *tree = made;
        Ok(dir)
    }

    /// Hands everything over to the job, so that nothing is cleaned up here.
    pub fn hand_over(mut self) {
        self.session = None;
    }

    /// Cleans up after a failed launch. If this process dies first, the next one that looks at the
    /// jobs does it.
    pub async fn take_back(self, store: &Store) {
        let has_worktree = self.launch.is_some();
        drop(self);
        if has_worktree {
            repair::abandoned_launches(store).await;
        }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        if let Some(file) = &self.session {
            files::discard(file);
        }
    }
}

pub async fn prepare(
    store: &Store,
    plan: &Plan,
    workspace: &mut Workspace,
    settings: &Settings,
    prepared: &mut Prepared,
) -> Result<()> {
    if let Some(session) = &workspace.session {
        let lock = Lock::acquire(store.lock_path(&["session", &session.file.to_string_lossy()]));
        prepared._resuming = Some(lock.await.map_err(store.cannot("take a lock"))?);
        check_unused(store, session).await?;
    }
    if let Some(tree) = &mut workspace.worktree {
        if !tree.branch.is_empty() {
            check_idle(store, tree, None).await?;
        }
        // A job that waits for others is to get their work, so its worktree is made when it starts.
        let is_for_later = plan.awaited().next().is_some() && !worktree::exists(tree);
        let step = if is_for_later { worktree::place } else { worktree::ready };
        workspace.cwd = prepared.worktree(store, step, tree, &plan.slug, settings).await?;
    }
    if plan.on.is_none()
        && let Some(agent) = plan.kind.agent()
    {
        let file = match workspace.session.take() {
            Some(resumed) => resumed.file,
            None => {
                let file = prepared.session.insert(store.session_path(&session::new_id()));
                if let Some(fork) = &agent.task.fork {
                    session::fork(fork, file, &workspace.cwd)?;
                }
                file.clone()
            }
        };
        workspace.session =
            Some(Session { start: file.metadata().map_or(0, |file| file.len()), file });
    }
    Ok(())
}

/// pi does not lock its sessions, and two writers would tangle one.
pub async fn check_unused(store: &Store, session: &Session) -> Result<()> {
    if lock::is_held(&takeover_lock(store, session)).unwrap_or(false) {
        return Err(taken_over());
    }
    check_no_job_in(store, session).await
}

/// Held while a person has the conversation open.
pub fn takeover_lock(store: &Store, session: &Session) -> PathBuf {
    store.lock_path(&["takeover", &session.file.to_string_lossy()])
}

/// In use while a person has taken over an agent in that worktree.
pub fn takeover_mark(store: &Store, tree: &Worktree) -> PathBuf {
    store.lock_path(&["takeover", &tree.path.to_string_lossy()])
}

pub fn taken_over() -> Error {
    Error::refused("a person has that conversation open").hint("wait until they have quit")
}

pub async fn check_no_job_in(store: &Store, session: &Session) -> Result<()> {
    let users = store.live_where(|entry| entry.session.as_ref() == Some(&session.file))?;
    match first_live(store, users).await? {
        Some(name) => Err(Error::refused(format!("{name} is still working in that session"))
            .hint("steer it, or wait for its end")),
        None => Ok(()),
    }
}

/// An ended job's worktree, unless some job still works in it.
pub async fn idle_worktree(store: &Store, record: &Record) -> Result<Worktree> {
    if let Some(tree) = &record.workspace.worktree {
        check_idle(store, tree, None).await?;
    }
    worktree_of(record).await
}

/// A job's worktree as it is now, for looking at.
pub async fn worktree_of(record: &Record) -> Result<Worktree> {
    let Some(tree) = &record.workspace.worktree else {
        return Err(Error::refused(format!("{} has no worktree", record.name))
            .hint("only a job that was started with one does"));
    };
    if record.is_live() && (tree.removed || tree.awaits_setup) {
        return Err(Error::refused(format!("the worktree of {} is not ready yet", record.name))
            .hint("try again once the job has begun its work"));
    }
    let tree = tree.clone();
    Ok(blocking::run(move || worktree::current(&tree)).await)
}

pub fn members_with_worktrees(store: &Store, group: &Record) -> Vec<Name> {
    let members = store.members(group).unwrap_or_default();
    members
        .iter()
        .filter_map(|member| store.job_of(member))
        .filter(|job| job.kept_worktree().is_some())
        .map(|job| job.name)
        .collect()
}

/// Refuses if a person or a job works in the worktree, other than one that will be `stopped` and its children.
pub async fn check_idle(store: &Store, tree: &Worktree, stopped: Option<&Name>) -> Result<()> {
    if lock::is_in_use(&takeover_mark(store, tree)) {
        return Err(Error::refused("a person has taken over an agent in that worktree")
            .hint("wait until they have quit"));
    }
    let stays = |entry: &Entry| stopped.is_none_or(|name| !entry.ancestors.contains(name));
    let mut names = store.live_where(|entry| entry.cwd.starts_with(&tree.path) && stays(entry))?;
    names.retain(|name| Some(name) != stopped);
    match first_live(store, names).await? {
        Some(name) => Err(Error::refused(format!("{name} is still running in that worktree"))
            .hint("wait for its end, or kill it")),
        None => Ok(()),
    }
}

pub async fn discard(
    store: &Store,
    record: &Record,
    work: Option<Work>,
) -> Result<worktree::Discarded> {
    let tree = idle_worktree(store, record).await?;
    let discard =
        move || worktree::discard(&tree, &work.map_or_else(|| worktree::work(&tree), Ok)?);
    let discarded = blocking::run(discard).await?;
    note(store, record, |tree| {
        tree.removed = true;
        tree.saved = discarded.saved.clone();
    });
    Ok(discarded)
}

/// Changes the records of the ended jobs that share this one's worktree: a job and its resumes, or
/// a race and its winner.
pub fn note(store: &Store, record: &Record, change: impl Fn(&mut Worktree)) {
    let path = record.workspace.worktree.as_ref().map(|tree| &tree.path);
    let others =
        store.unsettled().unwrap_or_default().into_iter().filter(|job| job.name != record.name);
    for mut job in others.chain(store.read(&record.name).into_iter().flatten()) {
        if job.kept_worktree().is_some_and(|tree| Some(&tree.path) == path) {
            if let Some(tree) = &mut job.workspace.worktree {
                change(tree);
            }
            // The work is already safe, so a failure to update the record is only logged.
            store.write(&job).or_log("note what became of a worktree");
        }
    }
}

/// Records the new base commit after a worktree has been updated.
pub fn note_update(store: &Store, record: &Record, now: &Worktree) {
    note(store, record, |tree| {
        tree.head = now.head.clone();
        tree.base = now.base.clone();
    });
}

/// A live job, other than `except`, that runs in this folder or below it.
pub async fn job_in(store: &Store, dir: &Path, except: &Name) -> Result<Option<Name>> {
    let mut names = store.live_where(|entry| entry.cwd.starts_with(dir))?;
    names.retain(|name| name != except);
    first_live(store, names).await
}

async fn first_live(store: &Store, names: Vec<Name>) -> Result<Option<Name>> {
    for name in names {
        if wait::settled(store, &name).await?.is_live() {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
