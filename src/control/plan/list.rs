//! Planning one command, agent or loop for each item of a list.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Draft;
use super::request::{Items, List};
use crate::error::{Error, Result};
use crate::job::group::list;
use crate::job::{Combine, Group, Io, Kind, Member, Members, Plan};
use crate::sys::files;

pub const PARALLEL_AGENTS: usize = 4;

const MAX_BYTES: u64 = 32 << 20;

/// Turns a job into a list, or returns it unchanged if there are no items. Each item takes the
/// pools for itself. Each agent also gets its own worktree, while commands share one.
pub fn of(single: Draft, request: &List) -> Result<Draft> {
    let items = match &request.each {
        None => return Ok(single),
        Some(Items::Given(items)) => list::items(items.iter().map(String::as_str))?,
        Some(Items::File(file)) => list::items(read(file)?.lines())?,
    };
    with_items(single, items, request.parallel)
}

pub fn with_items(single: Draft, items: Vec<String>, at_once: Option<usize>) -> Result<Draft> {
    let Draft { mut plan, warnings, .. } = single;
    let is_sound = match &plan.kind {
        Kind::Bash(bash) => bash.io != Io::Interactive && !plan.keep_background,
        kind => {
            kind.agent().is_none_or(|agent| agent.task.resumes.is_none())
                && (kind.group().is_none() || kind.is_race())
        }
    };
    if !is_sound || at_once == Some(0) {
        return Err(Error::refused(
            "a list runs one command or one new agent for each item, at least one at a time",
        )
        .hint("leave out --interactive, --keep-background, --batch and --resume"));
    }
    let mut item = Plan::new(std::mem::take(&mut plan.kind), plan.dir.clone());
    item.needs = std::mem::take(&mut plan.needs);
    let mut parallel = 0;
    if let Kind::Bash(bash) = &mut item.kind {
        bash.io = Io::Pipe;
    } else {
        item.isolation = plan.isolation.take();
        item.landing = plan.landing.take();
        item.on = plan.on.take();
        parallel = PARALLEL_AGENTS;
    }
    let member = Member::new(String::new(), item).into();
    let members = Members::Each { member, parallel: at_once.unwrap_or(parallel) };
    plan.kind = Kind::Group(Group::new(String::new(), members, Combine::Answers).into());
    Ok(Draft { warnings, ..Draft::from(plan).with_items(items) })
}

pub fn read(file: &Path) -> Result<String> {
    let mut text = String::new();
    let read = if file == Path::new("-") {
        io::stdin().take(MAX_BYTES + 1).read_to_string(&mut text)
    } else {
        File::open(file).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
    };
    let refuse = |cause| {
        Error::refused(format!("cannot read the list {}", file.display()))
            .because(cause)
            .hint("give a file of UTF-8 text, of at most 32 MiB")
    };
    if read.map_err(refuse)? as u64 > MAX_BYTES {
        return Err(refuse(io::Error::other("it is too long")));
    }
    Ok(files::as_typed(&text))
}
