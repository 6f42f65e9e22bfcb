//! Which agents may run.

use serde::{Deserialize, Serialize};

use crate::job::Name;

/// An agent job's claim on a slot. Each carries the caps of its own launch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub job: Name,
    pub parent: Option<String>,
    /// How many agents are above it.
    pub depth: u32,
    pub max_parallel: usize,
    pub max_agents: usize,
    /// The jobs that have yet to succeed before it may run.
    pub after: Vec<Name>,
    pub admitted: bool,
}

impl Ticket {
    /// A level competes only with itself, so an agent never holds the slot that its child needs.
    fn fits(&self, tickets: &[Self]) -> bool {
        let level = || tickets.iter().filter(|other| other.admitted && other.depth == self.depth);
        let siblings = level().filter(|other| other.parent == self.parent).count();
        let share = self.max_parallel.checked_shr(self.depth).unwrap_or(0).max(1);
        siblings < share && (self.depth > 0 || level().count() < self.max_agents)
    }
}

/// Gives each free slot to the oldest ticket that may use it. `tickets` is oldest first.
pub fn admit(tickets: &mut [Ticket]) {
    for at in 0..tickets.len() {
        let ticket = &tickets[at];
        tickets[at].admitted = ticket.admitted || (ticket.after.is_empty() && ticket.fits(tickets));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket(parent: &str, depth: u32) -> Ticket {
        Ticket {
            job: Name::new("job", 1, 1),
            parent: Some(parent.into()),
            depth,
            max_parallel: 2,
            max_agents: 3,
            after: Vec::new(),
            admitted: false,
        }
    }

    fn admitted<const N: usize>(mut tickets: [Ticket; N]) -> [bool; N] {
        admit(&mut tickets);
        tickets.map(|ticket| ticket.admitted)
    }

    #[test]
    fn a_full_parent_holds_up_nobody_else_until_the_machine_is_full() {
        let tickets = ["a", "a", "a", "b", "b"].map(|parent| ticket(parent, 0));
        assert_eq!(admitted(tickets), [true, true, false, true, false]);
    }

    #[test]
    fn a_job_that_waits_for_another_takes_no_slot() {
        let waiting = Ticket { after: vec![Name::new("other", 1, 1)], ..ticket("a", 0) };
        assert_eq!(admitted([waiting, ticket("a", 0), ticket("a", 0)]), [false, true, true]);
    }

    #[test]
    fn children_get_half_the_cap_even_on_a_full_machine() {
        let levels = [("a", 0), ("a", 0), ("b", 0), ("a", 1), ("a", 1), ("c", 40)];
        let tickets = levels.map(|(parent, depth)| ticket(parent, depth));
        assert_eq!(admitted(tickets), [true, true, true, true, false, true]);
    }
}
