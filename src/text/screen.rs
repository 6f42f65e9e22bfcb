//! Output that moves the cursor, as a terminal would have shown it.

use std::sync::LazyLock;

use avt::Terminal;
use fancy_regex::Regex;

use super::lines::is_control;
use super::signs;

/// A job's pane has this size until someone attaches to it.
const COLUMNS: usize = 120;
const ROWS: usize = 40;

/// Whether the output redraws more than its present line.
pub fn moves_cursor(raw: &[u8]) -> bool {
    memchr::memchr_iter(0x1b, raw).any(|at| match &raw[at + 1..] {
        [b'c' | b'8' | b'M', ..] => true,
        [b'[', rest @ ..] => {
            let action = rest.iter().find(|byte| !byte.is_ascii_digit() && **byte != b';');
            action.is_some_and(|action| b"AFHJdfu".contains(action))
        }
        _ => false,
    })
}

/// The lines of each screen, as it was just before it was cleared. Of several in a row that differ
/// only in their numbers, such as a clock's but no error's, only the last.
pub fn render(raw: &[u8]) -> Vec<String> {
    // A reset, an erased screen, going home to erase what is below, and the alternate screen.
    static CLEAR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"\x1bc|\x1b\[[23]J|\x1b\[(?:[01]?;[01]?)?[Hf]\x1b\[0?J|\x1b\[\?(?:1049|1047|47)[hl]",
        )
        .expect("the pattern is valid")
    });
    let wording = |lines: &[String]| {
        let words = |line: &String| {
            if signs::is_error(line) {
                line.clone()
            } else {
                line.replace(|c: char| c.is_ascii_digit(), "")
            }
        };
        lines.iter().map(words).collect::<String>()
    };
    let text = String::from_utf8_lossy(raw);
    let mut screens = Vec::<Vec<String>>::new();
    for screen in CLEAR.split(&text).flatten().filter(|text| !text.is_empty()).map(lines_of) {
        if !screen.is_empty() {
            screens.pop_if(|last| wording(last) == wording(&screen));
            screens.push(screen);
        }
    }
    screens.concat()
}

fn lines_of(text: &str) -> Vec<String> {
    let mut terminal =
        Terminal::with_scrollback(COLUMNS, ROWS, None).expect("the size is not zero");
    // The log has the bare newlines that the program wrote.
    terminal.feed(["\x1b[20h", text]);
    let mut lines: Vec<_> = terminal
        .screen()
        .text()
        .iter()
        .map(|line| line.trim_end().replace(is_control, ""))
        .collect();
    lines.truncate(lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(raw: &str) -> String {
        assert!(moves_cursor(raw.as_bytes()));
        render(raw.as_bytes()).join("|")
    }

    #[test]
    fn a_redrawn_frame_shows_once() {
        assert_eq!(
            shown("start\na 10%\nb 10%\n\x1b[2Aa 99%\nb done\x1b[K\n"),
            "start|a 99%|b done"
        );
        assert_eq!(shown("\x1b[H\x1b[2Jup 9s\n\x1b[H\x1b[2Jup 10s\n"), "up 10s");
    }

    #[test]
    fn what_a_cleared_screen_held_is_kept() {
        assert_eq!(
            shown("a.c:1:1: error\n\x1b[2J\x1b[Ha.c:7:1: error"),
            "a.c:1:1: error|a.c:7:1: error"
        );
        let vite = format!("error: boom\n{}\x1b[1;1H\x1b[0Jready\n", "\n".repeat(38));
        assert_eq!(shown(&vite), "error: boom|ready");
        assert_eq!(shown("before\n\x1b[?1049h\x1b[Hmenu\x1b[?1049lafter"), "before|menu|after");
    }

    #[test]
    fn a_long_line_stays_one_line() {
        let long = "word ".repeat(100) + "end";
        assert_eq!(shown(&format!("\x1b[H{long}")), long);
    }
}
