//! The tools that start an agent. They take the same arguments.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::queueing::Queueing;
use super::tool::Tool;
use super::worktree::Isolation;
use super::{Invocation, Reply, wait};
use crate::control::Caller;
use crate::control::launch::Launched;
use crate::control::plan::{Options, agent};
use crate::error::{Error, Result};
use crate::job::Profile;
use crate::job::agent::{AgentArguments, Fork};
use crate::ops;
use crate::ops::task::Batch;
use crate::ops::wait::Reason;
use crate::sys::pi::parent;
use crate::text::Limit;
use crate::text::value::{decoded, given};

/// Start another agent as a background job. «Its answer is sent to you.|bg_wait returns its answer.»
/// `options` has batches, worktrees and limits.
#[derive(Deserialize, JsonSchema)]
pub struct Background {
    #[serde(flatten)]
    arguments: Arguments,
    /// Jobs that must succeed before it starts
    #[serde(default)]
    after: Vec<String>,
}

/// Like bg_task, but wait for the answer. Calls in one message run in parallel.
#[derive(Deserialize, JsonSchema)]
pub struct Blocking {
    #[serde(flatten)]
    arguments: Arguments,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The whole task: it sees nothing else of this conversation
    #[serde(default)]
    prompt: String,
    /// A short name for the job
    name: Option<String>,
    /// Where it works
    cwd: Option<String>,
    /// An ended job whose conversation it continues
    resume: Option<String>,
    /// "fork" starts it from this conversation
    context: Option<Context>,
    /// Fork only the last N user turns
    fork_turns: Option<usize>,
    #[serde(flatten)]
    isolation: Isolation,
    #[serde(flatten)]
    queueing: Queueing,
    #[serde(flatten)]
    batch: Batch,
    #[serde(flatten)]
    #[schemars(with = "AgentArguments")]
    options: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Context {
    Fresh,
    Fork,
}

impl Arguments {
    async fn launch(mut self, caller: &Caller, after: Vec<String>) -> Result<Launched> {
        let batch = Some(std::mem::take(&mut self.batch)).filter(|batch| !batch.tasks.is_empty());
        let (profile, warnings) = agent::read_call(caller, &self.options)?;
        let (queueing, list) = std::mem::take(&mut self.queueing).split()?;
        let mut launched = ops::task::run(
            caller,
            self.request(profile, Options { after, ..queueing })?,
            batch,
            list,
        )
        .await?;
        launched.warnings.extend(warnings);
        Ok(launched)
    }

    /// A zero or an empty value is how many models leave an option out.
    fn request(self, profile: Profile, queueing: Options) -> Result<ops::task::Request> {
        let turns = self.fork_turns.filter(|&turns| turns > 0);
        let forks = self.context.map_or(turns.is_some(), |context| context == Context::Fork);
        let session = || {
            let unsaved = Error::refused("this conversation is not saved, so it cannot be forked");
            parent::session_file().ok_or(unsaved.hint("put what the agent needs in the prompt"))
        };
        Ok(ops::task::Request {
            no_worktree: self.isolation.worktree == Some(false),
            launch: Options {
                name: self.name,
                cwd: given(self.cwd).map(Into::into),
                worktree: self.isolation.start(),
                ..queueing
            },
            prompt: decoded(self.prompt),
            profile,
            fork: forks.then(session).transpose()?.map(|session| Fork { session, turns }),
            resume: given(self.resume),
        })
    }
}

impl Tool for Background {
    const NAME: &str = "bg_task";
    const COMMON: &[&str] = &[
        "prompt: The whole task; it sees nothing else",
        "name",
        "agent",
        "model",
        "resume: An ended job to continue",
    ];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let launched = self.arguments.launch(call.caller, self.after).await?;
        Ok(call.started(&launched))
    }
}

impl Tool for Blocking {
    const NAME: &str = "task";
    const COMMON: &[&str] = &["prompt", "agent"];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let caller = Caller { tethers: !call.is_impatient, ..call.caller.clone() };
        let launched = self.arguments.launch(&caller, Vec::new()).await?;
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
