use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::Tool;
use super::{Invocation, Reply};
use crate::control::plan::request::{self, Items};
use crate::error::Result;
use crate::ops;

/// In the background, agents work on a task in an isolated git worktree until the checks pass.
/// Use it for a fix with tests, or to keep trying overnight.
#[derive(Deserialize, JsonSchema)]
pub struct Loop {
    #[serde(flatten)]
    request: request::Loop,
}

impl Tool for Loop {
    const NAME: &str = "bg_loop";
    const COMMON: &[&str] = &[
        "task",
        "check: Shell commands that must pass",
        "name",
        "land: Commit the work to this branch once they pass",
        "max_cost: USD in all; it keeps trying until then",
        "each: Tasks, or one Markdown checklist's path; each gets a loop",
        "resume: An ended loop to continue",
        "allow_test_changes: If the task must change existing tests",
    ];

    async fn call(mut self, call: &Invocation<'_>) -> Result<Reply> {
        // In place, the uncommitted changes are there anyway.
        self.request.launch.include_wip &= !self.request.in_place;
        if let Some(file) = checklist(&self.request) {
            self.request.list.each = Some(Items::File(file.into()));
        }
        Ok(call.started(&ops::check_loop::run(call.caller, self.request).await?))
    }
}

/// A tool's `each` is always a list. A lone Markdown file is no task, unless `task` makes one of it.
fn checklist(request: &request::Loop) -> Option<String> {
    let Some(Items::Given(items)) = &request.list.each else { return None };
    let is_wrapped = request.task.as_ref().is_some_and(|task| task.contains("{item}"));
    match &items[..] {
        [path] if path.ends_with(".md") && !path.contains(' ') && !is_wrapped => Some(path.clone()),
        _ => None,
    }
}
