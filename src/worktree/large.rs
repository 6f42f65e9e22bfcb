//! Large untracked files, which no snapshot takes in unless it has to. A hard link to each costs
//! nothing, and still has its contents after the file has been removed or replaced.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Snapshots;
use super::inventory::{Stamp, stamp};
use super::snapshot::LARGE_BYTES;
use crate::error::{Context, OrLog, Result};
use crate::sys::files;

pub struct LargeFiles {
    /// Each with its link, and its stamp when it was last looked at.
    files: Vec<(PathBuf, PathBuf, Option<Stamp>)>,
    _links: TempDir,
}

impl LargeFiles {
    pub fn leave_out(snapshots: &mut Snapshots) -> Result<Self> {
        let dir = snapshots.git.own_dir()?;
        let links = files::create_dir(&dir).and_then(|()| TempDir::with_prefix_in("large-", dir));
        let (links, mut files) = (links.cannot("create a temporary directory")?, Vec::new());
        for path in snapshots.leave_out_new(|_, file| file.len() > LARGE_BYTES)? {
            let (file, link) =
                (snapshots.git.top.join(&path), links.path().join(files.len().to_string()));
            fs::hard_link(&file, &link).or_log("link a large file");
            files.push((path, link, stamp_of(&file)));
        }
        Ok(Self { files, _links: links })
    }

    /// Takes the files that have been removed or replaced into the earlier `trees`, as they were.
    /// Returns those that have been written to, whose earlier contents are gone.
    pub fn catch_up(
        &mut self,
        snapshots: &mut Snapshots,
        trees: &mut [&mut String],
    ) -> Result<Vec<PathBuf>> {
        let mut overwritten = Vec::new();
        for (path, link, before) in std::mem::take(&mut self.files) {
            let now = stamp_of(&snapshots.git.top.join(&path));
            if now != before && stamp_of(&link) == before {
                for tree in trees.iter_mut() {
                    **tree = snapshots.with_file(tree, &path, &link)?;
                }
                snapshots.left_out.retain(|out| *out != path);
            } else {
                overwritten.extend((now != before).then(|| path.clone()));
                self.files.push((path, link, now));
            }
        }
        Ok(overwritten)
    }
}

fn stamp_of(file: &Path) -> Option<Stamp> {
    file.symlink_metadata().ok().as_ref().map(stamp)
}
