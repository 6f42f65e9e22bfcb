//! What a job asks of the pools, and what it has been given. The limits on agents are pools like
//! any other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::job::Name;
use crate::job::pool::Pool;

/// By the pool's name.
pub type Claims = BTreeMap<String, PoolClaim>;

/// A job's place in the queue. Each ticket carries the pool sizes that applied at its launch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub job: Name,
    /// For a `bash` call that has moved, the name under which it had queued before it was a job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_name: Option<Name>,
    #[serde(flatten)]
    pub agent: Option<AgentLimits>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub claims: Claims,
    /// The holders that it runs under, whose shares it may use. The nearest is last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub above: Vec<Name>,
    /// The jobs that have yet to succeed before it may run.
    pub after: Vec<Name>,
    pub admitted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentLimits {
    pub parent: Option<String>,
    /// How many agents are above it.
    pub depth: u32,
    pub max_parallel: usize,
    pub max_agents: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PoolClaim {
    pub pool: Pool,
    pub count: usize,
    /// Once it is admitted: its values, and the holder whose shares these are, if any.
    pub values: Vec<String>,
    pub lender: Option<Name>,
}

impl PoolClaim {
    pub fn new(pool: Pool, count: usize) -> Self {
        Self { pool, count, values: Vec::new(), lender: None }
    }
}

impl Ticket {
    pub fn new(job: Name, claims: Claims) -> Self {
        Self {
            job,
            former_name: None,
            agent: None,
            claims,
            above: Vec::new(),
            after: Vec::new(),
            admitted: false,
        }
    }

    /// The names by which others may know it.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [&self.job].into_iter().chain(&self.former_name)
    }

    /// Whether only its pools keep it from running.
    pub fn is_waiting(&self) -> bool {
        !self.admitted && self.after.is_empty()
    }

    /// The job's own claims, plus those for the limits on agents. Each depth of nesting has its own
    /// slots, so an agent never holds the slot that its child needs.
    pub fn all_claims(&self) -> Claims {
        let mut claims = self.claims.clone();
        let slot = |size| PoolClaim::new(Pool { size, ..Pool::default() }, 1);
        if let Some(AgentLimits { parent, depth, max_parallel, max_agents }) = &self.agent {
            let level = if *depth > 0 { format!(" at depth {}", depth + 1) } else { String::new() };
            let name = format!("agents of {}{level}", parent.as_deref().unwrap_or("no parent"));
            claims.insert(name, slot(max_parallel.checked_shr(*depth).unwrap_or(0).max(1)));
            if *depth == 0 {
                claims.insert("all agents".into(), slot(*max_agents));
            }
        }
        claims
    }
}

#[cfg(test)]
pub(super) mod examples {
    use super::*;

    pub fn name(at: usize) -> Name {
        Name::parse(&at.to_string()).unwrap()
    }

    /// Jobs named by their place, each with the pools whose letters it has: `aab` is a=2 and b=1.
    /// Every pool has the values x and y.
    pub fn commands(needs: &[&str]) -> Vec<Ticket> {
        let pool = Pool { size: 2, values: vec!["x".into(), "y".into()], ..Pool::default() };
        let ticket = |(at, letters): (usize, &&str)| {
            let claim = |letter: char| {
                (letter.into(), PoolClaim::new(pool.clone(), letters.matches(letter).count()))
            };
            Ticket::new(name(at), letters.chars().map(claim).collect())
        };
        needs.iter().enumerate().map(ticket).collect()
    }
}
