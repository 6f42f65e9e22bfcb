//! The second step of a landing: short, and all or nothing.

use std::path::PathBuf;

use super::prepare::{Prepared, Target, check_idle};
use crate::error::{OrLog, Result};
use crate::sys::git::Git;
use crate::worktree::switch::{Head, Switch};

/// Refuses if HEAD, or a file that the landing changes, is not as `prepare` found it. Returns the
/// folder of the files that had to be rescued.
pub fn advance(git: &Git, prepared: &Prepared) -> Result<Option<PathBuf>> {
    let Prepared { target, from, to, mark } = prepared;
    if from == to {
        git.call(["update-ref", &mark.0, &mark.1]).run().or_log("note what has landed");
        return Ok(None);
    }
    let head = match target {
        Target::Files => None,
        Target::Head { branch } => {
            check_idle(git)?;
            Some(Head::on_branch(git, branch.clone(), from, to))
        }
    };
    Switch { head, mark: Some(mark.clone()), ..Switch::new(from, to) }.run(&git.top)
}
