//! What a check's run says beyond red or green, and whether one run is better than another. Where
//! that is not clear, it says so: output is full of times and addresses, and one syntax error can
//! hide all other faults.

use std::cmp::Ordering;

use super::tally::{Report, Summaries, Tally};
use crate::text::signs::is_complaint;

const MAX_COMPLAINTS: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trend {
    Better,
    Worse,
    Unclear,
}

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    /// The check's `metric`.
    pub number: Option<f64>,
    pub report: Option<Report>,
    pub timed_out: bool,
    summaries: Summaries,
    complaints: Vec<String>,
    last_line: String,
}

impl Evidence {
    pub fn see(&mut self, line: &str) {
        self.summaries.see(line);
        let above = std::mem::replace(&mut self.last_line, line.to_owned());
        // An arrow points from a finding to its place, as in ruff and rustc.
        let is_placed = line.trim_start().starts_with("--> ")
            && !above.starts_with("warning")
            && !is_complaint(&above);
        let found =
            if is_placed { Some(&*above) } else { Some(line).filter(|line| is_complaint(line)) };
        if self.complaints.len() <= MAX_COMPLAINTS {
            self.complaints.extend(found.map(wording));
        }
    }

    pub fn tally(&self) -> Tally {
        self.report.as_ref().map_or_else(|| self.summaries.all.iter().sum(), |report| report.tally)
    }

    /// How many fewer tests have run than in `start`.
    pub fn missing_tests(&self, start: &Self) -> u64 {
        let (then, now) = (start.tally(), self.tally());
        // A runner that stops at the first failing package has more to run once that passes.
        let same: Tally = self.summaries.all.iter().take(start.summaries.all.len()).sum();
        let is_skipping = self.report.is_none()
            && start.summaries.all.len() < self.summaries.all.len()
            && same.skipped > then.skipped;
        then.ran().saturating_sub(if is_skipping { same.ran() } else { now.ran() })
    }

    /// Both runs are red. The most exact evidence decides.
    pub fn since(&self, before: &Self) -> Trend {
        let by = |order: Option<Ordering>| match order {
            Some(Ordering::Less) => Trend::Better,
            Some(Ordering::Greater) => Trend::Worse,
            _ => Trend::Unclear,
        };
        if self.timed_out || before.timed_out {
            return if before.timed_out { Trend::Unclear } else { Trend::Worse };
        }
        if let (Some(then), Some(now)) = (before.number, self.number) {
            return by(now.partial_cmp(&then));
        }
        if let (Some(then), Some(now)) = (&before.report, &self.report) {
            return by(Some(
                now.passed.is_subset(&then.passed).cmp(&then.passed.is_subset(&now.passed)),
            ));
        }
        let (then, now) = (before.tally(), self.tally());
        match now.passed.cmp(&then.passed) {
            _ if (then.ran() == 0) != (now.ran() == 0) => by(Some(then.ran().cmp(&now.ran()))),
            Ordering::Less => Trend::Worse,
            Ordering::Greater if now.failed <= then.failed || then.passed == 0 => Trend::Better,
            Ordering::Equal if now.ran() == then.ran() && self.complains_less(before) => {
                Trend::Better
            }
            _ => Trend::Unclear,
        }
    }

    /// Whether some complaints have gone and none is new. With none left, it is red for some
    /// other reason.
    fn complains_less(&self, before: &Self) -> bool {
        let mut left = before.complaints.clone();
        let is_known =
            |one| left.iter().position(|old| old == one).map(|at| left.swap_remove(at)).is_some();
        (1..before.complaints.len()).contains(&self.complaints.len())
            && before.complaints.len() <= MAX_COMPLAINTS
            && self.complaints.iter().all(is_known)
    }
}

/// Without the numbers and the plurals that change as other faults are fixed.
fn wording(line: &str) -> String {
    line.split(|c: char| !c.is_alphabetic()).map(|word| word.trim_end_matches('s')).collect()
}

#[cfg(test)]
pub mod tests {
    use super::Trend::*;
    use super::*;

    pub fn of(output: &str) -> Evidence {
        let mut evidence = Evidence::default();
        output.lines().for_each(|line| evidence.see(line));
        evidence
    }

    fn trend(before: &str, after: &str) -> Trend {
        of(after).since(&of(before))
    }

    #[test]
    fn more_passing_tests_are_better_and_fewer_are_worse() {
        let since = |after| trend("web:test: 3 passed; 5 failed in 2s", after);
        assert_eq!(since("# pass 6\n# fail 2"), Better);
        assert_eq!(["error: it does not compile", "2 passed; 6 failed"].map(since), [Worse; 2]);
        let unclear = ["3 passed; 5 failed in 3s", "3 passed; 1 failed", "9 passed; 6 failed"];
        assert_eq!(unclear.map(since), [Unclear; 3]);
        assert_eq!(trend("error[E0308]: no build", "0 passed; 1 failed"), Better);
    }

    #[test]
    fn where_no_tests_are_counted_only_fewer_complaints_and_no_new_one_are_better() {
        let rustc =
            "error[E0308]: a\n --> a.rs:1:1\nerror[E0425]: b\nerror: due to 2 previous errors";
        assert_eq!(trend(rustc, "error[E0425]: b\nerror: due to 1 previous error"), Better);
        let ruff =
            "F401 `os` unused\n --> a.py:1:8\nF841 `x` unused\n --> a.py:4:5\nFound 2 errors.";
        assert_eq!(trend(ruff, "F841 `x` unused\n --> a.py:3:5\nFound 1 error."), Better);
        assert_eq!(
            trend(ruff, "invalid-syntax: Expected `)`\n --> a.py:3:5\nFound 1 error."),
            Unclear
        );
        let tsc = "a.ts(1,2): error TS2322: Bad type.\na.ts(9,2): error TS2304: No name.";
        assert_eq!(trend(tsc, "a.ts(12,2): error TS2304: No name."), Better);
        let others = ["a.ts(1,2): error TS1005: ';' expected.", tsc, "tsc: not found"];
        assert_eq!(others.map(|after| trend(tsc, after)), [Unclear; 3]);
        assert_eq!(trend("a.c:1:1: warning: w\nb.c:1:1: error: e", "b.c:1:1: error: e"), Unclear);
    }

    #[test]
    fn a_number_or_a_report_outranks_the_output() {
        let with = |number, output| Evidence { number: Some(number), ..of(output) };
        assert_eq!(with(7.5, "1 passed").since(&with(9.0, "2 passed")), Better);
        let report = |passing: &str| {
            let cases: String =
                passing.chars().map(|name| format!("<testcase name='{name}'/>")).collect();
            let mut report = Report::default();
            report
                .add(&format!("<testsuite>{cases}<testcase><failure/></testcase></testsuite>"))
                .unwrap();
            Evidence { report: Some(report), ..of("") }
        };
        let trends = ["abc", "a", "ab", "acd"].map(|now| report(now).since(&report("ab")));
        assert_eq!(trends, [Better, Worse, Unclear, Unclear]);
    }

    #[test]
    fn a_skipped_test_is_missed_even_if_later_packages_run_more() {
        let missing = |end| of(end).missing_tests(&of("2 passed; 1 failed; 0 ignored"));
        assert_eq!(missing("3 passed; 0 ignored\n9 passed; 4 ignored"), 0);
        assert_eq!(missing("2 passed; 1 ignored\n9 passed; 0 ignored"), 1);
        assert_eq!([missing("2 passed"), missing("")], [1, 3]);
    }
}
