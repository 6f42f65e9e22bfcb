//! Git isolation. Workers edit files, the parent owns git, and nothing here removes the only
//! copy of anyone's work.

mod create;
mod land;
mod provide;
mod remove;
mod snapshot;

use std::path::{Path, PathBuf};

pub use create::{Made, plan, ready, undo};
pub use land::{Landing, land};
pub use provide::provide;
pub use remove::{Discarded, discard, mark_ready, other_repositories, tidy};
pub use snapshot::Snapshots;

use crate::error::{Context, Error, Result};
use crate::job::Worktree;
use crate::job::worktree::Change;
use crate::sys::git::Git;
use crate::sys::lock::Lock;

/// All that has been done in a worktree.
pub struct Work {
    /// Its files, without those that were provided.
    pub tree: String,
    /// The commit that it stands on.
    pub tip: String,
    pub changes: Vec<Change>,
    /// The tree of its index.
    staged: Option<String>,
}

pub fn exists(worktree: &Worktree) -> bool {
    worktree.path.is_dir()
}

pub fn work(worktree: &Worktree) -> Result<Work> {
    let checkout = Git::at(&worktree.checkout);
    let (staged, tree, tip) = if exists(worktree) {
        let git = inside(worktree)?;
        let tip = git.call(["rev-parse", "--verify", "HEAD"]).text()?;
        let snapshots = Snapshots::new(&git, worktree.provided.clone())?.without_left_out()?;
        (snapshots.staged(), snapshots.take()?, tip)
    } else {
        let tip = branch_tip(worktree).ok_or_else(|| {
            Error::refused(format!("the worktree {} is gone", worktree.path.display()))
                .hint("it had no changes, or was discarded; `git for-each-ref refs/pi-bg` lists what was saved")
        })?;
        (None, checkout.tree_of(&tip)?, tip)
    };
    Ok(Work { changes: changes(&checkout, &worktree.base, &tree)?, tree, tip, staged })
}

pub fn changes(git: &Git, from: &str, to: &str) -> Result<Vec<Change>> {
    let edits = snapshot::edits(git, from, to)?;
    Ok(edits
        .iter()
        .map(|e| Change { status: e.status, path: e.path.display().to_string() })
        .collect())
}

/// A patch that `git apply` takes, whatever the person's settings for diffs.
pub fn diff(worktree: &Worktree, work: &Work, binary: bool) -> Result<Vec<u8>> {
    let args = ["diff-tree", "--patch", "--find-renames", &worktree.base, &work.tree];
    Git::at(&worktree.checkout).call(args).args(binary.then_some("--binary")).bytes()
}

/// These files as paths from the top of a working tree, as far as they are in it.
pub fn relative(top: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
    files.iter().filter_map(|file| Some(file.strip_prefix(top).ok()?.to_owned())).collect()
}

/// Without its `.git` file, git would take the folder for a part of the checkout around it.
fn inside(worktree: &Worktree) -> Result<Git> {
    match Git::around(&worktree.path) {
        Ok(git) if git.top == worktree.path => Ok(git),
        _ => Err(Error::failed(format!(
            "git does not know {} as a worktree",
            worktree.path.display()
        ))
        .hint("its files are untouched; try `git worktree repair`, or copy them by hand")),
    }
}

fn branch_tip(worktree: &Worktree) -> Option<String> {
    Git::at(&worktree.checkout).commit_of(&format!("refs/heads/{}", worktree.branch))
}

/// The file that claims a worktree's place, and describes it as it was last made.
fn claim(worktree: &Worktree) -> Result<PathBuf> {
    Ok(own_dir(&Git::at(&worktree.checkout))?.join("places").join(name(worktree)))
}

/// The worktree as it is now. A later job may have made it anew, from another commit.
pub fn current(worktree: &Worktree) -> Worktree {
    claim(worktree)
        .and_then(|claim| crate::sys::files::read_json(&claim))
        .unwrap_or_else(|_| worktree.clone())
}

/// pi-bg's folder in the repository.
fn own_dir(git: &Git) -> Result<PathBuf> {
    Ok(git.common_dir()?.join("pi-bg"))
}

/// git's own commands fail when worktrees are added or removed at the same moment.
fn lock(git: &Git) -> Result<Lock> {
    Lock::wait_for(&own_dir(git)?.join("lock")).cannot("lock the repository")
}

/// The name of its folder, which also names its refs.
fn name(worktree: &Worktree) -> &str {
    worktree.branch.trim_start_matches("agent/")
}
