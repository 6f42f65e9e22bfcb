//! The part of a switch that changes nothing: it checks that no files are in the way, and has git
//! write the new files to a separate folder.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::head::Head;
use super::journal::{Journal, Move};
use crate::error::{Context, Error, Result};
use crate::sys::files;
use crate::sys::git::Git;
use crate::text::listed;
use crate::worktree::inventory::{Inventory, Stamp, stamp};
use crate::worktree::provide::keep_private;
use crate::worktree::rescue::{Shelter, unheld};
use crate::worktree::snapshot::{Edit, edits};
use crate::worktree::submodules::{self, commit_in};

/// Has git look at every file, whatever the person's settings say.
const DISTRUST: [&str; 4] = ["-c", "core.ignoreStat=false", "-c", "core.fsmonitor=false"];

#[derive(Default)]
pub struct Switch<'a> {
    /// Trees or commits.
    pub from: &'a str,
    pub to: &'a str,
    /// HEAD, if it is to move with the files, and the index with it.
    pub head: Option<Head>,
    /// A ref, and the commit that it names once the switch has been made.
    pub mark: Option<(String, String)>,
    /// The folder in which `keep_unfiltered` has put its copies.
    pub unfiltered: Option<&'a Path>,
}

impl<'a> Switch<'a> {
    pub fn new(from: &'a str, to: &'a str) -> Self {
        Self { from, to, ..Self::default() }
    }

    /// Returns the folder with copies of overwritten files that git did not hold byte for byte.
    pub fn run(self, top: &Path) -> Result<Option<PathBuf>> {
        let git = Git::at(top);
        let shelter = Shelter::new(&git, "overwritten")?;
        Journal::run(&git, |journal| {
            journal.head = self.head.clone();
            journal.mark = self.mark.clone();
            let mut planner = Planner { top, journal, shelter: &shelter, switch: &self };
            planner.add("".as_ref(), self.from, self.to)
        })?;
        Ok(shelter.path_if_used())
    }

    /// Changes nothing, and refuses if files are in the way of moving HEAD now.
    pub fn check(&self, top: &Path) -> Result<()> {
        let dir = files::private_temp_dir("pi-bg-index-").cannot("create a temporary directory")?;
        RepositoryChanges::find(top, "".as_ref(), self.from, self.to, dir.path(), true).map(drop)
    }
}

/// The changes in one repository, once nothing is in their way.
struct RepositoryChanges {
    /// With indexes of the changed files as they are, and as they are to be.
    old: Git,
    new: Git,
    edits: Vec<(Option<Stamp>, Edit)>,
    /// The submodules that move.
    links: Vec<Edit>,
}

impl RepositoryChanges {
    /// For the repository at `folder` below `top`. The indexes go into the folder `indexes`.
    fn find(
        top: &Path,
        folder: &Path,
        from: &str,
        to: &str,
        indexes: &Path,
        moves_head: bool,
    ) -> Result<Self> {
        let git = Git::at(top.join(folder));
        let (links, edits): (Vec<_>, Vec<_>) = edits(&git, from, to)?
            .into_iter()
            .partition(|edit| commit_in(&edit.old).and(commit_in(&edit.new)).is_some());
        // Before git reads the files, so that any later write shows.
        let edits: Vec<_> =
            edits.into_iter().map(|edit| (file_at(&git.top, &edit.path), edit)).collect();
        let old = git.with_index(&indexes.join("old"));
        let new = git.with_index(&indexes.join("new"));
        add_files(&old, edits.iter().map(|(_, edit)| (&*edit.old, &*edit.path)))?;
        add_files(&new, edits.iter().map(|(_, edit)| (&*edit.new, &*edit.path)))?;
        let mut way = Self { old, new, edits, links };
        way.check_files(folder, moves_head)?;
        check_way(&git.top, folder, &way.edits).map(|()| way)
    }

