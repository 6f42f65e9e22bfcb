//! The machine's one table of agents that run or wait to. There is no scheduler: whoever opens
//! the table brings it up to date, and hands out the slots that are free.

pub mod ticket;

use std::fs;

use self::ticket::Ticket;
use crate::error::{Context, Result};
use crate::job::{Name, Status};
use crate::store::Store;
use crate::sys::files;
use crate::sys::lock::Lock;

/// Joins the queue, unless the job is in it. Returns the jobs that hold slots, this one among
/// them if it may run.
pub async fn claim(store: &Store, ticket: &Ticket) -> Result<Vec<Name>> {
    let tickets =
        revise(store, |tickets| match tickets.iter_mut().find(|other| other.job == ticket.job) {
            Some(own) => own.after.retain(|job| ticket.after.contains(job)),
            None => tickets.push(ticket.clone()),
        });
    Ok(tickets.await?.into_iter().filter(|t| t.admitted).map(|t| t.job).collect())
}

pub async fn release(store: &Store, job: &Name) -> Result<()> {
    revise(store, |tickets| tickets.retain(|ticket| ticket.job != *job)).await.map(drop)
}

async fn revise(store: &Store, change: impl FnOnce(&mut Vec<Ticket>)) -> Result<Vec<Ticket>> {
    let lock = Lock::acquire(store.lock_path(&["slots"]));
    let _alone = lock.await.map_err(store.cannot("take a lock"))?;
    let path = store.slots_path();
    let stored = files::optional(fs::read(&path)).map_err(store.cannot("read the queue"))?;
    // Only a power cut leaves it unreadable, and no job outlives that.
    let before: Vec<Ticket> =
        stored.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();

    let mut tickets = before.clone();
    // A dead job keeps its entry, and so its slot, until a repair has stopped its processes.
    tickets.retain(|ticket| store.has_entry(&ticket.job));
    change(&mut tickets);
    let is_done =
        |job: &Name| store.read(job).is_ok_and(|r| r.is_some_and(|r| r.status == Status::Done));
    tickets.iter_mut().for_each(|ticket| ticket.after.retain(|job| !is_done(job)));
    ticket::admit(&mut tickets);
    if tickets != before {
        let json = serde_json::to_vec(&tickets).cannot("encode the queue")?;
        files::replace(&path, &json).map_err(store.cannot("write the queue"))?;
    }
    Ok(tickets)
}
