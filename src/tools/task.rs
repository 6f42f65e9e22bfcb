//! The tools that start an agent. They take the same arguments.

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::tool::Tool;
use super::{Invocation, Reply, wait};
use crate::control::Caller;
use crate::control::launch::Launched;
use crate::control::plan::request;
use crate::error::{Error, Result};
use crate::ops;
use crate::ops::wait::Reason;
use crate::sys::pi::parent;
use crate::text::Limit;

/// Start an agent as a background job. «Its answer is sent to you.|bg_wait returns its answer.»
/// Agents cannot commit: to land tested work, use bg_loop.
#[derive(Deserialize, JsonSchema)]
pub struct Background {
    #[serde(flatten)]
    arguments: Arguments,
}

/// Like bg_task, but wait for the answer. Calls in one message run in parallel.
#[derive(Deserialize, JsonSchema)]
pub struct Blocking {
    #[serde(flatten)]
    arguments: Arguments,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// "fork" starts it from this conversation
    context: Option<Context>,
    #[serde(flatten)]
    request: request::Task,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Context {
    Fresh,
    Fork,
}

impl Arguments {
    async fn launch(self, caller: &Caller) -> Result<Launched> {
        let Self { context, mut request } = self;
        if context.map_or(request.fork_turns.is_some(), |context| context == Context::Fork) {
            let unsaved = Error::refused("this conversation is not saved, so it cannot be forked")
                .hint("put what the agent needs in the prompt");
            request.fork = Some(parent::session_file().ok_or(unsaved)?);
        }
        // A job's slug is chosen to differ from those before it, and a host's calls run side by side.
        static NAMING: Mutex<()> = Mutex::const_new(());
        let _turn = if request.launch.name.is_none() { Some(NAMING.lock().await) } else { None };
        ops::task::run(caller, request).await
    }
}

impl Tool for Background {
    const NAME: &str = "bg_task";
    const COMMON: &[&str] = &[
        "prompt: The whole task; it sees nothing else",
        "name",
        "agent",
        "model",
        "worktree: Isolate its edits",
        "max_cost: USD",
        "resume: An ended job to continue",
    ];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let launched = self.arguments.launch(call.caller).await?;
        Ok(call.started(&launched))
    }
}

impl Tool for Blocking {
    const NAME: &str = "task";
    const COMMON: &[&str] = &["prompt", "agent"];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let caller = Caller { tethers: !call.is_impatient, ..call.caller.clone() };
        let launched = self.arguments.launch(&caller).await?;
        let stopped = "Cancelled, which has stopped the job";
        let request = ops::wait::Request {
            yields_to_questions: caller.parent.is_some(),
            ..Default::default()
        };
        let waited = wait::with_progress(
            call,
            std::slice::from_ref(&launched.record.name),
            request,
            stopped,
        )
        .await?;
        // It is still live only if a question or the person has freed the caller.
        launched.tether.release().await;
        let is_error = waited.result == Reason::Exited && !waited.succeeded();
        Ok(Reply { is_error, ..wait::describe(call, waited, Some(Limit::lines(20))) }
            .warned(&launched.warnings))
    }
}
