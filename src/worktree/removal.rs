//! Taking a worktree away, completely or not at all. One rename takes its folder out of use. All
//! that follows is safe to repeat, and is written down first, so that anyone can finish it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::inventory::{Inventory, is_cache};
use super::rescue::Shelter;
use super::{Work, branch_tip, exists, inside, landed_ref, lock, name};
use crate::error::{Context, Error, Result};
use crate::job::Worktree;
use crate::sys::git::Git;
use crate::sys::uninterrupted::UninterruptedStep;
use crate::sys::{crash, files};

pub const REMOVE: UninterruptedStep = UninterruptedStep { verb: "__remove", carry_out };

/// The files in a removal's folder. The journal is renamed once it has been carried out.
const JOURNAL: &str = "journal";
const DONE: &str = "done";
const INVENTORY: &str = "inventory";

#[derive(Default, Serialize)]
pub struct Discarded {
    /// The git ref that holds its files and commits.
    pub saved: Option<String>,
    /// The folder that holds what git does not track.
    pub moved: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct RemovalJournal {
    worktree: Worktree,
    /// Where its branch was when the work was saved.
    tip: Option<String>,
    saved: Option<String>,
    /// The paths to move to the shelter, the folder for rescued files. An empty path means the
    /// whole worktree.
    kept: Vec<OsString>,
    submodule_stores: Option<PathBuf>,
    shelter: Shelter,
}

/// Removes the worktree and its branch. The files `kept` go to a shelter, as does every file that
/// has been saved since `work` was taken.
pub fn remove(
    worktree: &Worktree,
    work: &Work,
    kept: Vec<PathBuf>,
    saved: Option<String>,
) -> Result<Discarded> {
    let git = Git::at(&worktree.checkout);
    let alone = lock(&git)?;
    let dir = folder(worktree)?;
    // The worktree may have been made anew while an earlier removal was unfinished.
    if let Some(earlier) = RemovalJournal::read(&dir.join(JOURNAL))? {
        earlier.empty_trash(&dir)?;
    }
    let journal = RemovalJournal {
        worktree: worktree.clone(),
        tip: branch_tip(worktree),
        saved,
        kept: kept.into_iter().map(PathBuf::into_os_string).collect(),
        submodule_stores: submodule_stores(worktree),
        shelter: Shelter::new(&git, name(worktree))?,
    };
    let json = serde_json::to_vec(&journal).cannot("note the removal")?;
    files::discard(&dir.join(DONE));
    work.inventory.save(&dir.join(INVENTORY)).cannot("note the removal")?;
    files::replace(&dir.join(JOURNAL), &json).cannot("note the removal")?;
    REMOVE.run(&dir, &alone)?;
    crash::point();
    Ok(journal.outcome())
}

/// What became of the worktree, if it has been removed. A removal that has begun is finished first.
pub fn removed(worktree: &Worktree) -> Result<Option<Discarded>> {
    if is_whole(worktree) {
        return Ok(None);
    }
    let dir = folder(worktree)?;
    if !dir.exists() {
        return Ok(None);
    }
    let alone = lock(&Git::at(&worktree.checkout))?;
    if dir.join(JOURNAL).exists() && !is_whole(worktree) {
        REMOVE.run(&dir, &alone)?;
    }
    if exists(worktree) || branch_tip(worktree).is_some() {
        return Ok(None);
    }
    Ok(RemovalJournal::read(&dir.join(DONE))?.map(RemovalJournal::outcome))
}

/// For a removal that saved nothing, and that nobody will ask about.
pub fn forget(worktree: &Worktree) {
    _ = folder(worktree).map(fs::remove_dir_all);
}

/// A submodule that the job has set up keeps its commits in the worktree's own part of `.git`.
pub fn submodule_stores(worktree: &Worktree) -> Option<PathBuf> {
    inside(worktree).and_then(|git| git.git_path("modules")).ok().filter(|dir| dir.exists())
}

/// Refuses to remove a worktree that someone has locked with `git worktree lock`.
pub fn check_unlocked(worktree: &Worktree) -> Result<()> {
    if inside(worktree).and_then(|git| git.git_path("locked")).is_ok_and(|lock| lock.exists()) {
        let path = worktree.path.display();
        return Err(Error::failed(format!("the worktree {path} is locked"))
            .hint("`git worktree unlock` lifts that"));
    }
    Ok(())
}

fn folder(worktree: &Worktree) -> Result<PathBuf> {
    Ok(Git::at(&worktree.checkout).own_dir()?.join("removals").join(name(worktree)))
}

/// Whether the worktree is intact. The folder alone is no proof, since an editor that saves a file
/// can recreate it.
fn is_whole(worktree: &Worktree) -> bool {
    worktree.path.join(".git").exists()
}

fn carry_out(dir: &Path) -> Result<()> {
    let journal = RemovalJournal::read(&dir.join(JOURNAL))?;
    let journal = journal.ok_or_else(|| Error::failed("there is nothing to remove"))?;
    let RemovalJournal { worktree, shelter, .. } = &journal;
    let git = Git::at(&worktree.checkout);
    crash::point();
    if is_whole(worktree) {
        fs::rename(&worktree.path, journal.trash())
            .cannot(format!("remove {}", worktree.path.display()))?;
    }
    crash::point();
    journal.empty_trash(dir)?;
    if let Some(stores) = journal.submodule_stores.as_ref().filter(|dir| dir.exists()) {
        shelter.take(stores, ".git-modules".as_ref())?;
    }
    if exists(worktree) {
        shelter.take(&worktree.path, ".saved-meanwhile".as_ref())?;
    }
    crash::point();
    remove_folder(&git, worktree)?;
    if let Some(tip) = branch_tip(worktree).filter(|tip| Some(tip) != journal.tip.as_ref()) {
        git.pin(&format!("{}/discarded", name(worktree)), &tip)?;
    }
    crash::point();
    remove_refs(&git, worktree)?;
    crash::point();
    fs::rename(dir.join(JOURNAL), dir.join(DONE)).cannot("note the removal")?;
    files::discard(&dir.join(INVENTORY));
    Ok(())
}

impl RemovalJournal {
    fn read(file: &Path) -> Result<Option<Self>> {
        let action = format!("read {}", file.display());
        let json = files::optional(fs::read(file)).cannot(&action)?;
        json.map(|json| serde_json::from_slice(&json).cannot(&action)).transpose()
    }

