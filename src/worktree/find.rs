//! Finding a repository's working trees from a directory alone.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::claim;
use crate::error::Result;
use crate::job::Worktree;
use crate::sys::files;
use crate::sys::git::Git;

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

/// The tops of all the repository's working trees.
pub fn all_trees(git: &Git) -> Result<Vec<PathBuf>> {
    let lines = git.call(["worktree", "list", "--porcelain", "-z"]).paths()?;
    let top = |line: &PathBuf| {
        Some(OsStr::from_bytes(line.as_os_str().as_bytes().strip_prefix(b"worktree ")?).into())
    };
    Ok(lines.iter().filter_map(top).collect())
}
