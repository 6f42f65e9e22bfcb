//! What a loop is asked to do, and what its record says of it.

pub mod manifest;
pub mod scope;
mod state;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use self::manifest::{Check, Manifest};
pub use self::state::{Iteration, LoopState, Verdict};
use super::Task;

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
    /// What the manifest asks for and does not get.
    pub unmet: Vec<String>,
    /// Whether this machine can give the sandbox, and the limits.
    pub sandboxed: bool,
    pub limited: bool,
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

    pub fn script_of<'a>(&'a self, check: &'a Check) -> &'a str {
        self.rewritten.get(&check.cmd).unwrap_or(&check.cmd)
    }

    pub fn own_files(&self) -> Vec<PathBuf> {
        let guides = self.manifest.guide.iter().map(|entry| self.origin.join(entry));
        self.source.iter().chain(&self.events).cloned().chain(guides).collect()
    }
}
