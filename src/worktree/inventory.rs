//! What is on the disk, found without git, whose view of a tree leaves out nested repositories,
//! what a filter strips, and what it may not read.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::sys::{blocking, files};

#[derive(Default, PartialEq)]
pub struct Inventory {
    /// Files and links.
    pub entries: Vec<Entry>,
    /// Folders that we may not list, or may not empty.
    pub locked: Vec<PathBuf>,
}

#[derive(PartialEq)]
pub struct Entry {
    /// From the top of the tree.
    pub path: PathBuf,
    stamp: Stamp,
}

/// Changes whenever a file is written. It has no ctime, which a new hard link changes too.
pub type Stamp = [u64; 4];

pub fn stamp(file: &Metadata) -> Stamp {
    let modified = file.mtime().wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec());
    [file.ino(), file.len(), modified as u64, file.mode().into()]
}

impl Inventory {
    /// All that is in `folder` of the working tree at `top`.
    pub fn of(top: &Path, folder: &Path) -> io::Result<Self> {
        let mut found = Self::default();
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            blocking::check_cancelled()?;
            let dir = top.join(&folder);
            if access(&dir, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK).is_err() {
                found.locked.push(folder.clone());
            }
            for entry in fs::read_dir(dir).into_iter().flatten() {
                let entry = entry?;
                let path = folder.join(entry.file_name());
                match entry.metadata() {
                    _ if path.as_os_str() == ".git" || is_scratch(&folder, &entry.file_name()) => {}
                    Ok(file) if file.is_dir() => folders.push(path),
                    Ok(file) if file.is_file() || file.is_symlink() => {
                        found.entries.push(Entry { path, stamp: stamp(&file) });
                    }
                    // A socket or a pipe has no contents. Anything else has been deleted, or is in
                    // a locked folder.
                    _ => {}
                }
            }
        }
        Ok(found)
    }

    pub fn digest(&self) -> String {
        let lines: Vec<_> = self.entries.iter().flat_map(Entry::line).collect();
        files::key(&String::from_utf8_lossy(&lines))
    }

    pub fn save(&self, file: &Path) -> io::Result<()> {
        files::replace(file, &self.entries.iter().flat_map(Entry::line).collect::<Vec<_>>())
    }

    /// The files that have been made or written since an inventory was saved. If none was, all.
    pub fn touched_since(&self, file: &Path) -> Vec<PathBuf> {
        let saved = fs::read(file).unwrap_or_default();
        let saved: HashSet<_> = saved.split_inclusive(|&byte| byte == 0).collect();
        let touched = self.entries.iter().filter(|entry| !saved.contains(&*entry.line()));
        touched.map(|entry| entry.path.clone()).collect()
    }
}

impl Entry {
    fn line(&self) -> Vec<u8> {
        let [inode, size, modified, mode] = self.stamp;
        let stamp = format!("{inode:x} {size:x} {modified:x} {mode:x} ");
        [stamp.as_bytes(), self.path.as_os_str().as_bytes(), b"\0"].concat()
    }
}

/// Whether the file is a by-product of running a program, which nobody would miss.
pub fn is_scratch(folder: &Path, name: &OsStr) -> bool {
    let name = name.to_str().unwrap_or_default();
    match folder.file_name().and_then(OsStr::to_str) {
        Some("node_modules") => {
            name.starts_with('.') && ["cache", "vite", "tmp"].iter().any(|word| name.contains(word))
        }
        Some("__pycache__") => name.ends_with(".pyc"),
        Some(".git") => name == "index",
        _ => false,
    }
}

/// By this standard tag, tools such as cargo declare that a folder can be made again.
pub fn is_cache(top: &Path, path: &Path) -> bool {
    let mut folders = path.ancestors().filter(|dir| *dir != Path::new(""));
    // uv tags a virtual environment, where people do edit files.
    folders.any(|dir| {
        top.join(dir).join("CACHEDIR.TAG").is_file() && !top.join(dir).join("pyvenv.cfg").exists()
    })
}
