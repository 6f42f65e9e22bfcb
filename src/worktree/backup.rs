//! Copies of a checkout's uncommitted work, taken before an agent can change it, and kept only if
//! some of that work is gone afterwards. They are plain files in a private folder: git would apply
//! its filters, and put a private file where all can read it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::check_tree::CheckTree;
use super::inventory::{Inventory, Stamp, is_scratch, stamp};
use super::snapshot::{LARGE_BYTES, Status, status};
use super::staged::Staged;
use super::vanished::{contents, has_vanished};
use super::{all_trees, provide};
use crate::error::{Context, Result};
use crate::job::worktree::Loss;
use crate::sys::git::Git;
use crate::sys::{blocking, files};
use crate::text::listed;

/// Past this, files get hard links. Those outlive a removal or a replacement, but not an edit.
const COPIED_BYTES: u64 = 512 << 20;

/// So many uncommitted files are a data set. The newest are the likeliest to be someone's work.
const MOST_FILES: usize = 20_000;

/// Which changes count.
#[derive(Clone, Copy, PartialEq)]
pub enum Watch {
    /// The agent is meant to work here, so only the loss of uncommitted work counts.
    Uncommitted,
    /// The agent is meant to keep out, so any change counts.
    Everything,
}

pub struct Backup {
    git: Git,
    watch: Watch,
    label: String,
    head: Option<String>,
    staged: Option<Staged>,
    /// Private, and holds `copies`.
    dir: PathBuf,
    copies: PathBuf,
    /// The watched files as they were, and those of them that HEAD did not hold.
    before: BTreeMap<PathBuf, Stamp>,
    uncommitted: HashSet<PathBuf>,
}

impl Backup {
    /// Returns `None` if there is nothing to lose. The copies go to `spare` if the repository
    /// cannot be written.
    pub fn take(git: &Git, watch: Watch, label: &str, spare: &Path) -> Result<Option<Self>> {
        // An agent must not start on half of an interrupted landing.
        super::switch::settle(git)?;
        let status = status(git)?;
        let staged = Staged::find(git, status.staged_apart.clone())?;
        let mut uncommitted = uncommitted(git, status, watch);
        if uncommitted.is_empty() && staged.is_none() && watch == Watch::Uncommitted {
            return Ok(None);
        }
        let before = match watch {
            Watch::Uncommitted => stamps(git, uncommitted.clone()),
            Watch::Everything => stamps(git, all_files(git)?),
        };
        let usual = git.own_dir()?.join("discarded").join(label);
        let dir = if files::create_dir(&usual).is_ok() { usual } else { spare.to_owned() };
        let copies = dir.join("files");
        let modified =
            |path: &PathBuf| git.top.join(path).symlink_metadata().ok().map(|it| it.mtime());
        uncommitted.sort_by_cached_key(|path| Reverse(modified(path)));
        let backup = Self {
            git: git.clone(),
            watch,
            label: label.to_owned(),
            head: git.commit_of("HEAD"),
            staged,
            dir,
            copies,
            before,
            uncommitted: uncommitted.iter().cloned().collect(),
        };
        let mut room = COPIED_BYTES;
        for path in uncommitted.iter().take(MOST_FILES) {
            if let Err(cause) = backup.save(path, &mut room) {
                _ = fs::remove_dir_all(&backup.dir);
                return Err(cause).cannot(format!("save the uncommitted {}", path.display()));
            }
        }
        Ok(Some(backup))
    }

    /// The loss to report if the comparison is never made.
    pub fn unchecked(&self) -> Loss {
        let copies = self.copies.exists().then(|| self.copies.clone());
        Loss { checkout: self.git.top.clone(), copies, ..Loss::default() }
    }

