//! `list`: the caller's parent's jobs or, with no parent, everyone's.

use crate::control::Caller;
use crate::control::observe::observe_all;
use crate::error::{Error, Result};
use crate::job::text::Limit;
use crate::job::{Record, verdict};
use crate::store::Store;

pub struct Reply {
    /// Newest first.
    pub jobs: Vec<Record>,
    pub unreadable: Vec<Error>,
}

pub async fn run(caller: &Caller, only_live: bool) -> Result<Reply> {
    let store = &caller.store;
    // The older extension's jobs are not in the live index, but neither have they a parent.
    let names =
        if only_live && caller.parent.is_some() { store.live_names()? } else { store.names()? };
    let (mut jobs, unreadable) = observe_all(store, names).await;
    jobs.retain(|job| !only_live || job.is_live());
    jobs.retain(|job| caller.parent.is_none() || job.parent == caller.parent);
    jobs.sort_by(|a, b| b.age_key().cmp(&a.age_key()));
    Ok(Reply { jobs, unreadable })
}

/// The most telling line about a job: where it is, its last output, else why it ended, else what it
/// runs.
pub fn gist(store: &Store, record: &Record) -> String {
    if let Some(position) = verdict::position(record) {
        return position;
    }
    let last = store.tail(&record.name, Limit { lines: 1, bytes: 2000 }).text;
    let why = record.error.as_deref().filter(|_| record.exit_code.is_none());
    match (last.is_empty(), why) {
        (false, _) => last,
        (true, Some(why)) => format!("({why})"),
        (true, None) if record.plan.command.is_some() => format!("$ {}", record.plan.work()),
        (true, None) => format!("> {}", record.plan.work()),
    }
}
