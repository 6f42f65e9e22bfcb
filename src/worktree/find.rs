//! Finding a repository's working trees from a directory alone.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::claim;
use crate::error::Result;
use crate::job::Worktree;
use crate::sys::files;
use crate::sys::git::Git;

const LIST_RETRIES: u32 = 20;
const LIST_PAUSE: Duration = Duration::from_millis(50);

/// The worktree of pi-bg's that a directory is in, whichever job it was made for.
pub fn containing(dir: &Path) -> Option<Worktree> {
    let dir = dir.canonicalize().ok()?;
    let described = |top: &Path| {
        let place =
            Worktree { path: top.to_owned(), checkout: top.to_owned(), ..Worktree::default() };
        files::read_json::<Worktree>(&claim(&place).ok()?).ok().filter(|tree| tree.path == top)
    };
    // The nearest may be a submodule's.
    dir.ancestors().filter(|top| top.join(".git").is_file()).find_map(described)
}

/// The lines in which git describes the repository's working trees.
pub(super) fn tree_listing(git: &Git) -> Result<Vec<PathBuf>> {
    let list = || git.call(["worktree", "list", "--porcelain", "-z"]).paths();
    // git fails on a worktree that another git is just adding. The repository's lock would not do,
    // since the person's git does not take it, and a confined agent cannot.
    let mut listed = list();
    for _ in 0..LIST_RETRIES {
        if listed.is_ok() {
            break;
        }
        std::thread::sleep(LIST_PAUSE);
        listed = list();
    }
    listed
}

/// The tops of all the repository's working trees.
pub fn all_trees(git: &Git) -> Result<Vec<PathBuf>> {
    let lines = tree_listing(git)?;
    let top = |line: &PathBuf| {
        Some(OsStr::from_bytes(line.as_os_str().as_bytes().strip_prefix(b"worktree ")?).into())
    };
    Ok(lines.iter().filter_map(top).collect())
}
