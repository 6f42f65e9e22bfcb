//! The tools that start an agent. They take the same arguments.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::worktree::Isolation;
use super::{Call, Reply, Tool, given, seconds, wait};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::task::{Fork, decoded, names};
use crate::job::text::Limit;
use crate::job::{Capability, Profile};
use crate::ops;
use crate::ops::batch::Batch;
use crate::ops::launch::{Launched, Options};
use crate::sys::pi::parent;

/// Start another agent in the background and get its job name at once. «Its final answer is sent
/// to you, so do not poll.|bg_wait returns its final answer.»
#[derive(Deserialize, JsonSchema)]
pub struct Background {
    #[serde(flatten)]
    arguments: Arguments,
    /// Jobs that must succeed before it starts
    #[serde(default)]
    after: Vec<String>,
}

/// Like bg_task, but wait for the agent and return its answer. Several calls in one message run
/// in parallel.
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
    name: Option<String>,
    agent: Option<String>,
    capability: Option<Capability>,
    /// Another vendor's agent, such as codex or claude
    backend: Option<String>,
    cwd: Option<String>,
    /// provider/id; default: yours
    model: Option<String>,
    thinking: Option<String>,
    /// No extensions or skills
    minimal: Option<bool>,
    /// Only these tools
    #[serde(default)]
    tools: Vec<String>,
    /// An ended job whose conversation it continues
    resume: Option<String>,
    /// "fork" starts it from this conversation
    context: Option<Context>,
    /// Fork only the last N user turns
    fork_turns: Option<usize>,
    /// Added to its system prompt
    system_prompt: Option<String>,
    /// A JSON Schema for its answer
    output_schema: Option<Map<String, Value>>,
    /// Seconds that it may run
    timeout: Option<f64>,
    max_turns: Option<u64>,
    /// USD
    max_cost: Option<f64>,
    grace_turns: Option<u64>,
    max_resumes: Option<u32>,
    #[serde(flatten)]
    isolation: Isolation,
    #[serde(flatten)]
    batch: Batch,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Context {
    Fresh,
    Fork,
}

impl Arguments {
    async fn launch(mut self, caller: &Caller, after: Vec<String>) -> Result<Launched> {
        match std::mem::take(&mut self.batch) {
            batch if batch.tasks.is_empty() => ops::task::run(caller, self.request(after)?).await,
            batch => ops::batch::run(caller, self.request(after)?, batch).await,
        }
    }

    /// A zero or an empty value is how many models leave an option out.
    fn request(self, after: Vec<String>) -> Result<ops::task::Request> {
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
                after,
                ..Options::default()
            },
            prompt: decoded(self.prompt),
            profile: Profile {
                agent: given(self.agent),
                backend: given(self.backend),
                capability: self.capability,
                model: given(self.model),
                thinking: given(self.thinking),
                minimal: self.minimal,
                tools: Some(names(self.tools)).filter(|tools| !tools.is_empty()),
                system_prompt: given(self.system_prompt),
                output_schema: self.output_schema.filter(|s| !s.is_empty()).map(Value::Object),
                max_turns: self.max_turns.filter(|&turns| turns > 0),
                max_cost: self.max_cost.filter(|&cost| cost != 0.0),
                grace_turns: self.grace_turns,
                max_resumes: self.max_resumes,
                run_timeout_ms: seconds(self.timeout)?.map(|limit| limit.as_millis() as u64),
                ..Profile::default()
            },
            fork: forks.then(session).transpose()?.map(|session| Fork { session, turns }),
            resume: given(self.resume),
        })
    }
}

impl Tool for Background {
    const NAME: &str = "bg_task";

    async fn call(self, call: &Call<'_>) -> Result<Reply> {
        let launched = self.arguments.launch(call.caller, self.after).await?;
        Ok(Reply::handle(call, &launched.record).warned(&launched.warnings))
    }
}

impl Tool for Blocking {
    const NAME: &str = "task";

    async fn call(self, call: &Call<'_>) -> Result<Reply> {
        let caller = Caller { tethers: true, ..call.caller.clone() };
        let launched = self.arguments.launch(&caller, Vec::new()).await?;
        let stopped = "Cancelled, which has stopped the job";
        let request = ops::wait::Request {
            yields_to_questions: caller.parent.is_some(),
            ..Default::default()
        };
        let waited = wait::with_progress(call, &launched.record.name, request, stopped).await?;
        // It is still live only if a question has freed the caller, who must now answer that.
        launched.tether.release().await;
        let is_error = waited.interrupted_by.is_none() && !waited.succeeded();
        Ok(Reply { is_error, ..wait::describe(call, waited, Some(Limit::lines(20))) }
            .warned(&launched.warnings))
    }
}
