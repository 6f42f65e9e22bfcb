//! Decides whether a worktree is removed: automatically if nothing was done in it, and otherwise
//! only on request, after its work has been saved.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::inventory::{Inventory, is_cache};
use super::removal::{Discarded, check_unlocked, forget, remove, submodule_stores};
pub(super) use super::removal::{remove_folder, remove_refs};
use super::rescue::unheld;
use super::{
    Snapshots, Work, branch_tip, changed_lines, claim, exists, inside, inventory_file, name, work,
};
use crate::error::{Context, OrLog, Result};
use crate::job::Worktree;
use crate::job::worktree::Change;
use crate::sys::files;
use crate::sys::git::Git;
use crate::text::listed;

/// Notes what is in the worktree before the work begins. What a set-up has written to files that
/// git sees is part of the work, so those stay unnoted.
pub fn mark_ready(worktree: &Worktree, is_set_up: bool) {
    let note = || {
        let git = inside(worktree)?;
        let file = inventory_file(&git)?;
        let mut all = Inventory::of(&git.top, "".as_ref()).cannot("list the worktree's files")?;
        if is_set_up {
            let touched = all.touched_since(&file);
            let snapshots = Snapshots::of_touched(&git, worktree.provided.clone(), &touched)?;
            snapshots.take()?;
            let loose: HashSet<_> = unheld(&snapshots.git, touched.clone())?.into_iter().collect();
            let seen: HashSet<_> = touched.iter().filter(|path| !loose.contains(*path)).collect();
            all.entries.retain(|entry| !seen.contains(&entry.path));
        }
        all.save(&file).cannot("write the inventory")
    };
    // If this fails, every file counts as written by the job.
    note().or_log("note the worktree's files");
    describe(worktree);
}

/// Stores the worktree's description. If that fails, the only harm is that an older job's record
/// may be out of date.
pub fn describe(worktree: &Worktree) {
    if let (Ok(claim), Ok(json)) = (claim(worktree), serde_json::to_vec(worktree)) {
        files::replace(&claim, &json).or_log("describe the worktree");
    }
}

/// At a job's end: returns the changed files, and removes the worktree if it holds nothing.
pub fn tidy(worktree: &mut Worktree, is_in_use: bool) -> Option<Vec<Change>> {
    let mut changes = None;
    let mut lines = Some(0);
    let mut look = || -> Result<Option<String>> {
        let work = work(worktree)?;
        if !changes.insert(work.changes.clone()).is_empty() {
            lines = changed_lines(worktree, &work).or_log("measure the work");
            return Ok(work.omissions());
        }
        let mut loose = [loose(&work), work.inventory.locked.clone()].concat();
        // A build may be what the job was for, but a hidden cache, such as pytest's, is not.
        let is_hidden =
            |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        loose.retain(|path| {
            !(is_hidden(path) && is_cache(&worktree.path, path))
                || work.inventory.locked.contains(path)
        });
        Ok(if commits(worktree, &work)?.iter().any(|commit| *commit != worktree.head) {
            Some("it has commits or staged changes".into())
        } else if !loose.is_empty() {
            let loose: Vec<_> = loose.iter().map(|path| path.display()).collect();
            Some(format!("it has files that git does not hold: {}", listed(&loose)))
        } else if submodule_stores(worktree).is_some() {
            Some("it has submodules".into())
        } else if is_in_use {
            Some("another job runs in it".into())
        } else {
            check_unlocked(worktree)?;
            let moved = remove(worktree, &work, Vec::new(), None)?.moved;
            forget(worktree);
            moved.map(|dir| format!("files that were saved as it went are in {}", dir.display()))
        })
    };
    worktree.kept_for = look().unwrap_or_else(|error| Some(error.to_string()));
    worktree.removed = !exists(worktree) && branch_tip(worktree).is_none();
    worktree.changed_lines = lines;
    changes
}

pub fn discard(worktree: &Worktree, work: &Work) -> Result<Discarded> {
    check_unlocked(worktree)?;
    let git = Git::at(&worktree.checkout);
    let commits = commits(worktree, work)?;
    let mut saved = None;
    if !work.changes.is_empty() || commits != [worktree.head.clone()] {
        let parents: Vec<_> = commits.iter().map(String::as_str).collect();
        let commit = git.keep(&work.tree, &parents, "Discarded work")?;
        saved = Some(git.pin(&format!("{}/discarded", name(worktree)), &commit)?);
    }
    let mut kept = loose(work);
    kept.retain(|path| !is_cache(&worktree.path, path));
    if !work.inventory.locked.is_empty() {
        // Files that can be neither listed nor deleted can still be saved, by moving the whole
        // folder.
        kept = vec![PathBuf::new()];
    }
    remove(worktree, work, kept, saved)
}

impl Work {
    /// What the job has written that would not land, apart from caches.
    pub fn ignored(&self, worktree: &Worktree) -> Vec<PathBuf> {
        let mut paths = loose(self);
        paths.retain(|path| !is_cache(&worktree.path, path));
        paths.truncate(100);
        paths
    }
}

/// The work's files that git does not hold. A folder is listed in their place if it contains
/// nothing else. So is a nested repository, which is only useful whole.
fn loose(work: &Work) -> Vec<PathBuf> {
    if work.unheld.is_empty() {
        return Vec::new();
    }
    let unheld: HashSet<_> = work.unheld.iter().collect();
    let mut mixed = HashSet::from([Path::new("")]);
    let mut repositories = HashSet::new();
    for path in work.inventory.entries.iter().map(|entry| &entry.path) {
        repositories
            .extend(path.ancestors().find(|dir| dir.ends_with(".git")).and_then(Path::parent));
        if !unheld.contains(path) {
            path.ancestors().skip(1).take_while(|dir| mixed.insert(dir)).count();
        }
    }
    let is_whole = |dir: &&Path| !mixed.contains(dir) || repositories.contains(dir);
    let highest = work.unheld.iter().filter_map(|path| path.ancestors().filter(is_whole).last());
    highest.map(Path::to_owned).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The worktree's HEAD and its branch, which differ once someone has switched, and what only the
/// worktree knows of: commits in its reflog, and its index.
fn commits(worktree: &Worktree, work: &Work) -> Result<Vec<String>> {
    let mut commits = vec![work.tip.clone()];
    commits.extend(branch_tip(worktree).filter(|tip| *tip != work.tip));
    if exists(worktree) {
        let git = inside(worktree)?;
        let visited = git.call(["rev-list", "--walk-reflogs", "HEAD"]).text().unwrap_or_default();
        let unreachable = [
            "rev-list",
            "--max-count=50",
            "--stdin",
            "--not",
            "--branches",
            "--tags",
            "--remotes",
            "HEAD",
            &worktree.head,
        ];
        commits.extend(git.call(unreachable).input(visited).text()?.lines().map(String::from));
        let known = [git.tree_of(&work.tip)?, work.tree.clone()];
        for staged in work.staged.iter().filter(|staged| !known.contains(staged)) {
            commits.push(git.keep(staged, &[&work.tip], "Staged changes")?);
        }
    }
    Ok(commits)
}
