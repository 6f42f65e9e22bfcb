//! Large untracked files, which no snapshot takes in unless it has to. A hard link to each costs
//! nothing, and still has its contents after the file has been removed or replaced. Private files
//! stay out in the same way, with a copy in place of the link.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Snapshots;
use super::inventory::{Stamp, stamp};
use super::snapshot::LARGE_BYTES;
use crate::error::{Context, OrLog, Result};
use crate::sys::files;

pub struct LargeFiles {
    files: Vec<Held>,
    _links: TempDir,
}

struct Held {
    path: PathBuf,
    link: PathBuf,
    /// The file's and the link's, when they were last looked at.
    stamps: [Option<Stamp>; 2],
}

impl LargeFiles {
    /// `is_persons` says whether the tree is the person's, and not a job's own.
    pub fn leave_out(snapshots: &mut Snapshots, is_persons: bool) -> Result<Self> {
        let dir = snapshots.git.own_dir()?;
        let links = files::create_dir(&dir).and_then(|()| TempDir::with_prefix_in("large-", dir));
        let links = links.cannot("create a temporary directory")?;
        let mut files = Vec::new();
        let large = snapshots.leave_out_new(|_, file| file.len() > LARGE_BYTES)?;
        let private = if is_persons { snapshots.leave_out_private()? } else { Vec::new() };
        for path in large.iter().chain(&private) {
            let file = snapshots.git.top.join(path);
            let link = links.path().join(files.len().to_string());
            if large.contains(path) {
                fs::hard_link(&file, &link).or_log("link a large file");
            } else {
                fs::copy(&file, &link).or_log("copy a private file");
            }
            files.push(Held {
                path: path.clone(),
                stamps: [stamp_of(&file), stamp_of(&link)],
                link,
            });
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
        for Held { path, link, stamps: [before, linked] } in std::mem::take(&mut self.files) {
            let now = stamp_of(&snapshots.git.top.join(&path));
            if now != before && linked.is_some() && stamp_of(&link) == linked {
                for tree in trees.iter_mut() {
                    **tree = snapshots.with_file(tree, &path, &link)?;
                }
                snapshots.left_out.retain(|out| *out != path);
            } else {
                overwritten.extend((now != before).then(|| path.clone()));
                self.files.push(Held { stamps: [now, stamp_of(&link)], path, link });
            }
        }
        Ok(overwritten)
    }
}

fn stamp_of(file: &Path) -> Option<Stamp> {
    file.symlink_metadata().ok().as_ref().map(stamp)
}
