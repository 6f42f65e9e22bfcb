//! A pool: a named, counted resource that a job holds while it runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Name;
use crate::error::{Error, Result};
use crate::text::Pattern;

/// How much of each pool a job asks for.
pub type Needs = BTreeMap<String, usize>;

/// The values that it has been given of each.
pub type Holds = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub size: usize,
    /// If it has any, there are `size` of them.
    pub values: Vec<String>,
    /// A further variable for the values.
    pub env: Option<String>,
    /// The commands that need it without saying so.
    #[serde(rename = "match")]
    pub pattern: Option<String>,
}

impl Pool {
    /// Also for a part of the command, as in `cd app && cargo build`.
    pub fn fits(&self, command: &str) -> bool {
        let Some(Ok(pattern)) = self.pattern.as_deref().map(Pattern::new) else { return false };
        let mut parts = [command].into_iter().chain(command.split(['&', '|', ';', '(', '\n']));
        parts.any(|part| {
            pattern.matches(part.trim_start()) == Some(true)
                || pattern.matches(&without_prefixes(part)) == Some(true)
        })
    }
}

/// Without the variables and the shell's own words before the program.
fn without_prefixes(command: &str) -> String {
    const WORDS: [&str; 12] =
        ["if", "then", "else", "elif", "while", "do", "{", "!", "time", "env", "exec", "nice"];
    let words = shlex::split(command)
        .unwrap_or_else(|| command.split_whitespace().map(String::from).collect());
    let is_prefix = |word: &String| word.contains('=') || WORDS.contains(&word.as_str());
    words.into_iter().skip_while(is_prefix).collect::<Vec<_>>().join(" ")
}

/// From words such as `build` and `gpu=2`, and from the pools that fit the command.
pub fn needs(
    asked: &[String],
    command: Option<&str>,
    pools: &BTreeMap<String, Pool>,
) -> Result<Needs> {
    let fitting =
        pools.iter().filter(|(_, pool)| command.is_some_and(|command| pool.fits(command)));
    let mut needs: Needs = fitting.map(|(name, _)| (name.clone(), 1)).collect();
    for word in asked.iter().filter(|word| !word.is_empty()) {
        let (name, count) = word.split_once('=').unwrap_or((word, "1"));
        let count = count.parse().ok().filter(|&count| count > 0).ok_or_else(|| {
            Error::refused(format!("{word:?} is not a need"))
                .hint("give a pool's name, or NAME=N with N from 1")
        })?;
        needs.insert(name.into(), count);
    }
    Ok(needs)
}

/// As in "build, gpu=2".
pub fn in_words(needs: &Needs) -> String {
    let word = |(name, &count): (&String, &usize)| {
        if count == 1 { name.clone() } else { format!("{name}={count}") }
    };
    needs.iter().map(word).collect::<Vec<_>>().join(", ")
}

/// For a job that was to use another job's values.
pub fn values_gone(other: &Name) -> String {
    format!("{other} has ended, and holds no pool values")
}
