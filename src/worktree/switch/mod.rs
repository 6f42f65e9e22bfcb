//! Turning a working tree's files into those of another git tree, as a landing or a rollback does:
//! completely or not at all, and without losing a byte.
//!
//! Git first writes the new files to a folder of ours, which changes nothing. `journal.rs` then
//! renames them into place.

mod head;
mod journal;
mod plan;

use std::fs;
use std::path::PathBuf;

pub use head::Head;
pub use journal::{SWITCH, settle};
pub use plan::Switch;

use super::rescue::unheld;
use super::snapshot::{Snapshots, edits};
use crate::error::{Context, Result};
use crate::sys::files;

impl Snapshots {
    /// Turns the files from `now`, the last snapshot, into the tree `to`. If one has changed since,
    /// or is in the way, nothing is done. Returns the folder of the files that had to be rescued.
    pub fn switch(&self, now: &str, to: &str) -> Result<Option<PathBuf>> {
        let mut edits = edits(&self.git, now, to)?;
        if edits.is_empty() {
            return Ok(None);
        }
        let switch = Switch { unfiltered: Some(self.dir.path()), ..Switch::new(now, to) };
        let rescued = switch.run(&self.git.top)?;
        // Removals first, in case a file has become a folder.
        edits.sort_by_key(|edit| edit.status != 'D');
        plan::add_entries(&self.git, edits.iter().map(|edit| (&*edit.new, &*edit.path)))?;
        Ok(rescued)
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
            let entry = self.git.call(entry).args([&path]).text()?;
            let copy = plan::unfiltered_copy(self.dir.path(), &entry, &path);
            files::optional(files::with_dir(&copy, || fs::copy(self.git.top.join(&path), &copy)))
                .cannot(format!("copy {}", path.display()))?;
        }
        Ok(())
    }
}
