//! The mark that stands for what has been cut out of a log.
//!
//! It lies just before a power of two, so a reader finds it with a few small reads. It names its own
//! position, which tells it from a mark that the job has merely printed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub const MARK_START: &str = "[pi-bg: the log reached its cap; cut ";
const MAX_MARK_LEN: u64 = 120;

/// The bounds on the start that is kept. The upper one is as far as first errors are looked for.
const MIN_HEAD: u64 = 128;
const MAX_HEAD: u64 = 2 << 20;

/// How much shorter the start may be, so as to end with a whole line.
const SLACK: u64 = 1024;

/// Where a log file has been cut. Every field is 0 if it has not been cut.
#[derive(Default, Clone, Copy)]
pub struct Cut {
    /// Bytes of output that come before the mark.
    pub head: u64,
    /// Bytes of output that are gone.
    pub dropped: u64,
    /// Bytes that the mark takes in the file.
    pub mark_len: u64,
}

impl Cut {
    pub fn mark(head: u64, dropped: u64) -> String {
        match head {
            // The first release kept no start.
            0 => format!("{MARK_START}the first {dropped} bytes]\n"),
            _ => format!("\n{MARK_START}{dropped} bytes after the first {head}]\n"),
        }
    }

    /// How much of this file's start its first cut keeps.
    pub fn head_to_keep(file: &File, cap: u64) -> io::Result<u64> {
        let most = 1 << (cap / 4).clamp(MIN_HEAD, MAX_HEAD).ilog2();
        let mut last = vec![0; SLACK.min(most / 2) as usize];
        file.read_exact_at(&mut last, most - SLACK.min(most / 2))?;
        let broken_line = last.iter().rev().position(|&byte| byte == b'\n');
        Ok(most - broken_line.unwrap_or(0) as u64)
    }

    pub fn find(file: &File) -> Self {
        let ends = (SLACK.ilog2()..=MAX_HEAD.ilog2()).map(|power| 1_u64 << power);
        for from in ends.map(|end| end - SLACK) {
            let mut window = [0; (SLACK + MAX_MARK_LEN) as usize];
            let count = file.read_at(&mut window, from).unwrap_or(0);
            if count == 0 {
                break;
            }
            let window = &window[..count];
            let mut marks = memchr::memmem::find_iter(window, MARK_START);
            if let Some(cut) = marks.find_map(|at| Self::parse(from + at as u64, &window[at..])) {
                return cut;
            }
        }
        Self::default()
    }

    /// Reads the mark whose words are at this position in the file.
    fn parse(position: u64, bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes);
        let dropped = text.split(' ').find_map(|word| word.parse().ok())?;
        let head = position.saturating_sub(1);
        let mark = Self::mark(head, dropped);
        let is_mark = position != 1 && text.starts_with(mark.trim_start());
        is_mark.then_some(Self { head, dropped, mark_len: mark.len() as u64 })
    }

    /// The place in the output at which the file goes on after the mark.
    pub fn end(self) -> u64 {
        self.head.saturating_add(self.dropped)
    }

    /// How much output comes before this position in the file.
    pub fn output_before(self, position: u64) -> u64 {
        if position <= self.head {
            return position;
        }
        self.end().saturating_add(position.saturating_sub(self.head + self.mark_len))
    }

    /// The position in the file of this place in the output, or of the mark if that has been cut.
    pub fn position_of(self, output_bytes: u64) -> u64 {
        match output_bytes.checked_sub(self.end()) {
            Some(kept) => self.head + self.mark_len + kept,
            None => output_bytes.min(self.head),
        }
    }
}
