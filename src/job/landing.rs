//! How work is to land, and what has become of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Name;
use super::worktree::Change;
use crate::error::Error;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Landing {
    #[serde(flatten)]
    pub onto: Onto,
    pub method: Method,
    /// In place of the message that pi-bg would write.
    pub message: Option<String>,
    /// Whether a worktree goes once its work has landed.
    pub discard: bool,
    pub no_verify: bool,
    /// The ended jobs whose work lands. A loop or a race lands its own, and names none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<Name>,
    /// Commands that must pass, besides a job's own checks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// By a check's command, the script that runs in its place. See `Bash::rewritten`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rewritten: BTreeMap<String, String>,
}

/// The item of a checklist that the work is for, whose box is ticked as it lands.
#[derive(Clone)]
pub struct Tick {
    pub file: PathBuf,
    pub item: String,
}

/// Where work lands. It is fixed when the landing is asked for, whatever is checked out later.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Onto {
    /// Without `refs/heads/`. None stands for the checkout's detached HEAD.
    pub branch: Option<String>,
    /// The commit that the branch starts at, if it is yet to be created.
    pub start: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// As uncommitted changes.
    Apply,
    /// With copies of the job's own commits.
    CherryPick,
    /// With the job's own commits as they are.
    #[default]
    Merge,
    /// As one commit, whatever the job has committed.
    Squash,
}

impl Landing {
    /// What `--land` asks for.
    pub fn of_own_work(onto: Onto) -> Self {
        Self { onto, method: Method::Squash, discard: true, ..Self::default() }
    }

    /// Advice on how to get the branch into a job's worktree. It is of no use for `apply`.
    pub fn how_to_update(&self, job: &Name) -> Option<String> {
        let onto = self.onto.branch.iter().filter_map(|branch| shlex::try_quote(branch).ok());
        let onto: String = onto.map(|branch| format!(" --onto {branch}")).collect();
        (self.method != Method::Apply).then(|| {
            format!("`pi-bg worktree update {job}{onto}` brings the branch into its worktree")
        })
    }
}

impl Onto {
    pub fn name(&self) -> &str {
        self.branch.as_deref().unwrap_or("the detached HEAD")
    }
}

/// What has been done with one job's work.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub job: Name,
    pub changes: Vec<Change>,
    /// What was done, in words.
    pub text: String,
    pub branch: Option<String>,
    /// The branch's new tip. There is none if the branch had the work already.
    pub commit: Option<String>,
    /// The git ref that holds discarded work, and the folder for what git does not hold.
    pub saved: Option<String>,
    pub moved: Option<PathBuf>,
    /// The checks that passed only when they were run again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<String>,
    /// The tests that fail with the work, as they did before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub still_failing: Vec<String>,
    /// The files that an update has left for someone to resolve.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
    /// The commit that the branch is about to move to. A recovery looks for it on the branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prepared: Option<String>,
    /// Why the work has not landed or, while the job is `blocked`, what it waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Report {
    pub fn new(job: Name, changes: Vec<Change>) -> Self {
        Self {
            job,
            changes,
            text: String::new(),
            branch: None,
            commit: None,
            saved: None,
            moved: None,
            flaky: Vec::new(),
            still_failing: Vec::new(),
            conflicts: Vec::new(),
            prepared: None,
            error: None,
        }
    }

    pub fn failed(job: Name, landing: &Landing, error: Error) -> Self {
        Self {
            branch: landing.onto.branch.clone(),
            error: Some(error),
            ..Self::new(job, Vec::new())
        }
    }

    pub fn say(&mut self, line: impl AsRef<str>) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text.push_str(line.as_ref());
    }

    /// The report's text, followed by its error and the hint.
    pub fn words(&self) -> String {
        let mut all = self.clone();
        if let Some(error) = &self.error {
            all.say(format!("Not landed: {error}"));
            if let Some(hint) = &error.hint {
                all.say(format!("hint: {hint}"));
            }
        }
        all.text
    }
}
