//! `watch`: each of a parent's unacknowledged notices, as it comes.

use std::collections::HashSet;
use std::ops::ControlFlow;

use futures_util::future::OptionFuture;
use serde::Serialize;

use crate::control::Caller;
use crate::control::claim::Claim;
use crate::control::feed::Feed;
use crate::error::Result;
use crate::job::{Notice, NoticeId};

#[derive(Serialize)]
#[serde(untagged)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum News {
    Notice(Box<Notice>),
    /// A question that has been passed on, and that nobody waits on any more.
    Withdrawn {
        withdrawn: NoticeId,
    },
}

/// Goes on until `deliver` breaks. Watchers that name their `host` share the notices out among
/// themselves; any other sees them all.
pub async fn run(
    caller: &Caller,
    host: Option<&str>,
    mut deliver: impl FnMut(News) -> ControlFlow<()>,
) -> Result<()> {
    let store = &caller.store;
    let parent = caller.require_parent()?;
    let mut claim = match host {
        Some(host) => Some(Claim::new(store, parent, host).await?),
        None => None,
    };
    let mut feed = Feed::new(store, parent);
    let mut delivered = HashSet::new();
    loop {
        let asked: Vec<NoticeId> =
            delivered.iter().filter(|id: &&NoticeId| id.is_question()).cloned().collect();
        let notices = feed.unseen(&mut delivered)?;
        let mut withdrawn = asked.into_iter().filter(|id| !delivered.contains(id));
        if withdrawn.any(|withdrawn| deliver(News::Withdrawn { withdrawn }).is_break()) {
            return Ok(());
        }
        for notice in notices {
            if claim.as_mut().map_or(Ok(true), |claim| claim.covers(&notice))? {
                delivered.insert(notice.id.clone());
                if deliver(News::Notice(notice.into())).is_break() {
                    return Ok(());
                }
            }
        }
        tokio::select! {
            changed = feed.changed() => changed?,
            Some(()) = OptionFuture::from(claim.as_mut().map(Claim::changed)) => {}
        }
    }
}
