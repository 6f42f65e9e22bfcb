//! A limit on what a job's agents may use together.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::usage::{dollars, tokens};
use super::{Name, Usage};
use crate::error::{Error, Result};

#[skip_serializing_none]
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    /// US dollars.
    pub max_cost: Option<f64>,
    pub max_tokens: Option<u64>,
}

/// A budget, as seen by the jobs below the job that has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Account {
    pub job: Name,
    pub budget: Budget,
    /// How many agents may draw on it at once.
    pub sharers: usize,
}

impl Account {
    /// One agent's part of what is left.
    pub fn share(&self, spent: &Usage) -> Budget {
        let Budget { max_cost, max_tokens } = self.budget;
        Budget {
            max_cost: max_cost.map(|most| (most - spent.cost) / self.sharers as f64),
            max_tokens: max_tokens
                .map(|most| most.saturating_sub(spent.tokens()) / self.sharers as u64),
        }
    }
}

impl Budget {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// The stricter of each limit.
    pub fn least(self, other: Self) -> Self {
        Self {
            max_cost: self.max_cost.into_iter().chain(other.max_cost).reduce(f64::min),
            max_tokens: self.max_tokens.into_iter().chain(other.max_tokens).min(),
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.max_cost.is_some_and(|most| !most.is_finite() || most <= 0.0)
            || self.max_tokens == Some(0)
        {
            return Err(Error::refused("a limit on cost or tokens must be above 0")
                .hint("give US dollars or a number of tokens, or leave it out for no limit"));
        }
        Ok(())
    }

    /// The limit that has been reached, in words such as `$2.00` or `50.0k tokens`.
    pub fn reached(&self, spent: &Usage) -> Option<String> {
        let cost = self.max_cost.filter(|&most| spent.cost >= most).map(dollars);
        let count = self.max_tokens.filter(|&most| spent.tokens() >= most);
        cost.or(count.map(|most| format!("{} tokens", tokens(most))))
    }

    /// Each in words such as "at $2.00".
    pub fn limits(&self) -> Vec<String> {
        let cost = self.max_cost.map(|most| format!("at {}", dollars(most)));
        cost.into_iter()
            .chain(self.max_tokens.map(|most| format!("at {} tokens", tokens(most))))
            .collect()
    }

    /// Whether some of this usage is of a kind that it limits.
    pub fn counts(&self, spent: &Usage) -> bool {
        self.max_cost.is_some() && spent.cost > 0.0
            || self.max_tokens.is_some() && spent.tokens() > 0
    }

    /// Whether some of it is left after this many more turns, at the average price so far.
    pub fn outlasts(&self, spent: &Usage, turns: usize) -> bool {
        let growth = 1.0 + turns as f64 / spent.turns.max(1) as f64;
        self.max_cost.is_none_or(|most| spent.cost * growth < most)
            && self.max_tokens.is_none_or(|most| spent.tokens() as f64 * growth < most as f64)
    }
}
