use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::Cut;
use crate::sys::{files, lock};
use crate::text::{Excerpt, Limit, Lines};

const CHUNK: usize = 64 * 1024;

/// How far back `tail` looks for text among escapes and redrawn lines.
const TAIL_WINDOWS: [u64; 4] = [8 << 10, 64 << 10, 512 << 10, 4 << 20];

/// A missing log reads as an empty one.
pub struct LogReader {
    path: PathBuf,
    file: Option<File>,
    position: u64,
    buffer: Vec<u8>,
}

impl LogReader {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let file = files::optional(File::open(&path))?;
        Ok(Self { path, file, position: 0, buffer: Vec::new() })
    }

    /// The next chunk, which is empty when the reader has caught up.
    pub fn read(&mut self) -> io::Result<&[u8]> {
        self.buffer.resize(CHUNK, 0);
        let mut count = self.read_here()?;
        if count == 0 && self.was_replaced()? {
            // The old file may have grown between that read and its replacement.
            count = self.read_here()?;
            if count == 0 {
                self.move_to_new_file()?;
                count = self.read_here()?;
            }
        }
        Ok(&self.buffer[..count])
    }

    fn read_here(&mut self) -> io::Result<usize> {
        let Some(file) = &self.file else { return Ok(0) };
        let count = file.read_at(&mut self.buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }

    fn was_replaced(&self) -> io::Result<bool> {
        self.file.as_ref().map_or(Ok(true), |file| Ok(!lock::is_at(file, &self.path)?))
    }

    /// A reader that has fallen behind the cut starts at the mark.
    fn move_to_new_file(&mut self) -> io::Result<()> {
        let seen = self.cut().output_before(self.position);
        if let Some(file) = files::optional(File::open(&self.path))? {
            self.file = Some(file);
            let cut = self.cut();
            self.position = seen.checked_sub(cut.dropped).map_or(0, |kept| cut.mark_len + kept);
        }
        Ok(())
    }

    fn cut(&self) -> Cut {
        Cut::parse(&self.slice(0, 100.min(self.len())).unwrap_or_default()).unwrap_or_default()
    }

    fn len(&self) -> u64 {
        self.file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |file| file.len())
    }

    fn slice(&self, from: u64, to: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (to - from) as usize];
        self.file.as_ref().map_or(Ok(()), |file| file.read_exact_at(&mut bytes, from))?;
        Ok(bytes)
    }

    pub fn output_bytes(&self) -> u64 {
        self.cut().output_before(self.len())
    }

    /// Moves on to at most `bytes` before the end. Returns whether that left anything unread.
    pub fn keep_within(&mut self, bytes: u64) -> bool {
        let before = self.position;
        self.position = before.max(self.len().saturating_sub(bytes));
        self.position > before
    }

    /// Moves to the start of the last `lines` lines.
    pub fn skip_to_last(&mut self, lines: usize) -> io::Result<()> {
        self.position = self.len();
        // The last byte belongs to the last line, newline or not.
        let (mut end, mut wanted) = (self.position.saturating_sub(1), lines);
        while wanted > 0 {
            let start = end.saturating_sub(CHUNK as u64);
            for newline in memchr::memrchr_iter(b'\n', &self.slice(start, end)?).take(wanted) {
                self.position = start + newline as u64 + 1;
                wanted -= 1;
            }
            if start == 0 && wanted > 0 {
                self.position = 0;
                break;
            }
            end = start;
        }
        Ok(())
    }

    /// Like `tail`, but it reads no more than the limit's bytes, whatever they hold.
    pub fn glance(&self, limit: Limit) -> Excerpt {
        let len = self.len();
        let start = len.saturating_sub(limit.bytes as u64);
        let window = self.slice(start, len).unwrap_or_default();
        let window = window.trim_ascii_end();
        // The window may begin inside a line, or inside an escape.
        let broken = || memchr::memchr(b'\n', window).filter(|_| start > 0);
        let newline = memchr::memrchr_iter(b'\n', window).nth(limit.lines).or_else(broken);
        let mut stream = Lines::default();
        let mut lines = stream.push(&window[newline.map_or(0, |at| at + 1)..]);
        lines.extend(stream.unfinished());
        let excerpt = Excerpt::tail(&lines, limit);
        Excerpt { cut: excerpt.cut || start > 0 || newline.is_some(), ..excerpt }
    }

    /// The end of the output as clean text.
    pub fn tail(&self, limit: Limit) -> Excerpt {
        let len = self.len();
        let mut excerpt = Excerpt::default();
        for start in TAIL_WINDOWS.map(|window| len.saturating_sub(window)) {
            let mut stream = Lines::default();
            let mut lines = stream.push(&self.slice(start, len).unwrap_or_default());
            lines.extend(stream.unfinished());
            // The window may begin inside a line, or inside an escape.
            let whole = usize::from(start > 0 && lines.len() > 1 && lines[0].len() < limit.bytes);
            excerpt = Excerpt::tail(&lines[whole..], limit);
            if excerpt.cut || start == 0 {
                return excerpt;
            }
        }
        Excerpt { cut: true, ..excerpt }
    }
}
