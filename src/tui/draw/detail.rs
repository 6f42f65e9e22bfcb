//! The selected job: some facts, and below them its output.

use std::path::Path;

use bytesize::ByteSize;
use chrono::{DateTime, Local};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};

use super::look::{self, joined};
use super::pieces::{self, padded, rule};
use crate::job::usage::{dollars, tokens};
use crate::job::{Record, report};
use crate::sys;
use crate::text::{count, listed, one_line};
use crate::tui::pager::wrap;
use crate::tui::state::State;
use crate::view::overview::{self, Jobs};

const LABEL: usize = "worktree ".len();
const GAUGE: usize = 10;
/// From this height on, there is room to wrap long facts.
const TALL: u16 = 21;

pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    let Some(job) = state.list.selected() else { return };
    let title = Line::from(vec![
        format!(" {} ", job.name.slug()).bold(),
        Span::styled(format!("{} ", job.state()), look::of_job(job).1),
        format!("{} ", look::time(job)).into(),
    ]);
    let area = rule(frame, area, title, format!(" {} ", job.name).dim().into());

    let width = usize::from(padded(area).width).saturating_sub(LABEL);
    let mut facts = facts(&state.list.jobs, job, width, if area.height < TALL { 1 } else { 3 });
    facts.truncate(usize::from(area.height / 2));
    let [above, below] = Layout::vertical([Length(facts.len() as u16), Fill(1)]).areas(area);
    frame.render_widget(Text::from(facts), padded(above));

    let title = match job.output_bytes {
        0 if job.is_live() => " no output yet ".into(),
        0 => " no output ".into(),
        bytes => format!(" output · {} ", ByteSize(bytes).display().si()),
    };
    let style =
        if job.plan.kind.tasks().is_empty() { look::of_output } else { look::of_transcript };
    let below = rule(frame, below, title.dim().into(), Line::default());
    pieces::text(frame, below, state.output(), style);
}

/// The most useful facts come first, since a short screen drops the last ones. A long fact takes up
/// to `rows` rows.
fn facts(jobs: &Jobs, job: &Record, width: usize, rows: usize) -> Vec<Line<'static>> {
    let wrapped = |text: &str, style: Style| -> Vec<Line> {
        let text = one_line(text, width * (rows + 1));
        let mut pieces = wrap(&text, width.max(1));
        let rest = pieces.split_off(pieces.len().min(rows) - 1).join(" ");
        pieces.push(one_line(&rest, width).into());
        pieces.into_iter().map(|piece| Span::styled(piece.into_owned(), style).into()).collect()
    };
    let plain = |text: &str| wrapped(text, Style::new());
    let notes = report::remarks(job);
    // The last are about its files, which have a line of their own here.
    let notes = &notes[..notes.len() - if job.is_live() { 0 } else { report::files(job).len() }];
    let work = Some(job.plan.work()).filter(|work| !work.is_empty());
    let mut facts = vec![
        (
            "waiting",
            overview::wait(jobs, job).map(|wait| wrapped(&wait.to_string(), Style::new().yellow())),
        ),
        ("asks", question(job).map(|text| wrapped(text, Style::new().yellow()))),
        ("call", report::tool_call(job, sys::now()).map(|call| plain(&call))),
        ("reason", job.error.as_deref().map(|why| wrapped(why, look::of(job.status).1))),
        (job.plan.kind.work().label("command", "task"), work.map(plain)),
        ("at", job.position().map(|at| plain(&at))),
        ("agent", agent(job).map(|names| plain(&names))),
        (if job.model().is_some() { "model" } else { "used" }, usage(job, width).map(|l| vec![l])),
        ("context", context(job).map(|line| vec![look::clipped(line, width)])),
        ("worktree", worktree(job).map(|words| plain(&words))),
    ];
    facts.extend(notes.iter().map(|note| ("note", Some(plain(note)))));
    facts.push(("started", Some(plain(&origin(jobs, job)))));
    let mut lines = Vec::new();
    for (mut label, value) in facts {
        for mut line in value.unwrap_or_default() {
            line.spans.insert(0, format!("{:LABEL$}", std::mem::take(&mut label)).dim());
            lines.push(line);
        }
    }
    lines
}

fn question(job: &Record) -> Option<&str> {
    let open = job.progress.attention.as_ref().filter(|it| it.reason.awaits_answer())?;
    Some(&open.text)
}

/// Its agent file and its backend, as far as it has them.
fn agent(job: &Record) -> Option<String> {
    let profile = &job.plan.kind.agent()?.task.profile;
    [&profile.agent, &profile.backend].into_iter().flatten().cloned().reduce(|a, b| a + " on " + &b)
}

fn usage(job: &Record, width: usize) -> Option<Line<'static>> {
    let mut pieces = Vec::from_iter(job.model().map(|model| one_line(model, width / 2)));
    if let Some(usage) = job.progress.usage {
        pieces.extend([
            dollars(usage.cost),
            count(usage.turns, "turn"),
            count(usage.tools, "tool"),
            format!("{} tokens", tokens(usage.tokens())),
        ]);
    }
    (!pieces.is_empty()).then(|| joined(pieces.into_iter().map(Span::from), width))
}

fn context(job: &Record) -> Option<Line<'static>> {
    let used = job.progress.context_tokens?;
    let Some(window) = job.progress.context_window.filter(|&window| window > 0) else {
        return Some(format!("{} tokens", tokens(used)).into());
    };
    let percent = (used.saturating_mul(100) / window).min(100) as usize;
    let full = (percent * GAUGE).div_ceil(100);
    let style = match percent {
        ..70 => Style::new().green(),
        70..90 => Style::new().yellow(),
        _ => Style::new().red(),
    };
    Some(Line::from(vec![
        Span::styled("█".repeat(full), style),
        "░".repeat(GAUGE - full).dim(),
        format!(" {percent}%").into(),
        format!(" · {} of {}", tokens(used), tokens(window)).into(),
    ]))
}

fn worktree(job: &Record) -> Option<String> {
    let tree = job.workspace.worktree.as_ref()?;
    let changes = job.progress.changes.as_deref().filter(|changes| !changes.is_empty());
    Some(match (tree.removed, &tree.saved, changes) {
        (true, Some(saved), _) => format!("discarded; the work is in {saved}"),
        (true, None, _) => "removed, with no changes".into(),
        (false, _, Some(changes)) => format!("{} · {}", tree.branch, listed(changes)),
        (false, _, None) => tree.branch.clone(),
    })
}

/// When, where and for whom.
fn origin(jobs: &Jobs, job: &Record) -> String {
    let at = DateTime::from_timestamp_millis(job.started_at).unwrap_or_default();
    let at = at.with_timezone(&Local);
    let is_today = at.date_naive() == Local::now().date_naive();
    let at = at.format(if is_today { "%T" } else { "%F %R" });
    let by = match (overview::owner(jobs, job), &job.parent) {
        (Some(owner), _) => format!(" by {}", owner.name.slug()),
        (None, Some(parent)) => format!(" for {parent}"),
        (None, None) => String::new(),
    };
    format!("{at} in {}{by}", from_home(&job.plan.dir.clone()))
}

fn from_home(path: &Path) -> String {
    let below = sys::env("HOME").and_then(|home| path.strip_prefix(home).ok());
    below.map_or_else(|| path.display().to_string(), |below| format!("~/{}", below.display()))
}
