//! The project that a worker runs in: where its files for an agent can be, and whether it is trusted.

use std::path::{Path, PathBuf};

use crate::settings::trust;

pub struct Project {
    /// The worker's directory.
    pub dir: PathBuf,
    /// The folders from the top of the project down to `dir`.
    pub folders: Vec<PathBuf>,
    /// The same folders in the checkout. They differ only for a worktree.
    pub in_checkout: Vec<PathBuf>,
    /// Whether the person has run `pi-bg trust` there.
    pub is_trusted: bool,
}

impl Project {
    pub fn at(agent_dir: &Path, dir: &Path) -> Self {
        let mut folders = trust::folders(dir);
        let dir = folders[0].clone();
        // The files in the home are the person's own.
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        folders.retain(|folder| Some(folder) != home.as_ref());
        folders.reverse();
        let in_checkout = folders.iter().map(|folder| trust::in_checkout(folder)).collect();
        Self { is_trusted: trust::is_trusted(agent_dir, &dir), dir, folders, in_checkout }
    }

    pub fn top(&self) -> &Path {
        self.folders.first().unwrap_or(&self.dir)
    }

    /// Those of these files that the agent would find, from the top down.
    pub fn find(&self, names: &[&str]) -> Vec<PathBuf> {
        let paths = self.folders.iter().flat_map(|dir| names.iter().map(|name| dir.join(name)));
        paths.filter(|path| path.exists()).collect()
    }

    /// Like `find`, with the checkout's copy of each file that a worktree lacks, as it does an ignored one.
    pub fn find_rules(&self, names: &[&str]) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for (own, original) in self.folders.iter().zip(&self.in_checkout) {
            for name in names {
                found.extend(
                    [own.join(name), original.join(name)].into_iter().find(|it| it.exists()),
                );
            }
        }
        found
    }

    /// Whether the project is in `folder`, by its own place or by its checkout's.
    pub fn is_within(&self, folder: &Path) -> bool {
        let Ok(folder) = folder.canonicalize() else { return false };
        self.in_checkout.last().into_iter().chain([&self.dir]).any(|dir| dir.starts_with(&folder))
    }

    /// Whether `path` exists and lies in the project, even with its links followed.
    pub fn holds(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| path.starts_with(self.top()))
    }
}
