//! What a set of checks has said of one git tree.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    /// It holds for this tree only.
    pub tree: String,
    pub colour: Colour,
    /// Why it is not green or, if it is, what a reader should know all the same.
    pub why: Option<String>,
    /// The files in which the work has changed what defines the checks, and the start of that diff.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub test_edits: Vec<String>,
    pub test_diff: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Colour {
    Green,
    Red,
    /// The checks pass, but only because the work has changed them.
    Bent,
    /// A check that the work was to fix has both passed and failed on this tree.
    Flaky,
    /// The work has changed since. This is found out when a job is shown, and is never stored.
    #[default]
    Unchecked,
}

impl Verdict {
    pub fn is_green(&self) -> bool {
        self.colour == Colour::Green
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
