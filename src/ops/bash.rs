//! `bash`: run a script or a program as a job.

use std::time::Duration;

use crate::control::Caller;
use crate::control::launch::{Launched, launch};
use crate::control::plan::each::{self, List};
use crate::control::plan::{Options, machine};
use crate::error::{Context, Error, Result};
use crate::job::{Alerts, Bash, Io, Kind};
use crate::text::Pattern;

const PROMPT_AFTER_MS: u64 = 10_000;

pub struct Request {
    pub launch: Options,
    pub work: Work,
    pub io: Io,
    pub notify_on: Option<String>,
    pub repeat: bool,
    pub retries: u32,
    pub list: Option<List>,
    pub quiet_after: Option<Duration>,
}

pub enum Work {
    Script(String),
    Program(Vec<String>),
}

pub async fn run(caller: &Caller, request: Request) -> Result<Launched> {
    let Request { launch: mut options, work, io, notify_on, repeat, quiet_after, retries, list } =
        request;
    notify_on.as_deref().map(Pattern::new).transpose()?;
    if repeat && notify_on.is_none() {
        return Err(Error::refused("there is no pattern to repeat").hint("give notify_on as well"));
    }
    let alerts = Alerts {
        notify_on,
        repeat,
        quiet_after_ms: quiet_after.map(|silence| silence.as_millis() as u64).filter(|&ms| ms > 0),
        // A person at a shell notices a prompt, and a model that has ended its turn does not.
        prompt_after_ms: (caller.host.is_some() && quiet_after.is_none())
            .then_some(PROMPT_AFTER_MS),
    };
    let (command, argv) = match work {
        Work::Script(script) => (script, Vec::new()),
        Work::Program(argv) => {
            (shlex::try_join(argv.iter().map(String::as_str)).cannot("quote the command")?, argv)
        }
    };
    let (planner, placement) = machine::choose(caller, &mut options)?;
    let plan =
        options.complete(&planner, Kind::Bash(Bash { command, argv, io, alerts, retries })).await?;
    launch(caller, machine::place(list.into_iter().try_fold(plan.into(), each::of)?, placement)?)
        .await
}
