//! Colours, marks and words that the pieces share. No meaning rests on colour alone.

use std::time::Duration;

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::job::{Record, Status};
use crate::sys;
use crate::text::duration;

pub const DIM: Style = Style::new().dim();
const SEPARATOR: &str = " · ";

pub fn of(status: Status) -> (&'static str, Style) {
    let plain = Style::new();
    match status {
        Status::Running => ("●", plain.cyan()),
        Status::Queued => ("○", plain),
        Status::Done => ("✓", plain.green()),
        Status::Failed | Status::Timeout | Status::Lost => ("✗", plain.red()),
        Status::Partial => ("◐", plain.yellow()),
        Status::Killed => ("■", plain.yellow()),
        Status::Skipped => ("-", DIM),
    }
}

pub fn of_job(job: &Record) -> (&'static str, Style) {
    job.progress.condition.map_or(of(job.status), |_| ("!", Style::new().yellow()))
}

pub fn of_diff(line: &str) -> Style {
    let starts = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    match line.chars().next() {
        _ if starts(&["diff "]) => Style::new().bold(),
        _ if starts(&["--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null"]) => DIM,
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        Some('@') => Style::new().cyan(),
        Some(' ') => Style::new(),
        _ => DIM,
    }
}

pub fn of_help(line: &str) -> Style {
    if line.starts_with(' ') { Style::new() } else { Style::new().bold() }
}

pub fn of_output(line: &str) -> Style {
    if line.starts_with("[pi-bg] ") { DIM } else { Style::new() }
}

/// Styles a transcript's line by its mark, since the log has no colours.
pub fn of_transcript(line: &str) -> Style {
    match line.trim_start().chars().next() {
        Some('●') => Style::new().cyan(),
        Some('»') => Style::new().yellow(),
        Some('✗') => Style::new().red(),
        Some('│') => DIM,
        _ => of_output(line),
    }
}

/// The clock ticks once a second, so a live job shows no tenths.
pub fn time(job: &Record) -> String {
    let elapsed = job.elapsed(sys::now());
    duration::show(if job.is_live() { Duration::from_secs(elapsed.as_secs()) } else { elapsed })
}

/// As many of the pieces as fit, and at least the first.
pub fn joined<'a>(pieces: impl IntoIterator<Item = Span<'a>>, width: usize) -> Line<'a> {
    let mut line = Line::default();
    for piece in pieces {
        if !line.spans.is_empty() {
            if line.width() + SEPARATOR.chars().count() + piece.width() > width {
                break;
            }
            line.push_span(SEPARATOR.dim());
        }
        line.push_span(piece);
    }
    line
}

/// Drops the spans that do not fit, so that no number is cut in half.
pub fn clipped(mut line: Line, width: usize) -> Line {
    if line.width() > width {
        while line.width() >= width && line.spans.pop().is_some() {}
        line.spans.pop_if(|span| span.content == SEPARATOR);
        line.push_span("…".dim());
    }
    line
}
