//! Ticking a backlog's item as its work lands: in that very commit if the file is tracked and the
//! person has not edited it, and otherwise in place.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Snapshots;
use super::switch::Head;
use crate::error::{Context, Result};
use crate::job::landing::{Onto, Tick};
use crate::sys::git::Git;
use crate::sys::lock::Lock;
use crate::text::checklist;

/// Tells whether an item is ticked, in the file as it is now or on the branch.
pub fn reader(checkout: &Git, file: &Path, onto: &Onto) -> impl Fn(&str) -> bool + use<> {
    let here = fs::read_to_string(file).unwrap_or_default();
    let there = if is_checked_out(checkout, onto) { None } else { on_branch(checkout, file, onto) };
    let items = [here, there.unwrap_or_default()].map(|text| checklist::items(&text));
    move |text| {
        items.iter().any(|items| checklist::find(items, text).is_some_and(|item| item.is_ticked))
    }
}

/// The tree with the box ticked, or as it is if that could get in the way of the person's edits.
pub fn in_tree(checkout: &Git, tree: &str, tick: &Tick, onto: &Onto) -> Result<String> {
    let ticked = || checklist::ticked(&text_in(checkout, tree, &tick.file)?, &tick.item);
    let (Some(path), Some(ticked)) = (inside(checkout, &tick.file), ticked()) else {
        return Ok(tree.to_owned());
    };
    if is_checked_out(checkout, onto) && is_edited(checkout, &tick.file) {
        return Ok(tree.to_owned());
    }
    Snapshots::new(checkout, Vec::new())?.with_contents(tree, &path, ticked.as_bytes())
}

/// Once the work has landed. It is safe to repeat.
pub fn in_place(checkout: &Git, tick: &Tick, onto: &Onto) -> Result<()> {
    let landed = checklist::items(&on_branch(checkout, &tick.file, onto).unwrap_or_default());
    let is_in_commit = checklist::find(&landed, &tick.item).is_some_and(|item| item.is_ticked);
    if is_in_commit && !is_edited(checkout, &tick.file) {
        return Ok(());
    }
    let _alone = Lock::wait_for(&checkout.own_dir()?.join("ticks")).cannot("lock the backlog")?;
    let write = || -> io::Result<()> {
        let Some(ticked) = checklist::ticked(&fs::read_to_string(&tick.file)?, &tick.item) else {
            return Ok(());
        };
        // Over the old bytes, so that the file is never empty and keeps its owner, mode and links.
        let mut file = File::options().write(true).open(&tick.file)?;
        file.write_all(ticked.as_bytes())?;
        file.set_len(ticked.len() as u64)
    };
    write().cannot(format!("tick the item in {}", tick.file.display()))
}

fn is_checked_out(checkout: &Git, onto: &Onto) -> bool {
    Head::current_branch(checkout) == Some(format!("refs/heads/{}", onto.name()))
}

fn is_edited(checkout: &Git, file: &Path) -> bool {
    let status = checkout.call(["--literal-pathspecs", "status", "--porcelain", "--ignored", "--"]);
    !status.args([file]).text().is_ok_and(|status| status.is_empty())
}

fn on_branch(checkout: &Git, file: &Path, onto: &Onto) -> Option<String> {
    text_in(checkout, &format!("refs/heads/{}", onto.name()), file)
}

fn text_in(checkout: &Git, tree: &str, file: &Path) -> Option<String> {
    let object = format!("{tree}:{}", inside(checkout, file)?.to_str()?);
    String::from_utf8(checkout.call(["cat-file", "blob", &object]).bytes().ok()?).ok()
}

fn inside(checkout: &Git, file: &Path) -> Option<PathBuf> {
    Some(file.strip_prefix(&checkout.top).ok()?.to_owned())
}
