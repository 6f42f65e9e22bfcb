//! The second step of a landing: short, and all or nothing.

use super::branch::{self, Tip};
use super::prepare::PreparedLanding;
use super::{Landed, Lander, Setback};
use crate::error::{OrLog, Result};
use crate::job::landing::Method;
use crate::sys::git::Git;
use crate::worktree::switch::{Head, Switch};

impl Lander {
    /// Refuses if the branch, or a file that the landing changes, is not as `prepare` found it.
    /// Returns `None` if the branch already has the work.
    pub fn advance(&self, prepared: &PreparedLanding) -> Result<Option<Landed>, Setback> {
        let git = self.git();
        let PreparedLanding { from, to, mark } = prepared;
        if from == to {
            git.call(["update-ref", &mark.0, &mark.1]).run().or_log("note what has landed");
            return Ok(None);
        }
        if self.method == Method::Apply {
            return match switch(&git, prepared, None) {
                Ok(landed) => Ok(Some(landed)),
                Err(_) if self.checkout_files().is_ok_and(|now| now != *from) => {
                    Err(Setback::Moved)
                }
                Err(error) => Err(error.into()),
            };
        }
        // The person may have switched branch since, which only changes whose files move.
        let tip = branch::tip(&git, &self.onto)?;
        if tip.commit != *from {
            return Err(Setback::Moved);
        }
        let error = match self.move_branch(&tip, prepared) {
            Ok(landed) => return Ok(Some(landed)),
            Err(error) => error,
        };
        if branch::tip(&git, &self.onto)? != tip {
            return Err(Setback::Moved);
        }
        let is_blocked = tip.holder.is_some_and(|top| {
            branch::is_index_locked(&Git::at(&top)) || Switch::new(from, to).check(&top).is_err()
        });
        Err(if is_blocked { Setback::Blocked(error) } else { error.into() })
    }

    fn move_branch(&self, tip: &Tip, prepared: &PreparedLanding) -> Result<Landed> {
        let PreparedLanding { from, to, mark } = prepared;
        let reference = branch::reference(&self.onto);
        if let Some(top) = &tip.holder {
            let git = Git::at(top);
            return switch(&git, prepared, Some(Head::on_branch(&git, reference, from, to)));
        }
        let reference = reference.expect("a detached HEAD is checked out");
        let change = match tip.is_new {
            true => format!("create {reference} {to}"),
            false => format!("update {reference} {to} {from}"),
        };
        let update = self.git().call(["update-ref", "-m", "pi-bg: land", "--stdin"]);
        update.input(format!("{change}\nupdate {} {}\n", mark.0, mark.1)).run()?;
        Ok(Landed { object: to.clone(), place: None, rescued: None })
    }
}

fn switch(git: &Git, prepared: &PreparedLanding, head: Option<Head>) -> Result<Landed> {
    let PreparedLanding { from, to, mark } = prepared;
    let rescued =
        Switch { head, mark: Some(mark.clone()), ..Switch::new(from, to) }.run(&git.top)?;
    Ok(Landed { object: to.clone(), place: Some(git.top.clone()), rescued })
}
