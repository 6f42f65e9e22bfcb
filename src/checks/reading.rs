//! The result of one run of one check.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::definitions::may_hide_failures;
use super::evidence::Evidence;
use crate::job::check_loop::manifest::Check;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Green,
    Red,
    /// Not run, because a check that it comes after is not green. It counts as red.
    Skipped,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reading {
    pub check: Check,
    pub status: CheckStatus,
    /// How the command ended, and the ends of its output.
    pub output: String,
    pub evidence: Evidence,
    /// The line of output which shows that the check's program is not installed.
    pub missing: Option<String>,
    /// A digest of the packages that the work had installed, if it ran with those.
    pub packages: Option<String>,
    /// Whether the check has run on this tree before, and whether it then had the other result.
    pub is_confirmed: bool,
    pub is_flaky: bool,
}

impl Reading {
    pub fn skipped(check: Check) -> Self {
        Self {
            check,
            status: CheckStatus::Skipped,
            output: String::new(),
            evidence: Evidence::default(),
            missing: None,
            packages: None,
            is_confirmed: false,
            is_flaky: false,
        }
    }

    /// The reading of a check that comes after one that is not green.
    pub fn if_held_up(check: &Check, earlier: &[Self]) -> Option<Self> {
        let is_held_up = red(earlier).any(|reading| check.after.contains(&reading.check.name));
        is_held_up.then(|| Self::skipped(check.clone()))
    }

    /// Marks the reading as red for a reason that pi-bg has found, whatever the check reported
    /// about its tests.
    pub fn failed_with(self, why: &str) -> Self {
        let output = format!("{}\n[pi-bg] {why}", self.output).trim_start().to_owned();
        Self { status: CheckStatus::Red, output, evidence: Evidence::default(), ..self }
    }

    pub fn is_green(&self) -> bool {
        self.status == CheckStatus::Green
    }

    /// True if it is green, or if all the tests that fail in it fail in `before` too, by name.
    pub fn adds_no_failure(&self, before: &Self) -> bool {
        match (self.evidence.failed_tests(), before.evidence.failed_tests()) {
            _ if self.is_green() => true,
            _ if may_hide_failures(&self.check.cmd) => false,
            (Some(now), Some(then)) => !now.is_empty() && now.is_subset(&then),
            _ => false,
        }
    }
}

pub fn red(readings: &[Reading]) -> impl Iterator<Item = &Reading> {
    readings.iter().filter(|reading| !reading.is_green())
}

/// The failing tests, as far as the checks name them.
pub fn failed_tests(readings: &[Reading]) -> BTreeSet<String> {
    readings.iter().filter_map(|reading| reading.evidence.failed_tests()).flatten().collect()
}

impl fmt::Display for CheckStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
