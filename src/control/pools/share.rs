//! Pools for something that is no job of its own: an item, or a call of pi's `bash` tool.

use std::time::Duration;

use super::queue::{Variables, acquire, variables};
use super::ticket::Ticket;
use crate::error::Result;
use crate::store::Store;
use crate::store::live::{Entry, Liveness};
use crate::sys::socket::Listener;

/// It has an entry in the live index, and no record. If it is dropped, it stays taken until
/// the processes with its mark have been stopped.
pub struct Share {
    ticket: Ticket,
    pub liveness: Liveness,
    /// Nobody answers it. Those who wait wake when it closes.
    _doorbell: Listener,
}

impl Share {
    pub async fn take(
        store: &Store,
        ticket: Ticket,
        mark: &str,
        kill_grace: Duration,
    ) -> Result<Self> {
        let _doorbell = Listener::bind(&store.doorbell_path(&ticket.job))
            .map_err(store.cannot("create a socket"))?;
        let liveness = store
            .enter(&ticket.job, &Entry { mark: mark.into(), kill_grace, ..Entry::default() })?;
        Ok(Self { ticket: acquire(store, &ticket).await?, liveness, _doorbell })
    }

    pub fn variables(&self) -> Variables {
        variables(&self.ticket)
    }

    pub fn release(self, store: &Store) {
        store.leave(&self.ticket.job);
    }
}
