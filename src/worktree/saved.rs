//! What discards and rollbacks have saved in a repository.

use std::fs;

use super::find::all_trees;
use super::inventory::Inventory;
use crate::error::{Context, Result};
use crate::sys::files;
use crate::sys::git::Git;

/// Returns how many refs and folders there were, and the folders' size in bytes. Refs that a
/// worktree still depends on are left out.
pub fn saved(git: &Git, remove: bool) -> Result<(usize, u64)> {
    let worktrees = all_trees(git)?;
    let is_in_use = |name: &str| {
        let place = name.trim_start_matches("refs/pi-bg/").split('/').next().unwrap_or_default();
        worktrees.iter().any(|top| top.ends_with(place))
    };
    let all = git.call(["for-each-ref", "--format=%(refname)", "refs/pi-bg"]).text()?;
    let refs: Vec<_> = all
        .lines()
        .filter(|name| !is_in_use(name))
        .map(|name| format!("delete {name}\n"))
        .collect();
    let dir = git.own_dir()?.join("discarded");
    let folders = files::names_in(&dir).cannot("list the saved files")?.len();
    let files = Inventory::of(&dir, "".as_ref()).cannot("list the saved files")?.entries;
    let bytes = files
        .iter()
        .filter_map(|file| Some(dir.join(&file.path).symlink_metadata().ok()?.len()))
        .sum();
    if remove {
        git.call(["update-ref", "--stdin"]).input(refs.concat()).run()?;
        files::optional(fs::remove_dir_all(&dir)).cannot(format!("remove {}", dir.display()))?;
    }
    Ok((refs.len() + folders, bytes))
}
