//! From a parsed verb to its operation, and from the reply to output and an exit code.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use super::args::{Verb, Wait};
use super::{completion, git_work, launch, morning, print, setup, summary, takeover, views};
use crate::control::Caller;
use crate::error::Result;
use crate::job::{Millis, report};
use crate::mcp::host::Host;
use crate::ops::list::Filter;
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
        Verb::Bash(args) => return launch::bash(caller, *args).await,
        Verb::Task(args) => return launch::task(caller, *args).await,
        Verb::Loop(args) => return launch::check_loop(caller, *args).await,
        Verb::Worktree { verb, parent, json } => {
            return git_work::worktree(&caller.with_parent(parent.id), verb, json).await;
        }
        Verb::Trust { revoke } => print::line(&clean(&ops::trust::run(&caller, revoke)?)),
        Verb::Restart { jobs, command, failed, new_env, reporting } => {
            let changes = ops::restart::Changes { command, only_failed: failed, new_env };
            return launch::restart(&caller, &jobs, &changes, reporting).await;
        }
        Verb::Grep { pattern, jobs } => return morning::grep(&caller, &pattern, &jobs).await,
        Verb::Items { job, status, json } => morning::items(&caller, &job, &status, json).await,
        Verb::Summary { since, json } => summary::run(&caller, ago(&since)?, &since, json).await,
        Verb::Recover { dry_run, commands, new_env, json } => {
            return morning::recover(
                &caller,
                ops::recover::Request { dry_run, commands, new_env },
                json,
            )
            .await;
        }
        Verb::Pools { json } => morning::pools(&caller, json).await,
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
        Verb::List { running, most, since, status, parent, all, json } => {
            let filter = Filter {
                only_live: running,
                statuses: status,
                since: since.as_deref().map(ago).transpose()?,
                most,
            };
            list(
                caller.with_parent(if all { Some(String::new()) } else { parent.id }),
                filter,
                json,
            )
            .await
        }
        Verb::Logs { job, follow, lines, plain, item } => {
            let item = item.as_deref();
            let request = ops::logs::Request { job: &job, last_lines: lines, follow, plain, item };
            ops::logs::run(&caller, request, io::stdout()).await.map(drop)
        }
        Verb::Kill { jobs, parent, abandon, json } => {
            let caller = caller.with_parent(parent.id);
            if abandon {
                ops::kill::abandon(&caller, &jobs).await?;
            }
            kill(caller, &jobs, json).await
        }
        Verb::Machines { json } => return setup::machines(&caller, json).await,
        Verb::Attach { job, item } => {
            match ops::attach::run(&caller, &job, item.as_deref()).await? {}
        }
        Verb::Steer { job, text, now } => {
            print::prose(&ops::steer::run(&caller, &job, text, now).await?.words("--now"))
        }
        Verb::Takeover { job } => takeover::run(&caller, &job).await,
        Verb::Dismiss { jobs } => {
            let dismissed = ops::dismiss::run(&caller, &jobs).await?;
            dismissed.iter().try_for_each(|job| print::line(&ops::dismiss::words(job)))
        }
        Verb::Watch { parent, host, withdrawals } => {
            watch(caller.with_parent(parent.id), host, withdrawals).await
        }
        Verb::Ack { parent, notices } => ops::ack::run(&caller.with_parent(parent.id), &notices),
        Verb::Cost { parent, json } => {
            let reply = ops::cost::run(&Caller { parent, ..caller }).await?;
            if json { print::json(&reply) } else { print::line(&views::cost(&reply)) }
        }
        Verb::Clean { older_than, all, conversations, saved, json } => {
            let age = older_than.as_deref().map(duration::parse).transpose()?;
            let expired = ops::clean::run(&caller, age.or(all.then_some(Duration::ZERO))).await?;
            let reply = ops::clean::Reply {
                expired,
                conversations: ops::clean::conversations(&caller, conversations)?,
                saved: ops::clean::saved(&caller, saved)?,
            };
            if json { print::json(&reply) } else { print::line(&views::cleaned(&reply)) }
        }
        Verb::Agents { json } => {
            let agents = ops::agents::checked(&caller).await;
            agents
                .iter()
                .flat_map(|agent| agent.error.iter().chain(&agent.warnings))
                .for_each(|w| print::warning(w));
            if json { print::json(&agents) } else { print::line(&views::agents(&agents)) }
        }
        Verb::Mcp { parent, host } => mcp::serve(caller.with_parent(parent.id), host).await,
        Verb::Install { host: Host::Pi } => setup::install(&caller).await,
        Verb::Uninstall { host: Host::Pi } => setup::uninstall(&caller),
        Verb::Install { host } => setup::change_host(host, true),
        Verb::Uninstall { host } => setup::change_host(host, false),
        Verb::Completions { shell } => completion::script(shell),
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
        // PI_SESSION_ID alone does not make a wait interruptible, since a script must work the same
        // under pi as in a terminal.
        interruptible: args.parent.as_ref().is_some_and(|parent| !parent.is_empty()),
        yields_to_questions: caller.is_model && args.parent.is_none(),
        warn: Some(print::warning),
    };
    let reply = ops::wait::run(&caller.with_parent(args.parent), request).await?;
    if args.json {
        print::json(&reply)
    } else {
        print::line(&print::with_names(|names| {
            views::waited(&reply, args.pattern.is_some(), names)
        })?)
    }?;
    Ok(match reply.result {
        Reason::Timeout => ExitCode::from(124),
        Reason::Exited if args.pattern.is_some() && !args.no_must_match => ExitCode::FAILURE,
        _ if reply.succeeded() => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

fn ago(time: &str) -> Result<Millis> {
    Ok(sys::now().saturating_sub(duration::parse(time)?.as_millis() as Millis))
}

async fn list(caller: Caller, filter: Filter, json: bool) -> Result<()> {
    let only_live = filter.only_live;
    let reply = ops::list::run(&caller, filter).await?;
    reply.unreadable.iter().for_each(|error| print::warning(&error.to_string()));
    if json {
        print::json(&reply.jobs)
    } else if reply.jobs.is_empty() {
        print::note(if only_live { "No live jobs." } else { "No jobs." });
        Ok(())
    } else {
        print::line(&print::with_names(|names| views::list(&caller.store, &reply.jobs, names))?)
    }
}

async fn kill(caller: Caller, jobs: &[String], json: bool) -> Result<()> {
    let reply = ops::kill::run(&caller, jobs).await?;
    if json {
        print::json(&reply)?;
    } else {
        for record in &reply.jobs {
            print::prose(&report::summary(record, sys::now()))?;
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
