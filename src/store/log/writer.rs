use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::Cut;
use crate::sys::files;

pub struct LogWriter {
    path: PathBuf,
    file: File,
    cap: u64,
    cut: Cut,
    len: u64,
    /// The length past which the log is cut.
    limit: u64,
}

impl LogWriter {
    pub fn open(path: PathBuf, cap: u64) -> io::Result<Self> {
        let file = files::private().read(true).append(true).create(true).open(&path)?;
        Ok(Self { path, file, cap, cut: Cut::default(), len: 0, limit: cap })
    }

    pub fn output_bytes(&self) -> u64 {
        self.cut.output_before(self.len)
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Err(error) = self.file.write_all(bytes) {
            self.len = self.file.metadata()?.len();
            return Err(error);
        }
        self.len += bytes.len() as u64;
        if self.len <= self.limit {
            return Ok(());
        }
        let kept = self.keep_newest();
        // A copy that fails, as on a full disk, is too costly to try at every write.
        self.limit = if kept.is_ok() { self.cap } else { self.len + self.cap / 2 };
        kept
    }

    /// Keeps half the cap, so that no byte is copied more than once on average.
    fn keep_newest(&mut self) -> io::Result<()> {
        let mut from = self.len - self.cap / 2;
        let mut ahead = vec![0; (self.cap / 4).min(4096) as usize];
        self.file.read_exact_at(&mut ahead, from)?;
        from += memchr::memchr(b'\n', &ahead).map_or(0, |at| at as u64 + 1);

        let dropped = self.cut.output_before(from);
        let mark = Cut::mark(dropped);
        let mut draft = files::draft(&self.path)?;
        draft.write_all(mark.as_bytes())?;
        self.file.seek(SeekFrom::Start(from))?;
        let kept = io::copy(&mut self.file, draft.as_file_mut())?;
        self.file = draft.persist(&self.path)?;
        self.cut = Cut { dropped, mark_len: mark.len() as u64 };
        self.len = self.cut.mark_len + kept;
        Ok(())
    }
}
