use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::Tool;
use super::{Invocation, Reply};
use crate::control::plan::request;
use crate::error::Result;
use crate::ops;

/// In the background, agents work on a task in an isolated git worktree until the checks pass.
#[derive(Deserialize, JsonSchema)]
pub struct Loop {
    #[serde(flatten)]
    request: request::Loop,
}

impl Tool for Loop {
    const NAME: &str = "bg_loop";
    const COMMON: &[&str] = &[
        "task",
        "check: Shell commands",
        "name",
        "max_cost: USD in all; it keeps trying until then",
        "land: Commit it once green",
    ];

    async fn call(mut self, call: &Invocation<'_>) -> Result<Reply> {
        // In place, the uncommitted changes are there anyway.
        self.request.launch.include_wip &= !self.request.in_place;
        Ok(call.started(&ops::check_loop::run(call.caller, self.request).await?))
    }
}
