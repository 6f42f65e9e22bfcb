//! The verbs around worktrees and loops that start no job.

use std::io::IsTerminal;
use std::process::ExitCode;

use super::args::LoopHelper;
use super::print::{self, DIM, GREEN, RED};
use crate::control::Caller;
use crate::error::Result;
use crate::job::{Record, report};
use crate::ops::loop_verify::Finding;
use crate::ops::worktree::Action;
use crate::text::clean;
use crate::worker::sensor_loop::verdict;
use crate::{ops, sys};

pub async fn worktree(caller: &Caller, job: &str, action: Action, json: bool) -> Result<()> {
    // A person gets clean text, and a pipe a patch that applies.
    let is_exact = !std::io::stdout().is_terminal();
    let reply = ops::worktree::run(caller, job, action, is_exact).await?;
    match action {
        _ if json => print::json(&reply),
        Action::Diff if is_exact => print::raw(&reply.patch),
        Action::Diff => print::line(&coloured(&clean(&String::from_utf8_lossy(&reply.patch)))),
        _ => print::line(&clean(&reply.text)),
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
            print::hint("set its `task` and `writeScope`, then run bg_loop");
        }
        LoopHelper::Report { job, json } => {
            let record = ops::loop_report::run(caller, job).await?;
            if json { print::json(&record) } else { print::line(&clean(&history(&record))) }?;
        }
        LoopHelper::Verify { manifest, json } => {
            let show = |Finding { sensor, flips, text }: &Finding| {
                let (style, label) = flips
                    .map_or((DIM, "-"), |flips| if flips { (GREEN, "ok") } else { (RED, "FAIL") });
                (!json).then(|| {
                    print::line(&format!(
                        "{style}{label:4}{style:#}  {}",
                        clean(&format!("{sensor} {text}"))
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

fn history(record: &Record) -> String {
    let mut lines = vec![report::summary(record, sys::now())];
    lines.extend(record.position().map(|position| format!("At: {position}.")));
    for iteration in record.progress.loop_state.iter().flat_map(|loop_state| &loop_state.history) {
        lines.push(format!(
            "{}\n  {}: {}",
            verdict::iteration(iteration),
            iteration.job,
            iteration.usage
        ));
    }
    for member in &record.progress.members {
        let job = member.job.as_ref().map(|job| format!(" ({job})")).unwrap_or_default();
        lines.push(format!("{}: {}{job}", member.name, member.status));
    }
    lines.extend(report::usage(record).map(|usage| format!("Used: {usage}.")));
    lines.join("\n")
}
