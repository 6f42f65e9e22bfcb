//! Stopping a job, and the jobs that it started.

use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::Signal;

use super::doorbell::{self, Ring};
use super::{legacy, observe, wait};
use crate::error::{Error, Result};
use crate::job::{Name, Record};
use crate::store::Store;
use crate::sys::process_tree::{self, KILL_PATIENCE};
use crate::sys::tmux::Server;

/// Returns the final record, by which time the job's processes are gone or named in it.
pub async fn kill(store: &Store, name: &Name, why: &str) -> Result<Record> {
    let record = observe::observe(store, name).await?;
    if !record.is_live() {
        return wait::ended(store, name).await;
    }
    let doorbell = doorbell::ring(store, name, &Ring::Kill { why: why.into() }).await.ok();
    if doorbell.is_none() && observe::observe(store, name).await?.is_live() {
        server_of(&record).kill_session(name);
    }
    let grace = store.entry(name).map_or(Duration::ZERO, |entry| entry.kill_grace);
    // Time for the job's own processes, and then for its children's.
    if let Ok(ended) =
        tokio::time::timeout((grace + KILL_PATIENCE) * 2, wait::ended(store, name)).await
    {
        return ended;
    }
    // The wrapper is stuck. Its death makes the job ours to clean up.
    match doorbell.and_then(|doorbell| doorbell.peer_pid()) {
        Some(pid) if process_tree::send(pid.unsigned_abs(), Signal::KILL) => {
            wait::ended(store, name).await
        }
        _ => Err(Error::failed(format!("the wrapper of {name} does not answer"))
            .hint(format!("`pi-bg attach {name}` shows its pane"))),
    }
}

/// Kills every live job that `ancestor` started, directly or not, and returns their records.
pub async fn kill_descendants(store: &Store, ancestor: &Name) -> Vec<Record> {
    let names = store.live_where(|entry| entry.ancestors.contains(ancestor)).unwrap_or_default();
    let why = format!("{ancestor}, which started it, was stopped");
    join_all(names.iter().map(|name| kill(store, name, &why))).await.into_iter().flatten().collect()
}

/// The tmux server that has the job's session.
pub fn server_of(record: &Record) -> Server {
    record.socket.clone().map_or_else(legacy::server, Server::At)
}
