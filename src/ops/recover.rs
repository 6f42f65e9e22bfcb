//! `recover`: take up what a reboot, a logout or a killed tmux server has ended.

use rustix::process::Signal;
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::control::launch::launch;
use crate::control::plan::rerun::{self, Mode};
use crate::control::{Caller, doorbell, interrupted, repair, wait};
use crate::error::Result;
use crate::job::{Condition, Name, Record, Role};
use crate::store::Store;
use crate::sys::lock::Lock;
use crate::sys::process;
use crate::worker::machine::link;

#[derive(Clone, Copy)]
pub struct Request {
    pub dry_run: bool,
    /// Whether a command that had begun runs again.
    pub commands: bool,
    pub new_env: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Recovered,
    /// In a dry run.
    WouldRecover,
    /// It is a half-run command, or comes after one.
    NeedsCommands,
    Failed,
}

#[skip_serializing_none]
#[derive(Serialize)]
pub struct Entry {
    pub job: Name,
    pub action: Action,
    /// The new job.
    pub successor: Option<Name>,
    /// The numbers of the members of a group that wait for `--commands`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub half_run: Vec<usize>,
    pub error: Option<String>,
    pub hint: Option<String>,
}

pub async fn run(caller: &Caller, request: Request) -> Result<Vec<Entry>> {
    let store = &caller.store;
    let _alone =
        Lock::acquire(store.lock_path(&["recover"])).await.map_err(store.cannot("take a lock"))?;
    if !request.dry_run {
        reconnect(store).await?;
    }
    // First, so that a group whose wrapper has died is not taken for a live one.
    repair::all(store).await;
    let mut entries = live_groups(store, request).await?;
    let mut started = Vec::new();
    for old in rerun::in_order(interrupted::all(store).await?) {
        let mut entry = Entry::new(&old, Action::Failed);
        if !request.commands {
            entry.half_run = rerun::half_run_members(store, &old).unwrap_or_default();
        }
        match held_up(&old, &entries) {
            Some(action) => entry.action = action,
            None => match take_up(caller, old, request, &started).await {
                Ok((action, successor)) => {
                    entry.action = action;
                    entry.successor = successor;
                }
                Err(error) => {
                    entry.error = Some(error.to_string());
                    entry.hint = error.hint;
                }
            },
        }
        started.extend(entry.successor.clone());
        entries.push(entry);
    }
    Ok(entries)
}

impl Entry {
    fn new(job: &Record, action: Action) -> Self {
        Self {
            job: job.name.clone(),
            action,
            successor: None,
            half_run: Vec::new(),
            error: None,
            hint: None,
        }
    }
}

/// A job that had not begun is not recovered if a job that it waits for is not recovered either.
fn held_up(job: &Record, earlier: &[Entry]) -> Option<Action> {
    let is_awaited = |entry: &&Entry| job.plan.awaited().any(|name| *name == entry.job);
    let mut actions = earlier.iter().filter(is_awaited).map(|entry| entry.action);
    actions
        .find(|it| job.running_at.is_none() && matches!(it, Action::NeedsCommands | Action::Failed))
}

/// A wrapper that cannot reach its machine may only lack an ssh agent. The repair starts another, with
/// this caller's environment.
async fn reconnect(store: &Store) -> Result<()> {
    link::forget_failures(store);
    let is_cut_off = |job: &Record| {
        job.is_on_machine()
            && job.progress.condition == Some(Condition::Unreachable)
            && job.plan.role == Role::Standalone
    };
    for job in
        store.live_names()?.iter().filter_map(|name| store.read(name).ok()?).filter(is_cut_off)
    {
        if let Ok(mut wrapper) =
            doorbell::ring(store, &job.name, &doorbell::Request::Listen { changes: false }).await
        {
            if let Some(pid) = wrapper.peer_pid() {
                process::send(pid.unsigned_abs(), Signal::TERM);
            }
            _ = wrapper.receive::<doorbell::Answer>().await;
        }
    }
    Ok(())
}

/// The groups that an earlier recovery has taken up without their half-run commands.
async fn live_groups(store: &Store, request: Request) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let jobs = store.live_names()?.into_iter().filter_map(|name| store.read(&name).ok()?);
    for job in jobs.filter(|job| job.is_live() && job.plan.role == Role::Standalone) {
        let half_run = rerun::half_run_members(store, &job)?;
        if half_run.is_empty() {
            continue;
        }
        if !request.commands {
            entries.push(Entry { half_run, ..Entry::new(&job, Action::NeedsCommands) });
        } else if request.dry_run {
            entries.push(Entry::new(&job, Action::WouldRecover));
        } else if doorbell::repeat_items(store, &job.name).await {
            entries.push(Entry {
                successor: Some(job.name.clone()),
                ..Entry::new(&job, Action::Recovered)
            });
        } else {
            // It is about to end, and will then be listed among the interrupted jobs.
            wait::ended(store, &job.name).await?;
        }
    }
    Ok(entries)
}

async fn take_up(
    caller: &Caller,
    old: Record,
    request: Request,
    started: &[Name],
) -> Result<(Action, Option<Name>)> {
    let store = &caller.store;
    if !request.commands && rerun::needs_commands(store, &old)? {
        return Ok((Action::NeedsCommands, None));
    }
    let starter = old.ancestors.first().and_then(|above| interrupted::newest_run(store, above));
    let caller = Caller {
        parent: old.parent.clone(),
        host: None,
        job: starter.map(|job| job.name),
        item: old.from_item,
        is_model: caller.lineage().by_model,
        ..caller.clone()
    };
    let mode = Mode::Recover { commands: request.commands };
    let draft =
        rerun::plan(&caller, old, rerun::Request { mode, new_env: request.new_env, started })?;
    if request.dry_run {
        return Ok((Action::WouldRecover, None));
    }
    Ok((Action::Recovered, Some(launch(&caller, draft).await?.record.name)))
}
