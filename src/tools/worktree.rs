use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::Tool;
use super::{Invocation, Reply, wait};
use crate::control::gate;
use crate::control::launch::Launched;
use crate::error::Result;
use crate::job::report::WAITS_TO_LAND;
use crate::ops;
use crate::ops::wait::Reason;
use crate::ops::worktree::{Action, Request};
use crate::text::value::list;
use crate::text::{Excerpt, Limit, Pattern, quote};

/// Review or land the work in a job's worktree. apply leaves it uncommitted; update marks
/// conflicts there.
#[derive(Deserialize, JsonSchema)]
pub struct Worktree {
    name: String,
    /// More jobs. A group stands for its members
    #[serde(default, deserialize_with = "list")]
    names: Vec<String>,
    action: Action,
    /// The commit message
    message: Option<String>,
    /// Commands that must pass on the merged result, besides a loop's own checks
    #[serde(default, deserialize_with = "list")]
    check: Vec<String>,
    /// The branch, which merge creates if need be [default: the one that is checked out]
    onto: Option<String>,
    /// Discard the worktree once its work has landed
    #[serde(default)]
    discard: bool,
    /// With diff, only what has changed since the job was last steered
    #[serde(default)]
    since_steer: bool,
}

impl Tool for Worktree {
    const NAME: &str = "bg_worktree";
    const COMMON: &[&str] = &["name", "action"];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let Self { name, names, action, message, check, onto, discard, since_steer } = self;
        let since_steer = since_steer && action == Action::Diff;
        let jobs: Vec<_> = [name].into_iter().chain(names).filter(|job| !job.is_empty()).collect();
        if action != Action::Diff {
            let verb = serde_json::json!(action);
            let verb = verb.as_str().unwrap_or_default();
            let jobs = Vec::from_iter(jobs.iter().map(|job| format!("{job:?}"))).join(" ");
            gate::ask_to_write(&format!("pi-bg worktree {verb} {jobs}")).await?;
        }
        let request = Request {
            message,
            checks: check,
            onto,
            discard,
            since_steer,
            ..Request::new(jobs, action)
        };
        let mut done = Vec::new();
        let keep = |one| {
            done.push(one);
            Ok(())
        };
        let launched = ops::worktree::run(call.caller, request, keep).await?;
        let share = done.len();
        let mut replies: Vec<_> = done
            .into_iter()
            .map(|it| it.map_or_else(|error| call.refusal(error), |it| describe(call, it, share)))
            .collect();
        if let Some(launched) = launched {
            replies.push(follow(call, launched).await?);
        }
        // The last has the landing's details, if there is one.
        let mut all = replies.pop().unwrap_or_default();
        for Reply { text, is_error, .. } in replies.into_iter().rev() {
            all.text = format!("{text}\n{}", all.text);
            all.is_error |= is_error;
        }
        Ok(all)
    }
}

/// `share` is the number of replies that share the room.
fn describe(call: &Invocation<'_>, done: ops::worktree::Reply, share: usize) -> Reply {
    let ops::worktree::Reply { report, patch } = done;
    let mut reply = Reply { text: call.words_about(&report.job, &report.text), ..Reply::default() };
    let room = Limit { lines: Limit::MAX.lines / share, bytes: Limit::MAX.bytes / share };
    let patch = Excerpt::head(&String::from_utf8_lossy(&patch), room);
    if !patch.text.is_empty() {
        reply = reply.and(&quote(&patch.text));
    }
    if patch.cut {
        let job = &report.job;
        reply = reply.and(&format!(
            "The rest is cut; in the shell, `pi-bg worktree diff {job}` prints all."
        ));
    }
    reply.details.name = Some(report.job);
    reply
}

/// Waits for the landing, unless that is blocked: the model may be the one to clear its way.
async fn follow(call: &Invocation<'_>, launched: Launched) -> Result<Reply> {
    let request = ops::wait::Request {
        pattern: Some(Pattern::new(&format!(r"^\[pi-bg\] {WAITS_TO_LAND}"))?),
        ..Default::default()
    };
    let names = [launched.record.name];
    let waited = wait::with_progress(call, &names, request, wait::GOES_ON).await?;
    let is_error = waited.result == Reason::Exited && !waited.succeeded();
    let waited = ops::wait::Reply { line: None, ..waited };
    let reply = wait::describe(call, waited, Some(Limit::lines(5)));
    Ok(Reply { is_error, ..reply }.warned(&launched.warnings))
}
