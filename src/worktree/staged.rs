//! Work that only git's index holds, because the file was changed again after it was staged.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Snapshots;
use super::vanished::{contents, has_vanished};
use crate::error::Result;
use crate::sys::git::Git;

pub struct Staged {
    /// The whole index.
    tree: String,
    paths: Vec<PathBuf>,
}

impl Staged {
    /// Returns `None` during a conflict, when the index cannot be written as a tree.
    pub fn find(git: &Git, paths: Vec<PathBuf>) -> Result<Option<Self>> {
        if paths.is_empty() {
            return Ok(None);
        }
        Ok(Snapshots::new(git, Vec::new())?.staged().map(|tree| Self { tree, paths }))
    }

    /// If some of it is now in neither the index, HEAD nor the file, returns a ref that keeps it.
    pub fn keep_if_lost(&self, git: &Git, label: &str) -> Result<Option<String>> {
        let blob = |place: &str, path: &Path| {
            let mut name = OsString::from(format!("{place}:"));
            name.push(path);
            git.call(["cat-file", "blob"]).args([name]).bytes().ok()
        };
        let compare = ["diff-index", "--cached", "-z", "--name-only", &self.tree, "--"];
        let mut replaced = git.call(compare).paths()?;
        replaced.retain(|path| self.paths.contains(path));
        let is_lost = |path: &PathBuf| {
            let now = contents(&git.top.join(path)).unwrap_or_default();
            blob(&self.tree, path)
                .is_some_and(|staged| has_vanished(blob("HEAD", path), &staged, &now))
        };
        if !replaced.iter().any(is_lost) {
            return Ok(None);
        }
        let commit = git.keep(&self.tree, &[], "What was staged")?;
        git.pin(&format!("{label}/staged"), &commit).map(Some)
    }
}
