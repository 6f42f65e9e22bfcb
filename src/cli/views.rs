//! Replies laid out for a person.

use anstyle::Style;
use bytesize::ByteSize;
use chrono::{DateTime, Local};

use super::print::{self, BOLD, CYAN, DIM, GREEN, RED, YELLOW};
use crate::control::short_names::ShortNames;
use crate::job::usage::{dollars, tokens};
use crate::job::{Assignment, Name, Record, Status, pool, report};
use crate::ops::wait::Reason;
use crate::store::Store;
use crate::text::{Limit, count, duration, one_line};
use crate::view::overview::Jobs;
use crate::view::summary::{self, Summary};
use crate::{ops, sys};

fn colour(status: Status) -> Style {
    match status {
        Status::Running => CYAN,
        Status::Done => GREEN,
        Status::Failed | Status::Timeout | Status::Lost => RED,
        Status::Killed | Status::Partial => YELLOW,
        Status::Queued | Status::Skipped => DIM,
    }
}

fn state(record: &Record) -> String {
    match record.exit_code {
        Some(code @ 1..) if matches!(record.plan.kind.work(), Assignment::Command(_)) => {
            format!("{} ({code})", record.status)
        }
        _ => record.state(),
    }
}

pub fn list(store: &Store, jobs: &[Record], names: &ShortNames) -> String {
    let now = sys::now();
    let cells = |job: &Record| [names.of(&job.name), state(job), duration::show(job.elapsed(now))];
    let rows: Vec<_> = jobs.iter().map(cells).collect();
    let titles = ["JOB", "STATUS", "TIME"];
    let [name, status, time] = [0, 1, 2].map(|column| {
        rows.iter().map(|row| row[column].len()).fold(titles[column].len(), usize::max)
    });
    let room = match terminal_size::terminal_size_of(std::io::stdout()) {
        Some((width, _)) => usize::from(width.0).saturating_sub(name + status + time + 6).max(11),
        None => 120,
    };

    let [a, b, c] = titles;
    let mut lines = vec![format!("{BOLD}{a:name$}  {b:status$}  {c:>time$}  LAST OUTPUT{BOLD:#}")];
    for (job, [a, b, c]) in jobs.iter().zip(&rows) {
        let summary = Summary::new(job, &Jobs::new(), || summary::last_line(store, job));
        let style = colour(job.status);
        let gist = one_line(&summary.for_list(), room);
        lines.push(format!(
            "{a:name$}  {style}{b:status$}{style:#}  {c:>time$}  {DIM}{gist}{DIM:#}"
        ));
    }
    lines.join("\n")
}

pub fn status(store: &Store, record: &Record, output_lines: usize) -> String {
    let name = &record.name;
    let plan = &record.plan;
    let style = colour(record.status);
    let elapsed = duration::show(record.elapsed(sys::now()));
    let short = print::shortened(name.as_str());
    let mut lines =
        vec![format!("{BOLD}{short}{BOLD:#}  {style}{}{style:#}  {elapsed}", state(record))];

    let started = DateTime::from_timestamp_millis(record.started_at);
    let after: Vec<_> = plan.awaited().map(Name::as_str).collect();
    let size = ByteSize(record.output_bytes).display().si();
    let profile = plan.kind.agent().map(|agent| &agent.task.profile);
    let remote_cwd = record.progress.remote.as_ref().and_then(|remote| remote.cwd.as_ref());
    let fields = [
        ("name", plan.label.clone()),
        ("full name", (short != name.as_str()).then(|| name.to_string())),
        ("reason", record.error.as_deref().map(print::shortened)),
        (plan.kind.work().label("command", "prompt"), Some(plan.work().into())),
        ("agent", profile.and_then(|profile| profile.agent.clone().or(profile.backend.clone()))),
        ("machine", if record.is_live() { None } else { report::place(record) }),
        ("at", record.position()),
        ("used", report::usage(record)),
        match report::tool_call(record, sys::now()) {
            Some(call) => ("in a call", Some(call)),
            None => ("last tool", record.progress.last_tool.clone()),
        },
        ("directory", Some(remote_cwd.unwrap_or(&record.workspace.cwd).display().to_string())),
        (
            "branch",
            record
                .workspace
                .worktree
                .as_ref()
                .filter(|tree| !tree.removed)
                .map(|tree| tree.branch.clone()),
        ),
        ("started", started.map(|at| at.with_timezone(&Local).format("%F %T").to_string())),
        ("after", Some(print::shortened(&after.join(", ")))),
        ("pools", report::holds(record).or(Some(pool::in_words(&plan.needs)))),
        ("timeout", plan.timeout.or(plan.run_timeout()).map(duration::show)),
        ("parent", record.parent.clone()),
        ("log", Some(format!("{} ({size})", store.log_path(name).display()))),
        ("attach", record.is_live().then(|| format!("pi-bg attach {short}"))),
    ];
    let remarks = report::remarks(record);
    let remarks = remarks.iter().map(|remark| ("note", Some(print::shortened(remark))));
    for (label, value) in fields.into_iter().chain(remarks) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            lines.push(format!("  {DIM}{label:9}{DIM:#}  {}", one_line(&value, 900)));
        }
    }
    let output = store.tail(name, Limit::lines(output_lines));
    if output_lines > 0
        && let Some(result) = report::result(record)
    {
        let title = if result.cut { "start of the result; --json has all of it" } else { "result" };
        lines.push(format!("\n{DIM}--- {title} ---{DIM:#}\n{}", result.text));
    } else if !output.text.is_empty() {
        let title = if output.cut { "last output; the log has the rest" } else { "output" };
        lines.push(format!("\n{DIM}--- {title} ---{DIM:#}\n{}", output.text));
    }
    lines.join("\n")
}

