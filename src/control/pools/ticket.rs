//! Which jobs may run. The limits on agents are pools like any other.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::job::pool::Pool;
use crate::job::{Millis, Name};

/// A job's place in the queue. Each carries the sizes of its own launch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub job: Name,
    #[serde(default)]
    pub since: Millis,
    #[serde(flatten)]
    pub agent: Option<AgentLimits>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub claims: BTreeMap<String, Claim>,
    /// The holders that it runs under, whose shares it may use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub above: Vec<Name>,
    /// An item of a list waits for the others that use the same share. A job never does, since its
    /// holder may be waiting for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_turns: bool,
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
pub struct Claim {
    pub pool: Pool,
    pub count: usize,
    /// Once it is admitted: its values, and whose share it uses, if not its own.
    pub values: Vec<String>,
    pub lender: Option<Name>,
    /// How much it uses of a share that it was lent, and which values.
    pub part: Option<(usize, Vec<String>)>,
}

impl Claim {
    pub fn new(pool: Pool, count: usize) -> Self {
        Self { pool, count, values: Vec::new(), lender: None, part: None }
    }

    pub fn in_use(&self) -> (usize, &[String]) {
        self.part.as_ref().map_or((self.count, &self.values), |(count, values)| (*count, values))
    }
}

impl Ticket {
    /// Its claims, and those that an agent has by being one. A level competes only with itself, so
    /// an agent never holds the slot that its child needs.
    pub fn all_claims(&self) -> BTreeMap<String, Claim> {
        let mut claims = self.claims.clone();
        let mut add =
            |name, size| claims.insert(name, Claim::new(Pool { size, ..Pool::default() }, 1));
        if let Some(AgentLimits { parent, depth, max_parallel, max_agents }) = &self.agent {
            let level = if *depth > 0 { format!(" at depth {}", depth + 1) } else { String::new() };
            let name = format!("agents of {}{level}", parent.as_deref().unwrap_or("no parent"));
            add(name, max_parallel.checked_shr(*depth).unwrap_or(0).max(1));
            (*depth == 0).then(|| add("all agents".into(), *max_agents));
        }
        claims
    }
}

/// What is taken of each pool, by the job that it was first given to. A share that has been lent
/// stays taken until its last user ends.
#[derive(Default)]
struct Taken(HashMap<String, HashMap<Name, Claim>>);

impl Taken {
    fn add(&mut self, ticket: &Ticket) {
        for (pool, claim) in ticket.all_claims() {
            let owner = claim.lender.clone().unwrap_or(ticket.job.clone());
            self.0.entry(pool).or_default().entry(owner).or_insert(claim);
        }
    }

    /// The claim with its values, if there is room for it.
    fn grant(&self, pool: &str, claim: Claim) -> Option<Claim> {
        let taken = || self.0.get(pool).into_iter().flat_map(HashMap::values);
        let free = claim
            .pool
            .values
            .iter()
            .filter(|value| taken().all(|other| !other.values.contains(value)));
        let values = free.take(claim.count).cloned().collect();
        let has_room =
            taken().map(|other| other.count).sum::<usize>() + claim.count <= claim.pool.size;
        has_room.then_some(Claim { values, ..claim })
    }
}

/// Admits each ticket whose pools all have room, oldest first. One that must wait closes its named
/// pools to younger ones, or a large need would never be met. Returns the tickets that do.
pub fn admit(tickets: &mut [Ticket]) -> Vec<Name> {
    let (mut taken, mut closed) = (Taken::default(), HashMap::<String, Name>::new());
    tickets.iter().filter(|ticket| ticket.admitted).for_each(|ticket| taken.add(ticket));
    for at in 0..tickets.len() {
        let ticket = &tickets[at];
        if ticket.admitted || !ticket.after.is_empty() {
            continue;
        }
        let holders: Vec<_> = tickets
            .iter()
            .filter(|other| other.admitted && ticket.above.contains(&other.job))
            .collect();
        let lender =
            |pool: &String| holders.iter().rev().find(|holder| holder.claims.contains_key(pool));
        // A holder may be waiting for this job, and so may whoever has closed the pool.
        let is_open = |pool: &String| !holders.is_empty() || !closed.contains_key(pool);
        let grant = |(pool, claim): (String, Claim)| {
            let granted = match lender(&pool) {
                Some(holder) => lend(tickets, holder, ticket, &pool),
                None => taken.grant(&pool, claim).filter(|_| is_open(&pool)),
            };
            granted.map(|claim| (pool, claim))
        };
        let mut granted: BTreeMap<_, _> =
            ticket.all_claims().into_iter().filter_map(grant).collect();
        let lacking: Vec<_> =
            ticket.all_claims().into_keys().filter(|pool| !granted.contains_key(pool)).collect();
        if lacking.is_empty() {
            granted.retain(|pool, _| ticket.claims.contains_key(pool));
            (tickets[at].claims, tickets[at].admitted) = (granted, true);
            taken.add(&tickets[at]);
        } else if lacking.iter().all(|pool| ticket.claims.contains_key(pool)) {
            ticket
                .claims
                .keys()
                .for_each(|pool| _ = closed.entry(pool.clone()).or_insert(ticket.job.clone()));
        }
    }
    closed.into_values().collect()
}

