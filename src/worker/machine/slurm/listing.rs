//! Shares one `squeue` call among all jobs on a cluster. The first job to find the last answer too
//! old asks again for all of them.

use std::time::Duration;

use crate::error::{Context, Error, OrLog, Result};
use crate::job::Millis;
use crate::store::Store;
use crate::sys::lock::Lock;
use crate::sys::slurm::{self, Row};
use crate::sys::{self, files};

/// However many jobs want news, it is asked no more often than this.
const MIN_INTERVAL: Millis = 1000;

/// Returns when Slurm was asked, which was at `since` or later, and what it said.
pub async fn since(
    store: &Store,
    cluster: Option<&str>,
    since: Millis,
) -> (Millis, Result<Vec<Row>>) {
    let config = sys::env("SLURM_CONF").unwrap_or_default();
    let path = store.squeue_path(&format!("{config};{}", cluster.unwrap_or_default()));
    let _alone = Lock::acquire(store.lock_path(&[&path.to_string_lossy()])).await;
    let last: Option<(Millis, Result<Vec<Row>, Error>)> =
        std::fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
    match last.filter(|(at, _)| *at <= sys::now()) {
        Some((at, rows)) if at >= since => return (at, rows),
        Some((at, _)) => {
            tokio::time::sleep(Duration::from_millis(
                (at + MIN_INTERVAL - sys::now()).max(0).unsigned_abs(),
            ))
            .await
        }
        None => {}
    }
    let listing = (sys::now(), slurm::queue(cluster).await);
    let stored = serde_json::to_vec(&listing)
        .cannot("encode it")
        .and_then(|json| files::replace(&path, &json).cannot("store it"));
    stored.or_log("share Slurm's queue");
    listing
}
