//! What one run of one check has shown.

use serde::{Deserialize, Serialize};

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

#[derive(Debug, Clone)]
pub struct Reading {
    pub check: Check,
    pub status: CheckStatus,
    /// How the command ended, and the ends of its output.
    pub output: String,
    pub evidence: Evidence,
    /// The line which shows that its program is not there.
    pub missing: Option<String>,
}

impl Reading {
    pub fn skipped(check: Check) -> Self {
        Self {
            check,
            status: CheckStatus::Skipped,
            output: String::new(),
            evidence: Evidence::default(),
            missing: None,
        }
    }
}

pub fn red(readings: &[Reading]) -> impl Iterator<Item = &Reading> {
    readings.iter().filter(|reading| reading.status != CheckStatus::Green)
}
