//! Removing a worktree: by itself if nothing was done in it, and otherwise only on request,
//! after its work has been put somewhere safe.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::snapshot::{ignored, is_repository, untracked};
use super::{Work, branch_tip, claim, exists, inside, lock, name, own_dir, work};
use crate::error::{Context, OrLog, Result};
use crate::job::Worktree;
use crate::job::worktree::Change;
use crate::sys::git::Git;
use crate::sys::{self, files};
use crate::text::listed;

/// Notes how the files that git does not track are before the work begins.
pub fn mark_ready(worktree: &mut Worktree) {
    worktree.untracked = digest(worktree).or_log("list the untracked files");
    // Without this, only an older job's record could be out of date.
    if let (Ok(claim), Ok(json)) = (claim(worktree), serde_json::to_vec(worktree)) {
        files::replace(&claim, &json).or_log("describe the worktree");
    }
}

/// At a job's end: returns the changed files, and removes the worktree if it holds nothing.
pub fn tidy(worktree: &mut Worktree, is_in_use: bool) -> Option<Vec<Change>> {
    let mut changes = None;
    let mut look = || -> Result<Option<String>> {
        let work = work(worktree)?;
        if !changes.insert(work.changes.clone()).is_empty() {
            return other_repositories(worktree);
        }
        let loose = loose_work(worktree)?;
        Ok(if commits(worktree, &work)?.iter().any(|commit| *commit != worktree.head) {
            Some("it has commits or staged changes".into())
        } else if !loose.is_empty() {
            let loose: Vec<_> = loose.iter().map(|path| path.display()).collect();
            Some(format!("it has files that git does not track: {}", listed(&loose)))
        } else if is_in_use {
            Some("another job runs in it".into())
        } else {
            remove(worktree).map(|()| None)?
        })
    };
    worktree.kept_for = look().unwrap_or_else(|error| Some(error.to_string()));
    worktree.removed = !exists(worktree) && branch_tip(worktree).is_none();
    changes
}

#[derive(Default, Serialize)]
pub struct Discarded {
    /// The git ref that holds its files and commits.
    pub saved: Option<String>,
    /// The folder that holds what git does not track.
    pub moved: Option<PathBuf>,
}

pub fn discard(worktree: &Worktree) -> Result<Discarded> {
    let git = Git::at(&worktree.checkout);
    let work = work(worktree)?;
    let (commits, mut discarded) = (commits(worktree, &work)?, Discarded::default());
    if !work.changes.is_empty() || commits != [worktree.head.clone()] {
        let parents: Vec<_> = commits.iter().map(String::as_str).collect();
        let commit = git.keep(&work.tree, &parents, &format!("The work in {}", worktree.branch))?;
        discarded.saved = Some(git.pin(&format!("{}/discarded", name(worktree)), &commit)?);
    }
    let attic = own_dir(&git)?.join(format!("discarded/{}-{}", name(worktree), sys::now()));
    let loose =
        loose_work(worktree)?.into_iter().map(|path| (worktree.path.join(&path), attic.join(path)));
    // Submodules keep their commits in the worktree's own part of `.git`.
    let modules =
        inside(worktree).and_then(|git| git.git_path("modules")).ok().filter(|dir| dir.exists());
    for (from, to) in loose.chain(modules.map(|dir| (dir, attic.join(".git-modules")))) {
        if !is_cache(&from) {
            files::with_dir(&to, || fs::rename(&from, &to))
                .cannot(format!("move {} to safety", from.display()))?;
            discarded.moved = Some(attic.clone());
        }
    }
    remove(worktree).map(|()| discarded)
}

fn remove(worktree: &Worktree) -> Result<()> {
    let git = Git::at(&worktree.checkout);
    let _alone = lock(&git)?;
    remove_folder(&git, worktree).and_then(|()| remove_refs(&git, worktree))
}

pub(super) fn remove_folder(git: &Git, worktree: &Worktree) -> Result<()> {
    let removed = git.call(["worktree", "remove", "--force"]).args([&worktree.path]).run();
    // This fails, as it should, while another worktree is in it.
    worktree.path.parent().map(fs::remove_dir);
    if exists(worktree) { removed } else { Ok(()) }
}

pub(super) fn remove_refs(git: &Git, worktree: &Worktree) -> Result<()> {
    if branch_tip(worktree).is_some() {
        git.call(["branch", "--delete", "--force", &worktree.branch]).run()?;
    }
    git.call(["update-ref", "-d", &format!("refs/pi-bg/{}/landed", name(worktree))]).run()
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

/// Nested repositories, and submodules' folders with anything in them.
fn repositories(worktree: &Worktree) -> Result<Vec<PathBuf>> {
    let git = inside(worktree)?;
    let mut found = untracked(&git)?;
    found.retain(|entry| is_repository(entry));
    let staged = git.call(["ls-files", "-z", "--stage"]).paths()?;
    let submodules =
        staged.iter().filter_map(|entry| entry.to_str()?.strip_prefix("160000 ")?.split_once('\t'));
    let is_filled = |path: &PathBuf| {
        fs::read_dir(git.top.join(path)).is_ok_and(|mut entries| entries.next().is_some())
    };
    found.extend(submodules.map(|(_, path)| PathBuf::from(path)).filter(is_filled));
    Ok(found)
}

/// A warning about the folders whose files no diff shows and no landing carries.
pub fn other_repositories(worktree: &Worktree) -> Result<Option<String>> {
    let found = if exists(worktree) { repositories(worktree)? } else { Vec::new() };
    let found: Vec<_> = found.iter().map(|path| path.display()).collect();
    Ok((!found.is_empty()).then(|| {
        format!(
            "the files of other repositories in it are no part of the changes: {}",
            listed(&found)
        )
    }))
}

/// What no snapshot holds and may be someone's work: other repositories and, once any of them
/// has changed, the ignored and the provided files.
fn loose_work(worktree: &Worktree) -> Result<Vec<PathBuf>> {
    if !exists(worktree) {
        return Ok(Vec::new());
    }
    let (git, mut loose) = (inside(worktree)?, repositories(worktree)?);
    if worktree.untracked != Some(digest(worktree)?) {
        loose.extend(ignored(&git)?.into_iter().chain(worktree.provided.clone()));
    }
    let is_link =
        |path: &PathBuf| worktree.provided.contains(path) && git.top.join(path).is_symlink();
    loose.retain(|path| !is_link(path) && git.top.join(path).symlink_metadata().is_ok());
    loose.sort();
    loose.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(loose)
}

fn digest(worktree: &Worktree) -> Result<String> {
    let git = inside(worktree)?;
    let ignored =
        git.call(["ls-files", "-z", "--others", "--ignored", "--exclude-standard"]).paths()?;
    let describe = |path: &PathBuf| {
        let file = git.top.join(path).symlink_metadata().ok();
        format!("{path:?} {:?}\n", file.map(|f| (f.ino(), f.len(), f.mtime(), f.mtime_nsec())))
    };
    Ok(files::key(&ignored.iter().chain(&worktree.provided).map(describe).collect::<String>()))
}

/// By this standard tag, tools such as cargo declare that a folder can be made again.
fn is_cache(dir: &Path) -> bool {
    dir.join("CACHEDIR.TAG").is_file()
}
