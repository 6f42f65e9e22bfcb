//! Turning a working tree's files into those of another git tree, as a landing or a rollback does,
//! without losing a byte.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::inventory::Inventory;
use super::rescue::{Shelter, unheld};
use super::snapshot::{Edit, Snapshots, edits};
use crate::error::{Context, Error, Result};
use crate::sys::files;
use crate::sys::git::GitCommand;
use crate::text::listed;

const SUBMODULE: &str = "160000";

impl Snapshots {
    /// Turns the files from `now`, the last snapshot, into the tree `to`. If one has changed since,
    /// or is in the way, nothing is done. Returns the folder of the files that had to be rescued.
    pub fn switch(&self, now: &str, to: &str) -> Result<Option<PathBuf>> {
        let edits = edits(&self.git, now, to)?;
        self.check_way(&edits)?;
        self.read_tree(now, to).args(["--dry-run"]).run()?;
        let rescued = self.rescue(&edits)?;
        self.read_tree(now, to).run().map_err(|error| self.recover(now, error))?;
        for Edit { path, new, .. } in &edits {
            files::optional(fs::copy(self.unfiltered(new, path), self.git.top.join(path)))
                .cannot(format!("restore {}", path.display()))?;
        }
        Ok(rescued)
    }

    /// The same care, before git itself makes these changes. A snapshot must have been taken.
    pub fn make_way(&self, from: &str, to: &str) -> Result<Option<PathBuf>> {
        let edits = edits(&self.git, from, to)?;
        self.check_way(&edits).and_then(|()| self.rescue(&edits))
    }

    /// git would overwrite what it ignores, and remove a folder whose files it does not see.
    fn check_way(&self, edits: &[Edit]) -> Result<()> {
        let going: HashSet<_> =
            edits.iter().filter(|edit| edit.status == 'D').map(|edit| &*edit.path).collect();
        let is_folder =
            |path: &Path| Some(self.git.top.join(path).symlink_metadata().ok()?.is_dir());
        let mut blocked = Vec::new();
        for Edit { status, path, new, .. } in edits.iter().filter(|edit| edit.status != 'D') {
            let mut places = path.ancestors().skip(usize::from(*status != 'A'));
            let mut is_blocked =
                places.any(|at| is_folder(at) == Some(false) && !going.contains(at));
            if is_folder(path) == Some(true) && !new.starts_with(SUBMODULE) {
                let inside = Inventory::of(&self.git.top, path).cannot("list the files")?;
                is_blocked |= !inside.locked.is_empty()
                    || inside.entries.iter().any(|file| !going.contains(&*file.path));
            }
            blocked.extend(is_blocked.then(|| path.display()));
        }
        if blocked.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "files that git does not track are in the way of: {}",
            listed(&blocked)
        ))
        .hint("nothing was changed; move them away, and try again"))
    }

    fn rescue(&self, edits: &[Edit]) -> Result<Option<PathBuf>> {
        let is_file = |path: &PathBuf| {
            self.git.top.join(path).symlink_metadata().is_ok_and(|it| it.is_file())
        };
        let doomed = edits.iter().map(|edit| edit.path.clone()).filter(is_file).collect();
        let shelter = Shelter::new(&self.git, "overwritten")?;
        for path in unheld(&self.git, doomed)? {
            shelter.copy(&self.git.top.join(&path), &path)?;
        }
        Ok(shelter.path_if_used())
    }

    /// Copies the files of the last snapshot from which a filter has stripped something, such as a
    /// notebook's output. A switch back to them then restores that too.
    pub fn keep_unfiltered(&self) -> Result<()> {
        // LFS strips nothing, and its files are too large to compare.
        let filtered = [".", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)"];
        let filtered = self.git.call(["ls-files", "-z", "--"]).args(filtered).paths()?;
        for path in unheld(&self.git, filtered)? {
            let entry =
                ["--literal-pathspecs", "ls-files", "--format=%(objectmode) %(objectname)", "--"];
            let copy = self.unfiltered(&self.git.call(entry).args([&path]).text()?, &path);
            files::optional(files::with_dir(&copy, || fs::copy(self.git.top.join(&path), &copy)))
                .cannot(format!("copy {}", path.display()))?;
        }
        Ok(())
    }

    fn unfiltered(&self, entry: &str, path: &Path) -> PathBuf {
        let name = files::key(&format!("{entry} {}", path.as_os_str().as_bytes().escape_ascii()));
        self.dir.path().join("unfiltered").join(name)
    }

    fn read_tree(&self, from: &str, to: &str) -> GitCommand {
        // A sparse checkout would otherwise keep some of the files from being written.
        let everything = ["--no-sparse-checkout", "--no-recurse-submodules"];
        self.git.call(["read-tree", "-m", "-u"]).args(everything).args([from, to])
    }

    /// git can fail halfway, as at a folder that it may not write. This puts the files back as
    /// they are in the snapshot `before`, and has the error say how things stand.
    pub fn recover(&self, before: &str, error: Error) -> Error {
        let now = self.take().unwrap_or_default();
        if now == before {
            return error;
        }
        let pin = |tree| {
            self.git
                .keep(tree, &[], "Around a failed change")
                .and_then(|commit| self.git.pin("interrupted", &commit))
        };
        match (pin(before), pin(&now).and_then(|_| self.read_tree(&now, before).run())) {
            (_, Ok(())) => {
                error.hint("the files have been put back as they were; fix that, and try again")
            }
            (saved, Err(_)) => error.hint(format!(
                "some files have changed; `git restore --source {} .` puts them back",
                saved.as_deref().unwrap_or(before)
            )),
        }
    }
}
