//! Job names and slugs. A `Name` is safe as a file name, a tmux target and a shell word.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const MAX_SLUG: usize = 40;
const MAX_NAME: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// `pi-bg-<slug>-<seconds>`, with a suffix from the second attempt on.
    pub fn new(slug: &str, seconds: i64, attempt: u32) -> Self {
        match attempt {
            1 => Self(format!("pi-bg-{slug}-{seconds}")),
            _ => Self(format!("pi-bg-{slug}-{seconds}-{attempt}")),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let safe = (1..=MAX_NAME).contains(&text.len())
            && !text.starts_with('-')
            && text.chars().all(|c| is_word(c) || c == '-');
        safe.then(|| Self(text.to_owned()))
    }

    /// The slug as far as the name shows it: what comes between the prefix and the time.
    pub fn slug(&self) -> &str {
        let rest = self.0.strip_prefix("pi-bg-").unwrap_or(&self.0);
        let is_time = |word: &str| word.len() >= 10 && word.bytes().all(|b| b.is_ascii_digit());
        let mut dashes = rest.rmatch_indices('-').map(|(at, _)| at);
        let time = dashes.find(|&at| rest[at + 1..].split('-').next().is_some_and(is_time));
        &rest[..time.unwrap_or(rest.len())]
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("{text:?} is not a job name"))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn join_words(text: &str, most: usize) -> String {
    let words = text.split(|c| !is_word(c)).filter(|word| !word.is_empty());
    let mut slug = words.take(most).collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(MAX_SLUG);
    slug.trim_end_matches('-').to_owned()
}

/// The slug for a name that someone typed: "Run tests!" becomes `run-tests`.
pub fn slug(text: &str) -> String {
    join_words(text, MAX_SLUG)
}

/// The slug of a new job: from the name it was given, else from the first words of its work.
pub fn choose_slug(given: Option<&str>, work: &str) -> Result<String> {
    match given.filter(|name| !name.is_empty()) {
        Some(name) if slug(name).is_empty() => {
            Err(Error::refused(format!("{name:?} cannot name a job"))
                .hint("a name needs an ASCII letter or digit, as in \"build\""))
        }
        Some(name) => Ok(slug(name)),
        None => Ok(Some(join_words(work, 3)).filter(|s| !s.is_empty()).unwrap_or("job".into())),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn slugs_come_from_the_name_or_the_work() {
        assert_eq!(choose_slug(Some("Run tests!"), "x").unwrap(), "run-tests");
        assert_eq!(choose_slug(Some("../../etc"), "x").unwrap(), "etc");
        assert_eq!(choose_slug(None, "cargo test --all -q").unwrap(), "cargo-test-all");
        assert_eq!(choose_slug(None, ":").unwrap(), "job");
        assert!(choose_slug(Some("../.."), "x").is_err());
    }

    #[test]
    fn paths_and_tmux_targets_are_no_names() {
        for text in ["", "..", "a/b", "a.json", "a:b", "-t", "a b", "a;"] {
            assert_eq!(Name::parse(text), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_text_gives_a_safe_name_that_its_slug_finds_again(text in ".*") {
            let chosen = choose_slug(None, &text).unwrap();
            let name = Name::parse(Name::new(&chosen, 1_800_000_000, 2).as_str()).unwrap();
            prop_assert_eq!(name.slug(), &chosen);
            prop_assert_eq!(slug(&chosen), chosen);
        }
    }
}
