//! The machine's one table of jobs that hold pools or wait for them. There is no scheduler: whoever
//! opens the table brings it up to date, hands out what is free, and wakes those who get it.

use std::collections::HashSet;
use std::fs;

use super::admission;
use super::ticket::Ticket;
use crate::error::{Context, Result};
use crate::job::{Name, Status};
use crate::store::Store;
use crate::sys::files;
use crate::sys::lock::Lock;
use crate::sys::socket::Connection;

pub async fn release(store: &Store, job: &Name) -> Result<()> {
    let mut table = Table::open(store).await?;
    table.remove(job);
    table.save().await
}

/// Oldest first.
pub async fn tickets(store: &Store) -> Result<Vec<Ticket>> {
    let mut table = Table::open(store).await?;
    table.save().await?;
    Ok(table.tickets)
}

/// It is locked until it is dropped.
pub(super) struct Table<'a> {
    store: &'a Store,
    /// Oldest first.
    pub tickets: Vec<Ticket>,
    stored: Vec<Ticket>,
    _lock: Lock,
}

impl<'a> Table<'a> {
    pub async fn open(store: &'a Store) -> Result<Self> {
        let lock = Lock::acquire(store.lock_path(&["slots"]));
        let _lock = lock.await.map_err(store.cannot("take a lock"))?;
        let json = files::optional(fs::read(store.queue_path()));
        let json = json.map_err(store.cannot("read the queue"))?.unwrap_or_default();
        // Only a power cut can leave the table unreadable. No job survives that, so start with an
        // empty table.
        let stored: Vec<Ticket> = serde_json::from_slice(&json).unwrap_or_default();

        let mut tickets = stored.clone();
        // A dead job keeps its entry, and so its share, until a repair has stopped its processes.
        admission::remove(&mut tickets, |ticket| !store.has_entry(&ticket.job));
        let mut done: HashSet<_> = tickets.iter().flat_map(|it| it.after.clone()).collect();
        done.retain(|job| store.read(job).iter().flatten().any(|it| it.status == Status::Done));
        for ticket in &mut tickets {
            ticket.after.retain(|job| !done.contains(job));
        }
        Ok(Self { store, tickets, stored, _lock })
    }

    /// Adds the ticket at the end, unless it has a place already. Returns that place.
    pub fn enter(&mut self, ticket: &Ticket) -> usize {
        let is_own = |other: &Ticket| ticket.names().any(|name| *name == other.job);
        let Some(at) = self.tickets.iter().position(is_own) else {
            self.tickets.push(ticket.clone());
            return self.tickets.len() - 1;
        };
        let own = &mut self.tickets[at];
        own.after.retain(|job| ticket.after.contains(job));
        own.job = ticket.job.clone();
        own.former_name = ticket.former_name.clone();
        for claim in self.tickets.iter_mut().flat_map(|other| other.claims.values_mut()) {
            if claim.lender.is_some() && claim.lender == ticket.former_name {
                claim.lender = Some(ticket.job.clone());
            }
        }
        at
    }

    pub fn remove(&mut self, job: &Name) {
        admission::remove(&mut self.tickets, |ticket| ticket.job == *job);
    }

    /// Hands out what is free, and stores the table.
    pub async fn save(&mut self) -> Result<()> {
        admission::admit(&mut self.tickets);
        if self.tickets == self.stored {
            return Ok(());
        }
        // Wake the jobs before writing, so that dying in between loses no wake-up: a woken job
        // opens the table and makes the same decisions. A job that is not listening is about to
        // open the table anyway.
        for job in admission::to_wake(&self.stored, &self.tickets) {
            _ = Connection::to(&self.store.turn_path(job)).await;
        }
        let json = serde_json::to_vec(&self.tickets).cannot("encode the queue")?;
        files::replace(&self.store.queue_path(), &json)
            .map_err(self.store.cannot("write the queue"))
    }
}
