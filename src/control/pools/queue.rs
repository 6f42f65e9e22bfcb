//! Asking for pools, and waiting for them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use futures_util::future::select_all;

use super::table::{self, release, revise};
use super::ticket::{Claim, Ticket, is_deadlocked};
use crate::control::{doorbell, wait};
use crate::error::{Error, Result};
use crate::job::Name;
use crate::job::pool::{Needs, Pool};
use crate::store::Store;
use crate::sys;

/// Names the holders that a process runs under.
const HOLDERS: &str = "PI_BG_HOLDERS";

pub type Variables = Vec<(String, Option<OsString>)>;

/// A ticket with no place in the table yet.
pub fn ticket(job: &Name, needs: &Needs, pools: &BTreeMap<String, Pool>) -> Ticket {
    let claim = |(name, &count): (&String, &usize)| {
        Some((name.clone(), Claim::new(pools.get(name)?.clone(), count)))
    };
    Ticket {
        job: job.clone(),
        since: sys::now(),
        agent: None,
        claims: needs.iter().filter_map(claim).collect(),
        above: holders_above(),
        after: Vec::new(),
        admitted: false,
        takes_turns: false,
    }
}

fn holders_above() -> Vec<Name> {
    sys::env(HOLDERS).unwrap_or_default().split(',').filter_map(Name::parse).collect()
}

/// Refuses what can never be met.
pub async fn check(store: &Store, needs: &Needs, pools: &BTreeMap<String, Pool>) -> Result<()> {
    let above = holders_above();
    let table = if needs.is_empty() || above.is_empty() {
        Vec::new()
    } else {
        table::tickets(store).await?
    };
    for (name, &count) in needs {
        let Some(pool) = pools.get(name) else {
            return Err(Error::refused(format!("there is no pool named {name:?}"))
                .hint(r#"`pi-bg pools` lists them; add one to your settings, as in {"pools": {"build": {"size": 2}}}"#));
        };
        let mut held = table
            .iter()
            .filter(|it| it.admitted && above.contains(&it.job))
            .filter_map(|it| it.claims.get(name));
        let (whose, most) = held.next_back().map_or(("the pool has", pool.size), |claim| {
            ("the job that starts it holds", claim.in_use().0)
        });
        if count > most {
            return Err(Error::refused(format!(
                "it needs {count} of {name}, and {whose} only {most}"
            ))
            .hint("ask for fewer"));
        }
    }
    Ok(())
}

/// What an admitted job's processes are told.
pub fn variables(ticket: &Ticket) -> Variables {
    let holders: Vec<_> = ticket.above.iter().chain([&ticket.job]).map(Name::as_str).collect();
    let mut variables = Vec::from_iter(
        (!ticket.claims.is_empty()).then(|| (HOLDERS.into(), Some(holders.join(",").into()))),
    );
    for (name, claim) in ticket.claims.iter().filter(|(_, claim)| !claim.values.is_empty()) {
        let names = [format!("PI_BG_{}", name.to_uppercase().replace('-', "_"))]
            .into_iter()
            .chain(claim.pool.env.clone());
        variables.extend(names.map(|name| (name, Some(claim.in_use().1.join(",").into()))));
    }
    variables
}

/// Joins the queue, unless the job is in it. Returns its ticket as it stands, and the jobs that it
/// waits for.
pub async fn claim(store: &Store, ticket: &Ticket) -> Result<(Ticket, Vec<Name>)> {
    let join = |tickets: &mut Vec<Ticket>| match tickets
        .iter_mut()
        .find(|other| other.job == ticket.job)
    {
        Some(own) => own.after.retain(|job| ticket.after.contains(job)),
        None => tickets.push(ticket.clone()),
    };
    let (tickets, closers) = revise(store, join).await?;
    if !ticket.above.is_empty() && ticket.after.is_empty() && is_deadlocked(&tickets, &ticket.job) {
        release(store, &ticket.job).await?;
        return Err(Error::failed(
            "it would wait for ever: the pool's holders wait for a pool that the job above it holds",
        ));
    }
    let holders = tickets.iter().filter(|other| other.admitted).map(|other| other.job.clone());
    let blockers = holders.chain(closers).filter(|job| *job != ticket.job).collect();
    Ok((tickets.into_iter().find(|own| own.job == ticket.job).unwrap_or(ticket.clone()), blockers))
}

/// Returns the ticket once it is admitted. Only those that it waits for can change that, so it
/// sleeps on them.
pub async fn acquire(store: &Store, ticket: &Ticket) -> Result<Ticket> {
    loop {
        let (own, blockers) = claim(store, ticket).await?;
        if own.admitted {
            return Ok(own);
        }
        let gives_way = async |job: &Name| {
            tokio::select! {
                ended = wait::ended(store, job) => match ended {
                    Ok(_) => release(store, job).await?,
                    // Its record is gone or unreadable, but its ticket will go when its entry does.
                    Err(_) if store.has_entry(job) => tokio::time::sleep(Duration::from_millis(500)).await,
                    Err(_) => {}
                },
                () = doorbell::stepped_aside(store, job) => {}
            }
            Ok::<_, Error>(())
        };
        select_all(blockers.iter().map(|job| Box::pin(gives_way(job)))).await.0?;
    }
}
