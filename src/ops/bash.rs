//! `bash`: run a script or a program as a job.

use crate::control::Caller;
use crate::control::launch::{Launched, launch};
use crate::control::plan::Options;
use crate::error::{Context, Result};
use crate::job::{Bash, Io, Kind};
use crate::text::Pattern;

pub struct Request {
    pub launch: Options,
    pub work: Work,
    pub io: Io,
    pub notify_on: Option<String>,
}

pub enum Work {
    Script(String),
    Program(Vec<String>),
}

pub async fn run(caller: &Caller, request: Request) -> Result<Launched> {
    let Request { launch: options, work, io, notify_on } = request;
    notify_on.as_deref().map(Pattern::new).transpose()?;
    let (command, argv) = match work {
        Work::Script(script) => (script, Vec::new()),
        Work::Program(argv) => {
            (shlex::try_join(argv.iter().map(String::as_str)).cannot("quote the command")?, argv)
        }
    };
    let plan = options.complete(caller, Kind::Bash(Bash { command, argv, io, notify_on })).await?;
    launch(caller, plan.into()).await
}
