//! `recover`: take up what a reboot, a logout or a killed tmux server has ended.

use std::collections::HashMap;

use rustix::process::Signal;
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::control::launch::launch;
use crate::control::plan::{agent, options, recovery};
use crate::control::{Caller, doorbell, repair, wait};
use crate::error::Result;
use crate::job::{Condition, Name, Record, Role, Task};
use crate::store::Store;
use crate::sys::lock::Lock;
use crate::sys::process;

#[derive(Clone, Copy)]
pub struct Request {
    pub dry_run: bool,
    /// Whether a command that had begun runs again.
    pub commands: bool,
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
    /// The items of a list that wait for `--commands`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub half_run: Vec<usize>,
    pub error: Option<String>,
}

/// Oldest first, which puts each job behind those that it comes after. One that an interrupted
/// command has started is left to that command.
pub async fn interrupted(store: &Store) -> Result<Vec<Record>> {
    repair::all(store).await;
    let mut jobs: Vec<_> = store.unsettled()?.into_iter().filter(Record::is_interrupted).collect();
    let commands = jobs.iter().filter(|job| job.plan.kind.tasks().is_empty());
    let commands: Vec<_> = commands.map(|job| job.name.clone()).collect();
    let taken_up: Vec<_> = jobs.iter().filter_map(|job| job.workspace.recovers.clone()).collect();
    jobs.retain(|job| {
        !job.ancestors.iter().any(|above| commands.contains(above)) && !taken_up.contains(&job.name)
    });
    jobs.sort_by(|a, b| a.age_key().cmp(&b.age_key()));
    Ok(jobs)
}

pub async fn run(caller: &Caller, request: Request) -> Result<Vec<Entry>> {
    let store = &caller.store;
    let _alone =
        Lock::acquire(store.lock_path(&["recover"])).await.map_err(store.cannot("take a lock"))?;
    if !request.dry_run {
        reconnect(store).await?;
    }
    let (mut entries, mut actions) = (live_lists(store, request).await?, HashMap::new());
    for old in interrupted(store).await? {
        let job = old.name.clone();
        let held_up = (old
            .plan
            .awaited()
            .filter(|_| old.running_at.is_none())
            .filter_map(|name| actions.get(name).copied()))
        .find(|action| [Action::NeedsCommands, Action::Failed].contains(action));
        let half_run = recovery::half_run_items(store, &old)
            .ok()
            .filter(|_| !request.commands)
            .unwrap_or_default();
        let taken_up = async {
            Ok(match held_up {
                Some(action) => (action, None),
                None if !request.commands && recovery::repeats_command(store, &old)? => {
                    (Action::NeedsCommands, None)
                }
                None if request.dry_run => (Action::WouldRecover, None),
                None => (Action::Recovered, Some(take_up(caller, old, request.commands).await?)),
            })
        };
        let taken_up: Result<_> = taken_up.await;
        let error = taken_up.as_ref().err().map(|error| error.to_string());
        let (action, successor) = taken_up.unwrap_or((Action::Failed, None));
        actions.insert(job.clone(), action);
        entries.push(Entry { job, action, successor, half_run, error });
    }
    Ok(entries)
}

/// A wrapper that cannot reach its machine may only lack an ssh agent. The repair starts another, with
/// this caller's environment.
async fn reconnect(store: &Store) -> Result<()> {
    let is_cut_off = |job: &Record| {
        job.is_away()
            && job.progress.condition == Some(Condition::Unreachable)
            && job.plan.role == Role::Standalone
    };
    for job in
        store.live_names()?.iter().filter_map(|name| store.read(name).ok()?).filter(is_cut_off)
    {
        if let Ok(mut wrapper) =
            doorbell::ring(store, &job.name, &doorbell::Request::Listen { changes: false }).await
        {
            wrapper.peer_pid().map(|pid| process::send(pid.unsigned_abs(), Signal::TERM));
            _ = wrapper.receive::<doorbell::Answer>().await;
        }
    }
    Ok(())
}

/// The lists that an earlier recovery has taken up without their half-run items.
async fn live_lists(store: &Store, request: Request) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for job in
        store.live_names()?.iter().filter_map(|name| store.read(name).ok()?).filter(Record::is_live)
    {
        let mut half_run = recovery::half_run_items(store, &job)?;
        let action = match request {
            _ if half_run.is_empty() => continue,
            Request { commands: false, .. } => Action::NeedsCommands,
            Request { dry_run: true, .. } => Action::WouldRecover,
            _ if doorbell::repeat_items(store, &job.name).await => Action::Recovered,
            // It is just ending, and is then among the interrupted ones.
            _ => {
                wait::ended(store, &job.name).await?;
                continue;
            }
        };
        half_run.retain(|_| !request.commands);
        let successor = (action == Action::Recovered).then(|| job.name.clone());
        entries.push(Entry { job: job.name, action, successor, half_run, error: None });
    }
    Ok(entries)
}

async fn take_up(caller: &Caller, old: Record, repeats_commands: bool) -> Result<Name> {
    let (store, has_begun) = (&caller.store, old.running_at.is_some());
    let caller = Caller {
        parent: old.parent.clone(),
        host: None,
        job: old.ancestors.first().and_then(|above| newest_run(store, above)).map(|job| job.name),
        is_model: caller.lineage().by_model,
        ..caller.clone()
    };
    let settings = caller.settings(&options::directory(&old.plan.dir)?)?;
    let mut draft = recovery::draft(store, old, repeats_commands)?;
    let plan = &mut draft.plan;
    plan.kind = std::mem::take(&mut plan.kind)
        .with_tasks(&|task: &mut Task| agent::restore_guard(&caller, &settings, task));
    for awaited in [&mut plan.after, &mut plan.after_any, &mut plan.after_match] {
        // One that has expired can no longer say how it ended.
        let newest = awaited.iter().filter_map(|name| newest_run(store, name));
        *awaited = newest.filter(|job| job.is_live() || !has_begun).map(|job| job.name).collect();
    }
    Ok(launch(&caller, draft).await?.record.name)
}

fn newest_run(store: &Store, name: &Name) -> Option<Record> {
    let job = store.read(name).ok()??;
    job.progress.successor.as_ref().and_then(|next| newest_run(store, next)).or(Some(job))
}
