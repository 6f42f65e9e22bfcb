//! Drawing: where each piece goes. Text from a job is cleaned before it gets into a cell.

mod detail;
mod footer;
mod look;
mod pieces;
mod rows;

use look::{DIM, joined};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, Borders};

use self::pieces::{padded, rule, text};
use super::pager::Pager;
use super::state::{State, View};
use crate::job::Status;
use crate::job::usage::{dollars, tokens};
use crate::sys;
use crate::text::one_line;
use crate::view::overview;
use crate::view::overview::Concern;

/// From this width on, the list and the job are side by side.
const WIDE: u16 = 120;

pub fn all(frame: &mut Frame, state: &mut State) {
    let footer = footer::lay_out(state, frame.area());
    let heights = [Length(1), Fill(1), Length(footer.height())];
    let [top, body, bottom] = Layout::vertical(heights).areas(frame.area());
    totals(frame, padded(top), state);
    let slug = state.list.selected().map_or("", |job| job.name.slug()).to_owned();
    match &mut state.view {
        View::Jobs if state.list.rows.is_empty() => nothing(frame, body, state),
        View::Jobs => jobs(frame, body, state),
        View::Output => detail::draw(frame, body, state),
        View::Diff { pager, since_steer } => {
            let since = if *since_steer { " since the last steer" } else { "" };
            page(frame, body, &format!("diff of {slug}{since}"), pager, look::of_diff)
        }
        View::Help(pager) => page(frame, body, "keys", pager, look::of_help),
    }
    footer.draw(frame, bottom);
    if sys::env("NO_COLOR").is_some() {
        for cell in &mut frame.buffer_mut().content {
            cell.set_fg(Color::Reset).set_bg(Color::Reset);
        }
    }
}

fn jobs(frame: &mut Frame, area: Rect, state: &mut State) {
    let [list, job] = if area.width >= WIDE {
        let width = (area.width / 20 * 9).clamp(56, 90);
        let [list, gap, job] = Layout::horizontal([Length(width), Length(1), Fill(1)]).areas(area);
        frame.render_widget(Block::new().borders(Borders::LEFT).border_style(DIM), gap);
        frame.render_widget(Span::styled("┬", DIM), gap);
        [rule(frame, list, " jobs ".bold().into(), Line::default()), job]
    } else {
        let most = (area.height / 2).saturating_sub(1).max(1);
        let height = state.list.rows.len().min(most.into()) as u16;
        Layout::vertical([Length(height), Fill(1)]).areas(area)
    };
    rows::draw(frame, list, state);
    detail::draw(frame, job, state);
}

fn totals(frame: &mut Frame, area: Rect, state: &State) {
    use Status::*;
    let jobs = &state.list.jobs;
    let counts = [Running, Queued, Failed, Timeout, Lost, Partial, Done, Killed, Skipped]
        .map(|status| (overview::count(jobs, status), status))
        .into_iter()
        .filter(|&(number, _)| number > 0)
        .map(|(number, status)| Span::styled(format!("{number} {status}"), look::of(status).1));
    let unreadable = Some(state.unreadable.len()).filter(|&number| number > 0);
    let unreadable = unreadable.map(|number| format!("{number} unreadable").red());
    let concerns =
        [Concern::Question, Concern::Paused, Concern::ToLand, Concern::ToRecover].map(|concern| {
            let number = jobs
                .values()
                .filter(|job| overview::concerns(job).any(|own| own == concern))
                .count();
            (number > 0).then(|| format!("{number} {}", concern.words()).yellow())
        });
    let mut left = joined(
        counts
            .chain(concerns.into_iter().flatten())
            .chain(unreadable)
            .chain(state.has_older.then(|| "older ones below".dim())),
        usize::MAX,
    );
    left.spans.insert(0, "pi-bg  ".bold());

    let mut right = Line::default();
    if let Some(usage) = overview::usage(jobs) {
        let used = format!("{} tokens · ", tokens(usage.tokens()));
        right.push_span(dollars(usage.cost).bold());
        if left.width() + used.len() + right.width() < area.width.into() {
            right.spans.insert(0, used.dim());
        }
        right.spans.insert(0, " ".into());
    }
    let [counted, _] = Layout::horizontal([Fill(1), Length(right.width() as u16)]).areas(area);
    frame.render_widget(look::clipped(left, counted.width.into()), counted);
    frame.render_widget(right.right_aligned(), area);
}

fn nothing(frame: &mut Frame, area: Rect, state: &State) {
    let lines = match state.list.filter() {
        _ if !state.has_loaded => ["Looking for jobs…".into(), String::new()],
        "" => ["No jobs yet.".into(), "bg_bash 'make test' starts one.".into()],
        filter => [format!("No job matches “{}”.", one_line(filter, 40)), "Esc shows all.".into()],
    };
    let [first, second] = lines;
    let text = Text::from(vec![first.into(), second.dim().into()]).centered();
    frame.render_widget(text, area.centered_vertically(Length(2)));
}

fn page(frame: &mut Frame, area: Rect, title: &str, pager: &mut Pager, style: fn(&str) -> Style) {
    let inner = rule(frame, area, format!(" {title} ").bold().into(), Line::default());
    text(frame, inner, pager, style);
}
