//! A job's own git worktree, as its record describes it.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The worktree that a plan asks for.
#[derive(Debug, Clone)]
pub struct Isolation {
    /// The top of the checkout that it is made from, where its work lands.
    pub checkout: PathBuf,
    /// The job's directory, below the top.
    pub subdir: PathBuf,
    pub from: Start,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Worktree {
    /// With `branch`, chosen at the launch. It is never given to another job's worktree.
    pub path: PathBuf,
    pub branch: String,
    /// These three are its `Isolation`.
    pub checkout: PathBuf,
    pub subdir: PathBuf,
    pub from: Start,
    /// The commit that its branch began at.
    pub head: String,
    /// What the work is measured against: `head`, or a commit of the changes that were carried.
    pub base: String,
    /// Files that were copied or linked into it, and are no part of the work.
    pub provided: Vec<PathBuf>,
    #[serde(flatten)]
    pub runtime: Runtime,
    /// The first release's digest of the untracked files. It is only passed on.
    pub untracked: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_setup: bool,
    /// Why it was kept at the job's end, where the changed files do not say.
    pub kept_for: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub removed: bool,
    /// The git ref that holds its work, once it has been discarded.
    pub saved: Option<String>,
    /// How many lines its work adds and removes.
    pub changed_lines: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub landed: bool,
}

/// What it takes for a worktree to run its own code.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    /// The person's virtual environments, each with the worktree's mirror of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub venvs: Vec<(PathBuf, PathBuf)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub python_path: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cargo_target: Option<PathBuf>,
    /// The checkout's files and folders that it shares through links, and may write to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<PathBuf>,
    /// Warnings about what could not be arranged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

impl Worktree {
    /// A worktree that has no path or branch yet.
    pub fn planned(isolation: &Isolation) -> Self {
        let Isolation { checkout, subdir, from } = isolation.clone();
        Self { checkout, subdir, from, ..Self::default() }
    }

    pub fn isolation(&self) -> Isolation {
        Isolation {
            checkout: self.checkout.clone(),
            subdir: self.subdir.clone(),
            from: self.from.clone(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// HEAD, of a checkout with no changes.
    #[default]
    Head,
    /// HEAD, and the uncommitted changes.
    Wip,
    Base(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// As in git: `A`, `M`, `D` or `T`.
    pub status: char,
    pub path: String,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.status, self.path)
    }
}

/// What a checkout has lost while an agent could write to it. The lists of files are for reading.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Loss {
    pub checkout: PathBuf,
    /// The folder that has the files as they were.
    pub copies: Option<PathBuf>,
    /// False while the job runs, and if its wrapper has died. `copies` then has all uncommitted files.
    pub is_compared: bool,
    /// Whether the agent had a worktree, so that any change counts.
    pub is_off_limits: bool,
    /// The files that are in `copies`, the changed ones that are not, and the new ones.
    pub saved: Option<String>,
    pub unsaved: Option<String>,
    pub added: Option<String>,
    /// Where HEAD was, if it has moved.
    pub head: Option<String>,
    /// The git ref that has the index as it was, if something that was only staged is gone.
    pub staged: Option<String>,
}
