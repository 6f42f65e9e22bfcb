//! Job names and slugs. A `Name` is safe as a file name, a tmux target and a shell word.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::text::one_line;
use crate::text::script::gist;

const MAX_SLUG: usize = 40;
const MAX_NAME: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
#[cfg_attr(test, derive(ts_rs::TS))]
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

    /// For what an item of this list has of its own: a share of a pool, or a pane.
    pub fn of_item(&self, number: usize) -> Self {
        Self(format!("{self}-item-{number}"))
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
    words.take(most).collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

fn shorten(slug: &str, length: usize) -> &str {
    slug[..length.min(slug.len())].trim_end_matches('-')
}

/// The slug for a name that someone typed: "Run tests!" becomes `run-tests`. A word that is not
/// all ASCII ends in a hash of itself, so that such names stay apart.
pub fn slug(text: &str) -> String {
    let spell = |word: &str| match word.is_ascii() {
        true => word.to_owned(),
        false => format!("{word}-{}", hash(&word.to_lowercase())),
    };
    let words = text.split(|c: char| c.is_whitespace() || c.is_ascii() && !is_word(c));
    ascii_slug(&words.map(spell).collect::<Vec<_>>().join("-"))
}

/// Drops all that is not ASCII, as the first release did. A long slug ends in a hash, so that names
/// which differ only at the end stay apart.
pub fn ascii_slug(text: &str) -> String {
    let slug = join_words(text, usize::MAX);
    if slug.len() <= MAX_SLUG {
        return slug;
    }
    format!("{}-{}", shorten(&slug, MAX_SLUG - 7), hash(&slug))
}

fn hash(text: &str) -> String {
    Sha256::digest(text)[..3].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The name as it was typed, if its slug has lost some of it: `c++` and `c#` are both `c`.
pub fn label(text: &str) -> Option<String> {
    let is_kept = |c: char| is_word(c) || c == '-' || c == ' ';
    (!text.chars().all(is_kept)).then(|| one_line(text, MAX_NAME))
}

/// The slug of a new job: from the name it was given, else from the first words of its work.
pub fn choose_slug(given: Option<&str>, work: &str) -> Result<String> {
    match given.filter(|name| !name.is_empty()) {
        Some(name) if slug(name).is_empty() => {
            Err(Error::refused(format!("{name:?} cannot name a job"))
                .hint("a name needs a letter or a digit, as in \"build\""))
        }
        Some(name) => Ok(slug(name)),
        None => Ok(of_prose(work)),
    }
}

pub fn of_prose(text: &str) -> String {
    match shorten(&join_words(text, 3), MAX_SLUG) {
        "" => "job".into(),
        slug => slug.into(),
    }
}

pub fn of_script(script: &str) -> String {
    of_prose(gist::first_command(script).as_deref().unwrap_or(script))
}

/// What tells two similar texts apart, as a piece of a slug.
pub fn first_word_not_in(text: &str, other: &str) -> Option<String> {
    let words = |text: &str| join_words(text, 1000);
    let own = words(text);
    let others = words(other);
    let others: HashSet<_> = others.split('-').collect();
    own.split('-').find(|word| !others.contains(word)).map(|word| shorten(word, 12).into())
}

/// Replaces the full names in a text, but for those in a path or a git ref.
pub fn replace_all(text: &str, new: impl Fn(&Name) -> String) -> String {
    let is_in_path = |c: char| is_word(c) || "-./".contains(c);
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_word(c) && c != '/');
        match Name::parse(word) {
            Some(name) if word.starts_with("pi-bg-") => new(&name) + &piece[word.len()..],
            _ => piece.to_owned(),
        }
    };
    text.split_inclusive(|c| !is_in_path(c)).map(piece).collect()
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
    fn names_are_replaced_in_prose_but_not_in_paths() {
        let text = "`X`, (X): /state/X X.log X/1 X.".replace('X', "pi-bg-a-1800000000");
        let shortened = replace_all(&text, |name| name.slug().into());
        assert_eq!(shortened.replace("pi-bg-a-1800000000", "X"), "`a`, (a): /state/X X.log X/1 a.");
    }

    #[test]
    fn long_names_stay_apart() {
        let [a, b] =
            ["front", "back"].map(|end| slug(&format!("{} {end}", "very long ".repeat(5))));
        assert!(a != b && a.len() <= MAX_SLUG && slug(&a) == a, "{a} {b}");
    }

    #[test]
    fn names_in_any_script_stay_apart_and_a_members_slug_can_be_typed() {
        let slugs = ["日本語", "ビルド1", "テスト1", "café", "cafè", "🚀"].map(slug);
        assert!(slugs.iter().all(|own| slugs.iter().filter(|other| own == *other).count() == 1));
        assert!(slugs.iter().all(|own| Name::parse(own).is_some() && slug(own) == *own));
        assert_eq!(slug("batch-日本語"), format!("batch-{}", slugs[0]));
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
