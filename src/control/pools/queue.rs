//! Asking for pools, and waiting for them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::table::{self, Table};
use super::ticket::{PoolClaim, Ticket};
use super::{admission, deadlock};
use crate::control::doorbell::{self, Answer, Request};
use crate::control::repair;
use crate::error::{Error, OrLog, Result};
use crate::job::pool::{Needs, Pool};
use crate::job::{Name, Record};
use crate::store::{Store, with_room};
use crate::sys::socket::Listener;
use crate::sys::{self, platform};

/// Names the holders that a process runs under.
const HOLDERS: &str = "PI_BG_HOLDERS";

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub type Variables = Vec<(String, Option<OsString>)>;

/// A ticket with no place in the table yet.
pub fn ticket(job: &Name, needs: &Needs, pools: &BTreeMap<String, Pool>) -> Ticket {
    let claim = |(name, &count): (&String, &usize)| {
        Some((name.clone(), PoolClaim::new(pools.get(name)?.clone(), count)))
    };
    let claims = needs.iter().filter_map(claim).collect();
    Ticket { above: holders_above(), ..Ticket::new(job.clone(), claims) }
}

fn holders_above() -> Vec<Name> {
    sys::env(HOLDERS).unwrap_or_default().split(',').filter_map(Name::parse).collect()
}

