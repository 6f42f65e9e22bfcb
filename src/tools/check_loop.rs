use schemars::JsonSchema;
use serde::Deserialize;

use super::queueing::Machine;
use super::tool::Tool;
use super::{Invocation, Reply};
use crate::control::plan::Options;
use crate::error::Result;
use crate::job::Pick;
use crate::job::worktree::Start;
use crate::ops;
use crate::text::value::given;

/// Start a background job in which fresh agents work in a git worktree until shell checks pass.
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
    /// Where it runs
    cwd: Option<String>,
    /// Pools to wait for and hold
    #[serde(default)]
    needs: Vec<String>,
    #[serde(flatten)]
    machine: Machine,
    /// No worktree
    #[serde(default)]
    in_place: bool,
    /// Carry the uncommitted changes into the worktree
    #[serde(default)]
    include_wip: bool,
    /// Make the worktree from this git ref
    base: Option<String>,
    /// Race this many, 2 to 8
    attempts: Option<usize>,
    /// Which green attempt wins; best is the smallest diff
    pick: Option<Pick>,
    /// Models or backends, cheapest first
    #[serde(default)]
    models: Vec<String>,
    /// Another vendor's agent, such as codex or claude
    backend: Option<String>,
    /// US dollars for all of its agents together
    max_cost: Option<f64>,
}

impl Tool for Loop {
    const NAME: &str = "bg_loop";
    const COMMON: &[&str] =
        &["task", "check: Commands that must pass", "name", "attempts: Race 2 to 8"];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let worktree = Start::chosen(false, self.include_wip && !self.in_place, given(self.base));
        let request = ops::check_loop::Request {
            launch: Options {
                name: self.name,
                cwd: given(self.cwd).map(Into::into),
                worktree,
                needs: self.needs,
                away: self.machine.into(),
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
        let launched = ops::check_loop::run(call.caller, request).await?;
        Ok(call.started(&launched))
    }
}
