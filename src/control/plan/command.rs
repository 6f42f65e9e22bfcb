//! Planning a script or a program, once or for each item of a list.

use super::request::{Command, Options, Span};
use super::{Draft, list, machine};
use crate::control::Caller;
use crate::control::resolve::resolve;
use crate::error::{Context, Error, Result};
use crate::job::{Alerts, Bash, Io, Kind, Record, pool};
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
    let other = match request.within.filter(|job| !job.is_empty()) {
        Some(job) => Some(enter(caller, &job, &mut launch).await?),
        None => None,
    };
    let named_pools = pool::needs(&launch.needs, None, &Default::default())?;
    let (planner, remote) = machine::choose(caller, &mut launch)?;
    let within = other.as_ref().map(|job| job.name.clone());
    let bash = Bash { command, argv, rewritten: None, io, alerts, retries, within };
    let mut single = launch.complete(&planner, Kind::Bash(bash)).await?;
    let has_lost_values = |job: &&Record| !job.is_live() && !job.plan.needs.is_empty();
    let warning = other.as_ref().filter(has_lost_values);
    let warning = warning.map(|job| pool::values_gone(&job.name));
    if let Some(other) = other.filter(Record::is_live) {
        // Keep a pool's `match` from giving this job its own value, since it is to use the other
        // job's.
        single.needs.retain(|pool, _| {
            named_pools.contains_key(pool) || !other.plan.needs.contains_key(pool)
        });
    }
    machine::assign(
        list::of(Draft { warnings: Vec::from_iter(warning), ..single.into() }, &request.list)?,
        remote,
    )
}

/// Points the launch at the directory of the job that `--in` names, and returns that job.
async fn enter(caller: &Caller, job: &str, launch: &mut Options) -> Result<Record> {
    if launch.cwd.is_some() || launch.start().is_some() || launch.machine.on.is_some() {
        return Err(Error::refused("it cannot run both in another job and somewhere else")
            .hint("leave out the directory, the worktree and the machine"));
    }
    let job = resolve(caller, job).await?;
    let name = &job.name;
    if job.plan.on.is_some() {
        return Err(Error::refused(format!("{name} runs on another machine"))
            .hint("once it has ended, name the worktree that has come back with --cwd"));
    }
    if job.workspace.worktree.as_ref().is_some_and(|tree| tree.removed) {
        let hint = if job.is_live() { "wait until it has started" } else { "restart it first" };
        return Err(Error::refused(format!("the worktree of {name} is not there")).hint(hint));
    }
    launch.cwd = Some(job.workspace.cwd.clone());
    Ok(job)
}
