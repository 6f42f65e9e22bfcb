//! The store, outside the project: `pi-undo/<session id>` in the XDG state directory.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use sha2::{Digest, Sha256};

use crate::job::Millis;
use crate::sys::{self, files};

/// Bytes, each under its hash.
const COPIES: &str = "copies";
/// For a person to read: each undo's files under their own names.
const UNDONE: &str = "undone";

const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Copies {
    root: Option<PathBuf>,
}

impl Copies {
    pub fn from_env() -> Self {
        let chosen = sys::env("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let state = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        Self { root: state.map(|state| state.join("pi-undo")) }
    }

    /// Writes the bytes even if they are stored already, which renews them and fixes a damaged
    /// copy.
    pub(super) fn put(&self, session: &str, bytes: &[u8]) -> io::Result<()> {
        save(&self.dir(session, COPIES)?.join(hash(bytes)), bytes)
    }

    /// The bytes, unless they have expired or are damaged.
    pub(super) fn get(&self, session: &str, wanted: &str) -> Option<Vec<u8>> {
        if !is_name(wanted) {
            return None;
        }
        let path = self.dir(session, COPIES).ok()?.join(wanted);
        fs::read(path).ok().filter(|bytes| hash(bytes) == wanted)
    }

    pub(super) fn undone_dir(&self, session: &str, time: Millis) -> io::Result<PathBuf> {
        Ok(self.dir(session, UNDONE)?.join(time.to_string()))
    }

    pub fn expire_if_due(&self, retention: Duration) {
        let Some(stamp) = self.root.as_ref().map(|root| root.join(".last-expiry")) else { return };
        let is_due = age(&stamp).is_none_or(|age| age >= EXPIRY_INTERVAL.min(retention));
        if is_due && files::replace(&stamp, b"").is_ok() {
            self.expire(retention);
        }
    }

    /// Only in our own folders, since other extensions use the name `pi-undo` too.
    pub fn expire(&self, retention: Duration) {
        let Some(root) = &self.root else { return };
        for session in files::names_in(root).unwrap_or_default() {
            let dir = root.join(session);
            if [COPIES, UNDONE].map(|ours| remove_old(&dir.join(ours), retention)).contains(&true) {
                _ = fs::remove_dir(dir);
            }
        }
    }

    fn dir(&self, session: &str, part: &str) -> io::Result<PathBuf> {
        match &self.root {
            Some(root) if is_name(session) => Ok(root.join(session).join(part)),
            Some(_) => Err(io::Error::other(format!("{session:?} is not a session id"))),
            None => Err(io::Error::other("there is no home directory; set XDG_STATE_HOME")),
        }
    }
}

pub(super) fn hash(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn save(path: &Path, bytes: &[u8]) -> io::Result<()> {
    files::replace(path, bytes).map_err(|cause| {
        io::Error::other(format!("cannot save a copy ({}); check XDG_STATE_HOME", cause.kind()))
    })
}

fn is_name(text: &str) -> bool {
    Path::new(text).file_name().is_some_and(|name| name == text)
}

/// Removes old files and the folders that this empties. Returns whether `path` itself went.
fn remove_old(path: &Path, retention: Duration) -> bool {
    if !fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
        return age(path).is_some_and(|age| age >= retention) && fs::remove_file(path).is_ok();
    }
    for name in files::names_in(path).unwrap_or_default() {
        remove_old(&path.join(name), retention);
    }
    fs::remove_dir(path).is_ok()
}

fn age(path: &Path) -> Option<Duration> {
    fs::symlink_metadata(path).ok()?.modified().ok()?.elapsed().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_copy_is_never_returned_and_the_next_put_repairs_it() {
        let dir = tempfile::tempdir().unwrap();
        let copies = Copies { root: Some(dir.path().into()) };
        let name = hash(b"text");
        copies.put("s", b"text").unwrap();
        fs::write(dir.path().join("s/copies").join(&name), "te").unwrap();
        assert_eq!(copies.get("s", &name), None);
        copies.put("s", b"text").unwrap();
        assert_eq!(copies.get("s", &name).unwrap(), b"text");
    }

    #[test]
    fn a_session_id_cannot_name_another_folder() {
        let dir = tempfile::tempdir().unwrap();
        let copies = Copies { root: Some(dir.path().join("root")) };
        for session in ["", ".", "..", "../s", "a/b"] {
            assert!(copies.put(session, b"text").is_err(), "{session}");
        }
    }
}
