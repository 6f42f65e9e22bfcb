//! Git isolation. Workers edit files, the parent owns git, and nothing here removes the only
//! copy of anyone's work.

mod backup;
mod check_tree;
mod checkout;
mod create;
mod find;
mod inventory;
mod land;
mod large;
pub mod message;
mod provide;
mod removal;
mod remove;
mod rescue;
mod review;
mod saved;
mod snapshot;
mod staged;
mod submodules;
mod switch;
pub mod ticks;
pub mod transfer;
mod vanished;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use backup::{Backup, Watch};
pub use check_tree::{CheckTree, Contents};
pub use checkout::scratch_copy;
pub use create::{Made, Note, place, plan, ready, undo};
pub use find::{all_trees, containing};
pub use land::{
    Amend, Commits, Landed, Lander, PreparedLanding, Setback, current, is_on_branch, onto, update,
};
pub use large::LargeFiles;
pub use provide::environment;
pub use removal::{Discarded, REMOVE, removed};
pub use remove::{describe, discard, mark_ready, tidy};
pub use review::{note_steer, since_steer};
pub use saved::saved;
pub use snapshot::Snapshots;
pub use switch::SWITCH;

use self::inventory::Inventory;
use self::submodules::Receivers;
use crate::error::{Context, Error, OrLog, Result};
use crate::job::Worktree;
use crate::job::worktree::Change;
use crate::sys::git::Git;
use crate::sys::lock::Lock;
use crate::text::listed;

/// All that has been done in a worktree.
#[derive(Default)]
pub struct Work {
    /// Its files, without those that were provided.
    pub tree: String,
    /// The commit that it stands on.
    pub tip: String,
    pub changes: Vec<Change>,
    /// The tree of its index.
    staged: Option<String>,
    /// Files that the job has written, and that `tree` does not hold byte for byte.
    unheld: Vec<PathBuf>,
    /// Those of them that look like work: they are neither ignored nor provided.
    unseen: Vec<PathBuf>,
    inventory: Inventory,
}

impl Work {
    /// Reads the worktree's current work again.
    pub fn refreshed(self, worktree: &Worktree) -> Result<Self> {
        let now = Inventory::of(&worktree.path, "".as_ref()).cannot("list the worktree's files")?;
        if now == self.inventory { Ok(self) } else { work(worktree) }
    }

    /// A warning about the work that no diff shows and no landing carries.
    pub fn omissions(&self) -> Option<String> {
        let unseen: Vec<_> = self.unseen.iter().map(|path| path.display()).collect();
        (!unseen.is_empty())
            .then(|| format!("the changes leave out what git does not see in: {}", listed(&unseen)))
    }
}

pub fn exists(worktree: &Worktree) -> bool {
    worktree.path.is_dir()
}

pub fn work(worktree: &Worktree) -> Result<Work> {
    let checkout = Git::at(&worktree.checkout);
    if !exists(worktree) {
        let tip = branch_tip(worktree).ok_or_else(|| {
            Error::refused(format!("the worktree {} is gone", worktree.path.display()))
                .hint("it had no changes, or was discarded; `git for-each-ref refs/pi-bg` lists what was saved")
        })?;
        let tree = checkout.tree_of(&tip)?;
        let changes = changes(&checkout, &worktree.base, &tree)?;
        return Ok(Work { tree, tip, changes, ..Work::default() });
    }
    let git = inside(worktree)?;
    let tip = git.call(["rev-parse", "--verify", "HEAD"]).text()?;
    let inventory = Inventory::of(&git.top, "".as_ref()).cannot("list the worktree's files")?;
    let touched = inventory.touched_since(&inventory_file(&git)?);
    let snapshots = Snapshots::of_touched(&git, worktree.provided.clone(), &touched)?;
    let snapshots = snapshots.without_left_out()?;
    let staged = snapshots.staged();
    snapshots.keep_added(&worktree.head, &worktree.base)?;
    let tree = snapshots.take()?;
    let mut unheld = rescue::unheld(&snapshots.git, touched)?;
    unheld.retain(|path| !(worktree.provided.contains(path) && git.top.join(path).is_symlink()));
    let unseen = unseen(&snapshots, &unheld, &inventory)?;
    let changes = changes(&checkout, &worktree.base, &tree)?;
    // Now, since git needs them to merge this work with any other.
    submodules::share(&git, &checkout, &worktree.base, &tree, Receivers::CheckedOut)
        .or_log("copy a submodule's commits");
    Ok(Work { tree, tip, changes, staged, unheld, unseen, inventory })
}