/// A part of the holder's share, with the values that its other children use least.
fn lend(tickets: &[Ticket], holder: &Ticket, child: &Ticket, pool: &str) -> Option<Claim> {
    let (whole, count) = (&holder.claims[pool], child.claims[pool].count);
    let siblings = || {
        tickets.iter().filter(|other| other.admitted && other.above.last() == child.above.last())
    };
    let used = |sibling: &Ticket| sibling.claims.get(pool).map(|claim| claim.in_use().0);
    let (most, mut values) = (whole.in_use().0, whole.in_use().1.to_vec());
    let users = |value: &String| {
        siblings()
            .filter(|it| it.claims.get(pool).is_some_and(|claim| claim.in_use().1.contains(value)))
            .count()
    };
    values.sort_by_key(users);
    values.truncate(count);
    let in_turn: usize =
        siblings().filter(|it| it.takes_turns && child.takes_turns).filter_map(used).sum();
    let lender = whole.lender.clone().or(Some(holder.job.clone()));
    (in_turn == 0 || in_turn + count <= most).then(|| Claim {
        lender,
        part: Some((count, values)),
        ..whole.clone()
    })
}

/// Whether the job would wait for ever, should each holder be waiting for its children.
pub fn is_deadlocked(tickets: &[Ticket], job: &Name) -> bool {
    let mut left = tickets.to_vec();
    loop {
        admit(&mut left);
        let waiting = left.iter().filter(|ticket| !ticket.admitted && ticket.after.is_empty());
        let held_up: Vec<_> = waiting.flat_map(|ticket| ticket.above.clone()).collect();
        if left.extract_if(.., |ticket| ticket.admitted && !held_up.contains(&ticket.job)).count()
            == 0
        {
            return left.iter().any(|ticket| ticket.job == *job && !ticket.admitted);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket(name: &str) -> Ticket {
        let (claims, above, after) = Default::default();
        Ticket {
            job: Name::new(name, 1, 1),
            since: 0,
            agent: None,
            claims,
            above,
            after,
            admitted: false,
            takes_turns: false,
        }
    }

    /// Jobs named by their place, each with the pools whose letters it has: `aab` is a=2 and b=1.
    /// Every pool has the values x and y.
    fn commands<const N: usize>(needs: [&str; N]) -> [Ticket; N] {
        let pool = Pool { size: 2, values: vec!["x".into(), "y".into()], ..Pool::default() };
        std::array::from_fn(|at| {
            let claim = |letter: char| {
                (letter.into(), Claim::new(pool.clone(), needs[at].matches(letter).count()))
            };
            Ticket { claims: needs[at].chars().map(claim).collect(), ..ticket(&at.to_string()) }
        })
    }

    fn agents<const N: usize>(levels: [(&str, u32); N]) -> [Ticket; N] {
        std::array::from_fn(|at| {
            let limits = AgentLimits {
                parent: Some(levels[at].0.into()),
                depth: levels[at].1,
                max_parallel: 2,
                max_agents: 3,
            };
            Ticket { agent: Some(limits), ..ticket(&at.to_string()) }
        })
    }

    fn admitted<const N: usize>(mut tickets: [Ticket; N]) -> [bool; N] {
        admit(&mut tickets);
        tickets.map(|ticket| ticket.admitted)
    }

    #[test]
    fn a_full_parent_holds_up_nobody_else_until_the_machine_is_full() {
        let tickets = agents(["a", "a", "a", "b", "b"].map(|parent| (parent, 0)));
        assert_eq!(admitted(tickets), [true, true, false, true, false]);
    }

    #[test]
    fn a_job_that_waits_for_another_takes_no_slot() {
        let mut tickets = agents([("a", 0); 3]);
        tickets[0].after.push(Name::new("other", 1, 1));
        assert_eq!(admitted(tickets), [false, true, true]);
    }

    #[test]
    fn children_get_half_the_cap_even_on_a_full_machine() {
        let tickets = agents([("a", 0), ("a", 0), ("b", 0), ("a", 1), ("a", 1), ("c", 40)]);
        assert_eq!(admitted(tickets), [true, true, true, true, false, true]);
    }

    #[test]
    fn pools_are_taken_together_and_a_large_need_is_not_overtaken() {
        assert_eq!(
            admitted(commands(["a", "aab", "a", "b", "c"])),
            [true, false, false, false, true]
        );
    }

    #[test]
    fn a_child_uses_its_holders_value_which_stays_taken_when_the_holder_ends() {
        let mut tickets = commands(["a", "a", "a", "a"]);
        tickets[3].above.push(tickets[0].job.clone());
        admit(&mut tickets);
        admit(&mut tickets[1..]);
        assert_eq!(tickets.map(|ticket| ticket.claims["a"].values.concat()), ["x", "y", "", "x"]);
    }
}
