//! For a host that would exit when its model stops, such as `pi -p`: waits, for a bounded time,
//! until one of the jobs that it started posts a notice.

use std::collections::HashSet;

use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use crate::control::feed::Feed;
use crate::control::{Caller, claim};
use crate::error::Result;
use crate::job::{Name, Notice, Record, Status};

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Held"))]
pub struct Reply {
    pub notices: Vec<Notice>,
    /// The jobs that were still live when the time was up.
    pub abandoned: Vec<Name>,
}

/// `waiting` is called with the names of the jobs, if there are any to wait for.
pub async fn run(caller: &Caller, waiting: impl FnOnce(&[Name])) -> Result<Reply> {
    let store = &caller.store;
    let parent = caller.require_parent()?;
    let deadline = Instant::now() + caller.settings(&caller.dir)?.print_wait;
    let mut feed = Feed::new(store, parent);
    let mut waiting = Some(waiting);
    loop {
        // Jobs before notices: a job leaves the index only after its notice is posted.
        let names = store.live_where(|entry| entry.parent.as_deref() == Some(parent))?;
        let jobs = names.iter().filter_map(|name| store.read(name).ok()?);
        let jobs: Vec<_> = jobs.filter(|job| job.host == caller.host && !job.quiet).collect();
        let live: Vec<_> = jobs.iter().map(|job| job.name.clone()).collect();
        let mut notices = feed.unseen(&mut HashSet::new())?;
        notices
            .retain(|n| n.host == caller.host || claim::present_owner(store, parent, n).is_none());
        if notices.iter().any(|notice| notice.delivery.is_none()) || live.is_empty() {
            return Ok(Reply { notices, abandoned: Vec::new() });
        }
        if let Some(waiting) = waiting.take() {
            waiting(&live);
        }
        // A command may be a server that never ends, and so may what an agent is queued after. An
        // agent that is under way has a timeout of its own.
        let is_held_up = |job: &Record| {
            job.status == Status::Queued
                && (!job.plan.needs.is_empty()
                    || job.plan.awaited().any(|name| store.has_entry(name)))
        };
        let only_commands =
            jobs.iter().all(|job| job.plan.kind.tasks().is_empty() || is_held_up(job));
        tokio::select! {
            changed = feed.changed() => changed?,
            () = sleep_until(deadline), if only_commands => return Ok(Reply { notices, abandoned: live }),
        }
    }
}
