//! `list`: the caller's parent's jobs or, with no parent, everyone's.

use std::collections::HashSet;

use crate::control::Caller;
use crate::control::observe::observe_all;
use crate::error::{Error, Result};
use crate::job::{Millis, Record, Status};
use crate::sys::platform;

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
    let clock = platform::clock();
    let is_wanted = |job: &Record| {
        (!only_live || job.is_live())
            && (statuses.is_empty() || statuses.contains(&job.status))
            && (job.is_live() || Some(job.end_time(&clock)) >= since)
            && (caller.parent.is_none() || job.parent == caller.parent)
    };
    // Ever further back, until there are enough.
    let mut depth = most;
    loop {
        let mut names: HashSet<_> = store.live_names()?.into_iter().collect();
        let found = if only_live {
            Vec::new()
        } else if let Some(parent) = &caller.parent {
            depth = None;
            store.names_of_parent(parent)?
        } else if since.is_some() || depth.is_some() {
            store.recent(since, depth)?
        } else {
            store.names()?
        };
        let is_all = only_live || depth.is_none_or(|depth| found.len() < depth);
        names.extend(found);
        let (mut jobs, unreadable) = observe_all(store, names.into_iter().collect()).await;
        jobs.retain(is_wanted);
        if is_all || Some(jobs.len()) >= most {
            let launched = |job: &Record| job.launch_time(&clock);
            jobs.sort_by(|a, b| (launched(b), b.age_key()).cmp(&(launched(a), a.age_key())));
            jobs.truncate(most.unwrap_or(usize::MAX));
            return Ok(Reply { jobs, unreadable });
        }
        depth = depth.map(|depth| depth.saturating_mul(8));
    }
}
