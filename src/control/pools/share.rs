//! Pools for something that is no job of its own: an item, or a call of pi's `bash` tool.

use std::time::Duration;

use super::queue::{Variables, acquire, variables};
use super::ticket::Ticket;
use crate::control::caller;
use crate::error::Result;
use crate::job::Name;
use crate::store::live::{Entry, Liveness};
use crate::store::{Store, with_room};
use crate::sys::socket::Listener;

/// A share has an entry in the live index, but no record. If it is dropped after it was admitted,
/// it stays taken until the processes with its mark have been stopped.
pub struct Share {
    store: Store,
    ticket: Ticket,
    pub liveness: Liveness,
    /// Never answered. It only exists so that the next in line wakes when it closes.
    _doorbell: Listener,
}

impl Share {
    /// Waits for its turn.
    pub async fn take(
        store: &Store,
        ticket: Ticket,
        mark: &str,
        kill_grace: Duration,
    ) -> Result<Self> {
        let create = || async { Self::new(store, ticket.clone(), mark, kill_grace) };
        let mut share = with_room(create).await?;
        share.wait_turn().await?;
        Ok(share)
    }

    pub fn new(store: &Store, ticket: Ticket, mark: &str, kill_grace: Duration) -> Result<Self> {
        let _doorbell = Listener::bind(&store.doorbell_path(&ticket.job))
            .map_err(store.cannot("create a socket"))?;
        let entry = Entry { mark: mark.into(), kill_grace, ..Entry::default() };
        let liveness = store.enter(&ticket.job, &entry)?;
        Ok(Self { store: store.clone(), ticket, liveness, _doorbell })
    }

    /// It keeps its place if this is cancelled.
    pub async fn wait_turn(&mut self) -> Result<()> {
        self.ticket = acquire(&self.store, &self.ticket).await?;
        Ok(())
    }

    pub fn name(&self) -> &Name {
        &self.ticket.job
    }

    pub fn variables(&self) -> Variables {
        let mut variables = variables(&self.ticket);
        variables.push((caller::SHARE.into(), Some(self.name().as_str().into())));
        variables
    }

    pub fn release(self) {
        self.store.leave(self.name());
    }
}

impl Drop for Share {
    /// Releases a share that has run nothing, since a repair would stop every process with its
    /// mark.
    fn drop(&mut self) {
        if !self.ticket.admitted {
            self.store.leave(self.name());
        }
    }
}
