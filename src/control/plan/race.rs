//! Planning a race: one loop, several times over.

use std::ops::RangeInclusive;

use crate::job::{Kind, Member, Pick, Plan, Race};

pub const ATTEMPTS: RangeInclusive<usize> = 2..=8;

/// Each attempt gets the loop's worktree for its own, and its share of the ladder and the money.
pub fn of(single: Plan, attempts: usize, pick: Pick) -> Plan {
    let Kind::Loop(whole) = &single.kind else { return single };
    let ladder = whole.manifest.ladder();
    let attempt = |at: usize| {
        let mut own = whole.clone();
        let rungs = ladder.iter().skip(at % ladder.len()).step_by(attempts);
        own.manifest.models = rungs.map(|rung| rung.unwrap_or_default().to_owned()).collect();
        own.manifest.max_cost = own.manifest.max_cost.map(|most| most / attempts as f64);
        let plan = Plan {
            isolation: single.isolation.clone(),
            ..Plan::new(Kind::Loop(own), single.dir.clone())
        };
        Member { name: (at + 1).to_string(), after: Vec::new(), plan, gathers: false }
    };
    let race = Race {
        title: whole.manifest.task.clone(),
        members: (0..attempts).map(attempt).collect(),
        pick,
    };
    Plan { kind: Kind::Race(race), isolation: None, ..single }
}
