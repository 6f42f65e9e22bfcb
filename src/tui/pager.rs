//! Clean text, wrapped to a window that scrolls over it.

use std::borrow::Cow;

use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

const TAB: usize = 8;

/// A move through a list or a text.
#[derive(Clone, Copy)]
pub enum Movement {
    Rows(isize),
    Pages(isize),
    First,
    Last,
}

impl Movement {
    pub fn goes_back(self) -> bool {
        matches!(self, Self::Rows(..0) | Self::Pages(..0) | Self::First)
    }

    pub fn from(self, at: usize, page: usize, last: usize) -> usize {
        let page = page.saturating_sub(1).max(1).cast_signed();
        match self {
            Self::Rows(rows) => at.saturating_add_signed(rows).min(last),
            Self::Pages(pages) => at.saturating_add_signed(pages * page).min(last),
            Self::First => 0,
            Self::Last => last,
        }
    }
}

#[derive(Default)]
pub struct Pager {
    lines: Vec<String>,
    /// Each with the number of the line that it is a piece of.
    rows: Vec<(usize, String)>,
    /// `None` keeps the window at the end.
    top: Option<usize>,
    width: usize,
    height: usize,
}

impl Pager {
    pub fn at_start(text: &str) -> Self {
        let mut pager = Self { top: Some(0), ..Self::default() };
        pager.set(text);
        pager
    }

    pub fn set(&mut self, text: &str) {
        self.lines = text.lines().map(expand_tabs).collect();
        self.lay_out();
    }

    /// A new width keeps the same line at the top.
    pub fn fit(&mut self, width: usize, height: usize) {
        self.height = height;
        if std::mem::replace(&mut self.width, width) != width {
            let line = self.top.and_then(|top| self.rows.get(top)).map_or(0, |row| row.0);
            self.lay_out();
            self.top = self.top.map(|_| self.rows.partition_point(|row| row.0 < line));
        }
    }

    fn lay_out(&mut self) {
        self.rows.clear();
        if self.width == 0 {
            return;
        }
        for (number, line) in self.lines.iter().enumerate() {
            let pieces = wrap(line, self.width).into_iter();
            self.rows.extend(pieces.map(|piece| (number, piece.into_owned())));
        }
    }

    pub fn scroll(&mut self, step: Movement) {
        let top = step.from(self.top(), self.height, self.last_top());
        self.top = (top < self.last_top()).then_some(top);
    }

    pub fn follows(&self) -> bool {
        self.top.is_none()
    }

    fn last_top(&self) -> usize {
        self.rows.len().saturating_sub(self.height)
    }

    fn top(&self) -> usize {
        self.top.unwrap_or(usize::MAX).min(self.last_top())
    }

    pub fn rows_below(&self) -> usize {
        self.last_top() - self.top()
    }

    /// The rows in the window, each after the whole line that it is from.
    pub fn window(&self) -> impl Iterator<Item = (&str, &str)> {
        let rows = self.rows.iter().skip(self.top()).take(self.height);
        rows.map(|(number, piece)| (self.lines[*number].as_str(), piece.as_str()))
    }
}

/// Not at hyphens, so that names and paths can be copied whole.
pub fn wrap(text: &str, width: usize) -> Vec<Cow<'_, str>> {
    textwrap::wrap(text, Options::new(width).word_splitter(WordSplitter::NoHyphenation))
}

fn expand_tabs(line: &str) -> String {
    let mut expanded = String::new();
    let mut column = 0;
    for cell in line.split_inclusive('\t') {
        let text = cell.trim_end_matches('\t');
        column += text.width();
        let gap = if text.len() < cell.len() { TAB - column % TAB } else { 0 };
        expanded.extend([text, &" ".repeat(gap)]);
        column += gap;
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(pager: &Pager) -> Vec<&str> {
        pager.window().map(|(_, row)| row).collect()
    }

    #[test]
    fn text_is_wrapped_by_columns_and_a_new_width_keeps_the_place() {
        let mut pager = Pager::at_start("日本語のテキスト\n語\tb\nc\nd\ne");
        pager.fit(9, 3);
        assert_eq!(window(&pager), ["日本語の", "テキスト", "語      b"]);
        pager.scroll(Movement::Rows(2));
        pager.fit(40, 3);
        assert_eq!((window(&pager), pager.rows_below()), (vec!["語      b", "c", "d"], 1));
    }
}
