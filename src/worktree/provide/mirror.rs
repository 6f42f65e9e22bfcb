//! A worktree's own `node_modules` or virtual environment, made in a moment from the checkout's.
//!
//! The packages' files are hard links, which installers replace and never write through. Their
//! bookkeeping, which they do write to and which names the checkout, is copied with its paths moved.

use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::moves::Moves;
use crate::sys::blocking;
use crate::worktree::inventory::is_scratch;

/// The hidden folders of `node_modules` that hold packages.
const STORES: [&str; 4] = [".pnpm", ".store", ".bun", ".deno"];

const MAX_TEXT_BYTES: u64 = 8 << 20;

pub struct Mirror<'a> {
    from: &'a Path,
    to: &'a Path,
    moves: &'a Moves,
    is_venv: bool,
}

impl<'a> Mirror<'a> {
    pub fn make(from: &'a Path, to: &'a Path, moves: &'a Moves) -> io::Result<()> {
        Self { from, to, moves, is_venv: from.join("pyvenv.cfg").exists() }.folder("".as_ref())?;
        // The repository may ignore no folder of this name.
        let ignore = to.join(".gitignore");
        if ignore.exists() { Ok(()) } else { fs::write(ignore, "*\n") }
    }

    fn folder(&self, folder: &Path) -> io::Result<()> {
        blocking::check_cancelled()?;
        fs::create_dir(self.to.join(folder))?;
        for entry in fs::read_dir(self.from.join(folder))? {
            let entry = entry?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            if kind.is_symlink() {
                symlink(self.target_of(&entry.path())?, self.to.join(path))?;
            } else if kind.is_file() {
                self.file(&path)?;
            } else if kind.is_dir() && !is_scratch(&self.to.join(folder), &entry.file_name()) {
                self.folder(&path)?;
            }
        }
        Ok(())
    }

    fn file(&self, path: &Path) -> io::Result<()> {
        let (from, to) = (self.from.join(path), self.to.join(path));
        if self.is_bookkeeping(path)
            && from.metadata()?.len() <= MAX_TEXT_BYTES
            && let Ok(text) = fs::read_to_string(&from)
        {
            // This one says where the interpreter is.
            let stays = path == Path::new("pyvenv.cfg");
            fs::write(&to, if stays { text } else { self.moves.in_text(&text) })?;
            return fs::set_permissions(to, from.metadata()?.permissions());
        }
        // No hard link reaches another file system. Node would follow a soft one, out of the tree.
        fs::hard_link(&from, &to).or_else(|_| {
            if self.is_venv { symlink(&from, &to) } else { fs::copy(&from, &to).map(drop) }
        })
    }

    fn is_bookkeeping(&self, path: &Path) -> bool {
        let folder = path.parent().unwrap_or(path);
        let top = folder.iter().next().map_or(".".into(), |name| name.to_string_lossy());
        if self.is_venv {
            [".", "bin"].contains(&&*top)
                || folder.ends_with("site-packages")
                || folder.extension().is_some_and(|it| it == "dist-info")
        } else {
            let is_in_store = STORES.contains(&&*top) && folder != Path::new(&*top);
            folder.ends_with(".bin") || top.starts_with('.') && !is_in_store
        }
    }

    /// A link to one of the project's own packages leads to the worktree's, if that has it.
    fn target_of(&self, link: &Path) -> io::Result<PathBuf> {
        let (target, mut resolved) = (link.read_link()?, PathBuf::new());
        for part in link.with_file_name("").join(&target).components() {
            match part {
                Component::ParentDir => _ = resolved.pop(),
                part => resolved.push(part),
            }
        }
        Ok(match self.moves.of(&resolved) {
            _ if target.is_relative() && resolved.starts_with(self.from) => target,
            Some(own) if self.moves.is_mirrored(&resolved) || own.exists() => own,
            _ => resolved,
        })
    }
}