    fn save(&self, path: &Path, room: &mut u64) -> io::Result<()> {
        blocking::check_cancelled()?;
        let file = self.git.top.join(path);
        let copy = self.copies.join(path);
        let mut save = || {
            let found = file.symlink_metadata()?;
            files::create_dir(&self.copies)?;
            provide::make_parents(&self.git.top, &self.copies, path)?;
            if found.is_symlink() {
                symlink(file.read_link()?, &copy)
            } else if found.len() > LARGE_BYTES.min(*room) {
                fs::hard_link(&file, &copy)
            } else {
                *room -= found.len();
                fs::copy(&file, &copy).map(drop)
            }
        };
        // A file that cannot be saved is still watched, and named if it goes.
        let excused = [ErrorKind::NotFound, ErrorKind::PermissionDenied, ErrorKind::CrossesDevices];
        save().or_else(|error| if excused.contains(&error.kind()) { Ok(()) } else { Err(error) })
    }

    /// Compares the checkout with how it was. Only the copies of what has been lost stay.
    pub fn compare(self) -> Result<Option<Loss>> {
        let now = match self.watch {
            Watch::Uncommitted => stamps(&self.git, self.before.keys().cloned().collect()),
            Watch::Everything => stamps(&self.git, all_files(&self.git)?),
        };
        let mut lost: Vec<_> = self.before.keys().map(PathBuf::as_path).collect();
        lost.retain(|path| now.get(*path) != self.before.get(*path));
        let committed = self.dir.join("committed");
        self.check_out(&lost, &committed);
        for path in lost.iter().filter(|path| !self.uncommitted.contains(**path)) {
            let copy = self.copies.join(path);
            files::optional(files::with_dir(&copy, || fs::rename(committed.join(path), &copy)))
                .cannot(format!("save {}", path.display()))?;
        }
        lost.retain(|path| self.is_lost(path, &committed));

        let (saved, unsaved): (Vec<&Path>, _) = lost.iter().partition(|path| self.has_copy(path));
        let added: Vec<_> = now.keys().filter(|path| !self.before.contains_key(*path)).collect();
        let has_moved = self.watch == Watch::Everything && self.git.commit_of("HEAD") != self.head;
        let staged = match &self.staged {
            Some(staged) => staged.keep_if_lost(&self.git, &self.label)?,
            None => None,
        };
        let is_whole = lost.is_empty() && added.is_empty() && !has_moved && staged.is_none();
        let loss = Loss {
            is_compared: true,
            is_off_limits: self.watch == Watch::Everything,
            saved: names(&saved),
            unsaved: names(&unsaved),
            added: names(&added),
            head: if has_moved { self.head.clone() } else { None },
            staged,
            ..self.unchecked()
        };
        self.keep_only(&saved, &committed).cannot("remove copies that are not needed")?;
        Ok((!is_whole).then_some(loss))
    }

    /// Writes these files as HEAD had them, as far as it did.
    fn check_out(&self, paths: &[&Path], into: &Path) {
        let Some(head) = &self.head else { return };
        if paths.is_empty() {
            return;
        }
        let index = self.dir.join("index");
        let git = self.git.with_index(&index);
        let prefix = format!("--prefix={}/", into.display());
        _ = git.call(["read-tree", "--no-sparse-checkout", head]).run();
        _ = git.call(["checkout-index", "--quiet", "-z", "--stdin", &prefix]).paths_in(paths).run();
        files::discard(&index);
    }

    fn has_copy(&self, path: &Path) -> bool {
        let Ok(copy) = self.copies.join(path).symlink_metadata() else { return false };
        let original = self.git.top.join(path).symlink_metadata();
        // A hard link has been edited along with its original.
        !original.is_ok_and(|file| (file.dev(), file.ino()) == (copy.dev(), copy.ino()))
    }

    fn is_lost(&self, path: &Path, committed: &Path) -> bool {
        let file = self.git.top.join(path);
        if !self.has_copy(path) {
            return self.watch == Watch::Everything || file.symlink_metadata().is_err();
        }
        let (Some(before), Some(now)) = (contents(&self.copies.join(path)), contents(&file)) else {
            return true;
        };
        match self.watch {
            Watch::Uncommitted => has_vanished(contents(&committed.join(path)), &before, &now),
            Watch::Everything => before != now,
        }
    }

