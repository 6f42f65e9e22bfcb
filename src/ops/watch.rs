//! `watch`: each of a parent's unacknowledged notices, as it comes.

use std::collections::HashSet;
use std::ops::ControlFlow;

use futures_util::future::OptionFuture;

use crate::control::Caller;
use crate::control::claim::Claim;
use crate::control::feed::Feed;
use crate::error::Result;
use crate::job::Notice;

/// Goes on until `deliver` breaks. Watchers that name their `host` share the notices out among
/// themselves; any other sees them all.
pub async fn run(
    caller: &Caller,
    host: Option<&str>,
    mut deliver: impl FnMut(&Notice) -> ControlFlow<()>,
) -> Result<()> {
    let (store, parent) = (&caller.store, caller.require_parent()?);
    let mut claim = match host {
        Some(host) => Some(Claim::new(store, parent, host).await?),
        None => None,
    };
    let mut feed = Feed::new(store, parent);
    let mut delivered = HashSet::new();
    loop {
        for notice in feed.unseen(&mut delivered)? {
            if claim.as_mut().map_or(Ok(true), |claim| claim.covers(&notice))? {
                if deliver(&notice).is_break() {
                    return Ok(());
                }
                delivered.insert(notice.id);
            }
        }
        tokio::select! {
            changed = feed.changed() => changed?,
            Some(()) = OptionFuture::from(claim.as_mut().map(Claim::changed)) => {}
        }
    }
}
