//! The limits on an agent: its turns, its own budget, and the budgets of the jobs above it.

use crate::error::OrLog;
use crate::job::{Budget, Profile, Usage};
use crate::text::count;
use crate::worker::Run;

pub struct TurnLimits {
    max_turns: Option<u64>,
    grace_turns: u64,
    /// Which limit has been reached.
    pub reached: Option<String>,
}

/// A budget that is used up.
pub struct Exhausted {
    /// The limit in words, as in "its limit of $2.00".
    pub limit: String,
    pub is_own: bool,
}

#[derive(Debug, PartialEq)]
pub enum LimitRuling {
    GoOn,
    WrapUp,
    Stop,
}

/// Adds to the account of every budget that the job draws on.
pub fn charge(run: &Run, usage: Usage) {
    if usage.cost > 0.0 || usage.tokens() > 0 || usage.turns > 0 {
        for account in &run.lineage.accounts {
            run.store.charge(&account.job, usage).or_log("charge a budget");
        }
    }
}

/// The budget that is used up, or the outermost one if several are.
pub fn exhausted(run: &Run) -> Option<Exhausted> {
    run.lineage.accounts.iter().find_map(|account| {
        let amount = account.budget.reached(&run.store.spent(&account.job))?;
        let is_own = account.job == run.name;
        let limit = if is_own {
            format!("its limit of {amount}")
        } else {
            format!("the limit of {amount} for {}", account.job)
        };
        Some(Exhausted { limit, is_own })
    })
}

/// The profile with its share of what is left of each budget, for a backend that reports its usage
/// too late for pi-bg to stop it, and has to stop itself.
pub fn with_share(run: &Run, mut profile: Profile) -> Profile {
    for account in &run.lineage.accounts {
        let share = account.share(&run.store.spent(&account.job));
        Budget { max_cost: profile.max_cost, max_tokens: profile.max_tokens } =
            profile.budget().least(share);
    }
    profile
}

impl TurnLimits {
    pub fn new(profile: &Profile) -> Self {
        let grace_turns = profile.grace_turns.unwrap_or(0);
        Self { max_turns: profile.max_turns, grace_turns, reached: None }
    }

    /// Decides what happens after a turn, when the model wants another. Extra turns to wrap up are
    /// granted only at the agent's own limits, since every member of a group would take them from
    /// the shared budget.
    pub fn after_turn(&mut self, turns: u64, budget: Option<Exhausted>) -> LimitRuling {
        if let Some(Exhausted { limit, is_own: false }) = budget {
            self.reached = Some(limit);
            return LimitRuling::Stop;
        }
        if self.reached.is_some() {
            self.grace_turns = self.grace_turns.saturating_sub(1);
            return if self.grace_turns == 0 { LimitRuling::Stop } else { LimitRuling::GoOn };
        }
        self.reached = match self.max_turns {
            Some(most) if turns >= most => Some(format!("its limit of {}", count(most, "turn"))),
            _ => budget.map(|budget| budget.limit),
        };
        match (&self.reached, self.grace_turns) {
            (None, _) => LimitRuling::GoOn,
            (Some(_), 0) => LimitRuling::Stop,
            (Some(_), _) => LimitRuling::WrapUp,
        }
    }

    pub fn warning(&self) -> Option<String> {
        let limit = self.reached.as_ref()?;
        let left = count(self.grace_turns, "turn");
        Some(format!(
            "[pi-bg] This job has reached {limit}, and is stopped after at most {left} more. \
             Start nothing new. Answer now with what you found or changed, and what is left."
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::LimitRuling::*;
    use super::*;

    /// A budget runs out in the third turn.
    fn rulings(max_turns: Option<u64>, grace_turns: u64, is_own: bool) -> [LimitRuling; 5] {
        let mut limits = TurnLimits { max_turns, grace_turns, reached: None };
        let budget = |turn| (turn >= 3).then(|| Exhausted { limit: "a limit".into(), is_own });
        [1, 2, 3, 4, 5].map(|turn| limits.after_turn(turn, budget(turn)))
    }

    #[test]
    fn a_limit_warns_allows_the_grace_and_stops() {
        assert_eq!(rulings(Some(2), 2, true), [GoOn, WrapUp, GoOn, Stop, Stop]);
        assert_eq!(rulings(None, 1, true), [GoOn, GoOn, WrapUp, Stop, Stop]);
        assert_eq!(rulings(None, 0, true), [GoOn, GoOn, Stop, Stop, Stop]);
    }

    #[test]
    fn a_shared_budget_allows_no_grace() {
        assert_eq!(rulings(None, 2, false), [GoOn, GoOn, Stop, Stop, Stop]);
    }
}
