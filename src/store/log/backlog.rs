//! The files that cuts have replaced, kept for as long as some follower has yet to read them.
//!
//! A follower holds a shared lock on the file that it reads. That keeps it and all later ones.

use std::fs;
use std::io;
use std::path::PathBuf;

use crate::sys::{files, lock};

/// A folder, in which each file is named by how much output had been cut from its start.
#[derive(Clone)]
pub struct Backlog(pub PathBuf);

impl Backlog {
    pub fn path(&self, dropped: u64) -> PathBuf {
        self.0.join(dropped.to_string())
    }

    /// Oldest first.
    pub fn entries(&self) -> io::Result<Vec<u64>> {
        let mut all: Vec<_> =
            files::names_in(&self.0)?.iter().filter_map(|name| name.parse().ok()).collect();
        all.sort();
        Ok(all)
    }

    /// Removes the files that no follower needs, and then any more that exceed the limit.
    pub fn prune(&self, max_bytes: u64) -> io::Result<()> {
        let paths: Vec<_> = self.entries()?.into_iter().map(|dropped| self.path(dropped)).collect();
        let sizes: Vec<_> =
            paths.iter().map(|path| fs::metadata(path).map_or(0, |f| f.len())).collect();
        let mut total: u64 = sizes.iter().sum();
        for (path, size) in paths.iter().zip(sizes) {
            if total <= max_bytes && lock::is_in_use(path) {
                break;
            }
            files::discard(path);
            total -= size;
        }
        Ok(())
    }
}
