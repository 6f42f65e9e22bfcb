//! The list: a row for each job, with what matters most for its kind.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Scrollbar, ScrollbarOrientation, ScrollbarState};
use unicode_width::UnicodeWidthStr;

use super::look::{self, DIM};
use crate::job::Name;
use crate::text::one_line;
use crate::tui::list::Row;
use crate::tui::state::State;
use crate::view::summary::Summary;

const STATE: usize = "retrying".len();
const TIME: usize = "59m59s".len();
/// The pointer, the mark, the state, the time, and the gaps between them.
const FIXED: usize = 4 + 2 + STATE + 1 + TIME + 2;
const MIN_GIST: usize = 8;

pub fn draw(frame: &mut Frame, area: Rect, state: &mut State) {
    // The last column is the scroll bar's.
    let width = usize::from(area.width).saturating_sub(1);
    let height = usize::from(area.height);
    let (top, selected) = state.list.fit(height);
    let total = state.list.rows.len();
    let longest = state.list.rows.iter().map(|row| row.depth * 2 + label(row).width()).max();
    let names = longest.unwrap_or(0).min(width.saturating_sub(FIXED).min(width / 3).max(8));
    let room = width.saturating_sub(FIXED + names);

    let mut text = Text::default();
    for at in (top..total).take(height) {
        let name = state.list.rows[at].job.clone();
        let gist = if room < MIN_GIST { String::new() } else { gist(state, &name) };
        let row = &state.list.rows[at];
        let job = &state.list.jobs[&name];
        let (mark, style) = look::of_job(job);
        let names = names.saturating_sub(row.depth * 2).max(1);
        let shown = one_line(&label(row), names);
        let mut line = Line::from(vec![
            Span::from(if at == selected { "› " } else { "  " }),
            Span::styled(branch(&state.list.rows, at), DIM),
            Span::styled(mark, style),
            format!(" {shown}{}  ", " ".repeat(names.saturating_sub(shown.width()))).into(),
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
    let last_line = state.last_line(name);
    Summary::new(&state.list.jobs[name], &state.list.jobs, || last_line).for_dashboard()
}
