//! The first step of a landing: working out its result, as git objects that nothing uses yet.

use std::os::unix::fs::MetadataExt;

use super::commit::{Committer, clean};
use crate::error::{Error, Result};
use crate::job::Worktree;
use crate::sys::git::Git;
use crate::worktree::snapshot::LARGE_BYTES;
use crate::worktree::submodules::{self, Receivers};
use crate::worktree::switch::Head;
use crate::worktree::{Snapshots, Work, landed_ref};

#[derive(Clone, Copy, PartialEq)]
pub enum Landing {
    /// As uncommitted changes.
    Apply,
    /// As new commits on top of HEAD.
    CherryPick,
    Merge,
}

/// How the landing's new commits are made.
pub struct Commits {
    /// For what was not committed in the worktree.
    pub message: String,
    pub merge_message: String,
    pub run_hooks: bool,
}

pub struct Prepared {
    pub target: Target,
    /// What the checkout has, and what it is to have. They are equal if it has the work already.
    pub from: String,
    pub to: String,
    /// The ref that says what has landed, and its next commit.
    pub mark: (String, String),
}

#[derive(PartialEq)]
pub enum Target {
    /// `from` and `to` are trees.
    Files,
    /// They are commits. A detached HEAD has no branch.
    Head { branch: Option<String> },
}

impl Prepared {
    /// Whether the checkout has changed since, so that preparing again would give another result.
    pub fn is_stale(&self, git: &Git, work: &Work) -> bool {
        start(git, work, self.target == Target::Files)
            .is_ok_and(|(target, from)| target != self.target || from != self.from)
    }
}

pub fn prepare(
    worktree: &Worktree,
    work: &Work,
    how: Landing,
    commits: &Commits,
) -> Result<Prepared> {
    let git = Git::at(&worktree.checkout);
    if how != Landing::Apply {
        check_idle(&git)?;
    }
    if how == Landing::Merge {
        check_start(&git, &worktree.head)?;
    }
    let (target, from) = start(&git, work, how == Landing::Apply)?;
    let builder = Builder { git: &git, worktree, work, how, commits, onto: &from };

    // A draft first, so that no hook runs and nothing is signed for a landing that cannot happen.
    let draft = Committer::plain(&git);
    let (base, mut to) = builder.choose_base(&draft)?;
    if to != from {
        submodules::share(&Git::at(&worktree.path), &git, &base, &work.tree, Receivers::All)?;
        if how != Landing::Apply
            && let Some(committer) = Committer::careful(&git, worktree, commits.run_hooks)?
        {
            to = builder.build(&committer, &base)?;
        }
    }
    let parents = if how == Landing::Apply { vec![] } else { vec![to.as_str()] };
    let mark = (landed_ref(worktree), git.keep(&work.tree, &parents, "What has landed")?);
    Ok(Prepared { target, from, to, mark })
}

fn start(git: &Git, work: &Work, is_uncommitted: bool) -> Result<(Target, String)> {
    if is_uncommitted {
        let mut snapshots = Snapshots::new(git, Vec::new())?;
        // Whoever can read the repository can read what a snapshot puts into it.
        snapshots.leave_out_new(|path, file| {
            let is_private = file.mode() & 0o044 == 0;
            (is_private || file.len() > LARGE_BYTES)
                && !work.changes.iter().any(|change| path == &change.path)
        })?;
        return Ok((Target::Files, snapshots.take()?));
    }
    let head = git.call(["rev-parse", "--verify", "HEAD"]).text()?;
    Ok((Target::Head { branch: Head::current_branch(git) }, head))
}

/// A commit in the middle of one of these would become a part of it, or be dropped with it.
pub fn check_idle(git: &Git) -> Result<()> {
    let signs = [
        ("MERGE_HEAD", "a merge"),
        ("CHERRY_PICK_HEAD", "a cherry-pick"),
        ("REVERT_HEAD", "a revert"),
        ("rebase-merge", "a rebase"),
        ("rebase-apply", "a rebase"),
    ];
    let dir = git.git_dir()?;
    match signs.iter().find(|(file, _)| dir.join(file).exists()) {
        Some((_, what)) => Err(Error::failed(format!("the checkout is in the middle of {what}"))
            .hint("nothing was changed; finish or abort that, and try again")),
        None => Ok(()),
    }
}

/// After a reset, a rebase or a switch of branch, a merge would bring in more than the work.
fn check_start(git: &Git, start: &str) -> Result<()> {
    if is_ancestor(git, start, "HEAD") {
        return Ok(());
    }
    Err(Error::failed("HEAD lacks commits that the work began on, and a merge would bring them in")
        .hint(format!("cherry-pick lands only the work; or first `git merge {start:.10}`")))
}

fn is_ancestor(git: &Git, older: &str, newer: &str) -> bool {
    git.call(["merge-base", "--is-ancestor", older, newer]).run().is_ok()
}

struct Builder<'a> {
    git: &'a Git,
    worktree: &'a Worktree,
    work: &'a Work,
    how: Landing,
    commits: &'a Commits,
    /// The checkout's tree or commit.
    onto: &'a str,
}

impl Builder<'_> {
    /// The commit that the work is measured against, and the result of landing it.
    fn choose_base(&self, committer: &Committer) -> Result<(String, String)> {
        let base = self.worktree.base.clone();
        let conflict = match self.build(committer, &base) {
            Ok(result) => return Ok((base, result)),
            Err(error) => error,
        };
        // A resumed job goes on from work that has landed, which would conflict with itself.
        let Some(landed) = self.git.commit_of(&landed_ref(self.worktree)) else {
            return Err(conflict);
        };
        let result = self.build(committer, &landed)?;
        // With nothing new, the conflict stands, unless HEAD still has the commit that landed.
        if result == self.onto && !is_ancestor(self.git, &format!("{landed}^"), "HEAD") {
            return Err(conflict);
        }
        Ok((landed, result))
    }

    fn build(&self, committer: &Committer, base: &str) -> Result<String> {
        let Self { git, work, onto, .. } = *self;
        let replayed =
            || clean(git.replay(&git.tree_of(base)?, &work.tree, &git.tree_of(onto)?)?);
        if self.how == Landing::Apply {
            return replayed();
        }
        if !self.has_usable_history(base)? {
            return committer.commit(onto, &replayed()?, &self.commits.message);
        }
        let tip = committer.commit(&work.tip, &work.tree, &self.commits.message)?;
        if self.how == Landing::CherryPick {
            return committer.cherry_pick(onto, &format!("{}..{tip}", self.worktree.head));
        }
        if is_ancestor(git, onto, &tip) {
            return Ok(tip);
        }
        committer.merge(onto, &tip, &self.commits.merge_message)
    }

    /// The worktree's own commits are of no use if they hold carried changes or provided files.
    fn has_usable_history(&self, base: &str) -> Result<bool> {
        let Worktree { head, provided, .. } = self.worktree;
        if base != head || provided.is_empty() {
            return Ok(base == head);
        }
        let range = format!("{head}..{}", self.work.tip);
        let touching = self.git.call(["--literal-pathspecs", "rev-list", &range, "--"]);
        Ok(touching.args(provided).text()?.is_empty())
    }
}