    fn outcome(self) -> Discarded {
        Discarded { saved: self.saved, moved: self.shelter.path_if_used() }
    }

    /// The folder's name while it is being emptied.
    fn trash(&self) -> PathBuf {
        self.worktree.path.with_file_name(format!(".{}.removed", name(&self.worktree)))
    }

    fn empty_trash(&self, dir: &Path) -> Result<()> {
        let trash = self.trash();
        for path in self.kept.iter().map(Path::new) {
            if trash.join(path).symlink_metadata().is_ok() {
                self.shelter.take(&trash.join(path), path)?;
                crash::point();
            }
        }
        if !trash.exists() {
            return Ok(());
        }
        let left = Inventory::of(&trash, "".as_ref()).cannot("list the worktree's files")?;
        for path in left.touched_since(&dir.join(INVENTORY)) {
            if !is_cache(&trash, &path) {
                self.shelter.take(&trash.join(&path), &path)?;
            }
        }
        unlink(&trash, &left);
        crash::point();
        fs::remove_dir_all(&trash).cannot(format!("remove {}", trash.display()))
    }
}

/// Deletes the files on several cores. `remove_dir_all` then removes or reports whatever is left.
fn unlink(top: &Path, inventory: &Inventory) {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    std::thread::scope(|scope| {
        for share in inventory.entries.chunks(inventory.entries.len().div_ceil(cores).max(1000)) {
            scope.spawn(move || {
                share.iter().for_each(|file| _ = fs::remove_file(top.join(&file.path)))
            });
        }
    });
}

pub fn remove_folder(git: &Git, worktree: &Worktree) -> Result<()> {
    let removed = git.call(["worktree", "remove", "--force"]).args([&worktree.path]).run();
    // This fails, as it should, while another worktree is in it.
    if let Some(folder) = worktree.path.parent() {
        _ = fs::remove_dir(folder);
    }
    if exists(worktree) { removed } else { Ok(()) }
}

pub fn remove_refs(git: &Git, worktree: &Worktree) -> Result<()> {
    if branch_tip(worktree).is_some() {
        git.call(["branch", "--delete", "--force", &worktree.branch]).run()?;
    }
    git.call(["update-ref", "-d", &landed_ref(worktree)]).run()
}
