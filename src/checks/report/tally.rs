//! How many tests ran, by a runner's summary.

use std::iter::Sum;
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl Tally {
    pub fn ran(self) -> u64 {
        self.passed + self.failed
    }
}

impl<'a> Sum<&'a Tally> for Tally {
    fn sum<I: Iterator<Item = &'a Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |a, b| Self {
            passed: a.passed + b.passed,
            failed: a.failed + b.failed,
            skipped: a.skipped + b.skipped,
        })
    }
}

/// Summaries in the order in which they were printed. A workspace has one for each package.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summaries {
    pub all: Vec<Tally>,
    /// True once a runner that always prints a summary has started. If the summary is then missing,
    /// no test run has finished.
    pub is_expected: bool,
    /// Python's unittest gives its total on one line, and the rest on a later one.
    #[serde(skip)]
    total: Option<u64>,
}

impl Summaries {
    pub fn see(&mut self, line: &str) {
        // How a summary begins. A failure's own text may have the same words anywhere else.
        static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
            // Maven's level, or the package's name from a workspace's runner.
            let prefix = r"\[[A-Z]+\]|\S+[ :]test\S*:";
            let counted = r"\d+ (?:pass|fail|skip|pending|example|test|error)";
            let labelled =
                r"Tests?\b[^|]*\d|test result:|Summary|Passed!|Failed!|Ran \d+ test|OK\b|FAILED \(";
            regex(&format!(
                r"^(?:{prefix})?[= ]*(?:{counted}|{labelled})|^[#ℹ] (?:pass|fail|skip)\w* +\d+$"
            ))
        });
        // "3 passed", "# pass 3", "Failures: 1" and "skipped=2".
        static COUNT: LazyLock<Regex> = LazyLock::new(|| {
            let words =
                "pass(?:ed|ing)?|fail(?:ed|ing|ures?)?|errors|skip(?:ped)?|ignored|pending|todo";
            regex(&format!(
                r"(?i)\b(\d{{1,9}}) ({words}|examples?|tests?)\b|\b({words}|tests run)(?:: +|=| +)(\d{{1,9}})\b"
            ))
        });
        // A line with a file's name or a quote is about one file, or is a failure's own text.
        static OTHER: LazyLock<Regex> =
            LazyLock::new(|| regex(r#"Test Files|Test Suites|Snapshots|\w\.[a-z]|["'`]"#));
        let is = |pattern: &Regex| pattern.is_match(line).unwrap_or(false);
        static START: LazyLock<Regex> = LazyLock::new(|| {
            let pytest = r"^=+ test session starts|^[= ]*no tests ran in";
            let jest = r"^No tests found|^ +● +process\.exit called";
            regex(&format!(r"{pytest}|^running \d+ tests?$|^ RUN  v\d|^Ran 0 tests|{jest}"))
        });
        self.is_expected |= is(&START);
        if !is(&SUMMARY) || is(&OTHER) {
            return;
        }
        let mut passed = 0;
        let mut failed = 0;
        let mut skipped = 0;
        let mut errors = 0;
        let mut total = None;
        for found in COUNT.captures_iter(line).flatten() {
            let [number, word] = [[1, 4], [2, 3]]
                .map(|[a, b]| found.get(a).or(found.get(b)).map_or("", |it| it.as_str()));
            let number = number.parse().unwrap_or(0);
            match &word.to_lowercase()[..4] {
                "pass" => passed += number,
                "fail" => failed += number,
                "erro" => errors += number,
                "exam" | "test" => total = Some(number),
                _ => skipped += number,
            }
        }
        if line.starts_with("Ran ") && line.contains(" in ") {
            self.total = total;
            return;
        }
        let is_verdict = line.starts_with("OK") || line.starts_with("FAILED (");
        let has_rest = line.to_lowercase().contains("failure") && passed == 0;
        let own_total = if has_rest { total } else { None };
        let earlier_total = if is_verdict { self.total.take() } else { None };
        if let Some(total) = earlier_total.or(own_total) {
            failed += errors;
            passed = total.saturating_sub(failed + skipped);
        }
        if passed + failed + skipped > 0 {
            self.all.push(Tally { passed, failed, skipped });
        }
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_summaries_all_read_alike() {
        for output in [
            "E  assert '2 passed' in out\n>  assert f(passed=8, failures=3)\n=== 1 failed, 3 passed, 2 skipped, 4 warnings in 0.12s ===",
            " ❯ a.test.js (2 tests | 1 failed)\n Test Files  1 failed | 1 passed (2)\n      Tests  1 failed | 3 passed | 2 skipped (6)",
            "Test Suites: 1 failed, 1 total\nTests:       1 failed, 2 skipped, 3 passed, 6 total",
            "running 6 tests\ntest result: FAILED. 3 passed; 1 failed; 2 ignored; 0 measured",
            "  3 passing (9ms)\n  2 pending\n  1 failing",
            "# tests 6\n# pass 3\n# fail 1\n# skipped 2",
            "Ran 6 tests in 0.001s\n\nFAILED (errors=1, skipped=2)",
            "6 examples, 1 failure, 2 pending",
            "Tests run: 6, Failures: 0, Errors: 1, Skipped: 2",
        ] {
            let mut summaries = Summaries::default();
            output.lines().for_each(|line| summaries.see(line));
            let sum: Tally = summaries.all.iter().sum();
            assert_eq!(sum, Tally { passed: 3, failed: 1, skipped: 2 }, "{output}");
        }
    }
}
