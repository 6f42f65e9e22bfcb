//! Picking the first errors out of a command's output.

use super::{Excerpt, Limit, signs};

/// An error's own line, and those that follow it.
const BLOCK_LINES: usize = 5;

pub struct FirstErrors {
    limit: Limit,
    found: Vec<String>,
    /// They are shown only if there is nothing better.
    verdicts: Vec<String>,
    lead_in: Vec<String>,
    /// How many more lines the present block takes, and whether any were left out before them.
    room: usize,
    has_skipped: bool,
}

impl FirstErrors {
    pub fn new(limit: Limit) -> Self {
        let (found, verdicts, lead_in) = Default::default();
        Self { limit, found, verdicts, lead_in, room: 0, has_skipped: false }
    }

    pub fn is_full(&self) -> bool {
        self.found.len() >= self.limit.lines
    }

    pub fn see(&mut self, line: &str) {
        let line = &line[..line.floor_char_boundary(300)];
        if line.trim().is_empty() {
            return;
        }
        if signs::is_error(line) {
            self.room = BLOCK_LINES;
        } else if signs::is_lead_in(line) {
            self.room = 0;
            self.lead_in.push(line.into());
            self.lead_in.drain(..self.lead_in.len().saturating_sub(2));
            return;
        } else if signs::is_verdict(line) && self.verdicts.len() < self.limit.lines {
            self.verdicts.push(line.into());
        }
        if self.room > 0 {
            self.found.extend((self.has_skipped && !self.found.is_empty()).then(|| "…".into()));
            self.found.extend(self.lead_in.drain(..).chain([line.into()]));
        }
        (self.has_skipped, self.room) = (self.room == 0, self.room.saturating_sub(1));
    }

    pub fn excerpt(&self) -> Excerpt {
        let lines = if self.found.is_empty() { &self.verdicts } else { &self.found };
        Excerpt::head(&lines.join("\n"), self.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(output: &str) -> String {
        let mut errors = FirstErrors::new(Limit::lines(8));
        output.lines().for_each(|line| errors.see(line));
        errors.excerpt().text
    }

    #[test]
    fn a_list_of_verdicts_is_shown_only_for_want_of_details() {
        let list = "test a ... FAILED\ntest b ... ok\n".repeat(9);
        let details = "---- a stdout ----\nthread 'a' panicked at a.rs:1:1:\n  left: 1\n right: 2";
        assert_eq!(picked(&format!("{list}{details}")), details);
        assert_eq!(picked(&list), ["test a ... FAILED"; 8].join("\n"));
    }

    #[test]
    fn a_tests_title_stays_with_its_own_error() {
        let failure =
            |name| format!("___ {name} ___\n    def {name}():\n>   assert 0\nE   assert 0\n");
        assert_eq!(
            picked(&(failure("a") + &failure("b"))),
            "___ a ___\n>   assert 0\nE   assert 0\n…\n___ b ___\n>   assert 0\nE   assert 0"
        );
    }
}
