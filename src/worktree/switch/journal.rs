//! The part of a switch that changes the working tree. It only renames files: each old one is
//! moved aside, and is deleted only once the whole switch has been made.
//!
//! It runs uninterrupted. If even that process dies, the journal lets the next one finish the
//! switch or take it back.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::head::Head;
use crate::error::{Context, Error, OrLog, Result};
use crate::sys::git::Git;
use crate::sys::lock::Lock;
use crate::sys::uninterrupted::UninterruptedStep;
use crate::sys::{crash, files};
use crate::text::listed;
use crate::worktree::inventory::{Stamp, is_scratch, stamp};
use crate::worktree::rescue::Shelter;

pub const SWITCH: UninterruptedStep = UninterruptedStep { verb: "__switch", carry_out };

/// The journal's folder, in the working tree's own part of `.git`.
const FOLDER: &str = "pi-bg-switch";
/// Where the files wait instead, if the working tree is on another file system than `.git`.
const FOLDER_IN_TREE: &str = ".pi-bg-switch";
const JOURNAL: &str = "journal";
/// This file is created at the point of no return.
const MADE: &str = "made";

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    top: PathBuf,
    #[serde(skip)]
    dir: PathBuf,
    is_in_tree: bool,
    pub moves: Vec<Move>,
    pub head: Option<Head>,
    pub submodules: Vec<Head>,
    pub mark: Option<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Move {
    /// From the top of the working tree.
    pub path: OsString,
    /// The file that is there, and the one that takes its place.
    pub old: Option<Stamp>,
    pub new: Option<Stamp>,
    /// A new submodule is an empty folder.
    pub is_submodule: bool,
}

/// Finishes or takes back a switch of this working tree whose process has died.
pub fn settle(git: &Git) -> Result<()> {
    let dir = git.git_path(FOLDER)?;
    if !dir.exists() {
        return Ok(());
    }
    let _alone = lock(&dir)?;
    settle_locked(&dir, &git.top).map(drop)
}

fn lock(dir: &Path) -> Result<Lock> {
    Lock::wait_for(&dir.with_extension("turn")).cannot("lock the working tree")
}

/// True if it has found a switch that was made.
fn settle_locked(dir: &Path, top: &Path) -> Result<bool> {
    let mut is_made = dir.join(MADE).exists();
    if let Some(journal) = Journal::read(dir)? {
        is_made = journal.is_made();
        if is_made { journal.finish()? } else { journal.take_back().map(drop)? }
    }
    clear(dir, top).map(|()| is_made)
}

fn carry_out(dir: &Path) -> Result<()> {
    let journal = Journal::read(dir)?.ok_or_else(|| Error::failed("there is nothing to switch"))?;
    match journal.make() {
        Err(error) if !journal.is_made() => {
            let state = match journal.take_back()? {
                None => "nothing was changed".into(),
                Some(kept) => format!("the files that were saved over are in {}", kept.display()),
            };
            clear(dir, &journal.top)?;
            let next = error.hint.as_deref().unwrap_or("fix that, and try again");
            let hint = format!("{state}; {next}");
            Err(error.hint(hint))
        }
        _ => journal.finish().and_then(|()| clear(dir, &journal.top)),
    }
}

fn clear(dir: &Path, top: &Path) -> Result<()> {
    // Remove the journal first, since the switch could not be undone once the old files are gone.
    files::optional(fs::remove_file(dir.join(JOURNAL))).cannot("end the switch")?;
    crash::point();
    for dir in [&top.join(FOLDER_IN_TREE), dir] {
        files::optional(fs::remove_dir_all(dir)).cannot(format!("remove {}", dir.display()))?;
    }
    Ok(())
}

impl Journal {
    /// Has `plan` fill in a journal, and carries that out.
    pub fn run(git: &Git, plan: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let dir = git.git_path(FOLDER)?;
        let alone = lock(&dir)?;
        settle_locked(&dir, &git.top)?;
        let switched = Self::begin(&dir, &git.top).and_then(|mut journal| {
            plan(&mut journal)?;
            let json = serde_json::to_vec(&journal).cannot("describe the changes")?;
            files::replace(&dir.join(JOURNAL), &json).cannot("describe the changes")?;
            SWITCH.run(&dir, &alone)
        });
        let Err(error) = switched else { return Ok(()) };
        tracing::debug!("a switch has stopped: {error}");
        // Taking the lock anew waits for what a killed step has left running.
        drop(alone);
        let _alone = lock(&dir)?;
        match settle_locked(&dir, &git.top).or_log("clear up after a switch") {
            Some(true) => Ok(()),
            _ => Err(error),
        }
    }

    fn begin(dir: &Path, top: &Path) -> Result<Self> {
        files::create_dir(dir).cannot(format!("create {}", dir.display()))?;
        let is_in_tree = !can_rename(dir, top);
        let journal = Self { top: top.into(), dir: dir.into(), is_in_tree, ..Self::default() };
        let create = || {
            files::create_dir(&journal.files().join("old"))?;
            fs::write(journal.files().join(".gitignore"), "*\n")
        };
        create().cannot(format!("write to {}", journal.files().display()))?;
        Ok(journal)
    }

