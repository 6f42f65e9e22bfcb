//! Turning a program's raw output into lines that are safe to show and to match.

/// Longer lines are handled in pieces of this size, which keeps memory flat.
pub const MAX_LINE: usize = 64 * 1024;

/// One line as a terminal would leave it: valid UTF-8, no escapes or control characters but
/// tabs, and only the last version of a line that was redrawn.
pub fn clean_line(raw: &[u8]) -> String {
    match std::str::from_utf8(raw) {
        Ok(plain) if raw.iter().all(|byte| (b' '..=b'~').contains(byte)) => plain.to_owned(),
        _ => {
            // A parser for each line, so an unterminated escape swallows no more than its line.
            let mut line = Line::default();
            vte::Parser::new().advance(&mut line, String::from_utf8_lossy(raw).as_bytes());
            line.text
        }
    }
}

pub fn clean(text: &str) -> String {
    let mut lines = text.split('\n').map(|line| clean_line(line.as_bytes()));
    let first = lines.next().unwrap_or_default();
    lines.fold(first, |all, line| all + "\n" + &line)
}

/// Also the characters that reorder the text around them, or that some readers take for a newline.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[derive(Default)]
struct Line {
    text: String,
    /// The cursor is back in the first column: the next character starts the line anew.
    rewound: bool,
}

impl Line {
    fn put(&mut self, c: char) {
        if std::mem::take(&mut self.rewound) {
            self.text.clear();
        }
        self.text.push(c);
    }
}

impl vte::Perform for Line {
    fn print(&mut self, c: char) {
        if !is_control(c) {
            self.put(c);
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.rewound = true,
            b'\t' => self.put('\t'),
            b'\x08' => drop(self.text.pop()),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, _: &[u8], _: bool, action: char) {
        let first = params.iter().next().and_then(|param| param.first().copied());
        match (action, first.unwrap_or(0)) {
            ('G', 0 | 1) => self.rewound = true,
            ('K', 2) => self.text.clear(),
            ('K', 0) if self.rewound => self.text.clear(),
            _ => {}
        }
    }
}

/// Splits a stream into clean lines, with the same result wherever its chunks happen to end.
#[derive(Default)]
pub struct Lines {
    open: Vec<u8>,
}

impl Lines {
    /// Takes the next chunk and returns the lines that it completes.
    pub fn push(&mut self, mut chunk: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        while !chunk.is_empty() {
            let room = chunk.len().min(MAX_LINE - self.open.len());
            let newline = memchr::memchr(b'\n', &chunk[..room]);
            self.open.extend_from_slice(&chunk[..newline.unwrap_or(room)]);
            chunk = &chunk[newline.map_or(room, |at| at + 1)..];
            if newline.is_some() || (self.open.len() == MAX_LINE && !self.forget_redraws()) {
                lines.push(clean_line(&self.open));
                self.open.clear();
            }
        }
        lines
    }

    /// Makes room in a full line that is really a progress bar.
    fn forget_redraws(&mut self) -> bool {
        let redraw = memchr::memrchr_iter(b'\r', &self.open).nth(1).filter(|&at| at > MAX_LINE / 2);
        redraw.map(|at| drop(self.open.drain(..at))).is_some()
    }

    /// The last line, if it has text but no newline yet.
    pub fn unfinished(&self) -> Option<String> {
        Some(clean_line(&self.open)).filter(|line| !line.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_is_cleaned_as_a_terminal_would_show_it() {
        let cases: [(&[u8], &str); 10] = [
            ("a\u{202e}b\u{2066}".as_bytes(), "ab"),
            (b"\x1b[1;31merror\x1b[0m: x", "error: x"),
            (b"10%\r50%\r100%", "100%"),
            (b"windows\r", "windows"),
            (b"spinner\x1b[2K\x1b[1Gdone", "done"),
            (b"gone\r\x1b[K", ""),
            (b"\x1b]0;title\x07a\0b\x7f\tc", "ab\tc"),
            (b"caf\xe9", "caf\u{fffd}"),
            (b"ax\x08b", "ab"),
            ("ünï \u{9b}字".as_bytes(), "ünï 字"),
        ];
        for (raw, expected) in cases {
            assert_eq!(clean_line(raw), expected);
        }
    }

    #[test]
    fn an_unterminated_escape_ends_with_its_line() {
        assert_eq!(Lines::default().push(b"a\x1b]0;never closed\nb\n"), ["a", "b"]);
    }

    #[test]
    fn an_endless_progress_bar_stays_one_line() {
        let mut lines = Lines::default();
        assert!(lines.push("working\r".repeat(100_000).as_bytes()).is_empty());
        assert_eq!(lines.unfinished().unwrap(), "working");
    }

    #[test]
    fn a_huge_line_comes_in_pieces() {
        let pieces = Lines::default().push(&vec![b'x'; 3 * MAX_LINE + 1]);
        assert_eq!(pieces.iter().map(String::len).collect::<Vec<_>>(), [MAX_LINE; 3]);
    }

    /// Any bytes, thick with line ends and with the pieces of escapes and of wide characters.
    fn output() -> impl Strategy<Value = Vec<u8>> {
        let telling = prop::sample::select("\n\n\r\x1b\x1b[[]0;2KGm\x07\x08字🙂".as_bytes());
        prop::collection::vec(prop_oneof![3 => telling, 1 => any::<u8>()], 0..300)
    }

    proptest! {
        #[test]
        fn lines_are_clean_and_independent_of_chunking(
            raw in output(),
            size in 1..20usize,
            // Sometimes after a line, or a progress bar, that is about to be too long.
            before in prop::sample::select(&["", "", "", "", "long", "50%\r"]),
        ) {
            let raw = [before.repeat(MAX_LINE / 4 - 2).into(), raw].concat();
            let split = |size| {
                let mut lines = Lines::default();
                let ended: Vec<_> = raw.chunks(size).flat_map(|chunk| lines.push(chunk)).collect();
                [ended, Vec::from_iter(lines.unfinished())].concat()
            };
            let whole = split(usize::MAX);
            let chunked = split(size);
            prop_assert!(whole.concat().chars().all(|c| c == '\t' || !c.is_control()));
            prop_assert_eq!(whole, chunked);
        }
    }
}
