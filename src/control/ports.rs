//! The ports that jobs listen on.

use std::collections::HashSet;

use crate::job::{Kind, Record, Status};
use crate::store::Store;
use crate::sys::{self, blocking};

/// Fills them in for the running commands among these jobs.
pub async fn look_up(store: &Store, jobs: impl IntoIterator<Item = &mut Record>) {
    let is_command =
        |job: &&mut Record| job.status == Status::Running && matches!(job.plan.kind, Kind::Bash(_));
    let mut sockets = None;
    for job in jobs.into_iter().filter(is_command) {
        let Some(entry) = store.entry(&job.name) else { continue };
        if sockets.is_none() {
            sockets = Some(blocking::run(sys::listening).await);
        }
        let listeners = sockets.iter().flatten().map(|(pid, _)| *pid).collect();
        let own: HashSet<_> = entry.processes().among(listeners).await;
        job.progress.ports = sockets
            .iter()
            .flatten()
            .filter(|(pid, _)| own.contains(pid))
            .map(|(_, port)| *port)
            .collect();
        job.progress.ports.sort();
        job.progress.ports.dedup();
    }
}
