//! Planning a script or a program, once or for each item of a list.

use super::request::{Command, Span};
use super::{Draft, list, machine};
use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::job::{Alerts, Bash, Io, Kind};
use crate::text::Pattern;

const PROMPT_AFTER_MS: u64 = 10_000;

pub async fn plan(caller: &Caller, request: Command) -> Result<Draft> {
    let Command { mut launch, mut command, argv, notify_on, repeat, retries, .. } = request;
    notify_on.as_deref().map(Pattern::new).transpose()?;
    if repeat && notify_on.is_none() {
        return Err(Error::refused("there is no pattern to repeat").hint("give notify_on as well"));
    }
    let quiet_after = Span::parse(&request.quiet_after)?;
    let alerts = Alerts {
        notify_on,
        repeat,
        quiet_after_ms: quiet_after.map(|silence| silence.as_millis() as u64).filter(|&ms| ms > 0),
        // A person at a shell notices a prompt, and a model that has ended its turn does not.
        prompt_after_ms: (caller.host.is_some() && quiet_after.is_none())
            .then_some(PROMPT_AFTER_MS),
    };
    let io = match (request.interactive, request.no_tty) {
        (true, _) => Io::Interactive,
        (_, true) => Io::Pipe,
        _ => Io::Terminal,
    };
    if !argv.is_empty() {
        command = shlex::try_join(argv.iter().map(String::as_str)).cannot("quote the command")?;
    }
    let (planner, placement) = machine::choose(caller, &mut launch)?;
    let bash = Bash { command, argv, rewritten: None, io, alerts, retries };
    let single = launch.complete(&planner, Kind::Bash(bash)).await?;
    machine::place(list::of(single.into(), &request.list)?, placement)
}
