//! The frames and the text area that several parts of the screen use.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};

use crate::text::count;
use crate::tui::pager::Pager;

/// Draws a pager's window, and on the rule above it how much more there is.
pub fn text(frame: &mut Frame, area: Rect, pager: &mut Pager, style: fn(&str) -> Style) {
    let area = padded(area);
    pager.fit(area.width.into(), area.height.into());
    let rows = pager.window().map(|(line, row)| Line::styled(row, style(line)));
    frame.render_widget(rows.collect::<Text>(), area);
    if pager.rows_below() > 0 && !area.is_empty() {
        let more = format!(" ↓ {} ", count(pager.rows_below(), "more line")).yellow();
        let above = Rect { y: area.y.saturating_sub(1), height: 1, ..area };
        frame.render_widget(Line::from(more.not_dim()).right_aligned(), above);
    }
}

/// Draws a line with a title at each end across the top of the area, and returns the rest.
pub fn rule<'a>(frame: &mut Frame, area: Rect, mut left: Line<'a>, mut right: Line<'a>) -> Rect {
    let [top, rest] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    let width = usize::from(area.width);
    if left.width() + right.width() + 3 > width {
        right = Line::default();
    }
    let gap = width.saturating_sub(left.width() + right.width() + 2);
    left.spans.insert(0, "─".dim());
    left.extend(["─".repeat(gap).dim()].into_iter().chain(right).chain(["─".dim()]));
    frame.render_widget(left, top);
    rest
}

pub fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}
