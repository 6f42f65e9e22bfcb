//! The tools that look at a job or act on it, and return at once.

use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Tool, lines};
use super::{Invocation, Reply};
use crate::control::gate;
use crate::control::resolve::resolve;
use crate::error::Result;
use crate::job::{Plan, Steering, report};
use crate::ops;
use crate::ops::restart::Restarted;
use crate::ops::steer::SteerOutcome;
use crate::text::{Limit, defuse};

/// Show a job's state and last output now.
#[derive(Deserialize, JsonSchema)]
pub struct Status {
    name: String,
    /// Lines of output; default 40
    lines: Option<usize>,
}

impl Tool for Status {
    const NAME: &str = "bg_status";
    const COMMON: &[&str] = &["name", "lines"];
    const ONLY_READS: bool = true;

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let record = ops::status::run(call.caller, &self.name).await?;
        Ok(Reply::report(call.caller, &record, Limit::lines(lines(self.lines).unwrap_or(40))))
    }
}

/// Stop a job and all that it started, or restart it.
#[derive(Deserialize, JsonSchema)]
pub struct Kill {
    name: String,
    #[serde(default)]
    restart: bool,
    /// With restart, only the members of a group that are not done
    #[serde(default)]
    only_failed: bool,
    /// With restart, go ahead even if the job had other environment variables
    #[serde(default)]
    new_env: bool,
}

impl Tool for Kill {
    const NAME: &str = "bg_kill";
    const COMMON: &[&str] = &["name", "restart"];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        if self.restart {
            let Self { only_failed, new_env, .. } = self;
            let changes = ops::restart::Changes { only_failed, new_env, command: None };
            let old = resolve(call.caller, &self.name).await?;
            // Ask the gate first, so that a refusal comes before the old job is stopped.
            let items = call.caller.store.members(&old).unwrap_or_default();
            gate::admit(call.caller, &mut Plan::clone(&old.plan), &items).await?;
            let mut reply =
                match ops::restart::one(call.caller, old.name.as_str(), &changes).await? {
                    Restarted::As(launched) => call.started(&launched),
                    Restarted::AllDone(group) => Reply::about(&old, Restarted::all_done(&group)),
                };
            // The caller asked for the restart, and needs no notice that the old job was stopped.
            if old.is_live() {
                let store = &call.caller.store;
                let stopped = call.caller.store.require(&old.name)?;
                reply.details.notices = ops::ack::covered_by(store, &[stopped], None);
            }
            return Ok(reply);
        }
        let record = &ops::kill::run(call.caller, &[self.name]).await?.jobs[0];
        let reply = Reply::report_once(call.caller, record, report::notice_output(record));
        Ok(Reply { is_error: ops::kill::check_stopped(record).is_err(), ..reply })
    }
}

/// Message an agent or loop; an ended one goes on. Or type a line into an interactive job.
#[derive(Deserialize, JsonSchema)]
pub struct Steer {
    name: String,
    message: String,
    /// Interrupt its current call
    #[serde(default)]
    now: bool,
}

impl Tool for Steer {
    const NAME: &str = "bg_steer";
    const COMMON: &[&str] = &["name", "message", "now"];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        // The job may be a shell, so a typed line has to pass the gate like a command.
        if resolve(call.caller, &self.name).await?.plan.kind.steering() == Steering::Typed {
            gate::ask(&self.message).await?;
        }
        let steered = ops::steer::run(call.caller, &self.name, self.message, self.now).await?;
        let reply = Reply::about(&steered.record, defuse(&steered.words("`now: true`")));
        Ok(match steered.fate {
            SteerOutcome::Continued => reply.and(&call.what_follows(&steered.record)),
            SteerOutcome::Delivered | SteerOutcome::Queued | SteerOutcome::Held => reply,
        })
    }
}