    fn read(dir: &Path) -> Result<Option<Self>> {
        let action = format!("read {}", dir.join(JOURNAL).display());
        let Some(json) = files::optional(fs::read(dir.join(JOURNAL))).cannot(&action)? else {
            return Ok(None);
        };
        Ok(Some(Self { dir: dir.into(), ..serde_json::from_slice(&json).cannot(&action)? }))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    fn files(&self) -> PathBuf {
        if self.is_in_tree { self.top.join(FOLDER_IN_TREE) } else { self.dir.clone() }
    }

    /// Where the new files wait, under their own paths.
    pub fn new_files(&self) -> PathBuf {
        self.files().join("new")
    }

    fn old_file(&self, number: usize) -> PathBuf {
        self.files().join("old").join(number.to_string())
    }

    fn heads(&self) -> impl Iterator<Item = &Head> {
        self.head.iter().chain(&self.submodules)
    }

    fn make(&self) -> Result<()> {
        self.heads().try_for_each(|head| head.begin(&self.dir))?;
        self.check_old_files(|_, path| self.top.join(path))?;
        let mut moves: Vec<_> = self.moves.iter().enumerate().collect();
        // Removals first, in case a file has become a folder.
        moves.sort_by_key(|(_, it)| it.new.is_some());
        for (number, Move { path, old, new, .. }) in moves {
            let place = self.top.join(path);
            let action = || format!("replace {}", path.display());
            crash::point();
            if old.is_some() {
                fs::rename(&place, self.old_file(number)).cannot(action())?;
                crash::point();
            }
            if new.is_some() {
                put(&self.new_files().join(path), &place).cannot(action())?;
            }
        }
        // Again, for a file that was saved just before it was moved aside.
        self.check_old_files(|number, _| self.old_file(number))?;
        crash::point();
        if let Some(head) = &self.head {
            head.move_ref()?;
            crash::point();
        }
        fs::write(self.dir.join(MADE), "").cannot("note the switch")
    }

    fn check_old_files(&self, place: impl Fn(usize, &Path) -> PathBuf) -> Result<()> {
        let mut saved = Vec::new();
        for (number, Move { path, old, .. }) in self.moves.iter().enumerate() {
            if old.is_some() && stamp_at(&place(number, path.as_ref())) != *old {
                saved.push(path.display());
            }
        }
        if saved.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format!("these files were saved meanwhile: {}", listed(&saved)))
            .hint("try again"))
    }

    fn is_made(&self) -> bool {
        self.dir.join(MADE).exists() || self.head.as_ref().is_some_and(Head::has_moved)
    }

    fn finish(&self) -> Result<()> {
        crash::point();
        for Move { path, is_submodule, .. } in self.moves.iter().filter(|it| it.new.is_none()) {
            if *is_submodule {
                fs::create_dir_all(self.top.join(path)).or_log("create a submodule's folder");
            } else {
                self.remove_empty_folders(path.as_ref());
            }
        }
        self.heads().try_for_each(|head| head.finish(&self.dir))?;
        if let Some((name, commit)) = &self.mark {
            let git = Git::at(&self.top);
            git.call(["update-ref", name, commit]).run().or_log("note what has landed");
        }
        crash::point();
        Ok(())
    }

    /// Undoes the switch, but keeps any file that has been saved since. Returns the folder with the
    /// old versions of such files.
    fn take_back(&self) -> Result<Option<PathBuf>> {
        for Move { path, new, .. } in &self.moves {
            let place = self.top.join(path);
            if new.is_some() && stamp_at(&place) == *new {
                fs::remove_file(place).cannot(format!("take back {}", path.display()))?;
            }
        }
        let shelter = Shelter::new(&Git::at(&self.top), "overwritten")?;
        for (number, Move { path, .. }) in self.moves.iter().enumerate() {
            let old = self.old_file(number);
            if stamp_at(&old).is_some() && put(&old, &self.top.join(path)).is_err() {
                shelter.take(&old, path.as_ref())?;
            }
        }
        for Move { path, .. } in self.moves.iter().filter(|it| it.new.is_some()) {
            self.remove_empty_folders(path.as_ref());
        }
        self.heads().try_for_each(|head| head.unlock(&self.dir))?;
        Ok(shelter.path_if_used())
    }

    /// From `path` upwards. Like git, it leaves the folder that the person is in.
    fn remove_empty_folders(&self, path: &Path) {
        let current = std::env::current_dir().unwrap_or_default();
        for dir in path.ancestors().filter(|dir| *dir != Path::new("")) {
            let dir = self.top.join(dir);
            let stays = |error: io::Error| error.kind() != ErrorKind::NotFound;
            if dir == current || fs::remove_dir(dir).is_err_and(stays) {
                return;
            }
        }
    }
}

fn stamp_at(path: &Path) -> Option<Stamp> {
    path.symlink_metadata().ok().as_ref().map(stamp)
}

/// Renames a file to a place that holds nothing but empty folders.
fn put(file: &Path, place: &Path) -> io::Result<()> {
    place.parent().map(fs::create_dir_all).transpose()?;
    if place.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        remove_empty_tree(place)?;
    }
    match renameat_with(CWD, file, CWD, place, RenameFlags::NOREPLACE) {
        // Some file systems, such as NFS, lack that flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if stamp_at(place).is_none() => {
            fs::rename(file, place)
        }
        renamed => Ok(renamed?),
    }
}

fn remove_empty_tree(dir: &Path) -> io::Result<()> {
    for entry in WalkDir::new(dir).min_depth(1).contents_first(true) {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type().is_dir() {
            fs::remove_dir(path)?;
        } else if is_scratch(path.parent().unwrap_or(dir), entry.file_name()) {
            fs::remove_file(path)?;
        }
    }
    fs::remove_dir(dir)
}

fn can_rename(from: &Path, to: &Path) -> bool {
    let device = |dir: &Path| dir.metadata().map(|dir| dir.dev()).ok();
    // Linux also refuses between two mounts of one device, and says so before it looks for the file.
    let probe = fs::rename(from.join("absent"), to.join(FOLDER_IN_TREE));
    device(from) == device(to) && !probe.is_err_and(|it| it.kind() == ErrorKind::CrossesDevices)
}
