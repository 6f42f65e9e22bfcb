//! `list`: the caller's parent's jobs or, with no parent, everyone's.

use crate::control::Caller;
use crate::control::observe::observe_all;
use crate::error::{Error, Result};
use crate::job::Record;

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
