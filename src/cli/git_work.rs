//! The verbs around worktrees and loops that start no job.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::args::{Commit, LoopHelper, WorktreeVerb};
use super::print::{self, DIM, GREEN, RED};
use crate::control::launch::Launched;
use crate::control::pools::deadlock::{self, Stage};
use crate::control::{Caller, wait};
use crate::error::{Context, Error, Result};
use crate::job::{Name, Record, report};
use crate::ops::loop_verify::Finding;
use crate::ops::worktree::{Action, Reply, Request};
use crate::text::{clean, one_line, table};
use crate::worker::check_loop::words;
use crate::worker::group::standings;
use crate::worktree::Diff;
use crate::{ops, sys};

/// How long the runtime may take to pass on a signal that has arrived.
const SIGNAL_LAG: Duration = Duration::from_millis(20);

/// After Ctrl-C, a step that has begun to change files is finished before the command returns.
pub async fn worktree(caller: &Caller, verb: WorktreeVerb, json: bool) -> Result<ExitCode> {
    // A person gets clean text, and a pipe a patch that applies.
    let is_exact = !std::io::stdout().is_terminal();
    let request = match verb {
        WorktreeVerb::List { all } => {
            return list(caller, all, json).await.map(|()| ExitCode::SUCCESS);
        }
        WorktreeVerb::Diff { job, stat, since_steer } => {
            let diff = match (stat, is_exact) {
                (true, _) => Diff::Stat,
                (_, true) => Diff::Exact,
                _ => Diff::Readable,
            };
            Request { diff, since_steer, ..Request::new(vec![job], Action::Diff) }
        }
        WorktreeVerb::Apply { jobs, discard } => {
            Request { discard, ..Request::new(jobs, Action::Apply) }
        }
        WorktreeVerb::Merge(commit) => committing(commit, Action::Merge),
        WorktreeVerb::CherryPick(commit) => committing(commit, Action::CherryPick),
        WorktreeVerb::Update { job, onto } => {
            Request { onto, ..Request::new(vec![job], Action::Update) }
        }
        WorktreeVerb::Discard { jobs } => Request::new(jobs, Action::Discard),
    };
    let mut printer = Printer { action: request.action, json, is_exact, exit: ExitCode::SUCCESS };
    let run = ops::worktree::run(caller, request, |reply| printer.print(reply));
    let mut interrupt = signal(SignalKind::interrupt()).cannot("catch Ctrl-C")?;
    let launched = tokio::select! {
        biased;
        _ = interrupt.recv() => None,
        launched = unless_interrupted(run) => Some(launched?),
    };
    let Some(launched) = launched else {
        tokio::select! {
            () = sys::uninterrupted::finished() => {}
            _ = interrupt.recv() => {}
        }
        if printer.action != Action::Diff {
            print::hint("nothing is half done; run the command again to finish");
        }
        return Ok(ExitCode::from(130));
    };
    let Some(Launched { record, warnings, .. }) = launched else { return Ok(printer.exit) };
    warnings.iter().for_each(|warning| print::warning(warning));
    let name = &record.name;
    tokio::select! {
        biased;
        _ = interrupt.recv() => {
            print::hint(&format!("{name} goes on; `bg_kill {name}` stops it"));
            Ok(ExitCode::from(130))
        }
        followed = follow(caller, name, &mut printer) => followed.map(|()| printer.exit),
    }
}

/// Ctrl-C also ends a hook, whose failure may be heard of first. This lets the signal overtake that.
async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let ended = work.await;
    if ended.is_err() {
        tokio::time::sleep(SIGNAL_LAG).await;
    }
    ended
}

fn committing(commit: Commit, action: Action) -> Request {
    let Commit { jobs, message, check, onto, force, no_verify, discard } = commit;
    Request {
        message,
        checks: check,
        onto,
        force,
        no_verify,
        discard,
        ..Request::new(jobs, action)
    }
}

/// Shows a landing's progress on stderr, and then replies as a landing without a job does.
async fn follow(caller: &Caller, name: &Name, printer: &mut Printer) -> Result<()> {
    let job = name.as_str();
    let request =
        ops::logs::Request { job, last_lines: None, follow: true, plain: true, item: None };
    let ended = async {
        match ops::logs::run(caller, request, std::io::stderr()).await? {
            Some(record) => Ok(record),
            None => wait::ended(&caller.store, name).await,
        }
    };
    let record = tokio::select! {
        biased;
        record = ended => record?,
        refusal = deadlock::of_wait(caller, std::slice::from_ref(name), Stage::End, false) => return Err(refusal),
    };
    let reports = &record.progress.landings;
    let has_finished = matches!(record.exit_code, Some(0 | 1));
    for report in reports.iter().filter(|report| has_finished || report.commit.is_some()) {
        printer.print(match report.error.clone() {
            Some(error) if reports.len() > 1 => Err(error.at(&report.job)),
            Some(error) => Err(error),
            None => Ok(Reply { report: report.clone(), patch: Vec::new() }),
        })?;
    }
    if !has_finished {
        return Err(Error::failed(report::headline(&record, sys::now()))
            .hint("nothing is half done; run the command again to finish"));
    }
    Ok(())
}

struct Printer {
    action: Action,
    /// With `--json`, each job's reply is one value.
    json: bool,
    is_exact: bool,
    exit: ExitCode,
}

impl Printer {
    fn print(&mut self, reply: Result<Reply>) -> Result<()> {
        let Reply { report, patch } = match reply {
            Ok(reply) => reply,
            Err(error) => {
                let code = print::exit_code(&error);
                self.exit = ExitCode::from(code);
                print::error(&error);
                let value = print::error_value(&error.to_string(), error.hint.as_deref(), code);
                return if self.json { print::json(&value) } else { Ok(()) };
            }
        };
        match self.action {
            _ if self.json => print::json(&report),
            Action::Diff if self.is_exact => print::raw(&patch),
            Action::Diff => print::line(&coloured(&clean(&String::from_utf8_lossy(&patch)))),
            _ => print::prose(&clean(&report.text)),
        }
    }
}

async fn list(caller: &Caller, all: bool, json: bool) -> Result<()> {
    let parent = if all { None } else { caller.parent.clone() };
    let caller = Caller { parent, ..caller.clone() };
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
