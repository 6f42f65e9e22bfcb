//! Kernel file locks, which end with their holder however it dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{blocking, files};

/// An exclusive lock, held until dropped.
pub struct Lock {
    file: File,
}

impl Lock {
    /// Waits for the lock on `path`, creating the file if need be.
    pub async fn acquire(path: PathBuf) -> io::Result<Self> {
        match Self::try_acquire(&path)? {
            Some(lock) => Ok(lock),
            None => blocking::run(move || Self::wait_for(&path)).await,
        }
    }

    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = open(path)?;
        Ok((got(file.try_lock())? && is_at(&file, path)?).then_some(Self { file }))
    }

    /// The same lock for a child process. It is held for as long as either has it.
    pub fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub fn wait_for(path: &Path) -> io::Result<Self> {
        loop {
            let file = open(path)?;
            file.lock()?;
            if is_at(&file, path)? {
                return blocking::check_cancelled().map(|()| Self { file });
            }
        }
    }
}

/// Marks `path` as in use until the file is dropped. Any number of processes may do so.
pub fn mark_in_use(path: &Path) -> io::Result<File> {
    loop {
        let file = open(path)?;
        file.lock_shared()?;
        if is_at(&file, path)? {
            return Ok(file);
        }
    }
}

/// Whether someone holds `path` exclusively. Observers take the lock shared, so they never
/// mistake each other for its holder.
pub fn is_held(path: &Path) -> io::Result<bool> {
    match files::optional(File::open(path))? {
        Some(file) => Ok(!got(file.try_lock_shared())?),
        None => Ok(false),
    }
}

/// Whether someone holds `path` in any way.
pub fn is_in_use(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(got(file.try_lock()), Ok(false)))
}

/// Waits until nobody holds `path` exclusively.
pub async fn released(path: &Path) -> io::Result<()> {
    match files::optional(File::open(path))? {
        Some(file) if !got(file.try_lock_shared())? => {
            tokio::task::spawn_blocking(move || file.lock_shared()).await?
        }
        _ => Ok(()),
    }
}

/// Whether `path` still names this open file. A lock on a deleted file excludes nobody.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let opened = file.metadata()?.ino();
    Ok(files::optional(fs::metadata(path))?.is_some_and(|named| named.ino() == opened))
}

fn open(path: &Path) -> io::Result<File> {
    files::with_dir(path, || files::private().create(true).append(true).open(path))
}

fn got(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
