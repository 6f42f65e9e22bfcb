//! Planning a backlog: a list that runs one loop for each item of a checklist.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::request::{Items, List, Loop};
use super::{Draft, list};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{Budget, Kind, group};
use crate::sys::files;
use crate::sys::git::Git;
use crate::text::checklist;
use crate::worktree::ticks;

pub struct Backlog {
    /// `None` if the items do not come from a file.
    file: Option<PathBuf>,
    items: Vec<String>,
    parallel: Option<usize>,
    budget: Budget,
}

impl Backlog {
    /// Removes the backlog's own options from the request, which then describes the loop for one
    /// item.
    pub fn take(caller: &Caller, request: &mut Loop) -> Result<Option<Self>> {
        let List { each: Some(each), parallel } = std::mem::take(&mut request.list) else {
            return Ok(None);
        };
        if request.in_place || request.graph.is_some() {
            return Err(Error::refused("each item of a backlog is a loop with a worktree")
                .hint("leave out --in-place and --graph"));
        }
        let (file, items) = match each {
            Items::Given(items) => (None, group::list::items(items.iter().map(String::as_str))?),
            Items::File(file) if file == Path::new("-") => (None, read(&file)?),
            Items::File(file) => {
                let file = files::expand_tilde(&file);
                let dirs = [caller.dir.clone(), request.launch.directory(caller)?];
                let found = dirs.iter().map(|dir| dir.join(&file)).find(|file| file.exists());
                let file = found.unwrap_or(caller.dir.join(file));
                (file.canonicalize().ok().filter(|file| file.is_file()), read(&file)?)
            }
        };
        let budget = request.budget();
        budget.check()?;
        request.max_cost = request.member.max_cost_each.take();
        request.max_tokens = None;
        request.launch.worktree = Some(true);
        request.checklist = file.clone();

        let name = file.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy());
        let source = name.as_deref().unwrap_or("the backlog");
        request.task.get_or_insert(format!("Do this item of {source}: {{item}}"));
        let stem = file.as_deref().and_then(Path::file_stem).map(|stem| stem.to_string_lossy());
        let stem = stem.filter(|stem| stem.contains(char::is_alphanumeric));
        request.launch.name.get_or_insert(stem.as_deref().unwrap_or("backlog").to_lowercase());
        Ok(Some(Self { file, items, parallel, budget }))
    }

    /// `single` is the loop or the race of one item.
    pub fn of(mut self, mut single: Draft, checkout: &Git) -> Result<Draft> {
        for check_loop in single.plan.kind.loops_mut() {
            // Otherwise, on a branch with two bugs, neither fix could be the first to land.
            check_loop.allow_old_failures = true;
        }
        if let (Some(landing), Some(file)) = (&single.plan.landing, &self.file) {
            // Skip the items that an earlier run has ticked on the target branch.
            let is_ticked = ticks::reader(checkout, file, &landing.onto);
            self.items.retain(|item| !is_ticked(item));
            if !checklist::has_boxes(&files::read_text(file)?) {
                let name = file.display();
                single.warnings.push(format!(
                    "{name} has no boxes to tick, so another run would do every item again"
                ));
            }
        }
        if self.items.is_empty() {
            single.warnings.push("every item is ticked, so there is nothing to do".into());
        }
        let mut draft = list::with_items(single, self.items, self.parallel)?;
        if let Kind::Group(list) = &mut draft.plan.kind {
            list.budget = self.budget;
        }
        Ok(draft)
    }
}

/// The items that are not ticked, each once.
fn read(file: &Path) -> Result<Vec<String>> {
    let all = checklist::items(&list::read(file)?);
    group::list::items(all.iter().map(|item| item.text.as_str()))?;
    let mut seen = HashSet::new();
    let left = all.into_iter().filter(|item| !item.is_ticked).map(|item| item.text);
    Ok(left.filter(|text| seen.insert(text.clone())).collect())
}
