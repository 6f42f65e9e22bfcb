//! Bringing a worktree's work onto a branch, or into the checkout's files, in two steps.
//!
//! `prepare` works out the result. It merges in memory, runs the commit hooks and signs, for as
//! long as that takes, and touches neither the checkout nor the worktree. `advance` then moves the
//! branch to that result, completely or not at all. Checks run between the two.

mod advance;
mod branch;
mod commit;
mod hooks;
mod markers;
mod prepare;
mod setback;
mod update;

use std::path::PathBuf;

pub use self::branch::{check_idle, is_on_branch, onto};
pub use self::prepare::PreparedLanding;
pub use self::setback::Setback;
pub use self::update::{current, update};
use super::Work;
use crate::error::{Context, Result};
use crate::job::Worktree;
use crate::job::landing::{Method, Onto};
use crate::sys::git::Git;
use crate::sys::lock::Lock;
use crate::sys::{crash, files};

/// How often `land` prepares, if the checkout keeps changing under it.
const ATTEMPTS: u32 = 3;

/// One worktree's work on its way to a branch.
pub struct Lander {
    pub worktree: Worktree,
    pub work: Work,
    pub method: Method,
    pub onto: Onto,
    pub commits: Commits,
}

/// How the landing's new commits are made.
pub struct Commits {
    /// For what was not committed in the worktree.
    pub message: String,
    pub merge_message: String,
    pub run_hooks: bool,
    /// Whether checks run on the result. It is then the only commit that a merge adds to the
    /// branch's first-parent line.
    pub are_checked: bool,
    /// Changes the merged tree of work that lands as one commit. It is called anew for each tip, so
    /// its change never conflicts.
    pub amend: Option<Box<Amend>>,
}

pub type Amend = dyn Fn(&Git, &str) -> Result<String> + Send;

pub struct Landed {
    /// The new tree or commit.
    pub object: String,
    /// The working tree whose files have changed, if one has the branch checked out.
    pub place: Option<PathBuf>,
    /// The folder with copies of overwritten files that git did not hold byte for byte.
    pub rescued: Option<PathBuf>,
}

impl Lander {
    fn git(&self) -> Git {
        Git::at(&self.worktree.checkout)
    }

    /// The lock by which landings on one branch take turns, whichever checkout they come from.
    pub fn turn_file(&self) -> Result<PathBuf> {
        match &self.onto.branch {
            Some(branch) => Ok(self.git().own_dir()?.join("landings").join(files::key(branch))),
            None => self.git().git_path("pi-bg-landing"),
        }
    }

    /// Runs both steps, with no checks between them. Returns `None` if the branch already has the
    /// work.
    pub fn land(&self) -> Result<Option<Landed>, Setback> {
        let turn = Lock::wait_for(&self.turn_file()?).cannot("lock the branch")?;
        let mut attempt = 1;
        let landed = loop {
            let prepared = self.prepare()?;
            crash::point();
            match self.advance(&prepared) {
                Err(Setback::Moved) if attempt < ATTEMPTS => attempt += 1,
                advanced => break advanced?,
            }
        };
        drop(turn);
        crash::point();
        if let Some(landed) = &landed {
            self.run_after_hooks(landed);
        }
        Ok(landed)
    }

    /// To be called once the turn is over, since these hooks may take long.
    pub fn run_after_hooks(&self, landed: &Landed) {
        if let Some(place) = &landed.place
            && self.method != Method::Apply
        {
            let has_committed = self.commits.run_hooks && landed.object != self.work.tip;
            hooks::run_after(&Git::at(place), has_committed);
        }
    }

    /// Reads the worktree's current work again.
    pub fn refresh(&mut self) -> Result<()> {
        self.worktree = current(&self.worktree);
        self.work = std::mem::take(&mut self.work).refreshed(&self.worktree)?;
        Ok(())
    }

    /// Whether the worktree holds nothing but what has landed from it.
    pub fn has_only_landed_work(&self) -> bool {
        let landed = self.git().tree_of(&super::landed_ref(&self.worktree));
        self.work.changes.is_empty() || landed.is_ok_and(|tree| tree == self.work.tree)
    }

    /// A description of the checkout's state, which changes when the person may have removed an
    /// obstacle.
    pub fn surroundings(&self) -> String {
        branch::surroundings(&self.git(), &self.onto)
    }
}
