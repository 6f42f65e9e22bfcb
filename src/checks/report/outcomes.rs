//! How each test of a run has ended, by its name.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::tally::Tally;

/// Bounds the memory for a check that prints without end.
const MAX_NAMES: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Skipped,
    Passed,
    Failed,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcomes {
    pub tests: BTreeMap<String, Outcome>,
    /// Something failed that is no test, such as a build; or the run stopped early.
    pub is_broken: bool,
    #[serde(skip)]
    repeats: BTreeMap<String, u32>,
}

impl Outcomes {
    /// For a runner that may report one test twice. A failure outweighs the rest.
    pub fn set(&mut self, name: String, outcome: Outcome) {
        if self.tests.len() >= MAX_NAMES {
            self.is_broken = true;
            return;
        }
        let known = self.tests.entry(name).or_insert(outcome);
        *known = outcome.max(*known);
    }

    /// For a runner that reports each test once. Tests that share a name are numbered.
    pub fn add(&mut self, mut name: String, outcome: Outcome) {
        if self.tests.contains_key(&name) {
            let count = self.repeats.entry(name.clone()).or_insert(1);
            *count += 1;
            name = format!("{name} ({count})");
        }
        self.set(name, outcome);
    }

    pub fn with(&self, outcome: Outcome) -> BTreeSet<&str> {
        self.tests.iter().filter(|(_, it)| **it == outcome).map(|(name, _)| &**name).collect()
    }

    pub fn tally(&self) -> Tally {
        let count = |outcome| self.tests.values().filter(|it| **it == outcome).count() as u64;
        Tally {
            passed: count(Outcome::Passed),
            failed: count(Outcome::Failed),
            skipped: count(Outcome::Skipped),
        }
    }
}
