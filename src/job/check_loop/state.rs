//! How far a loop has come.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::job::{Name, Usage};

/// Where a loop is, in its record.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LoopState {
    /// 0 while the checks are read for the first time.
    pub iteration: u32,
    /// How many had been run when it was resumed. They do not count towards its limit.
    #[serde(skip_serializing_if = "is_zero")]
    pub earlier_iterations: u32,
    /// `agent`, or the check that is running.
    pub phase: Option<String>,
    /// The checks that must still turn green for the loop to end.
    pub red: Vec<String>,
    pub tolerated: Vec<String>,
    pub history: Vec<Iteration>,
    /// Whether it has read its checks, and found no reason to refuse.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_begun: bool,
    /// Whether the checks passed before the task was tried, so that they cannot say when it is done.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub started_green: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changed_nothing: bool,
    /// For a loop in place, a commit of the files that it began with.
    pub base: Option<String>,
    /// The messages that every later agent gets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steers: Vec<String>,
    /// The ignored files that its agents have written, which the checks do not see.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// The end of the output of the first red check in the last iteration.
    pub last_failure: Option<String>,
    /// The first of the tests that failed then, if the checks name them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_tests: Vec<String>,
    /// See `Suite::fixed`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub fixed: BTreeSet<String>,
    /// The whole answer of the last agent that was sent a message. A landing may have asked it for
    /// a commit message.
    pub reply: Option<String>,
    /// The reason with which its last agent gave up.
    pub gave_up: Option<String>,
    /// The number that it is to improve, as it was at the start.
    pub first_measure: Option<f64>,
    /// Why its green is in doubt.
    pub doubt: Option<String>,
    /// The number of skipped tests in a suite that did not run at the start, so that it is unknown
    /// whether the agent skipped them.
    pub unexplained_skips: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Iteration {
    pub iteration: u32,
    pub job: Name,
    pub model: Option<String>,
    #[serde(rename = "verdict")]
    pub fate: Fate,
    /// Whether it has brought the loop nearer to its end.
    #[serde(default)]
    pub is_progress: bool,
    /// The reason for its fate, where the red checks do not give it.
    pub why: Option<String>,
    pub measured: Option<Samples>,
    /// The checks that were red with its edits in place.
    pub red: Vec<String>,
    pub changed: Vec<String>,
    /// The edits outside `writeScope`.
    pub reverted: Vec<String>,
    /// The git ref that holds whatever was reverted or rolled back.
    pub saved: Option<String>,
    /// For an undecided iteration, the git ref that holds its edits once they have been taken back.
    pub taken_back: Option<String>,
    /// Large files that it wrote to, which no checkpoint covers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unprotected: Vec<String>,
    /// The folders with copies of files that had more in them than git sees.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rescued: Vec<PathBuf>,
    /// The start of what its agent said.
    pub account: Option<String>,
    /// Why its agent is not `done`.
    pub error: Option<String>,
    pub usage: Usage,
}

/// What has become of an iteration's edits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Green,
    Kept,
    /// The edits are not clearly better or worse. They stay until the loop goes back to its last
    /// checkpoint.
    Undecided,
    /// The checks pass only because the iteration has changed them. Its edits stay, like undecided
    /// ones.
    Bent,
    RolledBack,
    Unchanged,
    GaveUp,
}

/// The runs of a measuring command on the best tree so far, and on a new one.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Samples {
    pub before: Vec<f64>,
    pub after: Vec<f64>,
}

impl LoopState {
    /// Whether a later job can take it up where it was.
    pub fn can_go_on(&self) -> bool {
        self.has_begun || !self.history.is_empty()
    }
}

impl Fate {
    /// Whether the edits are a checkpoint.
    pub fn is_proven(self) -> bool {
        matches!(self, Self::Green | Self::Kept)
    }

    /// Whether they stay only until the loop goes back to its last checkpoint.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Undecided | Self::Bent | Self::GaveUp)
    }
}

impl Samples {
    pub fn median(runs: &[f64]) -> f64 {
        let mut sorted = runs.to_vec();
        sorted.sort_by(f64::total_cmp);
        let middle = |at: usize| sorted.get(at / 2).copied().unwrap_or(f64::NAN);
        middle(runs.len().saturating_sub(1)).midpoint(middle(runs.len()))
    }

    /// Half of their range.
    pub fn spread(runs: &[f64]) -> f64 {
        let highest = runs.iter().copied().fold(f64::MIN, f64::max);
        (highest - runs.iter().copied().fold(f64::MAX, f64::min)) / 2.0
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
