//! The fetched files in a worktree. git lands none of them, so a landing copies them.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::paths::place_for;
use crate::error::{Context, Result};
use crate::job::Worktree;
use crate::sys::files;
use crate::sys::git::Git;
use crate::worktree::name;
use crate::worktree::rescue::{Shelter, is_same};

/// In the worktree's part of `.git`. Each path ends with a NUL.
const LIST: &str = "pi-bg-fetched";

#[derive(Default)]
pub struct Copied {
    pub copied: Vec<PathBuf>,
    /// Those that have a folder or a link in their way.
    pub left: Vec<PathBuf>,
    /// The folder that has the files which they have replaced.
    pub replaced: Option<PathBuf>,
}

pub(super) fn note(worktree: &Git, paths: &[PathBuf]) -> Result<()> {
    let list: Vec<_> =
        paths.iter().map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    files::append(&worktree.git_path(LIST)?, &list.concat()).cannot("note the fetched files")
}

fn all(git: &Git) -> Result<BTreeSet<PathBuf>> {
    let listed =
        |args: &[&str]| git.call(["ls-files", "-z", "--exclude-standard"]).args(args).paths();
    let Ok(list) = fs::read(git.git_path(LIST)?) else {
        // The first release kept no list, and put no other ignored file there.
        return Ok(listed(&["--others", "--ignored"])?.into_iter().collect());
    };
    let seen: HashSet<_> = listed(&["--others", "--cached"])?.into_iter().collect();
    let paths = list.split(|&byte| byte == 0).map(|path| PathBuf::from(OsStr::from_bytes(path)));
    Ok(paths.filter(|path| !seen.contains(path)).collect())
}

/// Copies them into the checkout. It is safe to repeat.
pub fn copy_fetched(tree: &Worktree) -> Result<Copied> {
    let shelter = Shelter::new(&Git::at(&tree.checkout), name(tree))?;
    let mut done = Copied::default();
    for path in all(&Git::at(&tree.path))? {
        let from = tree.path.join(&path);
        if !from.is_file() {
            continue;
        }
        let Some(to) = place_for(&tree.checkout, &path).ok().filter(|to| !to.is_dir()) else {
            done.left.push(path);
            continue;
        };
        if !is_same(&from, &to).unwrap_or(false) {
            let write = format!("write {}", to.display());
            to.parent().map(fs::create_dir_all).transpose().cannot(&write)?;
            let draft = files::draft(&to).cannot(&write)?;
            fs::copy(&from, draft.path()).cannot(&write)?;
            if to.symlink_metadata().is_ok() {
                shelter.take(&to, &path)?;
            }
            draft.persist_noclobber(&to).cannot(&write)?;
        }
        done.copied.push(path);
    }
    Ok(Copied { replaced: shelter.path_if_used(), ..done })
}
