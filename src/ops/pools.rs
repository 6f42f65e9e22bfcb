//! `pools`: who holds each pool, and who waits for it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::control::pools::table;
use crate::control::pools::ticket::PoolClaim;
use crate::control::{Caller, repair};
use crate::error::Result;
use crate::job::Name;
use crate::job::pool::Pool;

#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    #[serde(flatten)]
    pub pool: Pool,
    pub used: usize,
    pub holders: Vec<User>,
    /// In the order in which they will get it.
    pub waiting: Vec<User>,
}

#[derive(Serialize)]
pub struct User {
    pub job: Name,
    pub count: usize,
    pub values: Vec<String>,
}

/// Those of the settings, and the limits on agents that are in use.
pub async fn run(caller: &Caller) -> Result<Vec<Entry>> {
    let entry = |name: String, pool| Entry {
        name,
        pool,
        used: 0,
        holders: Vec::new(),
        waiting: Vec::new(),
    };
    let named = caller.settings(&caller.dir)?.pools.into_iter();
    let mut pools: BTreeMap<_, _> =
        named.map(|(name, pool)| (name.clone(), entry(name, pool))).collect();
    repair::all(&caller.store).await;
    for ticket in table::tickets(&caller.store).await? {
        for (name, claim) in ticket.all_claims() {
            let PoolClaim { pool, count, values, lender } = claim;
            let pool = pools.entry(name.clone()).or_insert(entry(name, pool));
            if ticket.admitted && lender.is_none() {
                pool.used += count;
            }
            let users = if ticket.admitted { &mut pool.holders } else { &mut pool.waiting };
            users.push(User { job: ticket.job.clone(), count, values });
        }
    }
    Ok(pools.into_values().collect())
}
