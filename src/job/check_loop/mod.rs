//! What a loop is asked to do, and what its record says of it.

pub mod giving_up;
pub mod manifest;
pub mod scope;
mod state;
mod suite;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::manifest::Goal;
use self::manifest::{Check, MAX_ITERATIONS, Manifest};
pub use self::state::{Fate, Iteration, LoopState, Samples};
pub use self::suite::Suite;
use super::landing::Tick;
use super::{Budget, Name, Task};
use crate::text::count;

/// Where a budget is the limit, how many iterations in a row may make no progress.
pub const MAX_STALLED: usize = 20;

/// The manifest is fixed at the launch, so that no edit to it can change the verdict.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Loop {
    pub manifest: Manifest,
    /// The manifest's file, from which `rules` and `guide` are read again.
    pub source: Option<PathBuf>,
    /// Whether that is in a project that is not trusted, whose `guide` may name no file outside it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_untrusted: bool,
    /// Where the loop was started, which `guide`'s paths are relative to.
    pub origin: PathBuf,
    pub events: Option<PathBuf>,
    /// What each iteration's agent is made from.
    #[serde(skip)]
    pub agent: Task,
    /// The same for the other backends that the ladder names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub backends: BTreeMap<String, Task>,
    /// By a check's command, the script that runs in its place. See `Bash::rewritten`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rewritten: BTreeMap<String, String>,
    /// Warnings about what the manifest asks for and this machine cannot provide.
    pub unmet: Vec<String>,
    /// Whether this machine can give the sandbox, and the limits.
    pub sandboxed: bool,
    pub limited: bool,
    /// Whether it has a budget and no count of iterations, so that the budget is its limit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_bound_by_budget: bool,
    /// See `Suite::allow_old_failures`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_old_failures: bool,
    /// The checklist that its task is from. Only pi-bg ticks that, so edits to it are reverted.
    pub checklist: Option<PathBuf>,
    /// The text of the backlog's item that it is for.
    pub item: Option<String>,
    /// The ended loop that this one continues, and the message for that loop's last agent.
    pub resumes: Option<Name>,
    pub message: Option<String>,
    /// For a loop that another machine has sent, the commit that its work is measured against.
    pub base: Option<String>,
}

/// A rung of the ladder is a model, a backend, or `backend:model`.
pub fn split_rung(rung: &str) -> (&str, Option<&str>) {
    rung.split_once(':').map_or((rung, None), |(backend, model)| (backend, Some(model)))
}

impl Loop {
    pub fn agent_for(&self, rung: Option<&str>) -> Task {
        let named =
            rung.map(split_rung).and_then(|(name, model)| Some((self.backends.get(name)?, model)));
        let (task, model) = named.unwrap_or((&self.agent, rung));
        let mut task = task.clone();
        task.profile.model = model.map(String::from).or(task.profile.model);
        task
    }

    /// `subdir` is the loop's directory, from the top of its tree.
    pub fn suite(&self, subdir: &Path) -> Suite {
        let manifest = &self.manifest;
        let timed =
            |check: Check| Check { timeout_ms: check.timeout_ms.or(manifest.timeout_ms), ..check };
        let limits = if self.limited { manifest.limits.as_ref() } else { None };
        Suite {
            checks: manifest.checks.iter().cloned().map(timed).collect(),
            subdir: subdir.to_owned(),
            rewritten: self.rewritten.clone(),
            limits: limits.map(|limits| limits.properties()).unwrap_or_default(),
            measure: manifest.goal().map(|(_, command)| timed(Check::of_command(command))),
            protect: manifest.protect.clone(),
            tolerated: Vec::new(),
            fixed: Default::default(),
            allow_old_failures: self.allow_old_failures,
            allow_test_changes: manifest.allow_test_changes == Some(true),
            allow_fewer_tests: manifest.allow_fewer_tests == Some(true),
        }
    }

    pub fn tick(&self) -> Option<Tick> {
        Some(Tick { file: self.checklist.clone()?, item: self.item.clone()? })
    }

    pub fn max_iterations(&self) -> u32 {
        if self.is_bound_by_budget { MAX_ITERATIONS } else { self.manifest.max_iterations() }
    }

    /// As in "3/10", where a count is the limit.
    pub fn position(&self, iteration: u32, earlier: u32) -> String {
        if self.is_bound_by_budget {
            return iteration.to_string();
        }
        format!("{iteration}/{}", earlier + self.max_iterations())
    }

    /// A sentence that says what will stop it.
    pub fn stops(&self) -> String {
        self.stops_within(Budget::default())
    }

    pub fn stops_within(&self, shared: Budget) -> String {
        let mut limits = Vec::new();
        if self.manifest.goal().is_none() {
            limits.push("when its work is green".to_owned());
        }
        limits.extend([shared, self.manifest.budget()].iter().flat_map(Budget::limits));
        let count = if self.is_bound_by_budget {
            format!("after {MAX_STALLED} iterations in a row without progress")
        } else {
            format!("after {}", count(self.max_iterations(), "iteration"))
        };
        match &limits[..] {
            [] => format!("It stops {count}."),
            limits => format!("It stops {}, or {count}.", limits.join(", ")),
        }
    }

    pub fn own_files(&self) -> Vec<PathBuf> {
        let guides = self.manifest.guide.iter().map(|entry| self.origin.join(entry));
        self.source
            .iter()
            .chain(&self.events)
            .chain(&self.checklist)
            .cloned()
            .chain(guides)
            .collect()
    }
}
