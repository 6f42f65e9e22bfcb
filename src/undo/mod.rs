//! Taking back a turn's changes to files. pi's session is the ledger: it holds a `Capture` from
//! before and after each file-tool call, so captures follow `/tree`, `/fork` and restarts. The
//! bytes that they name are in `copies`.

pub mod capture;
pub mod copies;
mod plan;
mod project;
pub mod report;
pub mod restore;
pub mod targets;
pub mod turn;

use std::path::PathBuf;

pub use project::Project;
use serde::{Deserialize, Serialize};

/// A call's files at one moment. Sessions keep these, so old ones must always load.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Capture {
    /// Whose copies have the bytes. In a fork, that is the original session.
    session: String,
    call: String,
    moment: Moment,
    files: Vec<Seen>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Moment {
    Before,
    Done,
    /// The tool ran and reported an error, perhaps after writing.
    Failed,
    /// The tool never ran.
    Blocked,
    /// Someone changed a file of the call while a dialog held it up.
    Disturbed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Seen {
    /// Absolute, with no symbolic link in it.
    path: PathBuf,
    state: State,
    /// The folders above it that don't exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    missing_dirs: Vec<PathBuf>,
    /// Whether it is one end of a move.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    moved: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
enum State {
    Absent,
    File { hash: String, mode: u32 },
    Unknown(Obstacle),
}

impl State {
    /// Whether both are known to have the same bytes, or to be absent.
    fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Absent, Self::Absent) => true,
            (Self::File { hash, .. }, Self::File { hash: theirs, .. }) => hash == theirs,
            _ => false,
        }
    }

    fn obstacle(&self) -> Option<&Obstacle> {
        if let Self::Unknown(obstacle) = self { Some(obstacle) } else { None }
    }
}

/// Why a file cannot be put back as it was before the turn.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
enum Obstacle {
    ChangedAfter,
    ChangedBetween,
    ChangedDuring,
    /// There is a capture from before a call and none from after it.
    Interrupted,
    /// The call wrote to another path than it first named.
    Redirected,
    Moved,
    Expired,
    Ignored,
    InGit,
    TooLarge,
    Outside,
    NotAFile,
    Error(String),
}

impl From<std::io::Error> for Obstacle {
    fn from(cause: std::io::Error) -> Self {
        Self::Error(cause.to_string())
    }
}
