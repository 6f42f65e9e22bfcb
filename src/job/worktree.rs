//! A job's own git worktree, as its record describes it.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::text::one_line;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Worktree {
    /// With `branch`, chosen at the launch. It is never given to another job's worktree.
    pub path: PathBuf,
    pub branch: String,
    /// The top of the checkout that it was made from, where its work lands.
    pub checkout: PathBuf,
    /// The job's directory, below the top.
    pub subdir: PathBuf,
    pub from: Start,
    /// The commit that its branch began at.
    pub head: String,
    /// What the work is measured against: `head`, or a commit of the changes that were carried.
    pub base: String,
    /// Files that were copied or linked into it, and are no part of the work.
    pub provided: Vec<PathBuf>,
    /// A digest of the files that git does not track, from before the work began.
    pub untracked: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_setup: bool,
    /// Why it was kept at the job's end, where the changed files do not say.
    pub kept_for: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub removed: bool,
    /// The git ref that holds its work, once it has been discarded.
    pub saved: Option<String>,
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

impl Start {
    /// Saying where a worktree starts is asking for one.
    pub fn chosen(worktree: bool, include_wip: bool, base: Option<String>) -> Option<Self> {
        base.map(Self::Base).or(include_wip.then_some(Self::Wip)).or(worktree.then_some(Self::Head))
    }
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

/// The first few of some files, on one line.
pub fn listed(files: &[impl fmt::Display]) -> String {
    let mut room = 800_usize;
    let fits = |name: &String| room.checked_sub(name.len() + 2).map(|left| room = left).is_some();
    let mut names: Vec<_> =
        files.iter().map(|f| one_line(&f.to_string(), 100)).take_while(fits).collect();
    if files.len() > names.len() {
        names.push(format!("and {} more", files.len() - names.len()));
    }
    names.join(", ")
}
