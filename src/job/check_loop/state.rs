//! How far a loop has come.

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
    /// `agent`, or the check that is running.
    pub phase: Option<String>,
    /// The checks that stand between the kept work and the end.
    pub red: Vec<String>,
    pub tolerated: Vec<String>,
    pub history: Vec<Iteration>,
    /// Why its green is in doubt.
    pub doubt: Option<String>,
    /// Skipped tests in a suite that did not run at the start, so that nobody knows who skipped them.
    pub unexplained_skips: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Iteration {
    pub iteration: u32,
    pub job: Name,
    pub model: Option<String>,
    pub verdict: Verdict,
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
    /// Why its agent is not `done`.
    pub error: Option<String>,
    pub usage: Usage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Green,
    Kept,
    /// Neither better nor worse for certain. Its edits stay until the loop gives up on them.
    Undecided,
    RolledBack,
    Unchanged,
}
