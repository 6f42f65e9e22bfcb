//! Commits that a job makes in a submodule. Only its worktree has them, so they must travel with
//! the pointer that names them.

use std::ffi::OsString;
use std::path::Path;

use super::snapshot::edits;
use crate::error::{OrLog, Result};
use crate::sys::git::{Git, GitCommand};

/// The commit that a tree's entry, a mode and an object, points to.
pub fn commit_in(entry: &str) -> Option<&str> {
    entry.strip_prefix("160000 ")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Receivers {
    /// The submodules that the checkout has set up.
    CheckedOut,
    /// The others too. They get a repository in `.git`, where `git submodule update` finds it.
    All,
}

/// Copies to the checkout's submodules the commits that the worktree's tree `to` points to, where
/// it differs from `from`.
pub fn share(worktree: &Git, checkout: &Git, from: &str, to: &str, with: Receivers) -> Result<()> {
    if !worktree.top.join(".gitmodules").exists() {
        return Ok(());
    }
    for edit in edits(worktree, from, to)? {
        let Some(commit) = commit_in(&edit.new) else { continue };
        let source = Git::at(worktree.top.join(&edit.path));
        let target = Git::at(checkout.top.join(&edit.path));
        if !has(&source, commit) {
            continue;
        }
        if target.top.join(".git").exists() {
            fetch(target.call(["--git-dir=.git"]), &source, commit)?;
            if let Some(old) = commit_in(&edit.old).filter(|old| has(&source, old)) {
                share(&source, &target, old, commit, with)?;
            }
        } else if with == Receivers::All {
            fetch(checkout.call([store(worktree, checkout, &edit.path)?]), &source, commit)?;
        }
    }
    Ok(())
}

/// Whether the submodule at `path` in the working tree `top` has the commit, or has now got it from
/// the repository's first checkout.
pub fn obtain(top: &Path, path: &Path, commit: &str) -> bool {
    let target = Git::at(top.join(path));
    if has(&target, commit) {
        return true;
    }
    let common = Git::at(top).common_dir().unwrap_or_default();
    let source = Git::at(common.with_file_name(path));
    has(&source, commit)
        && fetch(target.call(["--git-dir=.git"]), &source, commit)
            .or_log("fetch a submodule's commit")
            .is_some()
}

fn has(submodule: &Git, commit: &str) -> bool {
    submodule.top.join(".git").exists() && submodule.commit_of(commit).is_some()
}

fn fetch(target: GitCommand, source: &Git, commit: &str) -> Result<()> {
    let only_that = ["--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
    // Older protocols give only the commits that a ref names.
    let fetch = target.args(["-c", "protocol.version=2", "fetch", "--quiet", "--no-auto-gc"]);
    let fetch = fetch.args(only_that);
    fetch.args([&source.top]).args([format!("{commit}:refs/pi-bg/commits/{commit}")]).run()
}

/// The `--git-dir` option for the checkout's repository of a submodule that is not checked out.
fn store(worktree: &Git, checkout: &Git, path: &Path) -> Result<OsString> {
    // Git has named the worktree's own repository of it in the same way.
    let source = Git::at(worktree.top.join(path));
    let name = match source.git_dir()?.strip_prefix(worktree.git_path("modules")?) {
        Ok(name) => name.to_owned(),
        Err(_) => path.to_owned(),
    };
    let dir = checkout.git_path("modules")?.join(name);
    let mut option = OsString::from("--git-dir=");
    option.push(&dir);
    if !dir.join("HEAD").exists() {
        checkout.call(["init", "--quiet", "--bare"]).args([&dir]).run()?;
    }
    let git = || checkout.call([&option]);
    git().args(["config", "core.bare", "false"]).run()?;
    if git().args(["remote", "get-url", "origin"]).run().is_err()
        && let Ok(url) = source.call(["remote", "get-url", "origin"]).text()
    {
        git().args(["remote", "add", "--", "origin", &url]).run()?;
    }
    Ok(option)
}
