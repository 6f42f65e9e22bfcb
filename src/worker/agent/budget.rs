//! The limits on turns and cost.

use std::collections::HashMap;

use crate::job::usage::dollars;
use crate::job::{Name, Profile, Record, Usage};
use crate::text::count;

pub struct Budget {
    max_turns: Option<u64>,
    max_cost: Option<f64>,
    grace_turns: u64,
    /// What its own workers have cost, which is remembered even if their records go.
    workers: HashMap<Name, f64>,
    /// Which limit has been reached.
    pub reached: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Ruling {
    GoOn,
    WrapUp,
    Stop,
}

impl Budget {
    pub fn new(profile: &Profile) -> Self {
        let Profile { max_turns, max_cost, grace_turns, .. } = *profile;
        Self {
            max_turns,
            max_cost,
            grace_turns: grace_turns.unwrap_or(0),
            workers: HashMap::new(),
            reached: None,
        }
    }

    pub fn count_workers(&mut self, workers: impl Iterator<Item = Record>) {
        self.workers.extend(workers.filter_map(|job| Some((job.name, job.progress.usage?.cost))));
    }

    /// Rules on a turn after which the model wants another.
    pub fn after_turn(&mut self, usage: &Usage) -> Ruling {
        if self.reached.is_some() {
            self.grace_turns = self.grace_turns.saturating_sub(1);
            return if self.grace_turns == 0 { Ruling::Stop } else { Ruling::GoOn };
        }
        let turns =
            self.max_turns.filter(|&most| usage.turns >= most).map(|most| count(most, "turn"));
        let spent = usage.cost + self.workers.values().sum::<f64>();
        let cost = self.max_cost.filter(|&most| spent >= most).map(dollars);
        self.reached = turns.or(cost).map(|limit| format!("its limit of {limit}"));
        match (&self.reached, self.grace_turns) {
            (None, _) => Ruling::GoOn,
            (Some(_), 0) => Ruling::Stop,
            (Some(_), _) => Ruling::WrapUp,
        }
    }

    pub fn warning(&self) -> Option<String> {
        let (limit, left) = (self.reached.as_ref()?, count(self.grace_turns, "turn"));
        Some(format!(
            "[pi-bg] This job has reached {limit}, and is stopped after at most {left} more. \
             Start nothing new. Answer now with what you found or changed, and what is left."
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::Ruling::*;
    use super::*;

    fn rulings(profile: Profile) -> [Ruling; 5] {
        let (mut budget, mut usage) = (Budget::new(&profile), Usage::default());
        [(); 5].map(|()| {
            usage += Usage { turns: 1, cost: 0.25, ..Usage::default() };
            budget.after_turn(&usage)
        })
    }

    #[test]
    fn a_limit_warns_allows_the_grace_and_stops() {
        let turns = Profile { max_turns: Some(2), grace_turns: Some(2), ..Profile::default() };
        assert_eq!(rulings(turns), [GoOn, WrapUp, GoOn, Stop, Stop]);
        let cost = Profile { max_cost: Some(0.6), grace_turns: Some(0), ..Profile::default() };
        assert_eq!(rulings(cost), [GoOn, GoOn, Stop, Stop, Stop]);
    }
}
