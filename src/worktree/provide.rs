//! Giving a fresh working tree the files that git does not carry: dependencies, secrets, manifests.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use globset::GlobBuilder;

use super::snapshot::{ignored, untracked};
use crate::error::{Context, Error, Result};
use crate::settings::Settings;
use crate::sys::blocking;
use crate::sys::git::Git;

pub const FOLDER: &str = ".worktrees";

pub struct Wanted {
    pub links: Vec<PathBuf>,
    pub copies: Vec<PathBuf>,
}

/// The checkout's files that the settings name. As in `.gitignore`, a pattern with no slash
/// matches at any depth.
pub fn wanted(checkout: &Git, settings: &Settings) -> Result<Wanted> {
    let mut ignored = ignored(checkout)?;
    ignored.retain(|path| !path.starts_with(FOLDER));
    let links = matching(checkout, &settings.worktree_link, &ignored)?;
    let mut copies =
        matching(checkout, &settings.worktree_copy, &[ignored, untracked(checkout)?].concat())?;
    copies.retain(|copy| !links.iter().any(|link| copy.starts_with(link)));
    Ok(Wanted { links, copies })
}

fn matching(checkout: &Git, patterns: &[String], entries: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for pattern in patterns.iter().map(|p| p.trim_start_matches("./").trim_end_matches('/')) {
        let anchored = if pattern.contains('/') {
            pattern.trim_start_matches('/').into()
        } else {
            format!("**/{pattern}")
        };
        let glob =
            GlobBuilder::new(&anchored).literal_separator(true).build().map_err(|cause| {
                Error::refused(cause.to_string()).hint("correct worktree_link or worktree_copy")
            })?;
        // An ignored folder is one entry, so look into the one that the pattern spells out.
        let folder = Path::new(&anchored).parent().unwrap_or(Path::new(""));
        let is_ignored = entries.iter().any(|entry| folder.starts_with(entry));
        let inside = is_ignored.then(|| fs::read_dir(checkout.top.join(folder)).ok()).flatten();
        let inside =
            inside.into_iter().flatten().flatten().map(|entry| folder.join(entry.file_name()));
        let (glob, is_literal) = (glob.compile_matcher(), !pattern.contains(['*', '?', '[']));
        // `.env*` is not meant to take a virtual environment along.
        let fits = |path: &PathBuf| {
            glob.is_match(path) && (is_literal || !checkout.top.join(path).is_dir())
        };
        found.extend(
            entries.iter().map(|entry| entry.components().collect()).chain(inside).filter(fits),
        );
    }
    found.retain(|path| path.to_str().is_some() && !path.iter().any(|part| part == ".."));
    found.sort();
    found.dedup();
    Ok(found)
}

/// Returns the paths that it has provided. It never replaces one of the tree's own files.
pub fn provide(checkout: &Git, settings: &Settings, top: &Path) -> Result<Vec<PathBuf>> {
    let Wanted { links, copies } = wanted(checkout, settings)?;
    let mut provided = Vec::new();
    for path in
        links.iter().chain(&copies).filter(|path| top.join(path).symlink_metadata().is_err())
    {
        let (from, to) = (checkout.top.join(path), top.join(path));
        let give = || {
            fs::create_dir_all(to.parent().unwrap_or(top))?;
            if links.contains(path) {
                return Linker { checkout: &checkout.top, top, linked: &links }.link(&from, &to);
            }
            let output = blocking::output(Command::new("cp").arg("-RHp").args([&from, &to]))?;
            let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            // A link that leads nowhere has nothing to give.
            if output.status.success() || !from.exists() {
                Ok(())
            } else {
                Err(io::Error::other(said))
            }
        };
        give().cannot(format!("provide {}", path.display()))?;
        provided.push(path.clone());
    }
    Ok(provided)
}

/// In a workspace, `node_modules` has links to the project's own packages. Behind one link to the
/// whole folder, those would lead to the checkout's code and not to the work.
struct Linker<'a> {
    checkout: &'a Path,
    top: &'a Path,
    linked: &'a [PathBuf],
}

impl Linker<'_> {
    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        if !from.is_symlink() && self.holds_own(from) {
            self.split(from, to)
        } else {
            symlink(from, to)
        }
    }

    /// A folder of the tree's own with a link for each package. An install then replaces links,
    /// and does not write through them.
    fn split(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            match self.own_target(&from) {
                Some(own) => symlink(own, to),
                None if lists_packages(&entry) => self.split(&from, &to),
                None if entry.file_type()?.is_file() => fs::copy(from, to).map(drop),
                None => symlink(from, to),
            }?;
        }
        Ok(())
    }

    /// For a link to one of the project's own files, that file in the new tree.
    fn own_target(&self, path: &Path) -> Option<PathBuf> {
        let target = path.is_symlink().then(|| path.canonicalize().ok())??;
        let own = target.strip_prefix(self.checkout).ok()?;
        let is_linked = self.linked.iter().any(|linked| own.starts_with(linked));
        Some(self.top.join(own)).filter(|own| !is_linked && own.exists())
    }

    fn holds_own(&self, dir: &Path) -> bool {
        let mut entries = fs::read_dir(dir).into_iter().flatten().flatten();
        entries.any(|entry| {
            self.own_target(&entry.path()).is_some()
                || (lists_packages(&entry) && self.holds_own(&entry.path()))
        })
    }
}

fn lists_packages(entry: &fs::DirEntry) -> bool {
    let is_named_so = |name: &str| name.starts_with('@') || name == ".bin";
    entry.file_name().to_str().is_some_and(is_named_so)
        && entry.file_type().is_ok_and(|kind| kind.is_dir())
}
