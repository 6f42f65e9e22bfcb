//! The rules of the queue: which jobs may run, and which jobs each waiting job watches. There is no
//! I/O here, and each rule takes time in proportion to the number of tickets.

use std::collections::{HashMap, HashSet};

use super::ticket::{Claims, PoolClaim, Ticket};
use crate::job::Name;

/// Where shares come from: a pool itself, or the part of it that one holder has.
type ShareSource = (String, Option<Name>);

/// Tracks what is taken, during a pass over the queue from its oldest ticket.
#[derive(Default)]
pub struct Ledger {
    holders: HashMap<Name, Ticket>,
    taken: HashMap<ShareSource, Taken>,
    /// The sources that an older ticket waits for. Younger tickets may not use them, or a large
    /// request would never be met.
    closed: HashSet<ShareSource>,
}

#[derive(Default)]
struct Taken {
    count: usize,
    values: Vec<String>,
}

impl Ledger {
    pub fn new(tickets: &[Ticket]) -> Self {
        let mut ledger = Self::default();
        for holder in tickets.iter().filter(|ticket| ticket.admitted) {
            ledger.add(holder);
        }
        ledger
    }

    fn add(&mut self, holder: &Ticket) {
        for (pool, claim) in holder.all_claims() {
            let taken = self.taken.entry((pool, claim.lender)).or_default();
            taken.count += claim.count;
            taken.values.extend(claim.values);
        }
        self.holders.extend(holder.names().map(|name| (name.clone(), holder.clone())));
    }

    /// The ticket's claims with their values, if all its pools have room. If not, it closes its
    /// named pools to younger tickets.
    pub fn offer(&mut self, ticket: &Ticket) -> Option<Claims> {
        let above: Vec<_> =
            ticket.above.iter().rev().filter_map(|name| self.holders.get(name)).collect();
        let nearest = above.first().map(|holder| holder.job.clone());
        let mut granted = Claims::new();
        let mut sources = Vec::new();
        let mut lacks_slot = false;
        for (pool, claim) in ticket.all_claims() {
            let lender = above.iter().find(|holder| holder.claims.contains_key(&pool));
            let source = (pool.clone(), lender.map(|holder| holder.job.clone()));
            let (size, values) = match lender.map(|holder| &holder.claims[&pool]) {
                Some(lent) => (lent.count, &lent.values),
                None => (claim.pool.size, &claim.pool.values),
            };
            let nothing = Taken::default();
            let taken = self.taken.get(&source).unwrap_or(&nothing);
            // The child of another holder goes first, since whoever has closed the source may be
            // waiting for that holder.
            let is_closed = source.1 == nearest && self.closed.contains(&source);
            let has_room = !is_closed && taken.count + claim.count <= size;
            if !ticket.claims.contains_key(&pool) {
                lacks_slot |= !has_room;
                continue;
            }
            if has_room {
                let values = choose(values, &taken.values, claim.count);
                granted.insert(pool, PoolClaim { values, lender: source.1.clone(), ..claim });
            }
            sources.push(source);
        }
        if lacks_slot {
            return None;
        }
        if granted.len() < ticket.claims.len() {
            self.closed.extend(sources);
            return None;
        }
        Some(granted)
    }
}

/// Free values. Where a pool repeats its values, a job gets different ones if it can, and those
/// that are used least.
fn choose(offered: &[String], taken: &[String], count: usize) -> Vec<String> {
    let times = |value: &String, among: &[String]| among.iter().filter(|it| *it == value).count();
    let mut chosen = Vec::new();
    for _ in 0..count {
        let is_free =
            |value: &&String| times(value, taken) + times(value, &chosen) < times(value, offered);
        let free = offered.iter().filter(is_free);
        let best = free.min_by_key(|value| (times(value, &chosen), times(value, taken))).cloned();
        chosen.extend(best);
    }
    chosen
}

/// Admits each ticket whose pools all have room, oldest first.
pub fn admit(tickets: &mut [Ticket]) {
    let mut ledger = Ledger::new(tickets);
    for ticket in tickets.iter_mut().filter(|ticket| ticket.is_waiting()) {
        if let Some(claims) = ledger.offer(ticket) {
            ticket.claims = claims;
            ticket.admitted = true;
            ledger.add(ticket);
        }
    }
}

/// Removes tickets. Shares that they have lent stay taken, and now count against the source that
/// the lender took them from.
pub fn remove(tickets: &mut Vec<Ticket>, is_gone: impl Fn(&Ticket) -> bool) {
    let gone: HashMap<_, _> =
        tickets.extract_if(.., |it| is_gone(it)).map(|it| (it.job, it.claims)).collect();
    for (pool, claim) in tickets.iter_mut().flat_map(|ticket| &mut ticket.claims) {
        while let Some(lenders) = claim.lender.as_ref().and_then(|lender| gone.get(lender)) {
            claim.lender = lenders.get(pool).and_then(|lent| lent.lender.clone());
        }
    }
}

