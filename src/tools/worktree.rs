use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::Tool;
use super::{Invocation, Reply};
use crate::control::gate;
use crate::error::Result;
use crate::ops;
use crate::ops::worktree::{Action, Request};
use crate::text::{Excerpt, Limit, quote};

/// Review or land the work in an ended job's worktree. apply leaves it uncommitted.
#[derive(Deserialize, JsonSchema)]
pub struct Worktree {
    name: String,
    action: Action,
    /// The commit message
    message: Option<String>,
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
        let Self { name, action, message, discard, since_steer } = self;
        let since_steer = since_steer && action == Action::Diff;
        if action != Action::Diff {
            let verb = serde_json::json!(action);
            let verb = verb.as_str().unwrap_or_default();
            gate::ask_to_write(&format!("pi-bg worktree {verb} {name:?}")).await?;
        }
        let done = ops::worktree::run(
            call.caller,
            Request { message, discard, since_steer, ..Request::new(&name, action) },
        )
        .await?;
        let mut reply = Reply { text: call.words_about(&done.job, &done.text), ..Reply::default() };
        let patch = Excerpt::head(&String::from_utf8_lossy(&done.patch), Limit::MAX);
        if !patch.text.is_empty() {
            reply = reply.and(&quote(&patch.text));
        }
        if patch.cut {
            reply = reply.and(&format!(
                "The rest is cut; in the shell, `pi-bg worktree diff {}` prints all.",
                done.job
            ));
        }
        reply.details.name = Some(done.job);
        Ok(reply)
    }
}
