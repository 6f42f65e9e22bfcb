//! From a parsed verb to its operation, and from the reply to output and an exit code.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use super::args::{Verb, Wait};
use super::{git_work, launch, print, setup, views};
use crate::control::Caller;
use crate::error::Result;
use crate::job::report;
use crate::ops::wait::Reason;
use crate::ops::watch::News;
use crate::sys::{self, diagnostics};
use crate::text::clean;
use crate::text::{Pattern, duration};
use crate::{mcp, ops, tui};

pub async fn run(verb: Verb) -> Result<ExitCode> {
    let caller = Caller::from_env()?;
    diagnostics::start(caller.store.diagnostics_path());
    match verb {
        Verb::Bash(args) => return launch::bash(caller, args).await,
        Verb::Task(args) => return launch::task(caller, *args).await,
        Verb::Loop(args) => return launch::sensor_loop(caller, *args).await,
        Verb::Worktree { verb, parent, json } => {
            git_work::worktree(&caller.with_parent(parent.id), verb, json).await
        }
        Verb::Trust { revoke } => print::line(&clean(&ops::trust::run(&caller, revoke)?)),
        Verb::Restart { job, reporting } => {
            let launched = ops::restart::run(&caller, &job).await?;
            return launch::announce(launched, reporting);
        }
        Verb::Wait(args) => return wait(caller, args).await,
        Verb::Ui => return tui::run(caller).await,
        Verb::Doctor => return setup::doctor(&caller).await,
        Verb::Status { job, lines, json } => {
            let record = ops::status::run(&caller, &job).await?;
            if json {
                print::json(&record)
            } else {
                print::line(&views::status(&caller.store, &record, lines))
            }
        }
        Verb::List { running, parent, all, json } => {
            list(
                caller.with_parent(if all { Some(String::new()) } else { parent.id }),
                running,
                json,
            )
            .await
        }
        Verb::Logs { job, follow, lines } => {
            let request = ops::logs::Request { job: &job, last_lines: lines, follow };
            ops::logs::run(&caller, request, io::stdout()).await.map(drop)
        }
        Verb::Kill { jobs, parent, json } => kill(caller.with_parent(parent.id), &jobs, json).await,
        Verb::Attach { job } => match ops::attach::run(&caller, &job).await? {},
        Verb::Steer { job, text } => {
            print::line(&ops::steer::run(&caller, &job, text).await?.words())
        }
        Verb::Watch { parent, host, withdrawals } => {
            watch(caller.with_parent(parent.id), host, withdrawals).await
        }
        Verb::Ack { parent, notices } => ops::ack::run(&caller.with_parent(parent.id), &notices),
        Verb::Cost { parent, json } => {
            let reply = ops::cost::run(&Caller { parent, ..caller }).await?;
            if json { print::json(&reply) } else { print::line(&views::cost(&reply)) }
        }
        Verb::Clean { older_than, all, json } => {
            let age = older_than.as_deref().map(duration::parse).transpose()?;
            let expired = ops::clean::run(&caller, age.or(all.then_some(Duration::ZERO))).await?;
            if json { print::json(&expired) } else { print::line(&views::cleaned(&expired)) }
        }
        Verb::Agents { json } => {
            let agents = ops::agents::list(&caller);
            agents
                .iter()
                .flat_map(|agent| agent.error.iter().chain(&agent.warnings))
                .for_each(|w| print::warning(w));
            if json { print::json(&agents) } else { print::line(&views::agents(&agents)) }
        }
        Verb::Mcp { parent } => mcp::serve(caller.with_parent(parent.id)).await,
        Verb::Install => setup::install(&caller).await,
        Verb::Uninstall => setup::uninstall(&caller),
        Verb::Completions { shell } => setup::completions(shell),
    }?;
    Ok(ExitCode::SUCCESS)
}

async fn wait(caller: Caller, args: Wait) -> Result<ExitCode> {
    let request = ops::wait::Request {
        jobs: args.jobs,
        any: args.any,
        only_new: args.new,
        finds_ports: args.json,
        pattern: args.pattern.as_deref().map(Pattern::new).transpose()?,
        timeout: args.timeout.as_deref().map(duration::parse).transpose()?,
        // Not for PI_SESSION_ID alone: a script must work the same under pi as in a terminal.
        interruptible: args.parent.as_ref().is_some_and(|parent| !parent.is_empty()),
        yields_to_questions: caller.is_model && args.parent.is_none(),
        warn: Some(print::warning),
    };
    let reply = ops::wait::run(&caller.with_parent(args.parent), request).await?;
    if args.json {
        print::json(&reply)
    } else {
        print::line(&views::waited(&reply, args.pattern.is_some()))
    }?;
    Ok(match reply.result {
        Reason::Timeout => ExitCode::from(124),
        _ if reply.succeeded() => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

async fn list(caller: Caller, only_live: bool, json: bool) -> Result<()> {
    let reply = ops::list::run(&caller, only_live).await?;
    reply.unreadable.iter().for_each(|error| print::warning(&error.to_string()));
    if json {
        print::json(&reply.jobs)
    } else if reply.jobs.is_empty() {
        print::note(if only_live { "No live jobs." } else { "No jobs." });
        Ok(())
    } else {
        print::line(&views::list(&caller.store, &reply.jobs))
    }
}

async fn kill(caller: Caller, jobs: &[String], json: bool) -> Result<()> {
    let reply = ops::kill::run(&caller, jobs).await?;
    if json {
        print::json(&reply)?;
    } else {
        for record in &reply.jobs {
            print::line(&report::summary(record, sys::now()))?;
        }
    }
    reply.jobs.iter().try_for_each(ops::kill::check_stopped)
}

async fn watch(caller: Caller, host: Option<String>, withdrawals: bool) -> Result<()> {
    let print = |news: News| {
        if matches!(news, News::Withdrawn { .. }) && !withdrawals {
            return ControlFlow::Continue(());
        }
        let line = serde_json::to_string(&news).map_err(io::Error::from);
        match line.and_then(|line| io::stdout().write_all((line + "\n").as_bytes())) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    };
    tokio::select! {
        biased;
        result = ops::watch::run(&caller, host.as_deref(), print) => result,
        () = sys::reader_gone() => Ok(()),
    }
}
