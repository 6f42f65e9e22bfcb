//! The verbs around worktrees and loops that start no job.

use std::io::IsTerminal;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use super::args::{Commit, LoopHelper, WorktreeVerb};
use super::print::{self, DIM, GREEN, RED};
use crate::control::Caller;
use crate::control::resolve::resolve_all;
use crate::error::{Context, Result};
use crate::job::{Record, report};
use crate::ops::loop_verify::Finding;
use crate::ops::worktree::{Action, Request};
use crate::text::{clean, one_line, table};
use crate::worker::check_loop::words;
use crate::worker::group::standings;
use crate::worktree::Diff;
use crate::{ops, sys};

/// After Ctrl-C, a step that has begun to change files ends before the prompt comes back.
pub async fn worktree(caller: &Caller, verb: WorktreeVerb, json: bool) -> Result<ExitCode> {
    if matches!(verb, WorktreeVerb::List { .. } | WorktreeVerb::Diff { .. }) {
        return run(caller, verb, json).await.map(|()| ExitCode::SUCCESS);
    }
    let mut interrupt = signal(SignalKind::interrupt()).cannot("catch Ctrl-C")?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        done = run(caller, verb, json) => return done.map(|()| ExitCode::SUCCESS),
    }
    tokio::select! {
        () = sys::uninterrupted::finished() => {}
        _ = interrupt.recv() => {}
    }
    print::hint("nothing is half done; run the command again to finish");
    Ok(ExitCode::from(130))
}

async fn run(caller: &Caller, verb: WorktreeVerb, json: bool) -> Result<()> {
    // A person gets clean text, and a pipe a patch that applies.
    let is_exact = !std::io::stdout().is_terminal();
    let request = match &verb {
        &WorktreeVerb::List { all } => return list(caller, all, json).await,
        WorktreeVerb::Discard { jobs } => return discard(caller, jobs, json).await,
        WorktreeVerb::Diff { job, stat, since_steer } => {
            let diff = if *stat {
                Diff::Stat
            } else if is_exact {
                Diff::Exact
            } else {
                Diff::Readable
            };
            Request { diff, since_steer: *since_steer, ..Request::new(job, Action::Diff) }
        }
        WorktreeVerb::Apply { job, discard } => {
            Request { discard: *discard, ..Request::new(job, Action::Apply) }
        }
        WorktreeVerb::Merge(commit) => committing(commit, Action::Merge),
        WorktreeVerb::CherryPick(commit) => committing(commit, Action::CherryPick),
    };
    let action = request.action;
    let reply = ops::worktree::run(caller, request).await?;
    match action {
        _ if json => print::json(&reply),
        Action::Diff if is_exact => print::raw(&reply.patch),
        Action::Diff => print::line(&coloured(&clean(&String::from_utf8_lossy(&reply.patch)))),
        _ => print::prose(&clean(&reply.text)),
    }
}

fn committing(commit: &Commit, action: Action) -> Request<'_> {
    Request {
        message: commit.message.clone(),
        discard: commit.discard,
        no_verify: commit.no_verify,
        ..Request::new(&commit.job, action)
    }
}

/// With `--json`, each job's reply is one value.
async fn discard(caller: &Caller, jobs: &[String], json: bool) -> Result<()> {
    // First, so that a mistyped name discards nothing.
    for job in resolve_all(caller, jobs).await? {
        let reply = ops::worktree::run(caller, Request::new(job.as_str(), Action::Discard)).await?;
        if json { print::json(&reply) } else { print::prose(&clean(&reply.text)) }?;
    }
    Ok(())
}

async fn list(caller: &Caller, all: bool, json: bool) -> Result<()> {
    let caller = Caller { parent: caller.parent.clone().filter(|_| !all), ..caller.clone() };
    let mut jobs = ops::worktree::list(&caller, all)?;
    for job in &mut jobs {
        ops::status::note_if_unchecked(job).await;
    }
    if json {
        return print::json(&jobs);
    }
    let row = |job: &Record, name| {
        let tree = job.kept_worktree()?;
        let size = if tree.landed { "landed".into() } else { report::size_of_work(job) };
        let state = match job.verdict() {
            Some(verdict) => format!("{}, {}", job.state(), verdict.colour),
            None => job.state(),
        };
        Some(vec![name, state, size, one_line(&tree.path.to_string_lossy(), 300)])
    };
    let rows: Vec<_> = print::with_names(|names| {
        jobs.iter().filter_map(|job| row(job, names.of(&job.name))).collect()
    })?;
    match rows {
        rows if rows.is_empty() => print::line("No work waits to be landed."),
        rows => print::line(&table(&["JOB", "STATUS", "WORK", "WORKTREE"], rows)),
    }
}

fn coloured(patch: &str) -> String {
    let paint = |line: &str| match line.chars().next() {
        Some('+') => format!("{GREEN}{line}{GREEN:#}"),
        Some('-') => format!("{RED}{line}{RED:#}"),
        _ => line.to_owned(),
    };
    patch.lines().map(paint).collect::<Vec<_>>().join("\n")
}

pub async fn help_loop(caller: &Caller, helper: LoopHelper) -> Result<ExitCode> {
    match helper {
        LoopHelper::Init { language, task } => {
            print::line(&format!(
                "Wrote {}.",
                ops::loop_init::run(caller, language, task)?.display()
            ))?;
            print::hint("read its task and its checks, then run bg_loop");
        }
        LoopHelper::Report { job, json } => {
            let record = ops::loop_report::run(caller, job).await?;
            if json {
                print::json(&record)
            } else {
                print::prose(&clean(&history(caller, &record)))
            }?;
        }
        LoopHelper::Verify { manifest, json } => {
            let show = |Finding { check, flips, text }: &Finding| {
                let (style, label) = flips
                    .map_or((DIM, "-"), |flips| if flips { (GREEN, "ok") } else { (RED, "FAIL") });
                (!json).then(|| {
                    print::line(&format!(
                        "{style}{label:4}{style:#}  {}",
                        clean(&format!("{check} {text}"))
                    ))
                });
            };
            let findings = ops::loop_verify::run(caller, manifest.as_deref(), show).await?;
            json.then(|| print::json(&findings)).transpose()?;
            return Ok(ExitCode::from(u8::from(
                findings.iter().any(|finding| finding.flips == Some(false)),
            )));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn history(caller: &Caller, record: &Record) -> String {
    let mut lines = vec![report::summary(record, sys::now())];
    lines.extend(record.position().map(|position| format!("At: {position}.")));
    for iteration in record.progress.loop_state.iter().flat_map(|loop_state| &loop_state.history) {
        lines.push(format!(
            "{}\n  {}: {}",
            words::iteration(iteration),
            iteration.job,
            iteration.usage
        ));
    }
    if let Some(state) = &record.progress.loop_state
        && state.first_measure.is_some()
    {
        lines.extend(words::measurements(&state.history));
    }
    lines.extend(record.verdict().into_iter().flat_map(words::test_edits));
    let members = &record.progress.members;
    if record.plan.kind.is_race() {
        lines.push(standings::comparison(members, &standings::attempts(&caller.store, members)));
        lines.extend(record.progress.winner.iter().map(|winner| format!("{winner} has won.")));
    } else {
        for member in members {
            let job = member.job.as_ref().map(|job| format!(" ({job})")).unwrap_or_default();
            lines.push(format!("{}: {}{job}", member.label(), member.status));
        }
    }
    lines.extend(report::usage(record).map(|usage| format!("Used: {usage}.")));
    lines.join("\n")
}
