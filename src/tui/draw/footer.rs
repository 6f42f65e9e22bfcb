//! The last lines: how an action went, and then a question, a field, or the keys that apply now.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use tui_input::Input;
use unicode_width::UnicodeWidthChar;

use super::look::DIM;
use super::pieces::{padded, rule};
use crate::error::Error;
use crate::job::{Record, Status};
use crate::ops;
use crate::text::{clean, one_line};
use crate::tui::pager::wrap;
use crate::tui::state::{Prompt, State, View};
use crate::view::overview;

pub struct Footer {
    lines: Vec<Line<'static>>,
    width: usize,
    /// The cursor's column, on the last line.
    cursor: Option<usize>,
    /// Whether the last line is drawn in a rule, which separates it from the output.
    is_ruled: bool,
}

pub fn lay_out(state: &State, screen: Rect) -> Footer {
    let width = usize::from(screen.width).saturating_sub(2).max(1);
    let mut footer =
        Footer { lines: Vec::new(), width, cursor: None, is_ruled: state.prompt.is_none() };
    match (&state.message, &state.view) {
        (Some(Ok(words)), _) => footer.say(words, Style::new().green()),
        (Some(Err(error)), _) => footer.complain(error),
        (None, View::Help(_)) => state.unreadable.iter().for_each(|error| footer.complain(error)),
        (None, _) => {}
    }
    for action in &state.under_way {
        footer.say(&action.under_way(), Style::new().yellow());
    }
    footer.lines.truncate(usize::from(screen.height / 2));
    match &state.prompt {
        Some(Prompt::Confirm(_, question)) => {
            footer.say(&format!("{question} [y/N]"), Style::new().yellow().bold());
        }
        Some(Prompt::Filter(input)) => footer.field("filter", input),
        Some(Prompt::Steer { job, input, now }) => {
            let verb = if *now { "interrupt" } else { "steer" };
            footer.field(&format!("{verb} {}", job.slug()), input)
        }
        None => footer.hints(state),
    }
    footer
}

impl Footer {
    pub fn height(&self) -> u16 {
        self.lines.len() as u16
    }

    pub fn draw(mut self, frame: &mut Frame, area: Rect) {
        let whole = area;
        let area = padded(area);
        if self.is_ruled && !area.is_empty() {
            let last = Rect { y: whole.bottom() - 1, height: 1, ..whole };
            rule(frame, last, self.lines.pop().unwrap_or_default(), Line::default());
        }
        frame.render_widget(Text::from(self.lines), area);
        if !area.is_empty()
            && let Some(column) = self.cursor
        {
            frame.set_cursor_position((area.x + column as u16, area.bottom() - 1));
        }
    }

    fn say(&mut self, words: &str, style: Style) {
        let words = clean(words).replace('\t', " ");
        let rows = wrap(&words, self.width).into_iter();
        self.lines.extend(rows.map(|row| Line::styled(row.into_owned(), style)));
    }

    fn complain(&mut self, error: &Error) {
        self.say(&format!("error: {error}"), Style::new().red());
        if let Some(hint) = &error.hint {
            self.say(&format!("hint: {hint}"), DIM);
        }
    }

    fn field(&mut self, label: &str, input: &Input) {
        let mut line = Line::from(format!("{}: ", one_line(label, self.width / 2)).cyan().bold());
        let scroll = input.visual_scroll(self.width.saturating_sub(line.width() + 1));
        self.cursor = Some(line.width() + input.visual_cursor().saturating_sub(scroll));
        let mut column = 0;
        let shown = input.value().chars().skip_while(|c| {
            let is_hidden = column < scroll;
            column += c.width().unwrap_or(0);
            is_hidden
        });
        line.push_span(shown.collect::<String>());
        self.lines.push(line);
    }

    /// Shows as many key hints as fit. The keys for help and for leaving are always shown.
    fn hints(&mut self, state: &State) {
        let job = state.list.selected();
        let filter = format!("“{}”", one_line(state.list.filter(), 20));
        let (mut keys, last) = match state.view {
            View::Jobs => (job.map_or(Vec::new(), keys_for), [("?", "help"), ("q", "quit")]),
            View::Help(_) => (Vec::new(), [("↑↓", "scroll"), ("esc", "back")]),
            _ => (job.map_or(Vec::new(), keys_for), [("?", "help"), ("esc", "back")]),
        };
        match state.view {
            View::Jobs => {
                keys.splice(0..0, job.map(|_| ("enter", "open")));
                match state.list.filter() {
                    "" => keys.push(("/", "filter")),
                    _ => keys.insert(0, ("/", &filter)),
                }
            }
            View::Output => keys.insert(0, ("↑↓", "scroll")),
            View::Diff { since_steer, .. } => {
                keys.retain(|(key, _)| "sAMD".contains(key));
                keys.push(("c", if since_steer { "all changes" } else { "since steer" }));
            }
            View::Help(_) => {}
        }
        let line = |keys: &[(&str, &str)]| -> Line<'static> {
            let pair =
                |(key, what): &(&str, &str)| [format!(" {key}").bold(), format!(" {what} ").dim()];
            keys.iter().chain(&last).flat_map(pair).collect()
        };
        while line(&keys).width() > self.width && keys.pop().is_some() {}
        self.lines.push(line(&keys));
    }
}

fn keys_for(job: &Record) -> Vec<(&'static str, &'static str)> {
    let has_work = job.kept_worktree().is_some();
    let keys = [
        ("a", "attach", job.is_live()),
        ("s", "steer", ops::steer::check_open(job).is_ok()),
        ("x", "stop", job.is_live()),
        ("d", "diff", job.workspace.worktree.as_ref().is_some_and(|tree| !tree.removed)),
        ("A", "apply", has_work),
        ("M", "merge", has_work),
        ("D", "discard", has_work),
        ("r", "restart", true),
        ("t", "take over", job.status == Status::Running && !job.plan.kind.tasks().is_empty()),
        ("z", "dismiss", !job.is_live() && overview::concerns(job).next().is_some()),
    ];
    keys.into_iter().filter(|key| key.2).map(|(key, what, _)| (key, what)).collect()
}