/// A nested repository is listed once, in place of the files in it.
fn unseen(snapshots: &Snapshots, unheld: &[PathBuf], all: &Inventory) -> Result<Vec<PathBuf>> {
    let git = &snapshots.git;
    let mut unseen = BTreeSet::new();
    for path in unheld.iter().chain(&all.locked) {
        let mut above = path.ancestors().filter(|dir| *dir != Path::new(""));
        if !snapshots.left_out.iter().any(|out| path.starts_with(out)) {
            let repository = above.find(|dir| git.top.join(dir).join(".git").exists());
            unseen.insert(repository.unwrap_or(path).to_owned());
        }
    }
    if !unseen.is_empty() {
        // With `./`, so that no name is taken for a magic pathspec.
        let paths = unseen.iter().map(|path| Path::new(".").join(path));
        let ignored = git.call(["check-ignore", "-z", "--stdin"]).paths_in(paths).paths();
        for path in ignored.unwrap_or_default() {
            unseen.remove(path.strip_prefix(".").unwrap_or(&path));
        }
    }
    Ok(unseen.into_iter().collect())
}

/// What was in the worktree before the work began. git removes this file along with it.
fn inventory_file(worktree: &Git) -> Result<PathBuf> {
    worktree.git_path("pi-bg-inventory")
}

pub fn changes(git: &Git, from: &str, to: &str) -> Result<Vec<Change>> {
    let edits = snapshot::edits(git, from, to)?;
    Ok(edits
        .iter()
        .map(|e| Change { status: e.status, path: e.path.display().to_string() })
        .collect())
}

#[derive(Clone, Copy)]
pub enum Diff {
    /// A patch that `git apply` takes, whatever the person's settings for diffs.
    Exact,
    /// The same without the contents of binary files.
    Readable,
    Stat,
}

pub fn diff(worktree: &Worktree, work: &Work, form: Diff) -> Result<Vec<u8>> {
    let form = match form {
        Diff::Exact => "--binary",
        Diff::Readable => "--patch",
        Diff::Stat => "--stat",
    };
    let args = ["diff-tree", "-r", form, "--find-renames", &worktree.base, &work.tree];
    Git::at(&worktree.checkout).call(args).bytes()
}

/// Returns the changed files, and notes how many lines they change.
pub fn measure(worktree: &mut Worktree) -> Result<Vec<Change>> {
    let work = work(worktree)?;
    worktree.changed_lines = Some(changed_lines(worktree, &work)?);
    Ok(work.changes)
}

/// How many lines the work adds and removes.
fn changed_lines(worktree: &Worktree, work: &Work) -> Result<u64> {
    let args = ["diff-tree", "-r", "--numstat", "--find-renames", &worktree.base, &work.tree];
    let table = Git::at(&worktree.checkout).call(args).text()?;
    let counts = table.lines().flat_map(|row| row.split('\t').take(2));
    Ok(counts.filter_map(|count| count.parse::<u64>().ok()).sum())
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

/// The ref whose tree is the work as it last landed.
fn landed_ref(worktree: &Worktree) -> String {
    format!("refs/pi-bg/{}/landed", name(worktree))
}

/// The file that claims a worktree's place, and describes it as it was last made.
fn claim(worktree: &Worktree) -> Result<PathBuf> {
    Ok(Git::at(&worktree.checkout).own_dir()?.join("places").join(name(worktree)))
}

/// git's own commands fail when worktrees are added or removed at the same moment.
fn lock(git: &Git) -> Result<Lock> {
    Lock::wait_for(&git.own_dir()?.join("lock")).cannot("lock the repository")
}

/// The name of its folder, which also names its refs.
fn name(worktree: &Worktree) -> &str {
    worktree.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
