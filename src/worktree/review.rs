//! Remembering the work as it was at the last steer, to show what has changed since.

use std::path::PathBuf;

use super::inside;
use crate::error::{Context, Error, Result};
use crate::job::Worktree;
use crate::sys::files;

pub fn note_steer(worktree: &Worktree, tree: &str) -> Result<()> {
    files::replace(&file(worktree)?, tree.as_bytes()).cannot("note the work at a steer")
}

/// The worktree, with the work at the last steer as what its changes are measured against.
pub fn since_steer(worktree: &Worktree) -> Result<Worktree> {
    let base = std::fs::read_to_string(file(worktree)?).map_err(|_| {
        Error::refused("the job has not been steered in this worktree")
            .hint("the plain diff shows all of its work")
    })?;
    Ok(Worktree { base, ..worktree.clone() })
}

/// git removes this file along with the worktree.
fn file(worktree: &Worktree) -> Result<PathBuf> {
    inside(worktree)?.git_path("pi-bg-steered")
}
