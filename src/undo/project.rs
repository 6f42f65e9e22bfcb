//! pi's working directory: which of its files are ours to capture, and how they are now.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Obstacle, State, copies};
use crate::sys::files;
use crate::sys::git::Git;

const MAX_BYTES: u64 = 5 << 20;

pub struct Project {
    /// As pi spells it, which matters to a path that starts with `..`.
    pub(super) cwd: PathBuf,
    root: PathBuf,
}

impl Project {
    pub fn new(cwd: PathBuf) -> Self {
        Self { root: real_path(&cwd), cwd }
    }

    /// The path within the project, if it is in there.
    pub(super) fn shorten<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    /// Checks that a path, which had no symbolic links when it was captured, may be changed.
    pub(super) fn admit(&self, path: &Path) -> Result<(), Obstacle> {
        let inside = path.strip_prefix(&self.root).map_err(|_| Obstacle::Outside)?;
        if inside.iter().any(|name| name.eq_ignore_ascii_case(".git")) {
            Err(Obstacle::InGit)
        } else if real_path(path) != path || inside.iter().any(|name| name == "..") {
            Err(Obstacle::NotAFile)
        } else {
            Ok(())
        }
    }

    /// The file's state, and its bytes unless it is absent.
    pub(super) fn read(&self, path: &Path) -> Result<(State, Option<Vec<u8>>), Obstacle> {
        self.admit(path)?;
        let Some(found) = files::optional(fs::symlink_metadata(path))? else {
            return Ok((State::Absent, None));
        };
        // Before opening it, which for a FIFO would block.
        if !found.is_file() {
            return Err(Obstacle::NotAFile);
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Obstacle::TooLarge);
        }
        let mode = found.permissions().mode() & 0o7777;
        Ok((State::File { hash: copies::hash(&bytes), mode }, Some(bytes)))
    }
}

/// Where a write to `path` would land. It need not exist, and neither need a link's target.
pub(super) fn real_path(path: &Path) -> PathBuf {
    fn follow(path: &Path) -> io::Result<PathBuf> {
        match (path.canonicalize(), path.parent().zip(path.file_name())) {
            // A loop of links is another kind of error, so this ends.
            (Err(cause), Some((dir, name))) if cause.kind() == ErrorKind::NotFound => {
                let dir = follow(dir)?;
                match fs::read_link(path) {
                    Ok(target) => follow(&dir.join(target)),
                    Err(_) => Ok(dir.join(name)),
                }
            }
            (result, _) => result,
        }
    }
    follow(path).unwrap_or_else(|_| path.to_owned())
}

/// Asks from the file's own folder, which may be in a submodule. Without git, nothing is ignored.
pub(super) fn is_ignored(path: &Path) -> bool {
    let Some(dir) = path.ancestors().skip(1).find(|dir| dir.is_dir()) else { return false };
    // Turn off the file monitor, which would run a command named in the repository's configuration.
    let check = ["-c", "core.fsmonitor=", "check-ignore", "--quiet", "--"];
    Git::at(dir).call(check).args([path]).run().is_ok()
}
