//! Bringing a worktree's work into the checkout. Every merge is done in memory first, so a
//! conflict leaves the checkout exactly as it was.

use std::path::PathBuf;

use super::{Snapshots, Work};
use crate::error::{Error, OrLog, Result};
use crate::job::Worktree;
use crate::sys::git::{Git, GitCommand, Merged};
use crate::text::listed;

#[derive(Clone, Copy, PartialEq)]
pub enum Landing {
    /// As uncommitted changes.
    Apply,
    /// As new commits on top of HEAD.
    CherryPick,
    Merge,
}

pub struct Landed {
    /// The checkout's new tree or commit.
    pub object: String,
    /// The folder with copies of overwritten files that git did not hold byte for byte.
    pub rescued: Option<PathBuf>,
}

/// Returns nothing if the checkout already has the work. `message` is for what was not committed
/// in the worktree.
pub fn land(
    worktree: &Worktree,
    work: &Work,
    how: Landing,
    message: &str,
) -> Result<Option<Landed>> {
    let git = Git::at(&worktree.checkout);
    let _alone = super::lock(&git)?;
    if how == Landing::Merge {
        check_start(&git, &worktree.head)?;
    }
    // A resumed job goes on from work that has landed, which would conflict with itself.
    let mark = format!("refs/pi-bg/{}/landed", super::name(worktree));
    let landed = land_from(&git, worktree, work, how, message).or_else(|error| {
        match git.commit_of(&mark) {
            // With nothing new since then, the first attempt was the right one.
            Some(base) => {
                land_from(&git, &Worktree { base, ..worktree.clone() }, work, how, message)?
                    .ok_or(error)
                    .map(Some)
            }
            None => Err(error),
        }
    })?;
    git.keep(&work.tree, &[], "What has landed")
        .and_then(|commit| git.call(["update-ref", &mark, &commit]).run())
        .or_log("note what has landed");
    Ok(landed)
}

/// After a reset, a rebase or a switch of branch, a merge would bring in more than the work.
fn check_start(git: &Git, start: &str) -> Result<()> {
    git.call(["merge-base", "--is-ancestor", start, "HEAD"]).run().map_err(|_| {
        Error::failed("HEAD lacks commits that the work began on, and a merge would bring them in")
            .hint(format!("cherry-pick lands only the work; or first `git merge {start:.10}`"))
    })
}

fn land_from(
    git: &Git,
    worktree: &Worktree,
    work: &Work,
    how: Landing,
    message: &str,
) -> Result<Option<Landed>> {
    let mut snapshots = Snapshots::new(git, Vec::new())?;
    snapshots.leave_out_large(|path| work.changes.iter().any(|change| path == &change.path))?;
    let now = snapshots.take()?;
    if how == Landing::Apply {
        let merged = clean(git.replay(&git.tree_of(&worktree.base)?, &work.tree, &now)?)?;
        let rescued = snapshots.switch(&now, &merged)?;
        return Ok((merged != now).then_some(Landed { object: merged, rescued }));
    }
    let head = git.call(["rev-parse", "--verify", "HEAD"]).text()?;
    let range = |tip: &str| format!("{}..{tip}", worktree.head);
    // Its own history is of no use if that holds carried changes or provided files.
    let tainted = git.call(["--literal-pathspecs", "rev-list", &range(&work.tip), "--"]);
    let is_tainted = worktree.base != worktree.head
        || (!worktree.provided.is_empty() && !tainted.args(&worktree.provided).text()?.is_empty());
    let new = if is_tainted {
        let tree =
            clean(git.replay(&git.tree_of(&worktree.base)?, &work.tree, &git.tree_of(&head)?)?)?;
        commit_on(git, &head, &tree, message, |call| call)?
    } else {
        let tip = commit_on(git, &work.tip, &work.tree, message, |call| call)?;
        match how {
            Landing::Merge => merge(git, &head, &tip, &worktree.branch)?,
            _ => cherry_pick(git, &head, &range(&tip))?,
        }
    };
    if new == head {
        return Ok(None);
    }
    let rescued = snapshots.make_way(&head, &new)?;
    // git refuses this whole if it would touch a file that has uncommitted changes.
    let forward =
        ["merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", &new];
    git.call(forward).run().map(|()| Some(Landed { object: new, rescued })).map_err(|error| {
        let hint =
            "nothing was changed; commit those files first, or use `apply`, which merges with them";
        snapshots.recover(&now, error.hint(hint))
    })
}

fn merge(git: &Git, head: &str, tip: &str, branch: &str) -> Result<String> {
    if git.call(["merge-base", "--is-ancestor", head, tip]).run().is_ok() {
        return Ok(tip.to_owned());
    }
    match clean(git.merge(head, tip)?)? {
        tree if tree == git.tree_of(head)? => Ok(head.to_owned()),
        tree => {
            signed(git, git.commit_tree(&tree, &[head, tip], &format!("Merge branch '{branch}'\n")))
                .text()
        }
    }
}

fn cherry_pick(git: &Git, head: &str, range: &str) -> Result<String> {
    let mut new = head.to_owned();
    for commit in git.call(["rev-list", "--reverse", "--first-parent", range]).text()?.lines() {
        let [from, to, onto] =
            [&format!("{commit}^"), commit, &new].map(|commit| git.tree_of(commit));
        let tree = clean(git.replay(&from?, &to?, &onto?)?)?;
        let facts = git
            .call(["log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI%n%B", commit])
            .text()?;
        let facts: Vec<_> = facts.splitn(4, '\n').collect();
        let by_author = |call: GitCommand| {
            let roles =
                ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].iter().zip(&facts);
            roles.fold(call, |call, (role, value)| call.env(role, value))
        };
        new = commit_on(git, &new, &tree, facts.get(3).unwrap_or(&""), by_author)?;
    }
    Ok(new)
}

/// A commit of the person's on `parent`, or `parent` itself if it has that tree.
fn commit_on(
    git: &Git,
    parent: &str,
    tree: &str,
    message: &str,
    adjust: impl Fn(GitCommand) -> GitCommand,
) -> Result<String> {
    if git.tree_of(parent)? == tree {
        return Ok(parent.to_owned());
    }
    adjust(signed(git, git.commit_tree(tree, &[parent], &format!("{}\n", message.trim_end()))))
        .text()
}

/// `commit-tree` does not read this setting itself.
fn signed(git: &Git, call: GitCommand) -> GitCommand {
    let signs =
        git.call(["config", "--type=bool", "commit.gpgSign"]).text().is_ok_and(|on| on == "true");
    call.args(signs.then_some("-S"))
}

fn clean(merged: Merged) -> Result<String> {
    match merged {
        Merged::Tree(tree) => Ok(tree),
        Merged::Conflicts(files) => {
            Err(Error::failed(format!("the work conflicts in: {}", listed(&files))).hint(
                "nothing was changed; `diff` shows the work, so that you can merge those by hand",
            ))
        }
    }
}
