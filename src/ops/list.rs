//! `list`: the caller's parent's jobs or, with no parent, everyone's.

use std::collections::HashSet;

use crate::control::observe::observe_all;
use crate::control::{Caller, legacy};
use crate::error::{Error, Result};
use crate::job::{Millis, Record, Status};

pub struct Reply {
    /// Newest first.
    pub jobs: Vec<Record>,
    pub unreadable: Vec<Error>,
}

#[derive(Default)]
pub struct Filter {
    pub only_live: bool,
    /// Any, if there are none.
    pub statuses: Vec<Status>,
    /// Only jobs that were live at this time or later.
    pub since: Option<Millis>,
    pub most: Option<usize>,
}

pub async fn run(caller: &Caller, filter: Filter) -> Result<Reply> {
    let (store, Filter { only_live, statuses, since, most }) = (&caller.store, filter);
    let is_wanted = |job: &Record| {
        (!only_live || job.is_live())
            && (statuses.is_empty() || statuses.contains(&job.status))
            && (job.is_live() || job.completed_at.or(Some(job.started_at)) >= since)
            && (caller.parent.is_none() || job.parent == caller.parent)
    };
    // Ever further back, until there are enough.
    let mut depth = most;
    loop {
        let mut names: HashSet<_> = store.live_names()?.into_iter().collect();
        let found = match (only_live, since.is_some() || depth.is_some()) {
            // The older extension's jobs are not in the live index.
            (true, _) => legacy::running().await,
            (_, true) => store.recent(|at, launches| {
                Some(at) >= since && depth.is_none_or(|depth| launches < depth)
            })?,
            _ => store.names()?,
        };
        let is_all = only_live || depth.is_none_or(|depth| found.len() < depth);
        names.extend(found);
        let (mut jobs, unreadable) = observe_all(store, names.into_iter().collect()).await;
        jobs.retain(is_wanted);
        if is_all || Some(jobs.len()) >= most {
            jobs.sort_by(|a, b| b.age_key().cmp(&a.age_key()));
            jobs.truncate(most.unwrap_or(usize::MAX));
            return Ok(Reply { jobs, unreadable });
        }
        depth = depth.map(|depth| depth.saturating_mul(8));
    }
}
