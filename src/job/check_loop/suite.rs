//! A set of checks, with all that it takes to run them and to judge their results.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::manifest::Check;
use crate::text::script::with_pipefail;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Suite {
    /// Ordered so that each check follows those that it depends on.
    pub checks: Vec<Check>,
    /// Where they run, from the top of the tree.
    pub subdir: PathBuf,
    /// By a check's command, the script that runs in its place. See `Bash::rewritten`.
    pub rewritten: BTreeMap<String, String>,
    /// The properties of the systemd scope that each check runs in, if it gets one.
    pub limits: Vec<String>,
    /// The command that prints a number to improve. It is protected as the checks are.
    pub measure: Option<Check>,
    /// More globs of files that define the checks.
    pub protect: Vec<String>,
    /// The names of the checks whose results do not count.
    pub tolerated: Vec<String>,
    /// Whether a check may stay red, as long as no test fails that passed at the start.
    pub allow_old_failures: bool,
    /// The tests that the work has once fixed, and that may therefore not fail again.
    pub fixed: BTreeSet<String>,
    pub allow_test_changes: bool,
    pub allow_fewer_tests: bool,
}

impl Suite {
    pub fn script_of(&self, check: &Check) -> String {
        self.rewritten.get(&check.cmd).cloned().unwrap_or_else(|| with_pipefail(&check.cmd))
    }

    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.checks.iter().chain(&self.measure).map(|check| check.cmd.as_str())
    }

    pub fn counts(&self, check: &Check) -> bool {
        !check.is_premise() && !self.tolerated.contains(&check.name)
    }
}