/// For each waiting job, the jobs that it must watch, since a job that dies wakes nobody. In each
/// pool, the first in line watches the holders, and every other job watches the one just ahead of
/// it.
pub fn watches(tickets: &[Ticket]) -> HashMap<&Name, Vec<&Name>> {
    let mut ahead = HashMap::<String, Vec<&Name>>::new();
    for holder in tickets.iter().filter(|ticket| ticket.admitted) {
        for pool in holder.all_claims().into_keys() {
            ahead.entry(pool).or_default().push(&holder.job);
        }
    }
    let mut watches = HashMap::new();
    for waiter in tickets.iter().filter(|ticket| ticket.is_waiting()) {
        let mut watched = Vec::new();
        for pool in waiter.all_claims().into_keys() {
            watched.extend(ahead.insert(pool, vec![&waiter.job]).unwrap_or_default());
        }
        watched.sort();
        watched.dedup();
        watches.insert(&waiter.job, watched);
    }
    watches
}

/// The waiting jobs that a change has admitted, or has given others to watch.
pub fn to_wake<'a>(before: &'a [Ticket], after: &[Ticket]) -> Vec<&'a Name> {
    let now = watches(after);
    let changed = watches(before).into_iter().filter(|(job, was)| now.get(job) != Some(was));
    changed.map(|(job, _)| job).collect()
}

#[cfg(test)]
mod tests {
    use super::super::ticket::AgentLimits;
    use super::super::ticket::examples::{commands, name};
    use super::*;

    fn agents(levels: &[(&str, u32)]) -> Vec<Ticket> {
        let ticket = |(at, &(parent, depth)): (usize, &(&str, u32))| {
            let parent = Some(parent.into());
            let limits = AgentLimits { parent, depth, max_parallel: 2, max_agents: 3 };
            Ticket { agent: Some(limits), ..Ticket::new(name(at), Claims::new()) }
        };
        levels.iter().enumerate().map(ticket).collect()
    }

    fn admitted(mut tickets: Vec<Ticket>) -> Vec<bool> {
        admit(&mut tickets);
        tickets.iter().map(|ticket| ticket.admitted).collect()
    }

    /// The values of the pool `a` that each has.
    fn values(tickets: &mut [Ticket]) -> Vec<String> {
        admit(tickets);
        tickets.iter().map(|ticket| ticket.claims["a"].values.concat()).collect()
    }

    fn end(tickets: &mut Vec<Ticket>, at: usize) {
        remove(tickets, |ticket| ticket.job == name(at));
    }

    #[test]
    fn a_full_parent_holds_up_nobody_else_until_the_machine_is_full() {
        let tickets = agents(&["a", "a", "a", "b", "b"].map(|parent| (parent, 0)));
        assert_eq!(admitted(tickets), [true, true, false, true, false]);
    }

    #[test]
    fn a_job_that_waits_for_another_takes_no_slot() {
        let mut tickets = agents(&[("a", 0); 3]);
        tickets[0].after.push(name(9));
        assert_eq!(admitted(tickets), [false, true, true]);
    }

    #[test]
    fn children_get_half_the_cap_even_on_a_full_machine() {
        let tickets = agents(&[("a", 0), ("a", 0), ("b", 0), ("a", 1), ("a", 1), ("c", 40)]);
        assert_eq!(admitted(tickets), [true, true, true, true, false, true]);
    }

    #[test]
    fn pools_are_taken_together_and_a_large_need_is_not_overtaken() {
        let tickets = commands(&["a", "aab", "a", "b", "c"]);
        assert_eq!(admitted(tickets), [true, false, false, false, true]);
    }

    #[test]
    fn children_take_turns_at_their_holders_value_which_stays_taken_when_the_holder_ends() {
        let mut tickets = commands(&["a", "a", "a", "a", "a"]);
        tickets[3].above.push(name(0));
        tickets[4].above.push(name(0));
        assert_eq!(values(&mut tickets), ["x", "y", "", "x", ""]);
        end(&mut tickets, 0);
        assert_eq!(values(&mut tickets), ["y", "", "x", ""]);
        end(&mut tickets, 3);
        assert_eq!(values(&mut tickets), ["y", "x", ""]);
    }

    #[test]
    fn what_a_holder_has_not_lent_is_free_when_it_ends() {
        let mut tickets = commands(&["aa", "a", "a", "a"]);
        tickets[1].above = vec![name(0)];
        tickets[2].above = vec![name(0), name(1)];
        assert_eq!(values(&mut tickets), ["xy", "x", "x", ""]);
        remove(&mut tickets, |ticket| ticket.job < name(2));
        assert_eq!(values(&mut tickets), ["x", "y"]);
    }

    #[test]
    fn repeated_values_are_spread_out() {
        let mut tickets = commands(&["a", "a", "aa", "a"]);
        for claim in tickets.iter_mut().flat_map(|ticket| ticket.claims.values_mut()) {
            claim.pool.size = 4;
            claim.pool.values = ["0", "0", "1", "1"].map(String::from).into();
        }
        assert_eq!(values(&mut tickets), ["0", "1", "01", ""]);
    }

    #[test]
    fn a_hand_off_wakes_the_job_that_starts_and_the_next_in_line() {
        let mut before = commands(&[&["b"; 5][..], &["a"; 1000]].concat());
        admit(&mut before);
        let mut after = before.clone();
        end(&mut after, 5);
        admit(&mut after);
        let mut woken = to_wake(&before, &after);
        woken.sort();
        assert_eq!(woken, [&name(7), &name(8)]);
    }
}
