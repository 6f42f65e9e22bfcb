//! Files that are private to the user and never seen half-written.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

pub const TEMP_PREFIX: &str = ".tmp";

pub fn create_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

fn dir_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// Runs `create`, making the folder of `path` first if that turns out to be missing.
pub fn with_dir<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match create() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create_dir(dir_of(path))?;
            create()
        }
        result => result,
    }
}

/// A temporary file beside `path`, to be renamed to it.
pub fn draft(path: &Path) -> io::Result<NamedTempFile> {
    with_dir(path, || NamedTempFile::with_prefix_in(TEMP_PREFIX, dir_of(path)))
}

pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = draft(path)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// Makes a file and its name survive a power cut.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()?;
    File::open(dir_of(path))?.sync_all()
}

/// Treats "not found" as an answer and not as an error.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// The names in a folder. A missing folder is an empty one.
pub fn names_in(dir: &Path) -> io::Result<Vec<String>> {
    let entries = optional(fs::read_dir(dir))?.into_iter().flatten();
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect())
}

/// A short file name that stands for any text.
pub fn key(text: &str) -> String {
    Sha256::digest(text)[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
