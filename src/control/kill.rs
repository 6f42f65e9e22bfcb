//! Stopping a job, and the jobs that it started.

use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::Signal;

use super::doorbell::{self, Answer, Request};
use super::{observe, wait};
use crate::error::{Context, Error, OrLog, Result};
use crate::job::{Name, Process, Record, Status};
use crate::store::Store;
use crate::store::live::Entry;
use crate::sys::process;
use crate::sys::process_tree::KILL_TIMEOUT;
use crate::sys::tmux::{self, Server};

/// Returns the final record, by which time the job's processes are gone or named in it.
pub async fn kill(store: &Store, name: &Name, why: &str) -> Result<Record> {
    let was_live = match observe::observe(store, name).await {
        // Kill the job even if its record is unreadable. Its wrapper writes a new one.
        Err(_) if store.is_alive(name)? => true,
        before => before?.is_live(),
    };
    let mut record =
        if was_live { stop(store, name, why).await? } else { wait::ended(store, name).await? };
    // Kill child jobs here too, in case the wrapper ended first.
    if was_live || record.status == Status::Lost {
        for survivors in Box::pin(kill_each_descendant(store, name)).await {
            let survivors = survivors.map_err(|it| it.after(format!("{name} has ended, but")))?;
            record.survivors.extend(survivors);
        }
    }
    Ok(record)
}

async fn stop(store: &Store, name: &Name, why: &str) -> Result<Record> {
    let mut doorbell = doorbell::ring(store, name, &Request::Kill { why: why.into() }).await.ok();
    if doorbell.is_none()
        && let record = observe::observe(store, name).await?
        && record.is_live()
    {
        if record.is_on_machine() {
            return Err(Error::failed(format!("{name} has no wrapper to reach its machine"))
                .hint("`pi-bg doctor` checks tmux"));
        }
        server_of(&record).kill_session(name).await?;
    }
    let grace = store.entry(name).map_or(Duration::ZERO, |entry| entry.kill_grace);
    let has_rung = doorbell.is_some();
    let is_on_machine = || store.read(name).iter().flatten().any(Record::is_on_machine);
    let unrecorded = async {
        match doorbell.as_mut()?.receive().await {
            Ok(Answer::Unrecorded(error)) => Some(error.after(format!("{name} has ended, but"))),
            Ok(Answer::Unreachable(error)) => Some(error),
            // Its wrapper has died, perhaps before it could note the kill for the next one.
            Err(_) if is_on_machine() => {
                Some(Error::failed(format!("the wrapper of {name} has died")).hint("try again"))
            }
            _ => None,
        }
    };
    let silent = async {
        loop {
            tokio::time::sleep(grace + KILL_TIMEOUT).await;
            if !has_rung || !doorbell::answers(store, name).await {
                break;
            }
        }
    };
    tokio::select! {
        ended = wait::ended(store, name) => return ended,
        // Its wrapper has the only copy of the result, so it must live on.
        Some(error) = unrecorded => return Err(error),
        () = silent => {}
    }
    // The wrapper is stuck. Kill it, so that we can repair the job ourselves.
    tracing::warn!(job = %name, "its wrapper does not answer");
    match doorbell.and_then(|doorbell| doorbell.peer_pid()) {
        Some(pid) if process::send(pid.unsigned_abs(), Signal::KILL) => {
            wait::ended(store, name).await
        }
        _ => Err(Error::failed(format!("the wrapper of {name} does not answer"))
            .hint(format!("`pi-bg attach {name}` shows its pane"))),
    }
}

/// Gives up on a job whose machine will never answer again. Any other job is killed as usual.
pub async fn abandon(store: &Store, name: &Name) -> Result<Record> {
    if observe::observe(store, name).await?.is_on_machine() {
        doorbell::ring(store, name, &Request::Abandon).await.cannot("reach the job's wrapper")?;
        return wait::ended(store, name).await;
    }
    kill(store, name, "stopped on request").await
}

/// Kills every live job that `ancestor` started, directly or not, and returns what survives.
pub async fn kill_descendants(store: &Store, ancestor: &Name) -> Vec<Process> {
    let killed = kill_each_descendant(store, ancestor).await;
    killed.into_iter().filter_map(|it| it.or_log("stop a child job")).flatten().collect()
}

async fn kill_each_descendant(store: &Store, ancestor: &Name) -> Vec<Result<Vec<Process>>> {
    let call = store.read(ancestor).ok().flatten().and_then(|job| job.call);
    let is_below = |entry: &Entry| {
        entry.ancestors.contains(ancestor) || call.is_some() && entry.lineage.call == call
    };
    let names = store.live_where(is_below).unwrap_or_default();
    let why = format!("{ancestor}, which started it, was stopped");
    join_all(names.iter().map(async |name| Ok(kill(store, name, &why).await?.survivors))).await
}

/// The tmux server that has the job's session.
pub fn server_of(record: &Record) -> Server {
    record.socket.clone().map_or_else(|| Server::named(tmux::DEFAULT), Server::At)
}
