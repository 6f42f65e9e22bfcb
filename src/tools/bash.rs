use schemars::JsonSchema;
use serde::Deserialize;

use super::queueing::Queueing;
use super::tool::{Tool, seconds};
use super::worktree::Isolation;
use super::{Invocation, Reply, wait};
use crate::control::launch::Launched;
use crate::control::plan::Options;
use crate::error::Result;
use crate::job::{Io, Record};
use crate::ops;
use crate::text::value::given;
use crate::text::{Limit, Pattern};

/// Run a slow command or a server as a background job, without `&` or nohup. «Its result is sent to
/// you, so do not poll or sleep: do other work, or end your turn.|bg_wait returns its result.» The
/// «skill pi-bg explains|server's instructions explain» `options` of all bg_ tools.
#[derive(Deserialize, JsonSchema)]
pub struct Bash {
    /// A bash script
    command: String,
    /// A short name for the job
    name: Option<String>,
    /// Where to run it
    cwd: Option<String>,
    /// Seconds to wait first: a command that ends in time returns its output here
    wait: Option<f64>,
    /// Seconds after which the job is stopped; no limit by default
    timeout: Option<f64>,
    /// A regex: you are told at the first matching output line, and the job goes on
    notify_on: Option<String>,
    /// Tell of every match of notify_on, at most every 15 s
    #[serde(default)]
    repeat: bool,
    /// Seconds of silence after which you are told, once
    quiet_after: Option<f64>,
    /// Jobs that must succeed before it starts
    #[serde(default)]
    after: Vec<String>,
    /// Let bg_steer answer its prompts
    #[serde(default)]
    interactive: bool,
    /// Keep the job running while processes that it put in the background do
    #[serde(default)]
    keep_background: bool,
    /// How often to run it again if it fails
    #[serde(default)]
    retries: u32,
    #[serde(flatten)]
    queueing: Queueing,
    #[serde(flatten)]
    isolation: Isolation,
}

impl Tool for Bash {
    const NAME: &str = "bg_bash";
    const COMMON: &[&str] = &[
        "command",
        "name",
        "wait: Seconds to wait for the result first",
        "notify_on: A regex; you are told at the first matching line",
        "interactive: Keep stdin open, for bg_steer",
    ];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let timeout = seconds(self.wait)?;
        let (queueing, list) = self.queueing.split()?;
        let request = ops::bash::Request {
            list,
            retries: self.retries,
            launch: Options {
                name: self.name,
                cwd: self.cwd.map(Into::into),
                timeout: seconds(self.timeout)?,
                after: self.after,
                keep_background: self.keep_background,
                worktree: self.isolation.start(),
                ..queueing
            },
            work: ops::bash::Work::Script(self.command),
            io: if self.interactive { Io::Interactive } else { Io::Terminal },
            notify_on: given(self.notify_on),
            repeat: self.repeat,
            quiet_after: seconds(self.quiet_after)?,
        };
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
        "Call bg_wait for its result."
    } else {
        "Its result will be sent to you, so do not run it again or poll."
    };
    Reply::about(
        job,
        format!("The command is still running, and goes on as the job {}. {follows}", job.name),
    )
}
