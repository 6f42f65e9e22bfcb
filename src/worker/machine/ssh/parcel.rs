//! A shipment's files on the link: sent in pieces, and gathered in a folder.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::error::{Context, Error, Result};
use crate::sys::files;
use crate::sys::frames::Sender;
use crate::worktree::transfer::{self, Shipment};

const PIECE_BYTES: u64 = 256 << 10;

/// What the bytes of a message are.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    First { path: PathBuf, mode: u32 },
    Next,
}

/// A file that cannot be read gives a refusal. A lost link gives another kind of error.
pub async fn send<M: Serialize>(
    sender: &Sender,
    shipment: &Shipment,
    message: fn(Piece) -> M,
) -> Result<()> {
    for (path, source) in &shipment.files {
        let unreadable =
            |cause| Error::refused(format!("cannot send {}", source.display())).because(cause);
        let file = File::open(source).map_err(unreadable)?;
        let mode = file.metadata().map_err(unreadable)?.mode() & 0o777;
        let mut piece = Piece::First { path: path.clone(), mode };
        loop {
            let mut bytes = Vec::new();
            let count = (&file).take(PIECE_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
            sender.send_with(&message(piece), bytes).await.cannot("write to the link")?;
            if (count as u64) < PIECE_BYTES {
                break;
            }
            piece = Piece::Next;
        }
    }
    Ok(())
}

/// What has arrived so far. It is removed when this is dropped, and at once if it cannot be written,
/// so that it does not keep the disk full.
pub struct Parcel {
    parent: PathBuf,
    dir: Option<TempDir>,
    file: Option<File>,
    failure: Option<Error>,
}

impl Parcel {
    /// `parent` should be on the disk that its files are for.
    pub fn new(parent: PathBuf) -> Self {
        Self { parent, dir: None, file: None, failure: None }
    }

    pub fn take(&mut self, piece: Piece, bytes: &[u8]) {
        if self.failure.is_none()
            && let Err(error) = self.write(piece, bytes)
        {
            *self = Self { failure: Some(error), ..Self::new(self.parent.clone()) };
        }
    }

    fn write(&mut self, piece: Piece, bytes: &[u8]) -> Result<()> {
        if let Piece::First { path, mode } = piece {
            let place = transfer::place_for(self.dir()?, &path)?;
            // git's own files are read-only, and the same one may come twice.
            let mode = mode | 0o600;
            let create =
                || File::options().write(true).create(true).truncate(true).mode(mode).open(&place);
            let file = files::with_dir(&place, create);
            self.file = Some(file.cannot(format!("write {}", path.display()))?);
        }
        let file = self.file.as_mut().ok_or(Error::failed("a piece of no file has come"))?;
        file.write_all(bytes).cannot("write a file")
    }

    fn dir(&mut self) -> Result<&Path> {
        let dir = match self.dir.take() {
            Some(dir) => dir,
            None => files::create_dir(&self.parent)
                .and_then(|()| TempDir::with_prefix_in("arriving-", &self.parent))
                .cannot("create a temporary directory")?,
        };
        Ok(self.dir.insert(dir).path())
    }

    pub fn is_empty(&self) -> bool {
        self.dir.is_none() && self.failure.is_none()
    }

    /// The folder with all that has arrived. The parcel is empty again afterwards.
    pub fn finish(&mut self) -> Result<TempDir> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.dir()?;
        self.file = None;
        Ok(self.dir.take().expect("it has just been made"))
    }
}
