//! Where a job works: what its launch has made for it, or has taken over from an earlier job.

use std::path::PathBuf;

use super::{Name, Plan, Worktree};

#[derive(Debug, Clone, Default)]
pub struct Workspace {
    /// The plan's directory or, with a worktree, its counterpart there.
    pub cwd: PathBuf,
    pub worktree: Option<Worktree>,
    pub session: Option<Session>,
    /// The loop whose worktree this one goes on in.
    pub restarts: Option<Name>,
    /// The interrupted job that this one goes on from.
    pub recovers: Option<Name>,
}

/// The file that holds an agent's conversation.
#[derive(Debug, Clone)]
pub struct Session {
    pub file: PathBuf,
    /// Its length at the launch. What follows is this job's.
    pub start: u64,
}

impl Workspace {
    /// Before anything has been made.
    pub fn planned(plan: &Plan) -> Self {
        let worktree = plan.isolation.as_ref().map(Worktree::planned);
        Self { cwd: plan.dir.clone(), worktree, ..Self::default() }
    }
}
