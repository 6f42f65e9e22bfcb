//! Regular expressions as people and models write them.

use super::one_line;
use crate::error::{Error, Result};

/// A regular expression in the Perl style, with look-around and back-references.
#[derive(Debug, Clone)]
pub struct Pattern(fancy_regex::Regex);

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        fancy_regex::Regex::new(&with_perl_classes(source)).map(Self).map_err(|cause| {
            let cause = one_line(&cause.to_string(), 200);
            Error::refused(format!("`{source}` is not a valid regular expression: {cause}"))
                .hint(r"to match one of ( ) [ ] { } . * + ? | ^ $ \ itself, put a \ before it")
        })
    }

    /// `None` if the line takes more backtracking than the regex engine allows.
    pub fn matches(&self, line: &str) -> Option<bool> {
        self.0.is_match(line).ok()
    }
}

/// Escapes what Perl takes literally in a class, and Rust as a nested set, an operator or a range.
fn with_perl_classes(source: &str) -> String {
    let is_set = |text: &str| {
        [r"\w", r"\d", r"\s", r"\W", r"\D", r"\S"].iter().any(|set| text.starts_with(set))
    };
    let mut out = String::new();
    let mut rest = source;
    // Inside a class, the length of `out` at its first member.
    let mut class = None;
    let mut after_set = false;
    while let Some(c) = rest.chars().next() {
        let length = match (c, class) {
            ('\\', _) => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            ('[', None) if rest.starts_with("[^") => 2,
            ('[', Some(_)) if rest.starts_with("[:") => rest.find(":]").map_or(1, |at| at + 2),
            _ => c.len_utf8(),
        };
        let (token, ahead) = rest.split_at(length);
        match (token, class) {
            ("[" | "[^", None) => class = Some(out.len() + length),
            ("]", Some(first)) if first < out.len() => class = None,
            ("[" | "]" | "&" | "~", Some(_)) => out.push('\\'),
            ("-", Some(_)) if after_set || is_set(ahead) => out.push('\\'),
            _ => {}
        }
        out.push_str(token);
        after_set = is_set(token);
        rest = ahead;
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_syntax_that_models_write() {
        let line = "Ready on http://localhost:3000 {ok} a-b";
        for source in [
            r"(?i)READY",
            r"(?<=localhost:)\d+",
            r"^(?!.*error).*Ready",
            r"http:\/\/\w+\:(?<port>\d{4})\b",
            r"{ok}",
            r"a\-b$",
            r"[\w.-]+:3000|failed",
            r"//[\w-.]+:[\d-_]+",
            r"^[^[]+$",
            r"[a-z[\]]{9}:[[:digit:]]",
        ] {
            assert_eq!(Pattern::new(source).unwrap().matches(line), Some(true), "{source}");
        }
    }
}
