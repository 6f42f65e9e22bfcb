//! `bash`: run a script or a program as a job.

use super::launch::{self, Launched};
use crate::control::Caller;
use crate::error::{Context, Result};
use crate::job::{Io, Kind, Pattern, Plan};

pub struct Request {
    pub launch: launch::Options,
    pub work: Work,
    pub io: Io,
    pub notify_on: Option<String>,
}

pub enum Work {
    Script(String),
    Program(Vec<String>),
}

pub async fn run(caller: &Caller, request: Request) -> Result<Launched> {
    let Request { launch, work, io, notify_on } = request;
    notify_on.as_deref().map(Pattern::new).transpose()?;
    let (command, argv) = match work {
        Work::Script(script) => (script, Vec::new()),
        Work::Program(argv) => {
            (shlex::try_join(argv.iter().map(String::as_str)).cannot("quote the command")?, argv)
        }
    };
    let plan =
        Plan { kind: Kind::Bash, command: Some(command), argv, io, notify_on, ..Plan::default() };
    launch::start(caller, launch.complete(caller, plan).await?).await
}
