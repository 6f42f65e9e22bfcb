//! Links to the clean trees that checks run in, so that those which nobody uses can expire.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::Store;
use crate::sys::files;

impl Store {
    pub fn note_check_tree(&self, top: &Path) -> io::Result<()> {
        let link = self.root().join("checks").join(files::key(&top.to_string_lossy()));
        if link.is_symlink() {
            return Ok(());
        }
        files::with_dir(&link, || symlink(top, &link))
    }

    pub fn has_check_trees(&self) -> bool {
        self.root().join("checks").exists()
    }

    /// Forgets each tree for which `remove` returns true.
    pub fn expire_check_trees(&self, remove: impl Fn(&Path) -> bool) {
        let dir = self.root().join("checks");
        for link in fs::read_dir(&dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if fs::read_link(&link).is_ok_and(|top| remove(&top)) {
                files::discard(&link);
            }
        }
        _ = fs::remove_dir(dir);
    }
}
