//! Sleeping on a job's doorbell until it changes or ends.

use std::ops::ControlFlow;
use std::time::Duration;

use tokio::time::Instant;

use super::doorbell::{self, Answer, Request};
use super::observe::observe;
use crate::error::Result;
use crate::job::{Name, Record};
use crate::store::Store;
use crate::store::log::LogReader;
use crate::sys::socket::Connection;

/// With no doorbell, a wrapper is nearly always about to be gone, so look again soon.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(500);

pub struct Subscription<'a> {
    store: &'a Store,
    name: &'a Name,
    changes: bool,
    doorbell: Option<Connection>,
    pause: Duration,
}

impl<'a> Subscription<'a> {
    /// With `changes`, `next` also returns for new output and for a new record.
    pub async fn new(store: &'a Store, name: &'a Name, changes: bool) -> Self {
        let doorbell = doorbell::ring(store, name, &Request::Listen { changes }).await.ok();
        Self { store, name, changes, doorbell, pause: FIRST_PAUSE }
    }

    /// Waits for a change. Returns the final record once the job's notice is posted as well.
    pub async fn next(&mut self) -> Result<Option<Record>> {
        while let Some(doorbell) = &mut self.doorbell {
            match doorbell.receive().await {
                Ok(Answer::Ended) => return self.store.require(self.name).map(Some),
                Ok(_) if doorbell.has_more() => {}
                Ok(_) => return Ok(None),
                Err(_) => self.doorbell = None,
            }
        }
        if !self.store.is_alive(self.name)? {
            let record = observe(self.store, self.name).await?;
            if !record.is_live() {
                return Ok(Some(record));
            }
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(MAX_PAUSE);
        // A job on another machine gets a new wrapper.
        self.doorbell = Self::new(self.store, self.name, self.changes).await.doorbell;
        Ok(None)
    }
}

/// Returns `None` if the deadline comes first.
pub async fn within<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => tokio::time::timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

pub async fn ended(store: &Store, name: &Name) -> Result<Record> {
    let mut subscription = Subscription::new(store, name, false).await;
    loop {
        if let Some(record) = subscription.next().await? {
            return Ok(record);
        }
    }
}

/// The job's state now. If that is final, its notice has been posted too.
pub async fn settled(store: &Store, name: &Name) -> Result<Record> {
    match observe(store, name).await? {
        record if !record.is_live() && store.has_entry(name) => ended(store, name).await,
        record => Ok(record),
    }
}

/// Passes the job's output to `sink` until that breaks, or else until the job has ended. An
/// empty chunk means that there is no more for now.
pub async fn follow<T>(
    store: &Store,
    name: &Name,
    mut log: LogReader,
    mut sink: impl AsyncFnMut(&[u8]) -> ControlFlow<T>,
) -> Result<ControlFlow<T, Record>> {
    if let ControlFlow::Break(found) = catch_up(store, &mut log, &mut sink).await? {
        return Ok(ControlFlow::Break(found));
    }
    let mut subscription = Subscription::new(store, name, true).await;
    loop {
        let ended = subscription.next().await?;
        match (catch_up(store, &mut log, &mut sink).await?, ended) {
            (ControlFlow::Break(found), _) => return Ok(ControlFlow::Break(found)),
            (_, Some(record)) => return Ok(ControlFlow::Continue(record)),
            (_, None) => {}
        }
    }
}

/// Passes what is in the log now to `sink`, and then an empty chunk.
pub async fn catch_up<T>(
    store: &Store,
    log: &mut LogReader,
    sink: &mut impl AsyncFnMut(&[u8]) -> ControlFlow<T>,
) -> Result<ControlFlow<T>> {
    for count in 1_u64.. {
        let chunk = log.read().map_err(store.cannot("read a log"))?;
        match sink(chunk).await {
            ControlFlow::Continue(()) if chunk.is_empty() => break,
            // Yield now and then, so that a huge log cannot delay a timeout.
            ControlFlow::Continue(()) if count % 16 == 0 => tokio::task::yield_now().await,
            ControlFlow::Continue(()) => {}
            found => return Ok(found),
        }
    }
    Ok(ControlFlow::Continue(()))
}
