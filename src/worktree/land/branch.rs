//! The branch that work lands on: its tip, and the working tree that has it checked out.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::setback::Setback;
use crate::error::{Error, Result};
use crate::job::landing::Onto;
use crate::sys::git::Git;
use crate::worktree::find::tree_listing;
use crate::worktree::switch::{self, Head};

const BRANCHES: &str = "refs/heads/";

#[derive(PartialEq)]
pub struct Tip {
    pub commit: String,
    /// Whether the branch is yet to be created.
    pub is_new: bool,
    /// The working tree whose files move with the branch.
    pub holder: Option<PathBuf>,
}

/// The branch that is named, or else the one that is checked out.
pub fn onto(checkout: &Git, named: Option<&str>) -> Result<Onto> {
    let Some(named) = named else {
        check_idle(checkout)?;
        let current = Head::current_branch(checkout);
        let branch = current.and_then(|name| Some(name.strip_prefix(BRANCHES)?.to_owned()));
        return Ok(Onto { branch, start: None });
    };
    let name = named.strip_prefix(BRANCHES).unwrap_or(named);
    let mut onto = Onto { branch: Some(name.to_owned()), start: None };
    // git also takes `@{-1}` here, and then prints another name.
    if !checkout.call(["check-ref-format", "--branch", name]).text().is_ok_and(|it| it == name) {
        return Err(Error::refused(format!("{named:?} cannot be the name of a branch"))
            .hint("give one such as `night` or `fixes/today`"));
    }
    if checkout.commit_of(&format!("{BRANCHES}{name}")).is_none() {
        check_free(checkout, name)?;
        onto.start = checkout.commit_of("HEAD");
    }
    Ok(onto)
}

/// Checks the name at the launch, so that a night's work does not end in a branch that git cannot
/// create, or that hides another ref.
fn check_free(git: &Git, name: &str) -> Result<()> {
    let all = ["for-each-ref", "--format=%(refname)", "refs/heads", "refs/tags", "refs/remotes"];
    let is_below = |inner: &str, outer: &str| inner.starts_with(&format!("{outer}/"));
    let clashes = |other: &&str| match other.strip_prefix(BRANCHES) {
        Some(branch) => is_below(branch, name) || is_below(name, branch),
        None => other.splitn(3, '/').nth(2) == Some(name),
    };
    match git.call(all).text()?.lines().find(clashes) {
        Some(other) => Err(Error::refused(format!("a new branch {name} would clash with {other}"))
            .hint("name a local branch, or choose another name")),
        None => Ok(()),
    }
}

pub fn reference(onto: &Onto) -> Option<String> {
    onto.branch.as_ref().map(|name| format!("{BRANCHES}{name}"))
}

pub fn tip(checkout: &Git, onto: &Onto) -> Result<Tip, Setback> {
    let holder = holder(checkout, onto)?;
    if let Some(holder) = &holder {
        switch::settle(holder)?;
        check_idle(holder).map_err(Setback::Blocked)?;
    }
    let commit = commit(checkout, onto);
    let is_new = commit.is_none();
    let commit = commit.or(onto.start.clone()).ok_or_else(|| gone(onto))?;
    Ok(Tip { commit, is_new, holder: holder.map(|git| git.top) })
}

pub fn commit(checkout: &Git, onto: &Onto) -> Option<String> {
    checkout.commit_of(reference(onto).as_deref().unwrap_or("HEAD"))
}

/// Whether the branch has this commit, once a landing that was killed has been settled.
pub fn is_on_branch(checkout: &Git, onto: &Onto, landed: &str) -> bool {
    let tip = tip(checkout, onto).ok().map(|tip| tip.commit).or_else(|| commit(checkout, onto));
    tip.is_some_and(|tip| checkout.is_ancestor(landed, &tip))
}

pub fn gone(onto: &Onto) -> Error {
    Error::failed(format!("the branch {} is gone, or has no commit", onto.name()))
        .hint("nothing was changed; land the work on another one")
}

fn holder(checkout: &Git, onto: &Onto) -> Result<Option<Git>, Setback> {
    let wanted = reference(onto);
    if Head::current_branch(checkout) == wanted {
        return Ok(Some(checkout.clone()));
    }
    let Some(wanted) = wanted else {
        return Err(Error::failed(
            "the checkout has left the detached HEAD that was to get the work",
        )
        .hint("nothing was changed; try again")
        .into());
    };
    let mut tree = checkout.clone();
    for line in tree_listing(checkout)? {
        let line = line.as_os_str().as_bytes();
        if let Some(top) = line.strip_prefix(b"worktree ") {
            tree = Git::at(OsStr::from_bytes(top));
        } else if !tree.top.join(".git").exists() {
            // Its folder is gone, so there are no files to keep in step.
        } else if line.strip_prefix(b"branch ") == Some(wanted.as_bytes()) {
            return Ok(Some(tree));
        } else if line == b"detached" && is_rebasing(&tree, &wanted)? {
            let place = tree.top.display();
            let error = Error::failed(format!("{} is being rebased in {place}", onto.name()));
            return Err(Setback::Blocked(error.hint(FINISH_FIRST)));
        }
    }
    Ok(None)
}

/// A rebase detaches HEAD, and writes these branches at its end.
fn is_rebasing(git: &Git, reference: &str) -> Result<bool> {
    let dir = git.git_dir()?;
    let lists = ["rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name"];
    let mut lists = lists.iter().filter_map(|file| fs::read_to_string(dir.join(file)).ok());
    Ok(lists.any(|list| list.lines().any(|line| line == reference)))
}

const FINISH_FIRST: &str = "nothing was changed; finish or abort that, and try again";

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
    let mut what = signs.iter().find(|(file, _)| dir.join(file).exists()).map(|sign| sign.1);
    // A bisection that was never reset does no harm once a branch is checked out again.
    if dir.join("BISECT_START").exists() && Head::current_branch(git).is_none() {
        what.get_or_insert("a bisection");
    }
    match what {
        Some(what) => {
            Err(Error::failed(format!("the checkout is in the middle of {what}"))
                .hint(FINISH_FIRST))
        }
        None => Ok(()),
    }
}

/// Whether git's index is locked, as it is while `git commit` waits for its editor.
pub fn is_index_locked(git: &Git) -> bool {
    git.git_path("index").is_ok_and(|index| index.with_extension("lock").exists())
}

pub fn surroundings(checkout: &Git, onto: &Onto) -> String {
    match tip(checkout, onto) {
        Ok(Tip { commit, holder: Some(top), .. }) => {
            let git = Git::at(top);
            let status = git.call(["status", "--porcelain", "--ignored=matching"]).text();
            format!("{commit} {} {}", is_index_locked(&git), status.unwrap_or_default())
        }
        Ok(Tip { commit, .. }) => commit,
        Err(setback) => format!("{setback:?}"),
    }
}
