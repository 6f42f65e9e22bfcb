//! Filling a new worktree as the checkout is filled: with its filters' keys, and its submodules.

use std::os::unix::fs::symlink;
use std::path::Path;

use tempfile::TempDir;

use super::provide::{Wanted, provide};
use super::snapshot::status;
use crate::error::{Context, OrLog, Result};
use crate::job::worktree::Runtime;
use crate::settings::Settings;
use crate::sys::git::Git;

const NO_HOOKS: [&str; 2] = ["-c", "core.hooksPath=/dev/null"];

pub fn check_out(checkout: &Git, path: &Path, branch: &str) -> Result<()> {
    let add = ["worktree", "add", "--quiet", "--force", "--no-checkout"];
    checkout.call(NO_HOOKS).args(add).args([path, branch.as_ref()]).run()?;
    let git = Git::at(path);
    share_filter_data(checkout, &git)?;
    let on_all_cores = ["-c", "checkout.workers=0"];
    let fill = ["reset", "--quiet", "--hard", "--no-recurse-submodules"];
    git.call(NO_HOOKS).args(on_all_cores).args(fill).run()?;
    add_submodules(checkout, &git)
}

/// A filter such as git-crypt keeps its keys under its own name, in the part of `.git` that
/// belongs to one working tree.
fn share_filter_data(checkout: &Git, worktree: &Git) -> Result<()> {
    let keys = ["config", "--name-only", "--get-regexp", r"^filter\."];
    let keys = checkout.call(keys).allow_exit(1).text()?;
    if keys.is_empty() {
        return Ok(());
    }
    let (theirs, ours) = (checkout.git_dir()?, worktree.git_dir()?);
    for entry in theirs.read_dir().cannot("list git's folder")?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_filters = [".", "-"].iter().any(|end| keys.contains(&format!("filter.{name}{end}")));
        if is_filters && !ours.join(&name).exists() {
            symlink(entry.path(), ours.join(&name)).cannot(format!("share the data of {name}"))?;
        }
    }
    Ok(())
}

/// Those that the checkout has, as clones of its own, so that no network is needed.
fn add_submodules(checkout: &Git, git: &Git) -> Result<()> {
    if !git.top.join(".gitmodules").exists() {
        return Ok(());
    }
    for entry in git.call(["ls-files", "-z", "--stage"]).paths()? {
        let link =
            entry.to_str().and_then(|entry| entry.strip_prefix("160000 ")?.split_once(" 0\t"));
        let Some((commit, path)) = link else { continue };
        let (theirs, ours) = (Git::at(checkout.top.join(path)), Git::at(git.top.join(path)));
        if theirs.top.join(".git").exists() && theirs.commit_of(commit).is_some() {
            git.call(["clone", "--quiet", "--no-checkout"]).args([&theirs.top, &ours.top]).run()?;
            ours.call(NO_HOOKS).args(["checkout", "--quiet", "--detach", commit]).run()?;
            // A push must not go to the person's copy.
            match theirs.call(["remote", "get-url", "origin"]).text() {
                Ok(url) => ours.call(["remote", "set-url", "origin", "--", &url]).run(),
                Err(_) => ours.call(["remote", "remove", "origin"]).run(),
            }
            .or_log("set a submodule's remote");
            add_submodules(&theirs, &ours)?;
        }
    }
    Ok(())
}

/// A clone with the files of `tree`, provided as a worktree is. It shares objects, and nothing else.
pub fn scratch_copy(checkout: &Git, tree: &str, settings: &Settings) -> Result<(TempDir, Runtime)> {
    let scratch = TempDir::with_prefix("pi-bg-verify-").cannot("create a temporary directory")?;
    let clone = ["clone", "--quiet", "--shared", "--no-checkout", "."];
    checkout.call(clone).args([scratch.path()]).run()?;
    let git = Git::at(scratch.path());
    git.call(["remote", "remove", "origin"]).run().or_log("detach the scratch copy");
    // The checkout's filters, which the clone does not know, write the files.
    let files = checkout.with_index(&git.git_path("index")?);
    files.call(["read-tree", tree]).run()?;
    files.call(["checkout-index", "--all", &format!("--prefix={}/", git.top.display())]).run()?;
    add_submodules(checkout, &git)?;
    let wanted = Wanted::among(&checkout.top, &status(checkout)?, settings)?;
    provide(checkout, &wanted, &git.top).map(|(_, runtime)| (scratch, runtime))
}
