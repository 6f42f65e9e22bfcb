//! The items of a list.

use crate::error::{Error, Result};

const MAX_ITEMS: usize = 100_000;

/// Linux allows one argument 128 KB.
const MAX_ITEM_BYTES: usize = 100_000;

const PLACEHOLDER: &str = "{item}";

/// One for each line that is not blank.
pub fn items<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
    let lines = lines.filter(|line| !line.trim().is_empty());
    let items: Vec<_> = lines.take(MAX_ITEMS + 1).map(String::from).collect();
    if !(1..=MAX_ITEMS).contains(&items.len()) {
        return Err(Error::refused("a list has 1 to 100,000 items")
            .hint("give one on each line, and split a longer list"));
    }
    if let Some(at) = items.iter().position(|it| it.len() > MAX_ITEM_BYTES || it.contains('\0')) {
        return Err(Error::refused(format!("item {} has a NUL byte, or more than 100 KB", at + 1))
            .hint("give one item on each line, in UTF-8"));
    }
    Ok(items)
}

/// An agent's prompt for one item.
pub fn fill(prompt: &str, item: &str) -> String {
    if prompt.contains(PLACEHOLDER) {
        prompt.replace(PLACEHOLDER, item)
    } else {
        format!("{prompt}\n\n{item}")
    }
}
