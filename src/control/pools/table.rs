//! The machine's one table of jobs that hold pools or wait for them. There is no scheduler: whoever
//! opens the table brings it up to date, and hands out what is free.

use std::fs;

use super::ticket::{self, Ticket};
use crate::error::{Context, Result};
use crate::job::{Name, Status};
use crate::store::Store;
use crate::sys::files;
use crate::sys::lock::Lock;

pub async fn release(store: &Store, job: &Name) -> Result<()> {
    revise(store, |tickets| tickets.retain(|ticket| ticket.job != *job)).await.map(drop)
}

/// Oldest first.
pub async fn tickets(store: &Store) -> Result<Vec<Ticket>> {
    Ok(revise(store, |_| {}).await?.0)
}

pub(super) async fn revise(
    store: &Store,
    change: impl FnOnce(&mut Vec<Ticket>),
) -> Result<(Vec<Ticket>, Vec<Name>)> {
    let lock = Lock::acquire(store.lock_path(&["slots"]));
    let _alone = lock.await.map_err(store.cannot("take a lock"))?;
    // A wrapper of the first release rewrites the first file, and would drop a ticket's claims.
    let (paths, mut before) = (store.queue_paths(), [Vec::<Ticket>::new(), Vec::new()]);
    for (path, tickets) in paths.iter().zip(&mut before) {
        let stored = files::optional(fs::read(path)).map_err(store.cannot("read the queue"))?;
        // Only a power cut leaves it unreadable, and no job outlives that.
        *tickets = stored.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    }

    let mut tickets = before.concat();
    tickets.sort_by_key(|ticket| ticket.since);
    // A dead job keeps its entry, and so its share, until a repair has stopped its processes.
    tickets.retain(|ticket| store.has_entry(&ticket.job));
    change(&mut tickets);
    let is_done =
        |job: &Name| store.read(job).is_ok_and(|r| r.is_some_and(|r| r.status == Status::Done));
    tickets.iter_mut().for_each(|ticket| ticket.after.retain(|job| !is_done(job)));
    let closers = ticket::admit(&mut tickets);
    let after: [Vec<_>; 2] =
        tickets.iter().cloned().partition::<Vec<_>, _>(|ticket| ticket.claims.is_empty()).into();
    for ((path, after), _) in
        paths.iter().zip(after).zip(before).filter(|((_, after), before)| after != before)
    {
        let json = serde_json::to_vec(&after).cannot("encode the queue")?;
        files::replace(path, &json).map_err(store.cannot("write the queue"))?;
    }
    Ok((tickets, closers))
}
