//! Turns the changes that have come back from another machine into work in a local worktree.

use std::path::{Path, PathBuf};

use super::fetched::{self, FETCHED, RETURNED};
use super::lfs;
use super::paths::move_in;
use super::shipment::{self, FILES, STORED};
use crate::error::{Error, Result};
use crate::job::Worktree;
use crate::job::machine::Code;
use crate::job::worktree::Start;
use crate::settings::Settings;
use crate::sys::git::{Git, Merged};
use crate::text::listed;
use crate::worktree::create::{self, Note};
use crate::worktree::snapshot::edits;
use crate::worktree::{Snapshots, describe, name};

pub struct Arrival {
    /// The snapshot that the job ran on, and the tree of its files at the end.
    pub code: Code,
    pub tree: String,
    /// The folder with the shipment.
    pub dir: PathBuf,
}

/// Where its results go: the checkout that it was sent from, or else the repository's first.
pub(super) fn home(code: &Code) -> Git {
    match code.common_dir.parent() {
        Some(first) if !code.checkout.exists() => Git::at(first),
        _ => Git::at(&code.checkout),
    }
}

impl Arrival {
    fn store_objects(&self) -> Result<()> {
        if !self.tree.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::failed(format!("{:?} is no tree", self.tree)));
        }
        let git = home(&self.code);
        let contents = self.dir.join(STORED).join("lfs/objects");
        if contents.exists() {
            move_in(&contents, &lfs::storage(&git)?.join("objects"))?;
        }
        shipment::unpack(&git, &self.dir)
    }

    fn place_files(&self, worktree: &Git) -> Result<()> {
        let written = edits(worktree, &self.code.tree, &self.tree)?.into_iter().map(|it| it.path);
        fetched::note(worktree, RETURNED, &Vec::from_iter(written))?;
        fetched::note(worktree, FETCHED, &move_in(&self.dir.join(FILES), &worktree.top)?)
    }
}

/// Makes a worktree whose work is what the job has done in `dir`. git refuses a tree with a path that
/// would lead out of it.
pub fn bring_back(
    arrival: &Arrival,
    dir: &Path,
    slug: &str,
    settings: &Settings,
    note: Note,
) -> Result<Worktree> {
    arrival.store_objects()?;
    let code = &arrival.code;
    let mut worktree = Worktree {
        checkout: home(code).top,
        subdir: dir.strip_prefix(&code.checkout).unwrap_or("".as_ref()).to_owned(),
        from: Start::Base(code.head.clone()),
        ..Worktree::default()
    };
    // It is there to be read and landed, so it gets nothing that the remote job did not have.
    let bare =
        Settings { worktree_link: Vec::new(), worktree_copy: Vec::new(), ..settings.clone() };
    create::ready(&mut worktree, slug, &bare, note)?;
    let git = Git::at(&worktree.path);
    let snapshots = Snapshots::new(&git, worktree.provided.clone())?;
    snapshots.switch(&snapshots.take()?, &arrival.tree)?;
    if code.base != code.head {
        git.pin(&format!("{}/wip", name(&worktree)), &code.base)?;
        worktree.from = Start::Wip;
        worktree.base = code.base.clone();
    }
    worktree.awaits_setup = false;
    describe(&worktree);
    arrival.place_files(&git).map(|()| worktree)
}

/// Makes the job's changes in the worktree that it was sent from. It is safe to repeat.
pub fn write_back(arrival: &Arrival, worktree: &Worktree) -> Result<()> {
    arrival.store_objects()?;
    let git = Git::at(&worktree.path);
    let snapshots = Snapshots::new(&git, worktree.provided.clone())?;
    let now = snapshots.take()?;
    match git.replay(&arrival.code.tree, &arrival.tree, &now)? {
        Merged::Tree(merged) => drop(snapshots.switch(&now, &merged)?),
        Merged::Conflicts(files) => {
            return Err(Error::failed(format!("these were changed here too: {}", listed(&files))));
        }
    }
    arrival.place_files(&git)
}