    /// Refuses if a file is neither as it was nor as it is to be. Drops those that need no change.
    fn check_files(&mut self, folder: &Path, moves_head: bool) -> Result<()> {
        let Self { old, new, edits, .. } = self;
        let not_old = differing(old)?;
        let is_unexpected = |file: &Option<Stamp>, edit: &Edit| {
            file.is_some() && (!is_file(&edit.old) || not_old.contains(&edit.path))
        };
        if !edits.iter().any(|(file, edit)| is_unexpected(file, edit)) {
            return Ok(());
        }
        let not_new = differing(new)?;
        // On a case-insensitive file system, a file whose name only changes case is also among the
        // deleted ones.
        let going: HashSet<_> =
            edits.iter().filter(|(_, edit)| edit.status == 'D').map(|(file, _)| *file).collect();
        edits.retain(|(file, edit)| {
            let is_new = is_file(&edit.new) && !not_new.contains(&edit.path);
            !(is_unexpected(file, edit) && is_new && !going.contains(file))
        });
        let changed: Vec<_> = edits
            .iter()
            .filter(|(file, edit)| edit.status != 'A' && is_unexpected(file, edit))
            .map(|(_, edit)| folder.join(&edit.path).display().to_string())
            .collect();
        if changed.is_empty() {
            return Ok(());
        }
        let next = match moves_head {
            true => "commit those files first, or use `apply`, which merges with them",
            false if folder != Path::new("") => "commit those files in their submodule first",
            false => "try again",
        };
        Err(Error::failed(format!("uncommitted changes are in the way in: {}", listed(&changed)))
            .hint(format!("nothing was changed; {next}")))
    }
}

struct Planner<'a> {
    top: &'a Path,
    switch: &'a Switch<'a>,
    journal: &'a mut Journal,
    shelter: &'a Shelter,
}

impl Planner<'_> {
    /// Plans the changes in the repository at `folder`: the working tree itself, or a submodule.
    fn add(&mut self, folder: &Path, from: &str, to: &str) -> Result<()> {
        let git = Git::at(self.top.join(folder));
        let indexes = tempfile::tempdir_in(self.journal.dir()).cannot("create a directory")?;
        let moves_head = self.switch.head.is_some();
        let RepositoryChanges { old, new, edits, links } =
            RepositoryChanges::find(self.top, folder, from, to, indexes.path(), moves_head)?;
        self.write_aside(folder, &new, to, &edits)?;
        let doomed = edits.iter().filter(|(file, _)| file.is_some()).map(|(_, edit)| &edit.path);
        let doomed = doomed.filter(|path| !git.top.join(path).is_symlink()).cloned().collect();
        for path in unheld(&old, doomed)? {
            self.shelter.copy(&git.top.join(&path), &folder.join(&path))?;
        }
        links.iter().try_for_each(|link| self.add_submodule(folder, link))
    }

    fn write_aside(
        &mut self,
        folder: &Path,
        new: &Git,
        to: &str,
        edits: &[(Option<Stamp>, Edit)],
    ) -> Result<()> {
        let aside = self.journal.new_files().join(folder);
        let mut prefix = std::ffi::OsString::from("--prefix=");
        prefix.push(aside.join(""));
        let written = edits.iter().map(|(_, edit)| edit).filter(|edit| is_file(&edit.new));
        let mut write = new.call(["checkout-index", "-z", "--stdin"]).args([prefix]);
        if edits.iter().any(|(_, edit)| edit.path.ends_with(".gitattributes")) {
            write = write.env("GIT_ATTR_SOURCE", to);
        }
        let write = write.paths_in(written.map(|edit| &edit.path));
        write.run().map_err(|error| error.hint("nothing was changed; fix that, and try again"))?;

        for (old, Edit { path, new: entry, .. }) in edits {
            let mut new = None;
            if is_file(entry) {
                let file = aside.join(path);
                if let Some(dir) = self.switch.unfiltered {
                    files::optional(fs::copy(unfiltered_copy(dir, entry, path), &file))
                        .cannot(format!("restore {}", path.display()))?;
                }
                keep_private(&self.top.join(folder).join(path), &file)
                    .cannot(format!("keep {} private", path.display()))?;
                let written =
                    file.symlink_metadata().cannot(format!("write {}", path.display()))?;
                new = Some(stamp(&written));
            }
            let path = folder.join(path).into_os_string();
            let is_submodule = commit_in(entry).is_some();
            self.journal.moves.push(Move { path, old: *old, new, is_submodule });
        }
        Ok(())
    }

    /// A submodule follows its pointer, unless someone has moved it to another commit.
    fn add_submodule(&mut self, folder: &Path, link: &Edit) -> Result<()> {
        let Some((from, to)) = commit_in(&link.old).zip(commit_in(&link.new)) else {
            return Ok(());
        };
        let folder = folder.join(&link.path);
        let git = Git::at(self.top.join(&folder));
        if !git.top.join(".git").exists()
            || git.commit_of("HEAD").as_deref() != Some(from)
            || !submodules::obtain(self.top, &folder, to)
        {
            return Ok(());
        }
        if git.call(["merge-base", "--is-ancestor", from, to]).run().is_err() {
            git.call(["update-ref", &format!("refs/pi-bg/replaced/{from}"), from]).run()?;
        }
        self.journal.submodules.push(Head::detaching(&git, from, to));
        self.add(&folder, from, to)
    }
}

