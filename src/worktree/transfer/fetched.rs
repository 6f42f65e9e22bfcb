//! The fetched files in a worktree. git lands none of them, so a landing copies them.

use std::collections::BTreeSet;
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

/// Lists in the worktree's part of `.git`: its fetched files, and the others that another machine has
/// written. Each path ends with a NUL.
pub(super) const FETCHED: &str = "pi-bg-fetched";
pub(super) const RETURNED: &str = "pi-bg-returned";

#[derive(Default)]
pub struct Copied {
    pub copied: Vec<PathBuf>,
    /// Those that have a folder or a link in their way.
    pub left: Vec<PathBuf>,
    /// The folder that has the files which they have replaced.
    pub replaced: Option<PathBuf>,
}

pub(super) fn note(worktree: &Git, name: &str, paths: &[PathBuf]) -> Result<()> {
    let list: Vec<_> =
        paths.iter().map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    files::append(&worktree.git_path(name)?, &list.concat()).cannot("note the files that have come")
}

pub(super) fn noted(worktree: &Git, name: &str) -> Result<Option<BTreeSet<PathBuf>>> {
    let list =
        files::optional(fs::read(worktree.git_path(name)?)).cannot("read a list of files")?;
    let path = |path: &[u8]| PathBuf::from(OsStr::from_bytes(path));
    Ok(list.map(|list| list.split(|&byte| byte == 0).map(path).collect()))
}

fn all(git: &Git, is_known_to_have_some: bool) -> Result<BTreeSet<PathBuf>> {
    let listed =
        |args: &[&str]| git.call(["ls-files", "-z", "--exclude-standard"]).args(args).paths();
    match noted(git, FETCHED)? {
        Some(all) => Ok(&all - &listed(&["--others", "--cached"])?.into_iter().collect()),
        // The first release kept no list, but all ignored files in its worktrees were fetched ones.
        None if is_known_to_have_some => {
            Ok(listed(&["--others", "--ignored"])?.into_iter().collect())
        }
        None => Ok(BTreeSet::new()),
    }
}

/// Gives a graph's tree the fetched files of one of its nodes.
pub fn pass_on_fetched(node: &Worktree, graph: &Git) -> Result<()> {
    let copied =
        copy_fetched(&Worktree { checkout: graph.top.clone(), ..node.clone() }, false)?.copied;
    if copied.is_empty() { Ok(()) } else { note(graph, FETCHED, &copied) }
}

/// Copies them into the checkout. It is safe to repeat.
pub fn copy_fetched(tree: &Worktree, is_known_to_have_some: bool) -> Result<Copied> {
    let shelter = Shelter::new(&Git::at(&tree.checkout), name(tree))?;
    let mut done = Copied::default();
    for path in all(&Git::at(&tree.path), is_known_to_have_some)? {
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
