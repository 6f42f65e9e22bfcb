//! Filling a new worktree as the checkout is filled: with its filters' keys, and its submodules.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::Path;

use tempfile::TempDir;

use super::provide::{Wanted, provide};
use super::snapshot::status;
use crate::error::{Context, OrLog, Result};
use crate::job::worktree::Runtime;
use crate::settings::Settings;
use crate::sys::files;
use crate::sys::git::Git;

pub const NO_HOOKS: [&str; 2] = ["-c", "core.hooksPath=/dev/null"];

pub fn check_out(checkout: &Git, path: &Path, branch: &str) -> Result<()> {
    make_as_private(&checkout.top, path).cannot(format!("create {}", path.display()))?;
    let add = ["worktree", "add", "--quiet", "--force", "--no-checkout"];
    checkout.call(NO_HOOKS).args(add).args([path, branch.as_ref()]).run()?;
    let git = Git::at(path);
    share_filter_data(checkout, &git)?;
    let on_all_cores = ["-c", "checkout.workers=0"];
    let fill = ["reset", "--quiet", "--hard", "--no-recurse-submodules"];
    git.call(NO_HOOKS).args(on_all_cores).args(fill).run()?;
    add_submodules(checkout, &git)
}

/// Makes an empty folder that nobody can read who cannot read the checkout.
pub fn make_as_private(checkout: &Path, path: &Path) -> io::Result<()> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent)?;
    let parent = parent.canonicalize()?;
    let keeps_others_out = |dir: &Path| {
        let needed = if dir == checkout { 0o055 } else { 0o011 };
        dir.metadata().map_or(true, |dir| dir.mode() & needed != needed)
    };
    // Skip the folders above both paths, since they protect both equally.
    let is_private =
        checkout.ancestors().take_while(|dir| !parent.starts_with(dir)).any(keeps_others_out);
    DirBuilder::new().recursive(true).mode(if is_private { 0o700 } else { 0o777 }).create(path)
}

/// A clone with no files yet. git's trust in a repository of another user's names its top, while a
/// clone asks about its `.git`. The caller has used `from`, so it is trusted.
fn clone(from: &Git, flags: &[&str], to: &Path) -> Result<()> {
    let trust = ["-c", "safe.directory=*"];
    let source = "--upload-pack=git -c 'safe.directory=*' upload-pack";
    let clone = from.call(trust).args(["clone", "--quiet", "--no-checkout", source]);
    clone.args(flags).args([&from.top, to]).run()
}

/// A filter such as git-crypt keeps its keys under its own name, in the part of `.git` that
/// belongs to one working tree.
pub fn share_filter_data(checkout: &Git, worktree: &Git) -> Result<()> {
    let keys = ["config", "--name-only", "--get-regexp", r"^filter\."];
    let keys = checkout.call(keys).allow_exit(1).text()?;
    if keys.is_empty() {
        return Ok(());
    }
    let theirs = checkout.git_dir()?;
    let ours = worktree.git_dir()?;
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
pub fn add_submodules(checkout: &Git, git: &Git) -> Result<()> {
    if !git.top.join(".gitmodules").exists() {
        return Ok(());
    }
    for entry in git.call(["ls-files", "-z", "--stage"]).paths()? {
        let link =
            entry.to_str().and_then(|entry| entry.strip_prefix("160000 ")?.split_once(" 0\t"));
        let Some((commit, path)) = link else { continue };
        let theirs = Git::at(checkout.top.join(path));
        let ours = Git::at(git.top.join(path));
        // A tree that is used again may have it already, at this commit or another.
        if ours.top.join(".git").exists() {
            if ours.commit_of("HEAD").as_deref() == Some(commit) {
                continue;
            }
            fs::remove_dir_all(&ours.top).cannot("remove a submodule")?;
        }
        if theirs.top.join(".git").exists() && theirs.commit_of(commit).is_some() {
            clone(&theirs, &[], &ours.top)?;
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
    let scratch =
        files::private_temp_dir("pi-bg-verify-").cannot("create a temporary directory")?;
    clone(checkout, &["--shared"], scratch.path())?;
    let git = Git::at(scratch.path());
    git.call(["remote", "remove", "origin"]).run().or_log("detach the scratch copy");
    // The checkout's filters, which the clone does not know, write the files.
    let files = checkout.with_index(&git.git_path("index")?);
    files.call(["read-tree", tree]).run()?;
    files.call(["checkout-index", "--all", &format!("--prefix={}/", git.top.display())]).run()?;
    add_submodules(checkout, &git)?;
    let wanted = Wanted::among(checkout, &status(checkout)?, settings)?;
    provide(checkout, &wanted, &git.top).map(|(_, runtime)| (scratch, runtime))
}
