//! Expiring the records and logs of ended jobs.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::observe::observe_all;
use super::wait;
use crate::error::{OrLog, Result};
use crate::job::{Name, Record, Role};
use crate::settings::Settings;
use crate::store::Store;
use crate::sys::{self, blocking};
use crate::worktree::{self, CheckTree, transfer};

const INTERVAL: Duration = Duration::from_secs(3600);

/// No launch or write takes this long, so a stray file of this age has no owner.
pub const ABANDONED: Duration = Duration::from_secs(3600);

#[derive(Debug, Default, Serialize)]
pub struct Expired {
    pub removed: Vec<Name>,
    /// Ended jobs that are not old enough.
    pub recent: usize,
    /// Jobs that are kept, however old, because a notice about them is not acknowledged.
    pub undelivered: usize,
    /// Jobs that are kept, however old, because their worktree or their fetched files are.
    pub with_worktree: usize,
    /// Parts of a loop or a group that still runs or is to be recovered, which will read their results.
    pub in_use: usize,
}

/// Expires old jobs if it is time to. A wrapper calls this after reporting its job, so that it
/// delays no launch or wait. The older extension's records are left to an explicit `clean`.
pub async fn run_if_due(store: &Store, settings: &Settings) -> Result<()> {
    if store.take_sweep_turn(INTERVAL.min(settings.retention)) {
        let shared = settings.shared_retention(store.agent_dir())?;
        // Even with no retention, waiters need a moment to read the final record.
        let age = |record: &Record| retention(record, shared).max(Duration::from_secs(1));
        expire(store, |record| (!record.is_legacy()).then(|| age(record))).await?;
        store.sweep_strays(ABANDONED);
        expire_check_trees(store, shared.max(INTERVAL)).await;
    }
    Ok(())
}

pub async fn expire_check_trees(store: &Store, unused_for: Duration) {
    let store = store.clone();
    blocking::run(move || store.expire_check_trees(|top| CheckTree::expire(top, unused_for))).await;
}

pub fn retention(record: &Record, otherwise: Duration) -> Duration {
    const UNTIL_RECOVERED: Duration = Duration::from_secs(10 * 365 * 86_400);
    if record.is_interrupted() {
        UNTIL_RECOVERED
    } else {
        record.retention_ms.map_or(otherwise, Duration::from_millis)
    }
}

fn has_unlanded_work(job: &Record) -> bool {
    let fetched = job.progress.remote.as_ref().and_then(|remote| remote.fetched.as_ref());
    let has_files = |dir: &PathBuf| transfer::all_files(dir).is_ok_and(|all| !all.is_empty());
    match &job.workspace.worktree {
        Some(tree) => worktree::exists(tree),
        None => fetched.is_some_and(has_files),
    }
}

fn is_in_use(store: &Store, whole: &Name) -> bool {
    let Ok(Some(job)) = store.read(whole) else { return store.has_entry(whole) };
    store.has_entry(whole)
        || job.is_interrupted()
        || job.progress.successor.iter().chain(job.part_of()).any(|next| is_in_use(store, next))
}

/// `age` says how long after its end a job is removed, or `None` to keep it.
pub async fn expire(store: &Store, age: impl Fn(&Record) -> Option<Duration>) -> Result<Expired> {
    let mut expired = Expired::default();
    let clock = sys::platform::clock();
    let names = store.names()?;
    let live: HashSet<_> = store.live_names()?.into_iter().collect();
    // By parent, the jobs that have a pending notice.
    let mut unread = HashMap::<String, HashSet<Name>>::new();
    // In batches, so that memory does not grow with history.
    for names in names.chunks(500) {
        let (records, _unreadable) = observe_all(store, names.to_vec()).await;
        for record in records.into_iter().filter(|record| !record.is_live()) {
            let Some(age) = age(&record) else { continue };
            if record.end_time(&clock) > sys::now() - age.as_millis() as i64 {
                expired.recent += 1;
                continue;
            }
            if store.has_entry(&record.name) {
                // Its wrapper may be between the final record and the notice.
                wait::ended(store, &record.name).await?;
            }
            if live.contains(&record.name) {
                // It may have posted a notice since its outbox was read.
                unread.clear();
            }
            let is_unread = record.parent.as_ref().is_some_and(|parent| {
                let jobs = unread.entry(parent.clone());
                jobs.or_insert_with(|| unread_jobs(store, parent)).contains(&record.name)
            });
            if is_unread {
                expired.undelivered += 1;
            } else if has_unlanded_work(&record) {
                expired.with_worktree += 1;
            } else if record.plan.role == Role::Part
                && record.ancestors.first().is_some_and(|whole| is_in_use(store, whole))
            {
                expired.in_use += 1;
            } else {
                store.remove(&record.name)?;
                expired.removed.push(record.name);
            }
        }
    }
    store.reindex().and_then(|()| store.unsettled()).or_log("index the jobs");
    Ok(expired)
}

fn unread_jobs(store: &Store, parent: &str) -> HashSet<Name> {
    store.pending_ids(parent).into_iter().flatten().filter_map(|id| id.job()).collect()
}