    fn keep_only(&self, kept: &[&Path], committed: &Path) -> io::Result<()> {
        files::optional(fs::remove_dir_all(committed))?;
        if kept.is_empty() {
            return files::optional(fs::remove_dir_all(&self.dir)).map(drop);
        }
        let kept: HashSet<_> = kept.iter().collect();
        for entry in Inventory::of(&self.copies, "".as_ref())?.entries {
            if !kept.contains(&entry.path.as_path()) {
                let copy = self.copies.join(&entry.path);
                fs::remove_file(&copy)?;
                // Up to the first folder that still holds something.
                _ = copy.ancestors().skip(1).try_for_each(fs::remove_dir);
            }
        }
        Ok(())
    }
}

/// The files that git cannot give back and that someone would miss, also in nested repositories.
fn uncommitted(git: &Git, outer: Status, watch: Watch) -> Vec<PathBuf> {
    let mut paths = [outer.changed, outer.untracked].concat();
    // The other ignored files are mostly a build's.
    let is_wanted = |path: &PathBuf| watch == Watch::Everything || provide::is_personal(path);
    paths.extend(outer.ignored.into_iter().filter(is_wanted));
    paths.extend(if watch == Watch::Everything { gits_own(git) } else { Vec::new() });
    let mut found = Vec::new();
    for path in paths {
        let file = git.top.join(&path);
        if file.is_symlink() || file.is_file() {
            found.push(path);
        } else if file.join(".git").exists() {
            let nested = Git::at(file);
            let inner =
                uncommitted(&nested, status(&nested).unwrap_or_default(), Watch::Uncommitted);
            found.extend(inner.iter().map(|inner| path.join(inner)));
        }
    }
    found.sort();
    found.dedup();
    found
}

/// The settings and hooks in the checkout's `.git`.
fn gits_own(git: &Git) -> Vec<PathBuf> {
    let hooks = files::names_in(&git.top.join(".git/hooks")).unwrap_or_default();
    let hooks = hooks.iter().map(|name| Path::new(".git/hooks").join(name));
    hooks.chain([".git/config".into(), ".git/HEAD".into()]).collect()
}

/// Lists all files, including ignored ones, but not those of the worktrees inside the checkout.
fn all_files(git: &Git) -> Result<Vec<PathBuf>> {
    let trees = super::relative(&git.top, &all_trees(git)?);
    let mut found = gits_own(git);
    let relative = |entry: &DirEntry| {
        entry.path().strip_prefix(&git.top).expect("the walk stays below its root").to_owned()
    };
    let is_skipped = |entry: &DirEntry| {
        let path = relative(entry);
        entry.file_name() == ".git"
            || trees.contains(&path)
            || path.parent().is_some_and(|folder| is_scratch(folder, entry.file_name()))
            || entry.file_type().is_dir() && CheckTree::is_at(entry.path())
    };
    let walk = WalkDir::new(&git.top).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| !is_skipped(entry)).flatten() {
        blocking::check_cancelled().cannot("list the checkout's files")?;
        if !entry.file_type().is_dir() {
            found.push(relative(&entry));
        }
    }
    Ok(found)
}

fn stamps(git: &Git, paths: Vec<PathBuf>) -> BTreeMap<PathBuf, Stamp> {
    let stamped = |path: PathBuf| {
        let file = git.top.join(&path).symlink_metadata().ok()?;
        Some((path, stamp(&file)))
    };
    paths.into_iter().filter_map(stamped).collect()
}

fn names(paths: &[impl AsRef<Path>]) -> Option<String> {
    let shown: Vec<_> = paths.iter().map(|path| path.as_ref().display()).collect();
    (!shown.is_empty()).then(|| listed(&shown))
}