/// Whether a tree's entry, a mode and an object, is a file or a symbolic link.
fn is_file(entry: &str) -> bool {
    !entry.starts_with("000000") && commit_in(entry).is_none()
}

/// The file or link at `path`. One behind a link to a folder belongs to that other folder.
fn file_at(top: &Path, path: &Path) -> Option<Stamp> {
    let mut folders = path.ancestors().skip(1).filter(|dir| *dir != Path::new(""));
    if folders.any(|dir| top.join(dir).is_symlink()) {
        return None;
    }
    top.join(path).symlink_metadata().ok().filter(|file| !file.is_dir()).as_ref().map(stamp)
}

fn add_files<'a>(git: &Git, entries: impl Iterator<Item = (&'a str, &'a Path)>) -> Result<()> {
    add_entries(git, entries.filter(|(entry, _)| is_file(entry)))
}

pub fn add_entries<'a>(
    git: &Git,
    entries: impl Iterator<Item = (&'a str, &'a Path)>,
) -> Result<()> {
    let lines = entries.flat_map(|(entry, path)| {
        [entry.as_bytes(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat()
    });
    let add = git.call(DISTRUST).args(["update-index", "-z", "--index-info"]);
    add.input(lines.collect::<Vec<_>>()).run()
}

/// The files in the index that are missing on the disk, or differ there.
fn differing(git: &Git) -> Result<HashSet<PathBuf>> {
    git.call(DISTRUST).args(["update-index", "-q", "--refresh"]).allow_exit(1).run()?;
    let paths = git.call(DISTRUST).args(["diff-files", "-z", "--name-only"]).paths()?;
    Ok(paths.into_iter().collect())
}

/// Refuses if a new file's place is taken by something that the switch does not remove.
fn check_way(top: &Path, folder: &Path, edits: &[(Option<Stamp>, Edit)]) -> Result<()> {
    let edits = edits.iter().map(|(_, edit)| edit);
    let going: HashSet<_> =
        edits.clone().filter(|edit| edit.status == 'D').map(|edit| &*edit.path).collect();
    let is_folder = |path: &Path| Some(top.join(path).symlink_metadata().ok()?.is_dir());
    let mut blocked = Vec::new();
    for Edit { status, path, new, .. } in edits.filter(|edit| edit.status != 'D') {
        let mut places = path.ancestors().skip(usize::from(*status != 'A'));
        let mut is_blocked = places.any(|at| is_folder(at) == Some(false) && !going.contains(at));
        if is_folder(path) == Some(true) && is_file(new) {
            let inside = Inventory::of(top, path).cannot("list the files")?;
            is_blocked |= !inside.locked.is_empty()
                || inside.entries.iter().any(|file| !going.contains(&*file.path));
        }
        if is_blocked {
            blocked.push(folder.join(path).display().to_string());
        }
    }
    if blocked.is_empty() {
        return Ok(());
    }
    let blocked = listed(&blocked);
    Err(Error::failed(format!("files that git does not track are in the way of: {blocked}"))
        .hint("nothing was changed; move them away, and try again"))
}

pub fn unfiltered_copy(dir: &Path, entry: &str, path: &Path) -> PathBuf {
    let name = files::key(&format!("{entry} {}", path.as_os_str().as_bytes().escape_ascii()));
    dir.join("unfiltered").join(name)
}
