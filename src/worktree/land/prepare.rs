//! The first step of a landing: working out its result, as git objects that nothing uses yet.

use std::os::unix::fs::MetadataExt;

use super::commit::{Committer, clean};
use super::{Lander, Setback, branch, markers};
use crate::error::{Error, Result};
use crate::job::Worktree;
use crate::job::landing::Method;
use crate::sys::git::Git;
use crate::worktree::snapshot::LARGE_BYTES;
use crate::worktree::submodules::{self, Receivers};
use crate::worktree::switch::Switch;
use crate::worktree::{Snapshots, Work, landed_ref};

#[derive(Clone)]
pub struct PreparedLanding {
    /// What the branch has, and what it is to have. They are equal if it has the work already. For
    /// `apply` they are trees of the checkout's files, and otherwise commits.
    pub from: String,
    pub to: String,
    /// The ref that says what has landed, and its next commit.
    pub(super) mark: (String, String),
}

impl Lander {
    pub fn prepare(&self) -> Result<PreparedLanding, Setback> {
        let Self { worktree, work, method, commits, .. } = self;
        let git = self.git();
        markers::check(worktree, work)?;
        let (from, holder) = if *method == Method::Apply {
            (self.checkout_files()?, None)
        } else {
            let tip = branch::tip(&git, &self.onto)?;
            (tip.commit, tip.holder)
        };
        if *method == Method::Merge {
            self.check_start(&from)?;
        }

        // Make a plain draft first, so that no hook or check runs, and nothing is signed, for a
        // landing that cannot happen.
        let (base, mut to) = self.choose_base(&Committer::plain(&git), &from)?;
        if to != from {
            submodules::share(&Git::at(&worktree.path), &git, &base, &work.tree, Receivers::All)?;
            let careful = match method {
                Method::Apply => None,
                _ => Committer::careful(&git, worktree, commits.run_hooks)?,
            };
            if let Some(top) = holder
                && (careful.is_some() || commits.are_checked)
            {
                Switch::new(&from, &to).check(&top).map_err(Setback::Blocked)?;
            }
            if let Some(committer) = careful {
                to = self.build(&committer, &base, &from)?;
            }
        }
        let parents = if *method == Method::Apply { vec![] } else { vec![to.as_str()] };
        let mark = (landed_ref(worktree), git.keep(&work.tree, &parents, "What has landed")?);
        Ok(PreparedLanding { from, to, mark })
    }

    /// The tree of the checkout's files, committed or not.
    pub(super) fn checkout_files(&self) -> Result<String> {
        let mut snapshots = Snapshots::new(&self.git(), Vec::new())?;
        // Whoever can read the repository can read what a snapshot puts into it.
        snapshots.leave_out_new(|path, file| {
            let is_private = file.mode() & 0o044 == 0;
            (is_private || file.len() > LARGE_BYTES)
                && !self.work.changes.iter().any(|change| path == &change.path)
        })?;
        snapshots.take()
    }

    /// After a reset, a rebase or a switch of branch, a merge would bring in more than the work.
    fn check_start(&self, tip: &str) -> Result<()> {
        let start = &self.worktree.head;
        if self.git().is_ancestor(start, tip) {
            return Ok(());
        }
        let branch = self.onto.name();
        Err(Error::failed(format!(
            "{branch} lacks commits that the work began on, and a merge would bring them in"
        ))
        .hint(format!("cherry-pick lands only the work; or first `git merge {start:.10}`")))
    }

    /// The commit that the work is measured against, and the result of landing it.
    fn choose_base(&self, committer: &Committer, onto: &str) -> Result<(String, String), Setback> {
        let git = self.git();
        let base = self.worktree.base.clone();
        let conflict = match self.build(committer, &base, onto) {
            Ok(result) => return Ok((base, result)),
            Err(setback) => setback,
        };
        // A resumed job goes on from work that has landed, which would conflict with itself.
        let Some(landed) = git.commit_of(&landed_ref(&self.worktree)) else {
            return Err(conflict);
        };
        let result = self.build(committer, &landed, onto)?;
        // With nothing new, the conflict stands, unless the branch still has the commit that landed.
        let tip = if self.method == Method::Apply { "HEAD" } else { onto };
        if result == onto && !git.is_ancestor(&format!("{landed}^"), tip) {
            return Err(conflict);
        }
        Ok((landed, result))
    }

    fn build(&self, committer: &Committer, base: &str, onto: &str) -> Result<String, Setback> {
        let Self { worktree, work, method, commits, .. } = self;
        let git = self.git();
        let keeps_commits = matches!(method, Method::Merge | Method::CherryPick)
            && has_usable_commits(worktree, work, base)?;
        if !keeps_commits {
            let before = git.tree_of(onto)?;
            let mut tree = clean(git.replay(&git.tree_of(base)?, &work.tree, &before)?)?;
            if *method == Method::Apply {
                return Ok(tree);
            }
            if let Some(amend) = &commits.amend
                && tree != before
            {
                tree = amend(&git, &tree)?;
            }
            return committer.commit(onto, &tree, &commits.message);
        }
        let tip = committer.commit(&work.tip, &work.tree, &commits.message)?;
        if *method == Method::CherryPick {
            return committer.cherry_pick(onto, &format!("{}..{tip}", worktree.head));
        }
        let can_fast_forward = match commits.are_checked {
            true => git.commit_of(&format!("{tip}^")).as_deref() == Some(onto),
            false => git.is_ancestor(onto, &tip),
        };
        if can_fast_forward {
            return Ok(tip);
        }
        committer.merge(onto, &tip, &commits.merge_message)
    }
}

/// The worktree's own commits are of no use if they hold carried changes or provided files.
pub fn has_usable_commits(worktree: &Worktree, work: &Work, base: &str) -> Result<bool> {
    let Worktree { head, provided, checkout, .. } = worktree;
    if base != head || work.tip == *head {
        return Ok(false);
    }
    if provided.is_empty() {
        return Ok(true);
    }
    let range = format!("{head}..{}", work.tip);
    let touching = Git::at(checkout).call(["--literal-pathspecs", "rev-list", &range, "--"]);
    Ok(touching.args(provided).text()?.is_empty())
}
