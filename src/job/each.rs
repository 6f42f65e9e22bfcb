//! One command or one prompt for each line of a list. The list is too long for a record, and has a
//! file of its own.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Name, Status};
use crate::error::{Error, Result};

pub const MAX_ITEMS: usize = 100_000;

/// Linux allows one argument 128 KB.
const MAX_ITEM_BYTES: usize = 100_000;

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Item {
    /// From 1.
    pub number: usize,
    pub text: String,
    pub status: Status,
    pub exit_code: Option<i32>,
    pub error: Option<String>,
    /// How often it has run, if more than once.
    pub attempts: Option<u32>,
    /// An agent's.
    pub job: Option<Name>,
    /// The earlier job in which it ran, if it was carried over from one.
    pub ran_in: Option<Name>,
}

impl Item {
    pub fn queued(number: usize, text: String) -> Self {
        Self {
            number,
            text,
            status: Status::Queued,
            exit_code: None,
            error: None,
            attempts: None,
            job: None,
            ran_in: None,
        }
    }

    pub fn has_failed(&self) -> bool {
        !self.status.is_live() && self.status != Status::Done
    }
}

/// One for each line that is not blank.
pub fn items<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Vec<Item>> {
    let lines = lines.filter(|line| !line.trim().is_empty()).take(MAX_ITEMS + 1);
    let items: Vec<_> =
        (1..).zip(lines).map(|(number, line)| Item::queued(number, line.into())).collect();
    if !(1..=MAX_ITEMS).contains(&items.len()) {
        return Err(Error::refused("a list has 1 to 100,000 items")
            .hint("give one on each line, and split a longer list"));
    }
    match items.iter().find(|item| item.text.len() > MAX_ITEM_BYTES || item.text.contains('\0')) {
        Some(item) => {
            Err(Error::refused(format!("item {} has a NUL byte, or more than 100 KB", item.number))
                .hint("give one item on each line, in UTF-8"))
        }
        None => Ok(items),
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub total: usize,
    pub running: usize,
    pub done: usize,
    pub failed: usize,
    /// Those of the done ones that took a retry.
    pub flaky: usize,
}

impl Totals {
    pub fn of(items: &[Item]) -> Self {
        let those = |test: fn(&Item) -> bool| items.iter().filter(|item| test(item)).count();
        Self {
            total: items.len(),
            running: those(|item| item.status == Status::Running),
            done: those(|item| item.status == Status::Done),
            failed: those(Item::has_failed),
            flaky: those(|item| item.status == Status::Done && item.attempts.is_some()),
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} done", self.done, self.total)?;
        let more = [(self.flaky, "flaky"), (self.failed, "failed"), (self.running, "running")];
        more.iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, word)| write!(f, ", {count} {word}"))
    }
}
