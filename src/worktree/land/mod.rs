//! Bringing a worktree's work into the checkout, in two steps.
//!
//! `prepare` works out the result. It merges in memory, runs the commit hooks and signs, for as
//! long as that takes, and touches neither the checkout nor the worktree. `advance` then moves the
//! checkout to that result, completely or not at all.

mod advance;
mod commit;
mod hooks;
mod prepare;

use std::path::PathBuf;

use self::advance::advance;
use self::prepare::prepare;
pub use self::prepare::{Commits, Landing};
use super::{Work, switch};
use crate::error::{Context, Result};
use crate::job::Worktree;
use crate::sys::crash;
use crate::sys::git::Git;
use crate::sys::lock::Lock;

/// How often a landing is prepared, if the checkout keeps changing under it.
const ATTEMPTS: u32 = 3;

pub struct Landed {
    /// The checkout's new tree or commit.
    pub object: String,
    /// The folder with copies of overwritten files that git did not hold byte for byte.
    pub rescued: Option<PathBuf>,
}

/// Returns nothing if the checkout already has the work.
pub fn land(
    worktree: &Worktree,
    work: &Work,
    how: Landing,
    commits: &Commits,
) -> Result<Option<Landed>> {
    let git = Git::at(&worktree.checkout);
    let turn = Lock::wait_for(&git.git_path("pi-bg-landing")?).cannot("lock the checkout")?;
    switch::settle(&git)?;
    let mut attempt = 1;
    let (prepared, rescued) = loop {
        let prepared = prepare(worktree, work, how, commits)?;
        crash::point();
        match advance(&git, &prepared) {
            Ok(rescued) => break (prepared, rescued),
            Err(_) if attempt < ATTEMPTS && prepared.is_stale(&git, work) => attempt += 1,
            Err(error) => return Err(error),
        }
    };
    drop(turn);
    crash::point();
    if prepared.to == prepared.from {
        return Ok(None);
    }
    if how != Landing::Apply {
        hooks::run_after(&git, commits.run_hooks && prepared.to != work.tip);
    }
    Ok(Some(Landed { object: prepared.to, rescued }))
}
