//! Sharing one outbox among several hosts, as when two pi processes have the same session open.
//!
//! A notice goes to the host that launched its job, while that host watches. All others go to
//! the fallback host, of which there is one at a time. Both roles are kernel locks.

use std::collections::HashSet;
use std::path::PathBuf;

use tokio::task::JoinSet;

use crate::error::{OrLog, Result};
use crate::job::Notice;
use crate::store::Store;
use crate::sys::lock::{self, Lock};

pub struct Claim<'a> {
    store: &'a Store,
    parent: &'a str,
    host: &'a str,
    _presence: Lock,
    fallback: Option<Lock>,
    /// The locks of other hosts that keep this host from delivering some notice.
    awaited: HashSet<PathBuf>,
    releases: JoinSet<PathBuf>,
}

impl<'a> Claim<'a> {
    pub async fn new(store: &'a Store, parent: &'a str, host: &'a str) -> Result<Self> {
        let presence = Lock::acquire(presence(store, parent, host)).await;
        Ok(Self {
            store,
            parent,
            host,
            _presence: presence.map_err(store.cannot("take a lock"))?,
            fallback: None,
            awaited: HashSet::new(),
            releases: JoinSet::new(),
        })
    }

    /// Whether this host should deliver the notice. If not, `changed` says when to ask again.
    pub fn covers(&mut self, notice: &Notice) -> Result<bool> {
        if notice.host.as_deref() == Some(self.host) {
            return Ok(true);
        }
        if let Some(owner) = present_owner(self.store, self.parent, notice) {
            self.await_release(owner);
            return Ok(false);
        }
        if self.fallback.is_none() {
            // Hosts of every version share this lock, so its name stays.
            let fallback_lock = self.store.lock_path(&["heir", self.parent]);
            self.fallback =
                Lock::try_acquire(&fallback_lock).map_err(self.store.cannot("take a lock"))?;
            if self.fallback.is_none() {
                self.await_release(fallback_lock);
            }
        }
        Ok(self.fallback.is_some())
    }

    /// Returns when a host that held one of the awaited locks has left.
    pub async fn changed(&mut self) {
        match self.releases.join_next().await {
            Some(Ok(path)) => drop(self.awaited.remove(&path)),
            _ => std::future::pending().await,
        }
    }

    fn await_release(&mut self, path: PathBuf) {
        if self.awaited.insert(path.clone()) {
            self.releases.spawn_local(async move {
                lock::released(&path).await.or_log("wait for another host");
                path
            });
        }
    }
}

fn presence(store: &Store, parent: &str, host: &str) -> PathBuf {
    store.lock_path(&["host", parent, host])
}

/// The lock of the host that launched the notice's job, if that host is watching.
pub fn present_owner(store: &Store, parent: &str, notice: &Notice) -> Option<PathBuf> {
    let path = presence(store, parent, notice.host.as_ref()?);
    lock::is_held(&path).ok()?.then_some(path)
}
