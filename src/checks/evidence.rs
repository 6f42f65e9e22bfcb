//! Details of a check's run beyond red or green, and whether one run is better than another. The
//! answer can be "unclear", since output is full of times and addresses, and one syntax error can
//! hide all other faults.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

pub use super::report::Tally;
use super::report::{Names, Outcome, Outcomes, Report, Summaries};
use crate::text::listed;
use crate::text::signs::is_complaint;

const MAX_COMPLAINTS: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trend {
    Better,
    Worse,
    Unclear,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// The check's `metric`.
    pub number: Option<f64>,
    pub report: Option<Report>,
    pub timed_out: bool,
    summaries: Summaries,
    names: Names,
    complaints: Vec<String>,
    #[serde(skip)]
    last_line: String,
}

impl Evidence {
    pub fn see(&mut self, line: &str) {
        self.summaries.see(line);
        self.names.see(line);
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

    /// Nothing if the run gave no count, as plain `go test` does not.
    pub fn tally(&self) -> Option<Tally> {
        if let Some(Report(outcomes)) = &self.report {
            return Some(outcomes.tally());
        }
        let mut parts = self.summaries.all.clone();
        if parts.is_empty() {
            parts.extend(self.names.tap);
        }
        parts.extend(self.names.listed);
        (self.summaries.is_expected || !parts.is_empty()).then(|| parts.iter().sum())
    }

    fn outcomes(&self) -> &Outcomes {
        self.report.as_ref().map_or(&self.names.outcomes, |report| &report.0)
    }

    /// The tests that failed, if they are all that is wrong with the run: each failure has a name,
    /// everything was built and loaded, and the runner did not stop early. It is never empty.
    pub fn failed_tests(&self) -> Option<BTreeSet<String>> {
        let failed = self.outcomes().with(Outcome::Failed);
        let is_whole =
            !self.timed_out && !self.outcomes().is_broken && !self.names.outcomes.is_broken;
        // Tape counts assertions and not tests, and each assertion belongs to a named test.
        let counted = self.tally().unwrap_or_default().failed;
        let named = self.names.tap.unwrap_or_default().failed.max(failed.len() as u64);
        (is_whole && !failed.is_empty() && named >= counted)
            .then(|| failed.into_iter().map(String::from).collect())
    }

    /// The tests that ran, if the run has named them all.
    fn named_tests(&self) -> Option<BTreeSet<&str>> {
        let ran = &self.outcomes().with(Outcome::Passed) | &self.outcomes().with(Outcome::Failed);
        let named = self.names.tap.unwrap_or_default().ran().max(ran.len() as u64);
        (named >= self.tally()?.ran()).then_some(ran)
    }

    /// Which tests ran in `start` and did not run here, in words.
    pub fn missing_tests(&self, start: &Self) -> Option<String> {
        if self.report.is_some() == start.report.is_some()
            && let (Some(then), Some(now)) = (start.named_tests(), self.named_tests())
        {
            return match &lost(&then, &now)[..] {
                [] => None,
                [one] => Some(format!("1 test no longer runs: {one}")),
                many => Some(format!("{} tests no longer run: {}", many.len(), listed(many))),
            };
        }
        let (now, then) = self.counts(start)?;
        (now < then).then(|| format!("only {now} of {then} tests ran"))
    }

    /// Compares only the counts, so that a renamed test does not count as lost.
    pub fn runs_fewer(&self, start: &Self) -> bool {
        self.counts(start).is_some_and(|(now, then)| now < then)
    }

    /// How many tests have run here, and how many in `start`.
    fn counts(&self, start: &Self) -> Option<(u64, u64)> {
        let then = start.tally()?;
        let now = self.tally()?;
        // A runner that stops at the first failing package has more to run once that passes.
        let same: Tally = self.summaries.all.iter().take(start.summaries.all.len()).sum();
        let is_skipping = self.report.is_none()
            && start.summaries.all.len() < self.summaries.all.len()
            && same.skipped > then.skipped;
        Some((if is_skipping { same.ran() } else { now.ran() }, then.ran()))
    }

    /// Compares two red runs, using the most exact evidence that both have.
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
        if let (Some(Report(then)), Some(Report(now))) = (&before.report, &self.report) {
            let then = then.with(Outcome::Passed);
            let now = now.with(Outcome::Passed);
            return by(Some(now.is_subset(&then).cmp(&then.is_subset(&now))));
        }
        if self.tally().is_none()
            && let (Some(then), Some(now)) = (before.failed_tests(), self.failed_tests())
        {
            return by(Some(then.is_subset(&now).cmp(&now.is_subset(&then))));
        }
        // A run that names a failed test has got further than one that does not build.
        let seen = |run: &Self| run.tally().unwrap_or_else(|| run.outcomes().tally());
        let then = seen(before);
        let now = seen(self);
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

    /// True if some error lines have gone and none is new. If none is left, the run is red for
    /// another reason, which is no progress.
    fn complains_less(&self, before: &Self) -> bool {
        let mut left = before.complaints.clone();
        let is_known =
            |one| left.iter().position(|old| old == one).map(|at| left.swap_remove(at)).is_some();
        (1..before.complaints.len()).contains(&self.complaints.len())
            && before.complaints.len() <= MAX_COMPLAINTS
            && self.complaints.iter().all(is_known)
    }
}

/// The names that have gone, apart from those that seem to be back in another form: a test that has
/// moved with its module, or one that has a time or an address among its parameters.
fn lost<'a>(then: &BTreeSet<&'a str>, now: &BTreeSet<&'a str>) -> Vec<&'a str> {
    let essence = |name: &str| {
        let last = name.rsplit("::").next().and_then(|it| it.rsplit(".rs - ").next());
        last.unwrap_or(name).replace(|c: char| c.is_ascii_digit(), "")
    };
    let mut new = HashMap::<_, u32>::new();
    now.difference(then).for_each(|name| *new.entry(essence(name)).or_default() += 1);
    let mut gone = Vec::new();
    for name in then.difference(now) {
        match new.get_mut(&essence(name)) {
            Some(left @ 1..) => *left -= 1,
            _ => gone.push(*name),
        }
    }
    gone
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
        assert_eq!(missing("3 passed; 0 ignored\n9 passed; 4 ignored"), None);
        for end in ["2 passed; 1 ignored\n9 passed; 0 ignored", "2 passed"] {
            assert_eq!(missing(end).unwrap(), "only 2 of 3 tests ran");
        }
    }

