//! Recognises kinds of output lines, such as errors and prompts.

use std::sync::LazyLock;

use fancy_regex::Regex;

/// Whether a compiler, a linter or a test runner reports one fault in this line.
pub fn is_complaint(line: &str) -> bool {
    // `FAULT` backtracks, and sees every line. This plain search rules out most.
    static LIKELY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)error|exception|fail|panic|:\d+:\d+:").expect("the pattern is valid")
    });
    static FAULT: LazyLock<Regex> = LazyLock::new(|| {
        let named = r"(error|exception|\bfail|\bpanic)\b[^:]{0,10}:|\bpanicked\b";
        // An incremental build does not repeat its warnings.
        let placed = r"^\S+:\d+:\d+:(?! warning:| note:)|^\s+\d+:\d+\s+error\b";
        Regex::new(&format!("(?i){named}|{placed}")).expect("the pattern is valid")
    });
    [&LIKELY, &FAULT].iter().all(|pattern| pattern.is_match(line).unwrap_or(false))
}

/// A complaint, or the heading of a failure's details.
pub fn is_error(line: &str) -> bool {
    const HEADINGS: [&str; 8] =
        ["FAIL", "Traceback (", "E   ", "not ok ", "npm ERR!", "npm error", "fatal:", "ERROR"];
    let line = line.trim_start().trim_start_matches('[');
    HEADINGS.iter().any(|heading| line.starts_with(heading)) || is_complaint(line)
}

/// A line in a list of results that says no more than that something failed.
pub fn is_verdict(line: &str) -> bool {
    line.ends_with("FAILED") || line.trim_start().starts_with(['✗', '✘', '×'])
}

/// Whether it belongs to the error that follows: a test's title, or the line of source that failed.
pub fn is_lead_in(line: &str) -> bool {
    ["___", "---- ", ">   "].iter().any(|start| line.starts_with(start))
}

/// Whether a last line with no newline waits for input.
pub fn is_prompt(line: &str) -> bool {
    is_question(line) || line.trim_end().ends_with(['>', '›', '$', '#'])
}

/// A prompt that asks for an answer, as that of a shell or an interpreter does not.
pub fn is_question(line: &str) -> bool {
    let line = line.trim_end();
    line.ends_with(['?', ':'])
        || line.starts_with("? ")
        || is_sure_prompt(line)
        || line.contains(['?', ':']) && line.ends_with([']', ')']) && !line.contains('%')
}

/// A question that cannot be mistaken for a report of progress.
pub fn is_sure_prompt(line: &str) -> bool {
    let line = line.to_lowercase();
    ["y/n", "yes/no", "(y)", "press enter", "press any key", "password"]
        .iter()
        .any(|words| line.contains(words))
}

/// Whether Python begins to print an exception here. Its own line is the next one with no indent.
pub fn is_traceback(line: &str) -> bool {
    line.starts_with("Traceback (")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_told_from_lines_that_only_mention_one() {
        let errors = [
            "a.c:3:1: error: x",
            " FAIL  a.test.js > adds",
            "not ok 3 adds",
            "[ERROR] a",
            "TypeError: x",
        ];
        assert!(errors.iter().all(|line| is_error(line)));
        assert!(
            !["Compiling thiserror v2.0", "0 failed", "test error_path ... ok"]
                .iter()
                .any(|line| is_error(line))
        );
    }

    #[test]
    fn prompts_are_told_from_progress() {
        assert!(
            ["Ok to proceed? (y) ", "Name: ", ">>> ", "package name: (app)"]
                .iter()
                .all(|line| is_prompt(line))
        );
        assert!(
            !["Building...", "tests/a.py ..F", "Fetching: 45% (9/20)"]
                .iter()
                .any(|line| is_prompt(line))
        );
    }
}
