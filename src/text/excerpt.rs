//! The start or the end of a text, within a limit.

use std::collections::VecDeque;

use super::lines::{Lines, clean};
use super::screen;

/// An emulator is slow, and holds every line, so it gets only the end of the output.
const MAX_DRAWN_BYTES: usize = 128 << 10;

/// How much text to show.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub lines: usize,
    pub bytes: usize,
}

impl Limit {
    /// The most that goes to a model at once, leaving room for the words around it.
    pub const MAX: Self = Self { lines: 1980, bytes: 46_000 };

    pub fn lines(lines: usize) -> Self {
        Self { lines: lines.min(Self::MAX.lines), ..Self::MAX }
    }
}

/// The start or the end of some clean text.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Excerpt {
    pub text: String,
    /// Whether the rest was left out.
    pub cut: bool,
}

impl Excerpt {
    pub fn head(text: &str, limit: Limit) -> Self {
        let text = clean(text.trim());
        let lines = text.split_inclusive('\n').take(limit.lines).map(str::len).sum::<usize>();
        let end = text.floor_char_boundary(lines.min(limit.bytes));
        Self { text: text[..end].trim_end().to_owned(), cut: end < text.len() }
    }

    /// The end of a program's raw output, as a terminal would have shown it.
    pub fn of_output(raw: &[u8], limit: Limit) -> Self {
        let mut stream = Lines::default();
        let mut tail = Tail::new(limit);
        let (plain, drawn) = raw.split_at(match screen::moves_cursor(raw) {
            true => memchr::memrchr(b'\n', &raw[..raw.len().saturating_sub(MAX_DRAWN_BYTES)])
                .map_or(0, |at| at + 1),
            false => raw.len(),
        });
        for chunk in plain.chunks(4096) {
            stream.push(chunk).into_iter().for_each(|line| tail.push(line));
        }
        if let Some(line) = stream.unfinished() {
            tail.push(line);
        }
        if !drawn.is_empty() {
            let drawn = &drawn[drawn.len().saturating_sub(2 * MAX_DRAWN_BYTES)..];
            screen::render(drawn).into_iter().for_each(|line| tail.push(line));
        }
        tail.finish()
    }

    pub fn tail(lines: &[String], limit: Limit) -> Self {
        let end = lines.iter().rposition(|line| !line.trim().is_empty()).map_or(0, |at| at + 1);
        let first = end.saturating_sub(limit.lines);
        let text = lines[first..end].join("\n");
        let mut start = text.ceil_char_boundary(text.len().saturating_sub(limit.bytes));
        // Start on a whole line, unless that would throw away most of what fits.
        if start > 0
            && let Some(newline) = memchr::memchr(b'\n', &text.as_bytes()[start - 1..])
            && newline <= limit.bytes / 2
        {
            start += newline;
        }
        Self { text: text[start..].to_owned(), cut: first > 0 || start > 0 }
    }
}

/// Keeps the last lines of a stream, in memory that does not grow with it.
struct Tail {
    limit: Limit,
    lines: VecDeque<String>,
    /// Blank lines count as one, and only between lines of text.
    has_gap: bool,
    cut: bool,
}

impl Tail {
    pub fn new(limit: Limit) -> Self {
        Self { limit, lines: VecDeque::new(), has_gap: false, cut: false }
    }

    pub fn push(&mut self, line: String) {
        if line.trim().is_empty() {
            self.has_gap = !self.lines.is_empty();
            return;
        }
        self.lines
            .extend(std::mem::take(&mut self.has_gap).then(String::new).into_iter().chain([line]));
        let excess = self.lines.len().saturating_sub(self.limit.lines);
        self.cut |= self.lines.drain(..excess).len() > 0;
    }

    pub fn finish(mut self) -> Excerpt {
        let excerpt = Excerpt::tail(self.lines.make_contiguous(), self.limit);
        Excerpt { cut: excerpt.cut || self.cut, ..excerpt }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_obeys_both_limits() {
        let lines = ["one", "two", "three", ""].map(String::from);
        let tail = |lines_, bytes| Excerpt::tail(&lines, Limit { lines: lines_, bytes });
        assert_eq!(tail(9, 99), Excerpt { text: "one\ntwo\nthree".into(), cut: false });
        assert_eq!(tail(2, 99), Excerpt { text: "two\nthree".into(), cut: true });
        assert_eq!(tail(9, 7), Excerpt { text: "three".into(), cut: true });
        assert_eq!(tail(9, 3), Excerpt { text: "ree".into(), cut: true });
    }
}
