//! Reading a log: its end, or all of it as it grows.

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::backlog::Backlog;
use super::cut::Cut;
use crate::error::OrLog;
use crate::sys::{files, lock};
use crate::text::first_errors::FirstErrors;
use crate::text::{Excerpt, Limit, Lines, clean_line};

const CHUNK: usize = 64 * 1024;

/// How far back `tail` looks for text among escapes and redrawn lines.
const TAIL_WINDOWS: [u64; 4] = [8 << 10, 64 << 10, 512 << 10, 4 << 20];

/// How much of each end of a log is searched for errors, and how many lines one gets.
const ERROR_WINDOW: u64 = 2 << 20;

/// A missing log reads as an empty one.
pub struct LogReader {
    path: PathBuf,
    file: Option<File>,
    /// The file's cut. It never changes, since a new cut replaces the file.
    cut: OnceCell<Cut>,
    position: u64,
    buffer: Vec<u8>,
    /// Where a follower finds what cuts have taken before it could read it.
    backlog: Option<Backlog>,
    /// Whether some output was cut before it could be read.
    pub has_gap: bool,
}

impl LogReader {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let file = files::optional(File::open(&path))?;
        Ok(Self {
            path,
            file,
            cut: OnceCell::new(),
            position: 0,
            buffer: Vec::new(),
            backlog: None,
            has_gap: false,
        })
    }

    /// A reader that misses nothing from now on, however often the log is cut.
    pub fn follow(path: PathBuf, backlog: Backlog) -> io::Result<Self> {
        loop {
            let mut reader = Self::open(path.clone())?;
            if let Some(file) = &reader.file {
                file.lock_shared()?;
            }
            if reader.file.is_none() || !reader.was_replaced()? {
                reader.backlog = Some(backlog);
                return Ok(reader);
            }
        }
    }

    /// The next chunk, which is empty when the reader has caught up.
    pub fn read(&mut self) -> io::Result<&[u8]> {
        self.buffer.resize(CHUNK, 0);
        let mut count = self.read_here()?;
        if count == 0 && self.was_replaced()? {
            // The old file may have grown between that read and its replacement.
            count = self.read_here()?;
            while count == 0 && self.was_replaced()? && self.move_to_next_file()? {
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

    /// Returns whether there is a next file. A reader that has fallen behind the cut starts at the
    /// mark.
    fn move_to_next_file(&mut self) -> io::Result<bool> {
        let own = self.cut().dropped;
        let seen = self.cut().output_before(self.position);
        // The log first: a file enters the backlog before it stops being the log.
        let mut next = files::optional(File::open(&self.path))?;
        if let Some(backlog) = &self.backlog {
            let mut later = backlog.entries()?.into_iter().filter(|&dropped| dropped > own);
            next = later.find_map(|dropped| File::open(backlog.path(dropped)).ok()).or(next);
            if let Some(file) = &next {
                file.lock_shared()?;
            }
        }
        let Some(next) = next else { return Ok(false) };
        self.file = Some(next);
        self.cut.take();
        self.has_gap |= seen < self.cut().end();
        self.seek(seen);
        Ok(true)
    }

    fn cut(&self) -> Cut {
        *self.cut.get_or_init(|| self.file.as_ref().map(Cut::find).unwrap_or_default())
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

    /// Moves to this place in the output, or to the mark if that has been cut.
    pub fn seek(&mut self, output_bytes: u64) {
        self.position = self.cut().position_of(output_bytes);
    }

    /// How much output comes before what is read next.
    pub fn place(&self) -> u64 {
        self.cut().output_before(self.position)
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
        let mut end = self.position.saturating_sub(1);
        let mut wanted = lines;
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
        let broken = || if start > 0 { memchr::memchr(b'\n', window) } else { None };
        let newline = memchr::memrchr_iter(b'\n', window).nth(4 * limit.lines).or_else(broken);
        let excerpt = Excerpt::of_output(&window[newline.map_or(0, |at| at + 1)..], limit);
        Excerpt { cut: excerpt.cut || start > 0 || newline.is_some(), ..excerpt }
    }

    /// The last line, if it has no newline yet.
    pub fn unfinished_line(&self) -> Option<String> {
        let mut lines = Lines::default();
        lines.push(&self.slice(self.len().saturating_sub(2000), self.len()).ok()?);
        lines.unfinished()
    }

    /// The first lines that report an error, each with the few around it.
    pub fn first_errors(mut self, limit: Limit) -> Excerpt {
        let mut stream = Lines::default();
        let mut errors = FirstErrors::new(limit);
        while !errors.is_full()
            && let Ok(chunk @ [_, ..]) = self.read()
        {
            stream.push(chunk).iter().for_each(|line| errors.see(line));
            // Most of a huge log is left out, since the result waits for this.
            if self.position >= ERROR_WINDOW && self.keep_within(ERROR_WINDOW) {
                stream = Lines::default();
            }
        }
        errors.excerpt()
    }

    /// The end of the output as clean text.
    pub fn tail(&self, limit: Limit) -> Excerpt {
        let len = self.len();
        let mut excerpt = Excerpt::default();
        for start in TAIL_WINDOWS.map(|window| len.saturating_sub(window)) {
            let window = self.slice(start, len).unwrap_or_default();
            // The window may begin inside a line, or inside an escape.
            let broken =
                if start > 0 { memchr::memchr(b'\n', window.trim_ascii_end()) } else { None };
            let broken = broken.filter(|&end| clean_line(&window[..end]).len() < limit.bytes);
            excerpt = Excerpt::of_output(&window[broken.map_or(0, |end| end + 1)..], limit);
            if excerpt.cut || start == 0 {
                return excerpt;
            }
        }
        Excerpt { cut: true, ..excerpt }
    }
}

impl Drop for LogReader {
    /// Prunes the backlog, since the writer may have ended and would then never do it.
    fn drop(&mut self) {
        self.file = None;
        if let Some(backlog) = self.backlog.take() {
            backlog.prune(u64::MAX).or_log("remove cut logs");
        }
    }
}
