//! Picking the first errors out of a command's output.

use super::{Excerpt, Limit, signs};

/// An error's own line, and those that follow it.
const BLOCK_LINES: usize = 5;

pub struct FirstErrors {
    limit: Limit,
    found: Vec<String>,
    /// Lines that only say that something failed. They are shown only if there is nothing better.
    verdicts: Vec<String>,
    lead_in: Vec<String>,
    /// How many more lines the present block takes, and whether any were left out before them.
    room: usize,
    has_skipped: bool,
    is_in_traceback: bool,
}

impl FirstErrors {
    pub fn new(limit: Limit) -> Self {
        Self {
            limit,
            found: Vec::new(),
            verdicts: Vec::new(),
            lead_in: Vec::new(),
            room: 0,
            has_skipped: false,
            is_in_traceback: false,
        }
    }

    pub fn is_full(&self) -> bool {
        self.found.len() >= self.limit.lines
    }

    pub fn see(&mut self, line: &str) {
        let line = &line[..line.floor_char_boundary(300)];
        if line.trim().is_empty() {
            return;
        }
        let is_exception = self.is_in_traceback && !line.starts_with(' ');
        self.is_in_traceback = signs::is_traceback(line) || self.is_in_traceback && !is_exception;
        if signs::is_error(line) || is_exception {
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
        self.has_skipped = self.room == 0;
        self.room = self.room.saturating_sub(1);
    }

    pub fn excerpt(&self) -> Excerpt {
        let lines = if self.found.is_empty() { &self.verdicts } else { &self.found };
        Excerpt::head(&lines.join("\n"), self.limit)
    }
}

/// The one line of an excerpt that says most about the first error.
pub fn headline(errors: &str) -> Option<&str> {
    let mut lines = errors.lines().skip_while(|line| signs::is_lead_in(line));
    let first = lines.next().or(errors.lines().next())?;
    if !signs::is_traceback(first) {
        return Some(first);
    }
    lines.find(|line| !line.starts_with([' ', '…'])).or(Some(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traceback_is_summed_up_by_its_exception() {
        let frames = "  File \"a.py\", line 1, in f\n    f()\n".repeat(9);
        for exception in ["KeyError: 'id'", "app.DoesNotExist: no user", "KeyboardInterrupt"] {
            let output = format!("Traceback (most recent call last):\n{frames}{exception}\nbye");
            assert_eq!(headline(&picked(&output)), Some(exception));
        }
    }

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
