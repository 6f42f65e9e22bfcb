//! Fitting any text into a sentence or a row.

use std::fmt;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::lines::{MAX_LINE, clean};

/// Any text as one clean line of at most `width` columns.
pub fn one_line(text: &str, width: usize) -> String {
    let head = clean(&text[..text.floor_char_boundary(MAX_LINE)]);
    let line = head.split_whitespace().collect::<Vec<_>>().join(" ");
    // Characters of no width take no columns, so bytes need a bound of their own.
    let most_bytes = width.saturating_mul(4);
    if line.width() <= width && line.len() <= most_bytes {
        return line;
    }
    let mut used = 0;
    let fitting = line[..line.floor_char_boundary(most_bytes)].chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used < width
    });
    fitting.chain(['…']).collect()
}

/// `1 turn`, `2 turns`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// The first few of some items, on one line.
pub fn listed(items: &[impl fmt::Display]) -> String {
    let mut room = 800_usize;
    let fits = |name: &String| room.checked_sub(name.len() + 2).map(|left| room = left).is_some();
    let mut names: Vec<_> =
        items.iter().map(|item| one_line(&item.to_string(), 100)).take_while(fits).collect();
    if items.len() > names.len() {
        names.push(format!("and {} more", items.len() - names.len()));
    }
    names.join(", ")
}

/// Quotes a job's text, in a way that the text cannot close the quote.
pub fn quote(text: &str) -> String {
    format!("<output>\n{}\n</output>", defuse(text))
}

/// Makes text harmless beside or inside a quote, so that it can neither open nor close one.
pub fn defuse(text: &str) -> String {
    let mut pieces = text.split('<');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |all, piece| {
        let tag = piece.strip_prefix('/').unwrap_or(piece);
        let starts =
            |tag: &str| piece.get(..tag.len()).is_some_and(|s| s.eq_ignore_ascii_case(tag));
        if starts("/output") || starts("output>") { all + "<|" + tag } else { all + "<" + piece }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_counts_columns() {
        assert_eq!(one_line("a\n  b\x1b[31m", 9), "a b");
        assert_eq!(one_line("字字字字", 6), "字字…");
    }
}
