use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Tool, seconds};
use super::worktree::Isolation;
use super::{Invocation, Reply, wait};
use crate::control::launch::Launched;
use crate::control::plan::Options;
use crate::error::Result;
use crate::job::Io;
use crate::ops;
use crate::text::value::given;
use crate::text::{Limit, Pattern};

/// Run a shell command in the background and get its job name at once. Use it for builds, tests,
/// servers and anything slow. «The result is sent to you when the job ends, so do not poll or
/// sleep: do other work, or end your turn.|bg_wait returns the result.» Do not add `&` or nohup;
/// what a command leaves running is stopped.
#[derive(Deserialize, JsonSchema)]
pub struct Bash {
    /// A bash script
    command: String,
    /// A short name for the job
    name: Option<String>,
    cwd: Option<String>,
    /// Seconds to wait first: a command that ends in time returns its output here
    wait: Option<f64>,
    /// Seconds after which the job is stopped; no limit by default
    timeout: Option<f64>,
    /// A regex: you are told at the first matching output line, and the job goes on
    notify_on: Option<String>,
    /// Jobs that must succeed before it starts
    #[serde(default)]
    after: Vec<String>,
    /// Let bg_steer answer its prompts
    #[serde(default)]
    interactive: bool,
    /// Keep the job running while processes that it put in the background do
    #[serde(default)]
    keep_background: bool,
    #[serde(flatten)]
    isolation: Isolation,
}

impl Tool for Bash {
    const NAME: &str = "bg_bash";

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let timeout = seconds(self.wait)?;
        let request = ops::bash::Request {
            launch: Options {
                name: self.name,
                cwd: self.cwd.map(Into::into),
                timeout: seconds(self.timeout)?,
                after: self.after,
                keep_background: self.keep_background,
                worktree: self.isolation.start(),
            },
            work: ops::bash::Work::Script(self.command),
            io: if self.interactive { Io::Interactive } else { Io::Terminal },
            notify_on: given(self.notify_on),
        };
        let launched = ops::bash::run(call.caller, request).await?;
        if timeout.is_none() {
            return Ok(call.started(&launched));
        }
        let Launched { record, warnings, .. } = launched;
        let pattern = record.plan.kind.notify_on().map(Pattern::new).transpose()?;
        let request = ops::wait::Request { pattern, timeout, ..Default::default() };
        let waited = wait::with_progress(call, &record.name, request, wait::GOES_ON).await?;
        Ok(wait::describe(call, waited, Some(Limit::MAX)).warned(&warnings))
    }
}
