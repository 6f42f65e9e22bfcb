use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Tool, seconds};
use super::{Invocation, Reply, wait};
use crate::control::launch::Launched;
use crate::control::plan::request;
use crate::error::Result;
use crate::job::Record;
use crate::ops;
use crate::sys::pi::parent::Parent;
use crate::text::{Limit, Pattern};

/// Run a slow command or a server as a background job, without `&`. «Its result is sent to you: do
/// not poll or sleep.|bg_wait returns its result.» Any bg_ tool lists its other arguments for
/// `options: {"help":true}`.
#[derive(Deserialize, JsonSchema)]
pub struct Bash {
    /// A bash script
    command: String,
    /// Seconds to wait first: a command that ends in time returns its output here
    wait: Option<f64>,
    #[serde(flatten)]
    request: request::Command,
}

impl Tool for Bash {
    const NAME: &str = "bg_bash";
    const COMMON: &[&str] = &[
        "command",
        "name",
        "wait: Seconds to wait first",
        "notify_on: Regex for a ready line; you are told when it matches or a port opens",
        "interactive: Keep stdin open, for bg_steer",
    ];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let timeout = seconds(self.wait)?;
        let request = request::Command { command: self.command, ..self.request };
        let launched = ops::bash::run(call.caller, request).await?;
        if timeout.is_none() {
            return Ok(call.started(&launched));
        }
        let Launched { record, warnings, .. } = launched;
        let pattern = record.plan.kind.notify_on().map(Pattern::new).transpose()?;
        let request = ops::wait::Request { pattern, timeout, ..Default::default() };
        let waited = wait::with_progress(call, &[record.name], request, wait::GOES_ON).await?;
        Ok(wait::describe(call, waited, Some(Limit::MAX)).warned(&warnings))
    }
}

/// What follows the output so far, for a call of pi's own `bash` tool that has become a job.
pub fn moved(job: &Record) -> Reply {
    let follows = if job.quiet {
        format!("Call {} for its result.", Parent::from_env().wait_tool())
    } else {
        "Its result will be sent to you, so do not run it again or poll.".into()
    };
    Reply::about(
        job,
        format!("The command is still running, and goes on as the job {}. {follows}", job.name),
    )
}