/// Refuses what can never be met.
pub async fn check(store: &Store, needs: &Needs, pools: &BTreeMap<String, Pool>) -> Result<()> {
    let above = holders_above();
    let mut holders = Vec::new();
    if !needs.is_empty() && !above.is_empty() {
        holders = table::tickets(store).await?;
        holders.retain(|it| it.admitted && it.names().any(|name| above.contains(name)));
    }
    for (name, &count) in needs {
        let Some(pool) = pools.get(name) else {
            return Err(Error::refused(format!("there is no pool named {name:?}"))
                .hint(r#"`pi-bg pools` lists them; add one to your settings, as in {"pools": {"build": {"size": 2}}}"#));
        };
        let (whose, most) = match holders.iter().rev().find_map(|it| it.claims.get(name)) {
            Some(claim) => ("the job that starts it holds", claim.count),
            None => ("the pool has", pool.size),
        };
        if count > most {
            return Err(Error::refused(format!(
                "it needs {count} of {name}, and {whose} only {most}"
            ))
            .hint("ask for fewer"));
        }
    }
    Ok(())
}

/// The environment variables that tell an admitted job about its pools.
pub fn variables(ticket: &Ticket) -> Variables {
    let mut variables = Variables::new();
    if !ticket.claims.is_empty() {
        let holders: Vec<_> = ticket.above.iter().chain([&ticket.job]).map(Name::as_str).collect();
        variables.push((HOLDERS.into(), Some(holders.join(",").into())));
    }
    for (name, claim) in &ticket.claims {
        variables.extend(of_pool(name, &claim.pool, &claim.values));
    }
    variables
}

/// The values that a job holds now, or that the loop or group which it is a part of holds for it. An
/// ended job has none, since another job may have them already.
pub fn values_of(store: &Store, job: &Record, pools: &BTreeMap<String, Pool>) -> Variables {
    let whole = job.part_of().and_then(|name| store.read(name).ok()?);
    let mut variables = whole.map(|whole| values_of(store, &whole, pools)).unwrap_or_default();
    if job.is_live() {
        for (name, values) in &job.progress.holds {
            variables.extend(of_pool(name, pools.get(name).unwrap_or(&Pool::default()), values));
        }
    }
    variables
}

fn of_pool(name: &str, pool: &Pool, held: &[String]) -> Variables {
    // Two shares of one GPU are still one GPU, and CUDA rejects a list that repeats one.
    let mut values = Vec::new();
    for value in held {
        if !values.contains(value) {
            values.push(value.clone());
        }
    }
    if values.is_empty() {
        return Variables::new();
    }
    let own = format!("PI_BG_{}", name.to_uppercase().replace('-', "_"));
    let names = [own].into_iter().chain(pool.env.clone());
    names.map(|variable| (variable, Some(values.join(",").into()))).collect()
}

/// Takes a place in the queue without waiting. Returns the ticket if it is admitted at once.
pub async fn join(store: &Store, ticket: &Ticket) -> Result<Option<Ticket>> {
    let (table, at) = enter(store, ticket, true).await?;
    let admitted = table.tickets[at].admitted.then(|| table.tickets[at].clone());
    drop(table);
    platform::release_memory();
    Ok(admitted)
}

/// Returns the ticket once it is admitted. It is refused if that would never be.
pub async fn acquire(store: &Store, ticket: &Ticket) -> Result<Ticket> {
    let mut is_first_look = true;
    loop {
        let place = with_room(|| look(store, ticket, is_first_look)).await?;
        // A long table takes megabytes to read, and a thousand jobs may be waiting.
        platform::release_memory();
        let (turn, watched) = match place {
            QueuePosition::Admitted(ticket) => return Ok(ticket),
            QueuePosition::Waiting { turn, watched } => (turn, watched),
        };
        is_first_look = false;
        let mut watch: FuturesUnordered<_> =
            watched.iter().map(|job| async move { (job, ends(store, job).await) }).collect();
        let (job, has_reported) = tokio::select! {
            biased;
            _ = turn.accept() => continue,
            Some(ended) = watch.next() => ended,
        };
        // Do this outside the `select!`, since it wakes this job and would then be cancelled half
        // way.
        if has_reported {
            with_room(|| table::release(store, job)).await?;
        } else if store.has_entry(job) {
            repair::job(store, job).await.or_log("repair a job");
            if store.has_entry(job) {
                // The repair has failed, or has given the job a new wrapper.
                tokio::time::sleep(LONGEST_PAUSE).await;
            }
        }
    }
}

enum QueuePosition {
    Admitted(Ticket),
    /// Any process that changes the job's position connects to `turn`.
    Waiting {
        turn: Listener,
        watched: Vec<Name>,
    },
}

async fn look(store: &Store, ticket: &Ticket, is_first: bool) -> Result<QueuePosition> {
    let (table, at) = enter(store, ticket, is_first).await?;
    if table.tickets[at].admitted {
        return Ok(QueuePosition::Admitted(table.tickets[at].clone()));
    }
    // Bind while the table is locked, so that no change is missed between reading it and listening.
    let turn = Listener::bind(&store.turn_path(&ticket.job));
    let turn = turn.map_err(store.cannot("create a socket"))?;
    let watched = admission::watches(&table.tickets).remove(&ticket.job).unwrap_or_default();
    Ok(QueuePosition::Waiting { turn, watched: watched.into_iter().cloned().collect() })
}

/// Returns the table, still locked, and the ticket's place in it. Only a new wait can close a
/// circle of waits, so only that is checked.
async fn enter<'a>(store: &'a Store, ticket: &Ticket, is_new: bool) -> Result<(Table<'a>, usize)> {
    let mut table = Table::open(store).await?;
    let at = table.enter(ticket);
    admission::admit(&mut table.tickets);
    if is_new
        && table.tickets[at].is_waiting()
        && let Err(refusal) = deadlock::check_ticket(store, &table.tickets, &ticket.job)
    {
        table.remove(&ticket.job);
        table.save().await?;
        return Err(refusal);
    }
    table.save().await?;
    Ok((table, at))
}

/// Waits for the job's end or death. Returns whether it has reported its end.
async fn ends(store: &Store, job: &Name) -> bool {
    let mut pause = Duration::from_millis(1);
    loop {
        if let Ok(mut bell) = doorbell::ring(store, job, &Request::Listen { changes: false }).await
            && let Ok(Answer::Ended) = bell.receive().await
        {
            return true;
        }
        if !store.is_alive(job).unwrap_or(true) {
            return false;
        }
        // With no doorbell, a job is nearly always about to be gone.
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
