//! `cost`: what agents have used, by parent.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::control::Caller;
use crate::control::observe::observe_all;
use crate::error::Result;
use crate::job::Usage;

#[derive(Default, Serialize)]
pub struct Reply {
    /// The most expensive first.
    pub parents: Vec<ParentCost>,
    pub total: Sum,
}

#[derive(Serialize)]
pub struct ParentCost {
    pub parent: Option<String>,
    #[serde(flatten)]
    pub sum: Sum,
}

#[derive(Default, Serialize)]
pub struct Sum {
    pub jobs: u64,
    pub usage: Usage,
}

/// Reports the cost for every parent or, if the caller has one, only for that parent. The workers
/// of a worker count towards the topmost parent, and towards their direct parent only when that one
/// asks.
pub async fn run(caller: &Caller) -> Result<Reply> {
    let (records, _unreadable) = observe_all(&caller.store, caller.store.names()?).await;
    let parents: HashMap<_, _> = records.iter().map(|job| (&job.name, &job.parent)).collect();
    let mut shares = BTreeMap::<_, Sum>::new();
    let mut total = Sum::default();
    for job in records.iter().filter(|job| job.plan.has_own_usage()) {
        let above = job.ancestors.iter().filter_map(|ancestor| parents.get(ancestor).copied());
        let mut line = [&job.parent].into_iter().chain(above).flatten();
        let parent = match &caller.parent {
            Some(own) if line.any(|parent| parent == own) => Some(own),
            Some(_) => continue,
            None => line.next_back(),
        };
        for sum in [shares.entry(parent.cloned()).or_default(), &mut total] {
            sum.jobs += 1;
            sum.usage += job.progress.usage.unwrap_or_default();
        }
    }
    let mut parents: Vec<_> =
        shares.into_iter().map(|(parent, sum)| ParentCost { parent, sum }).collect();
    parents.sort_by(|a, b| b.sum.usage.cost.total_cmp(&a.sum.usage.cost));
    Ok(Reply { parents, total })
}
