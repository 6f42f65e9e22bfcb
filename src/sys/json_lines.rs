//! Reading another program's stream of JSON values, one a line, in bounded memory.
//!
//! tokio-util's line codecs do not fit. They buffer a whole line before it can be skipped, and a
//! `FramedRead` ends its stream at a line that is too long.

use std::io;

use fancy_regex::{Captures, Regex};
use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// The most that one of an agent's events may hold.
pub const MAX_LINE: u64 = 32 << 20;

/// Enough of a line to tell what kind it is.
const PEEK: u64 = 64;

pub enum Line {
    Json(Value),
    /// Something else, such as a stray `console.log`.
    Text(Vec<u8>),
    TooLong,
}

/// Returns the next line that starts with none of `unwanted`. Unwanted lines are skipped without
/// being buffered.
pub async fn next(
    stream: &mut (impl AsyncBufRead + Unpin),
    unwanted: &[&str],
) -> io::Result<Option<Line>> {
    loop {
        let mut line = Vec::new();
        if stream.take(PEEK).read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
        let is_wanted = !unwanted.iter().any(|start| line.starts_with(start.as_bytes()));
        if is_wanted && !line.ends_with(b"\n") {
            stream.take(MAX_LINE).read_until(b'\n', &mut line).await?;
        }
        let is_whole = line.ends_with(b"\n") || skip_line(stream).await? == 0;
        match (is_wanted, is_whole) {
            (false, _) => {}
            (true, true) => return Ok(Some(parse(&line).map_or(Line::Text(line), Line::Json))),
            (true, false) => return Ok(Some(Line::TooLong)),
        }
    }
}

async fn skip_line(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<usize> {
    let mut skipped = 0;
    let mut piece = Vec::new();
    while !piece.ends_with(b"\n") {
        piece.clear();
        match stream.take(1 << 16).read_until(b'\n', &mut piece).await? {
            0 => break,
            count => skipped += count,
        }
    }
    Ok(skipped)
}

/// One object. JavaScript writes half of a split emoji as an escape that no Rust string can hold.
pub fn parse(line: &[u8]) -> Option<Value> {
    let fixed = || {
        memchr::memmem::find(line, b"\\ud")?;
        let halves = Regex::new(r"\\\\|\\ud[89a-f][0-9a-f]{2}").expect("the pattern is valid");
        let fix = |found: &Captures<str>| if &found[0] == r"\\" { r"\\" } else { "\u{fffd}" };
        serde_json::from_str(&halves.replace_all(&String::from_utf8_lossy(line), fix)).ok()
    };
    serde_json::from_slice(line).ok().or_else(fixed).filter(Value::is_object)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn every_kind_of_line_leaves_the_next_one_whole() {
        let huge = "x".repeat(MAX_LINE as usize + 100);
        let text = format!(
            "{{\"skip\":\"{huge}\"}}\n{huge}\nhello\n{{\"a\":\"\\\\ud83d \\ud83d\u{2028}\"}}"
        );
        let mut stream = text.as_bytes();
        let mut next = async || next(&mut stream, &["{\"skip\""]).await.unwrap();
        assert!(matches!(next().await, Some(Line::TooLong)));
        assert!(matches!(next().await, Some(Line::Text(text)) if text == b"hello\n"));
        assert!(
            matches!(next().await, Some(Line::Json(json)) if json["a"] == "\\ud83d \u{fffd}\u{2028}")
        );
        assert!(next().await.is_none());
    }

    proptest::proptest! {
        #[test]
        fn a_stream_reads_the_same_in_pieces_of_any_size(
            lines in proptest::collection::vec(r#"(\{"skip":|\{"a":)?"[a-z字]{0,70}"\}?"#, 0..9),
            size in 1..100usize,
        ) {
            let text = lines.join("\n");
            let mut stream = tokio::io::BufReader::with_capacity(size, text.as_bytes());
            let mut next = || next(&mut stream, &["{\"skip\""]).now_or_never().unwrap().unwrap();
            for line in lines.iter().filter(|line| !line.starts_with("{\"skip\"")) {
                match next().unwrap() {
                    Line::Json(json) => assert_eq!(json.to_string(), *line),
                    Line::Text(text) => assert_eq!(text.trim_ascii_end(), line.as_bytes()),
                    Line::TooLong => panic!("{line} is short"),
                }
            }
            assert!(next().is_none());
        }
    }
}
