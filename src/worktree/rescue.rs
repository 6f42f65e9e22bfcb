//! The one check before anything is removed or overwritten: which files could git not restore?
//! Those are saved to a folder in the repository, where nothing expires.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Context, Result};
use crate::sys::git::Git;
use crate::sys::{self, blocking, files};
use serde::{Deserialize, Serialize};

/// Those of the files that git's index does not hold byte for byte. Whatever attributes and
/// filters apply, the proof is that git writes the same bytes when asked for the file.
pub fn unheld(git: &Git, files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if files.is_empty() {
        return Ok(files);
    }
    let listing = git.call(["ls-files", "-z", "--stage"]).bytes()?;
    let objects: HashMap<_, _> =
        listing.split(|&byte| byte == 0).filter_map(path_and_object).collect();
    let (mut known, mut unheld): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| objects.contains_key(path.as_os_str()));
    let copies = files::private_temp_dir("pi-bg-held-").cannot("create a temporary directory")?;
    let write = ["checkout-index", "--ignore-skip-worktree-bits", "-z", "--stdin"];
    let prefix = format!("--prefix={}/", copies.path().display());
    // A file that it fails to write counts as not held.
    _ = git.call(write).args([prefix]).paths_in(&known).run();
    known.retain(|path| !is_same(&git.top.join(path), &copies.path().join(path)).unwrap_or(false));
    // git may also hold the very bytes, and only write them with other line endings.
    for batch in known.chunks(500) {
        let raw =
            git.call(["hash-object", "--no-filters", "--"]).args(batch).text().unwrap_or_default();
        let mut raw = raw.lines();
        unheld.extend(
            batch
                .iter()
                .filter(|path| raw.next().map(str::as_bytes) != Some(objects[path.as_os_str()]))
                .cloned(),
        );
    }
    unheld.sort();
    Ok(unheld)
}

fn path_and_object(entry: &[u8]) -> Option<(&OsStr, &[u8])> {
    let mut halves = entry.splitn(2, |&byte| byte == b'\t');
    let object = halves.next()?.split(|&byte| byte == b' ').nth(1)?;
    Some((OsStr::from_bytes(halves.next()?), object))
}

pub fn is_same(a: &Path, b: &Path) -> io::Result<bool> {
    if a.is_symlink() || b.is_symlink() {
        return Ok(a.read_link()? == b.read_link()?);
    }
    let mut a = BufReader::new(File::open(a)?);
    let mut b = BufReader::new(File::open(b)?);
    loop {
        let ours = a.fill_buf()?;
        let theirs = b.fill_buf()?;
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours == theirs);
        }
        a.consume(length);
        b.consume(length);
    }
}

/// A folder for rescued files. It exists once one has been put there.
#[derive(Serialize, Deserialize)]
pub struct Shelter(PathBuf);

impl Shelter {
    pub fn new(git: &Git, label: &str) -> Result<Self> {
        let dir = git.own_dir()?.join("discarded");
        let places = (sys::now()..).map(|time| dir.join(format!("{label}-{time}")));
        Ok(Self(places.into_iter().find(|place| !place.exists()).expect("some name is free")))
    }

    /// For a file that is about to be replaced, and must stay until then.
    pub fn copy(&self, file: &Path, name: &Path) -> Result<()> {
        let to = self.0.join(name);
        files::with_dir(&to, || fs::copy(file, &to))
            .map(drop)
            .cannot(format!("copy {} to safety", file.display()))
    }

    pub fn take(&self, from: &Path, name: &Path) -> Result<()> {
        let to: PathBuf = self.0.join(name).components().collect();
        match files::with_dir(&to, || fs::rename(from, &to)) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                blocking::succeed(Command::new("mv").args([from, &to]))
            }
            renamed => renamed,
        }
        .cannot(format!("move {} to safety", from.display()))
    }

    pub fn path_if_used(self) -> Option<PathBuf> {
        Some(self.0).filter(|dir| dir.exists())
    }
}
