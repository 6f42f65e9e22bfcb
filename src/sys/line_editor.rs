//! Turning keys into lines, for a pane that shows a transcript and not a terminal.

#[derive(Default)]
pub struct LineEditor {
    parser: vte::Parser,
    line: Line,
}

#[derive(Default)]
struct Line {
    text: String,
}

impl LineEditor {
    /// Returns the line when the keys end with Enter. A line break among them is part of a paste.
    pub fn press(&mut self, keys: &[u8]) -> Option<String> {
        // Alone, it is the Esc key and not the start of another key's sequence.
        if keys == b"\x1b" {
            self.line.text.clear();
            return None;
        }
        self.parser.advance(&mut self.line, keys);
        let is_entered = matches!(keys.last(), Some(b'\r' | b'\n'));
        let line = is_entered.then(|| std::mem::take(&mut self.line.text))?;
        Some(line.trim().to_owned()).filter(|line| !line.is_empty())
    }

    pub fn text(&self) -> &str {
        &self.line.text
    }
}

impl vte::Perform for Line {
    fn print(&mut self, key: char) {
        match key {
            '\x7f' => drop(self.text.pop()),
            _ => self.text.push(key),
        }
    }

    fn execute(&mut self, key: u8) {
        match key {
            b'\r' | b'\n' => self.text.push('\n'),
            b'\t' => self.text.push('\t'),
            b'\x08' => drop(self.text.pop()),
            // Ctrl-U and Ctrl-W.
            b'\x15' => self.text.clear(),
            b'\x17' => self.text.truncate(self.text.trim_end().rfind(' ').map_or(0, |at| at + 1)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_can_be_corrected_pasted_and_dropped() {
        let mut editor = LineEditor::default();
        let keys = ["no", "\x1b", "\r", "ünx\x7f\x1b[Dï wrong\x17", "one\rtwo", "\r"];
        let lines: Vec<_> = keys.iter().filter_map(|keys| editor.press(keys.as_bytes())).collect();
        assert_eq!(lines, ["ünï one\ntwo"]);
    }
}
