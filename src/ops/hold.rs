//! For a host that would exit when its model stops, such as `pi -p`: wait, for a bounded time,
//! until one of the jobs that it started has something to say.

use std::collections::HashSet;

use serde::Serialize;

use crate::control::feed::Feed;
use crate::control::{Caller, claim};
use crate::error::Result;
use crate::job::{Name, Notice};

#[derive(Serialize)]
pub struct Reply {
    pub notices: Vec<Notice>,
    /// The jobs that were still live when the time was up.
    pub abandoned: Vec<Name>,
}

/// `waiting` hears which jobs it waits for, if it comes to that.
pub async fn run(caller: &Caller, waiting: impl FnOnce(&[Name])) -> Result<Reply> {
    let (store, parent) = (&caller.store, caller.require_parent()?);
    let deadline = tokio::time::Instant::now() + caller.settings(&caller.dir)?.print_wait;
    let mut feed = Feed::new(store, parent);
    let mut waiting = Some(waiting);
    loop {
        // Jobs before notices: a job leaves the index only after its notice is posted.
        let mut live = store.live_where(|entry| entry.parent.as_deref() == Some(parent))?;
        live.retain(|name| {
            store
                .read(name)
                .is_ok_and(|job| job.is_some_and(|job| job.host == caller.host && !job.quiet))
        });
        let mut notices = feed.unseen(&mut HashSet::new())?;
        notices
            .retain(|n| n.host == caller.host || claim::present_owner(store, parent, n).is_none());
        if !notices.is_empty() || live.is_empty() {
            return Ok(Reply { notices, abandoned: Vec::new() });
        }
        if let Some(waiting) = waiting.take() {
            waiting(&live);
        }
        match tokio::time::timeout_at(deadline, feed.changed()).await {
            Ok(changed) => changed?,
            Err(_) => return Ok(Reply { notices, abandoned: live }),
        }
    }
}
