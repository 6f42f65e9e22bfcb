use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::Tool;
use super::{Invocation, Reply};
use crate::control::plan::Options;
use crate::error::Result;
use crate::job::Pick;
use crate::job::worktree::Start;
use crate::ops;
use crate::text::value::given;

/// Start a background loop in which fresh agents work until shell checks pass; what does harm
/// is rolled back. It takes its own git worktree, and «its verdict is sent to you|bg_wait returns
/// its verdict». Give task and check, or else it reads .pi/harness.json.
#[derive(Deserialize, JsonSchema)]
pub struct Loop {
    task: Option<String>,
    /// Commands that must pass
    #[serde(default)]
    check: Vec<String>,
    /// Another manifest file
    manifest: Option<String>,
    /// A graph file of loops and commands
    graph: Option<String>,
    name: Option<String>,
    cwd: Option<String>,
    /// No worktree
    #[serde(default)]
    in_place: bool,
    #[serde(default)]
    include_wip: bool,
    base: Option<String>,
    /// Race this many, 2 to 8
    attempts: Option<usize>,
    pick: Option<Pick>,
    /// Models or backends, cheapest first
    #[serde(default)]
    models: Vec<String>,
    backend: Option<String>,
    /// USD
    max_cost: Option<f64>,
}

impl Tool for Loop {
    const NAME: &str = "bg_loop";

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let worktree = Start::chosen(false, self.include_wip && !self.in_place, given(self.base));
        let request = ops::sensor_loop::Request {
            launch: Options {
                name: self.name,
                cwd: given(self.cwd).map(Into::into),
                worktree,
                ..Options::default()
            },
            manifest: given(self.manifest).map(Into::into),
            graph: given(self.graph).map(Into::into),
            in_place: self.in_place,
            task: given(self.task),
            checks: self.check.into_iter().filter(|cmd| !cmd.is_empty()).collect(),
            attempts: self.attempts.filter(|&attempts| attempts > 0),
            pick: self.pick.unwrap_or_default(),
            models: self.models,
            backends: Vec::from_iter(given(self.backend)),
            max_cost: self.max_cost,
            ..Default::default()
        };
        let launched = ops::sensor_loop::run(call.caller, request).await?;
        Ok(call.started(&launched))
    }
}
