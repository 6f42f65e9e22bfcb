//! A worktree's own `node_modules` or virtual environment, copied from the checkout's.
//!
//! A hard link would be quicker, but a write through it would change the original. The installers'
//! bookkeeping names the checkout, so it is copied with its paths moved.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io, thread};

use walkdir::WalkDir;

use super::moves::Moves;
use crate::sys::{blocking, files};
use crate::worktree::inventory::is_scratch;

/// The hidden folders of `node_modules` that hold packages.
const STORES: [&str; 4] = [".pnpm", ".store", ".bun", ".deno"];

const MAX_TEXT_BYTES: u64 = 8 << 20;

/// How many files a thread takes at a time. Threads that write to one folder wait for each other.
const BATCH: usize = 256;

pub struct FolderCopy<'a> {
    from: &'a Path,
    to: &'a Path,
    moves: &'a Moves,
    is_venv: bool,
}

impl<'a> FolderCopy<'a> {
    pub fn make(from: &'a Path, to: &'a Path, moves: &'a Moves) -> io::Result<()> {
        let mirror = Self { from, to, moves, is_venv: from.join("pyvenv.cfg").exists() };
        let files = mirror.make_folders_and_links()?;
        mirror.copy_on_all_cores(&files)?;
        // Make the folder ignore itself, since the repository may have no pattern for it.
        let ignore = to.join(".gitignore");
        if ignore.exists() { Ok(()) } else { fs::write(ignore, "*\n") }
    }

    /// Returns the files that are left to copy.
    fn make_folders_and_links(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        let mut entries = WalkDir::new(self.from).into_iter();
        while let Some(entry) = entries.next().transpose()? {
            let path = entry.path().strip_prefix(self.from).expect("the walk began there");
            let copy = self.to.join(path);
            let kind = entry.file_type();
            if entry.depth() == 0 {
                make_folder_like(self.from, self.to)?;
            } else if kind.is_symlink() {
                symlink(self.target_of(entry.path())?, copy)?;
            } else if kind.is_file() {
                files.push(path.to_owned());
            } else if kind.is_dir() {
                if is_scratch(copy.parent().unwrap_or(self.to), entry.file_name()) {
                    entries.skip_current_dir();
                } else {
                    make_folder_like(entry.path(), &copy)?;
                }
            }
        }
        Ok(files)
    }

    fn copy_on_all_cores(&self, paths: &[PathBuf]) -> io::Result<()> {
        let batches = Mutex::new(paths.chunks(BATCH));
        let next = || batches.lock().ok()?.next();
        let copy = || {
            while let Some(batch) = next() {
                blocking::check_cancelled()?;
                batch.iter().try_for_each(|path| files::optional(self.file(path)).map(drop))?;
            }
            Ok(())
        };
        // A thread that fails or is cancelled drains the batches, so that the others stop too.
        let work = || copy().inspect_err(|_| while next().is_some() {});
        let cores = thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        thread::scope(|scope| {
            let others: Vec<_> = (1..cores).map(|_| scope.spawn(work)).collect();
            work()?;
            others.into_iter().try_for_each(|other| other.join().expect("copying does not panic"))
        })
    }

    fn file(&self, path: &Path) -> io::Result<()> {
        let from = self.from.join(path);
        let to = self.to.join(path);
        if self.is_bookkeeping(path)
            && from.metadata()?.len() <= MAX_TEXT_BYTES
            && let Ok(text) = fs::read_to_string(&from)
        {
            // Keep the paths in this file, since it says where the interpreter is.
            let stays = path == Path::new("pyvenv.cfg");
            fs::write(&to, if stays { text } else { self.moves.in_text(&text) })?;
            return fs::set_permissions(to, from.metadata()?.permissions());
        }
        // Where the file system can, the two share their blocks until one is written.
        fs::copy(&from, &to).map(drop)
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
        let target = link.read_link()?;
        let mut resolved = PathBuf::new();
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

fn make_folder_like(original: &Path, copy: &Path) -> io::Result<()> {
    blocking::check_cancelled()?;
    DirBuilder::new().mode(original.metadata()?.mode() | 0o700).create(copy)
}