pub fn waited(reply: &ops::wait::Reply, with_pattern: bool, names: &ShortNames) -> String {
    if let Some(line) = &reply.line {
        return line.clone();
    }
    let summary = |job| names.in_text(&report::summary(job, sys::now()));
    let words = |job| [Some(summary(job)), report::result(job).map(|result| result.text)];
    let mut lines: Vec<_> = reply.jobs.iter().flat_map(words).flatten().collect();
    match (&reply.interrupted_by, reply.result) {
        (Some(other), _) => {
            lines.push(format!("Interrupted by a notice about {}.", names.of(other)))
        }
        (_, Reason::Exited | Reason::Timeout) if with_pattern => {
            lines.push(reply.warning.clone().unwrap_or("No line matched.".into()))
        }
        _ => {}
    }
    lines.join("\n")
}

pub fn cost(reply: &ops::cost::Reply) -> String {
    let shares = reply.parents.iter().map(|share| {
        (share.parent.as_deref().map_or("(no parent)".into(), |id| one_line(id, 60)), &share.sum)
    });
    let rows: Vec<_> = shares.chain([("total".to_owned(), &reply.total)]).collect();
    let width = rows.iter().map(|(parent, _)| parent.chars().count()).fold(6, usize::max);
    let row = |[parent, jobs, turns, tokens, cost]: [&str; 5]| {
        format!("{parent:width$}  {jobs:>5}  {turns:>6}  {tokens:>7}  {cost:>9}")
    };
    let mut lines =
        vec![format!("{BOLD}{}{BOLD:#}", row(["PARENT", "JOBS", "TURNS", "TOKENS", "COST"]))];
    for (parent, ops::cost::Sum { jobs, usage }) in rows {
        let jobs = jobs.to_string();
        let turns = usage.turns.to_string();
        lines.push(row([&parent, &jobs, &turns, &tokens(usage.tokens()), &dollars(usage.cost)]));
    }
    lines.join("\n")
}

pub fn agents(agents: &[ops::agents::Entry]) -> String {
    let entry = |agent: &ops::agents::Entry| {
        let model = agent
            .model
            .as_ref()
            .or(agent.tier.as_ref())
            .map(|model| format!(", {model}"))
            .unwrap_or_default();
        let (traits, about) = match agent.error {
            Some(_) => ("broken".into(), "It cannot be used."),
            None => (format!("{}{model}", agent.access()), agent.description.as_str()),
        };
        let facts = one_line(&format!("{traits}; {}", agent.source.display()), 300);
        format!(
            "{BOLD}{}{BOLD:#}  {DIM}{facts}{DIM:#}\n  {}",
            one_line(&agent.name, 60),
            one_line(about, 300)
        )
    };
    agents.iter().map(entry).collect::<Vec<_>>().join("\n")
}

pub fn cleaned(ops::clean::Reply { expired, conversations, saved }: &ops::clean::Reply) -> String {
    let jobs = |number: usize| count(number, "job");
    let mut lines = vec![format!("Removed {}.", jobs(expired.removed.len()))];
    if expired.recent > 0 {
        lines.push(format!(
            "Kept {} that ended recently; --all removes those too.",
            jobs(expired.recent)
        ));
    }
    if expired.undelivered > 0 {
        lines.push(format!("Kept {} with an undelivered notice.", jobs(expired.undelivered)));
    }
    if expired.in_use > 0 {
        lines.push(format!("Kept {} that a live job has started.", jobs(expired.in_use)));
    }
    if expired.with_worktree > 0 {
        lines.push(format!(
            "Kept {} with a worktree; `pi-bg worktree discard` removes one.",
            jobs(expired.with_worktree)
        ));
    }
    for (hoard, noun, flag) in [
        (conversations, "old conversation", "--conversations"),
        (saved, "saved work item", "--saved"),
    ] {
        let what =
            format!("{} ({})", count(hoard.count, noun), ByteSize(hoard.bytes).display().si());
        let line = if hoard.removed {
            format!("Removed {what}.")
        } else {
            format!("Kept {what}; {flag} removes those.")
        };
        lines.extend((hoard.count > 0).then_some(line));
    }
    lines.join("\n")
}