    #[test]
    fn an_unknown_count_is_not_zero_but_a_run_that_was_cut_short_is() {
        let red = of("--- FAIL: TestA (0.00s)\nFAIL\nFAIL\tcalc\t0.1s");
        let green = of("ok  \tcalc\t0.1s");
        assert_eq!([red.tally(), green.tally()], [None; 2]);
        assert!(green.missing_tests(&red).is_none() && !green.runs_fewer(&of("3 passed")));
        assert!(of("running 3 tests").runs_fewer(&of("3 passed")));
    }

    /// The samples are what the real runners print for two tests that pass, one that fails and one
    /// that is skipped; also when they stop early, and beside a file that cannot be loaded.
    #[test]
    fn real_runners_give_their_counts_and_names() {
        let mut table = String::new();
        for sample in include_str!("report/samples.txt").split("==> ").skip(1) {
            let (runner, output) = sample.split_once('\n').unwrap();
            let run = of(output);
            let counts = run.tally().map(|it| [it.passed, it.failed, it.skipped]);
            let named = run.named_tests().map(|all| all.len());
            table += &format!("{runner}: {counts:?}, named {named:?}, {:?}\n", run.failed_tests());
        }
        expect_test::expect![[r#"
            pytest: Some([2, 1, 1]), named None, Some({"test_a.py::TestCalc::test_adds"})
            pytest-v: Some([2, 1, 1]), named Some(3), Some({"test_a.py::TestCalc::test_adds"})
            pytest-x: Some([0, 1, 0]), named Some(1), None
            unittest-v: Some([2, 1, 1]), named Some(3), Some({"test_adds (test_a.TestCalc.test_adds)"})
            cargo: Some([2, 1, 1]), named Some(3), Some({"calc adds"})
            cargo-q: Some([2, 1, 1]), named None, Some({"adds"})
            cargo-stopped: Some([1, 1, 1]), named Some(2), None
            go: None, named None, Some({"calc TestAdds"})
            go-v: Some([2, 1, 1]), named Some(3), Some({"calc TestAdds"})
            go-json: Some([2, 1, 1]), named Some(3), Some({"calc TestAdds"})
            go-broken: None, named None, None
            jest: Some([2, 1, 1]), named Some(3), Some({"./a.test.js › calc › adds"})
            jest-broken: Some([2, 1, 1]), named None, None
            vitest: Some([2, 1, 1]), named None, Some({"a.test.js > calc > adds"})
            vitest-v: Some([2, 1, 1]), named Some(3), Some({"a.test.js > calc > adds"})
            vitest-bail: Some([2, 1, 0]), named None, None
            vitest-broken: Some([2, 1, 1]), named None, None
            node-tap: Some([2, 1, 1]), named Some(4), Some({"calc", "calc › adds"})
            node-spec: Some([2, 1, 1]), named Some(4), Some({"calc", "calc › adds"})
            node-broken: Some([2, 2, 1]), named Some(4), None
        "#]].assert_eq(&table);
    }

    #[test]
    fn plain_tap_tape_and_googletest_give_names() {
        for (output, failed) in [
            ("1..3\nok 1 one\nnot ok 2 adds\nnot ok 3 later # TODO soon", "adds"),
            (
                "TAP version 13\n# one\nok 1 equal\n# adds\nnot ok 2 equal\n# pass  1\n# fail  1",
                "adds",
            ),
            (
                "[       OK ] A.One (0 ms)\n[  FAILED  ] A.Adds (1 ms)\n[  FAILED  ] A.Adds",
                "A.Adds",
            ),
        ] {
            assert_eq!(of(output).failed_tests(), Some([failed.to_owned()].into()));
            assert_eq!(of(output).tally().map(Tally::ran), Some(2));
        }
    }

    #[test]
    fn a_renamed_test_is_missed_by_name_and_not_by_count() {
        let run = |name| {
            of(&format!(
                "=== RUN   A\n--- PASS: A (0s)\n    --- PASS: A/{name} (0s)\nok  \tp\t0.1s"
            ))
        };
        let stored = serde_json::to_string(&run("old")).unwrap();
        let start = serde_json::from_str(&stored).unwrap();
        assert_eq!(run("new").missing_tests(&start).unwrap(), "1 test no longer runs: p A/old");
        assert!(!run("new").runs_fewer(&start));
    }

    #[test]
    fn a_test_that_moves_with_its_module_is_not_missed() {
        let run = |name| of(&format!("test {name} ... ok\ntest result: ok. 1 passed; 0 failed"));
        assert_eq!(run("sum::tests::adds").missing_tests(&run("tests::adds")), None);
        assert!(run("tests::other").missing_tests(&run("tests::adds")).is_some());
    }

    #[test]
    fn junit_has_many_ways_to_say_that_a_test_did_not_run() {
        let run = |case: &str| {
            let mut report = Report::default();
            report.add(&format!("<testsuite><testcase name='a' {case}</testsuite>")).unwrap();
            Evidence { report: Some(report), ..of("") }
        };
        for case in [
            "status='notrun' result='suppressed'/>",
            "status='run' result='skipped'/>",
            "status='disabled'/>",
            "><skipped/></testcase>",
        ] {
            assert_eq!(run(case).missing_tests(&run("/>")).unwrap(), "1 test no longer runs: a");
        }
        assert_eq!(run("><error message='collection failure'/></testcase>").failed_tests(), None);
    }
}
