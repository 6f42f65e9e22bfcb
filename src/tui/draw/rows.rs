//! The list: a row for each job, with what matters most for its kind.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Scrollbar, ScrollbarOrientation, ScrollbarState};

use super::look::{self, DIM};
use crate::job::text::{count, one_line};
use crate::job::usage::dollars;
use crate::job::{Kind, Name, Status, overview, verdict};
use crate::tui::list::Row;
use crate::tui::state::State;

const STATE: usize = "retrying".len();
const TIME: usize = "59m59s".len();
/// The pointer, the mark, the state, the time, and the gaps between them.
const FIXED: usize = 4 + 2 + STATE + 1 + TIME + 2;
const LEAST_GIST: usize = 8;

pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    // The last column is the scroll bar's.
    let (width, height) = (usize::from(area.width).saturating_sub(1), usize::from(area.height));
    let (top, selected) = state.list.fit(height);
    let total = state.list.rows.len();
    let longest = state.list.rows.iter().map(|row| row.depth * 2 + label(row).len()).max();
    let names = longest.unwrap_or(0).min(width.saturating_sub(FIXED).min(width / 3).max(8));
    let room = width.saturating_sub(FIXED + names);

    let mut text = Text::default();
    for at in (top..total).take(height) {
        let name = state.list.rows[at].job.clone();
        let gist = if room < LEAST_GIST { String::new() } else { gist(state, &name) };
        let (row, job) = (&state.list.rows[at], &state.list.jobs[&name]);
        let (mark, style) = look::of_job(job);
        let names = names.saturating_sub(row.depth * 2).max(1);
        let mut line = Line::from(vec![
            Span::from(if at == selected { "› " } else { "  " }),
            Span::styled(branch(&state.list.rows, at), DIM),
            Span::styled(mark, style),
            format!(" {:names$}  ", one_line(&label(row), names)).into(),
            Span::styled(format!("{:STATE$} ", job.state()), style),
            format!("{:>TIME$}  ", look::time(job)).into(),
            one_line(&gist, room).dim(),
        ]);
        if at == selected {
            line.push_span(" ".repeat(width.saturating_sub(line.width())));
            line.spans.iter_mut().for_each(|span| span.style = Style::new().reversed());
        }
        text.push_line(line);
    }
    frame.render_widget(text, Rect { width: width as u16, ..area });
    if total > height && !area.is_empty() {
        let bar = Scrollbar::new(ScrollbarOrientation::VerticalRight).thumb_symbol("▐");
        let bar = bar.begin_symbol(None).end_symbol(None).track_symbol(None).thumb_style(DIM);
        let mut place = ScrollbarState::new(total - height + 1).position(top);
        frame.render_stateful_widget(bar, area, &mut place);
    }
}

fn label(row: &Row) -> String {
    match row.folded {
        0 => row.label.clone(),
        parts => format!("{} +{parts}", row.label),
    }
}

/// The lines that tie a row to the job above it.
fn branch(rows: &[Row], at: usize) -> String {
    let piece = |depth| {
        let next = rows[at + 1..].iter().find(|row| row.depth <= depth);
        match (depth == rows[at].depth, next.is_some_and(|row| row.depth == depth)) {
            (true, true) => "├ ",
            (true, false) => "└ ",
            (false, true) => "│ ",
            (false, false) => "  ",
        }
    };
    (1..=rows[at].depth).map(piece).collect()
}

fn gist(state: &mut State, name: &Name) -> String {
    let last_line = Some(state.last_line(name)).filter(|line| !line.is_empty());
    let (jobs, job) = (&state.list.jobs, &state.list.jobs[name]);
    let progress = &job.progress;
    let members = progress.members.iter().filter_map(|member| jobs.get(member.job.as_ref()?));
    let kept = members.chain([job]).filter(|job| overview::has_kept_work(job));
    let changes =
        kept.filter_map(|job| Some(job.progress.changes.as_ref()?.len())).reduce(|a, b| a + b);
    let cost = progress.usage.map(|usage| match job.plan.kind {
        Kind::Pi => format!("{} · {}", dollars(usage.cost), count(usage.turns, "turn")),
        _ => dollars(usage.cost),
    });
    let result = progress.result.as_deref().and_then(|result| result.trim().lines().next());
    let is_whole_group = job.plan.kind == Kind::Group && job.status == Status::Done;
    let news = look::wait(jobs, job)
        .or_else(|| verdict::position(job).filter(|_| job.is_live() || is_whole_group))
        .or_else(|| progress.last_tool.clone().filter(|_| job.is_live()))
        .or_else(|| look::reason(job).or(result).map(|text| one_line(text, 200)))
        .or(last_line)
        .unwrap_or_else(|| one_line(job.plan.work(), 200));
    let to_land = changes.map(|changes| format!("± {}", count(changes, "file")));
    [to_land, cost, Some(news)].into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
