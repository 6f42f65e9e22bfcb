//! A group: a job that runs other jobs, in the order of their `after` edges.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Name, Plan, Status};

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    /// Each comes behind those that it names.
    pub members: Vec<Member>,
    /// Whether each member gets a worktree with the work of those before it, and its own work is
    /// gathered in the group's directory.
    pub combines: bool,
    /// The files that the group was read from, or writes to. They are no part of its work.
    pub own_files: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub after: Vec<String>,
    pub plan: Plan,
}

/// How far a member has come, in its group's record.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MemberState {
    pub name: String,
    pub job: Option<Name>,
    pub status: Status,
    pub error: Option<String>,
}
