//! What a loop makes of its sensors: done or not, keep or roll back, and which model is next.

use std::sync::LazyLock;

use fancy_regex::Regex;
use serde::{Deserialize, Serialize};

use crate::job::sensor_loop::Verdict;
use crate::job::sensor_loop::manifest::Sensor;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SensorStatus {
    Green,
    Red,
    /// Not run, because a sensor that it comes after is not green. It counts as red.
    Skipped,
}

#[derive(Debug, Clone)]
pub struct Reading {
    pub sensor: Sensor,
    pub status: SensorStatus,
    /// How the command ended, and the ends of its output.
    pub output: String,
    /// The `complaint`s in all of its output. Empty if they may not be all that there are.
    pub complaints: Vec<String>,
}

impl Reading {
    pub fn skipped(sensor: Sensor) -> Self {
        Self {
            sensor,
            status: SensorStatus::Skipped,
            output: String::new(),
            complaints: Vec::new(),
        }
    }
}

/// Why the loop must not begin with these first readings.
pub fn objection(first: &[Reading]) -> Option<String> {
    first.iter().find_map(|Reading { sensor, status, .. }| {
        match (*status == SensorStatus::Green, &sensor.name) {
            (false, name) if sensor.is_premise() => {
                Some(format!("the premise {name:?} does not hold"))
            }
            (true, name) if sensor.must_start_red() => Some(format!(
                "the sensor {name:?} is expected to fail but passes, so it would prove nothing"
            )),
            _ => None,
        }
    })
}

/// What `baseline` forgives: sensors that failed at the start, and those that only they hold up.
pub fn tolerated(first: &[Reading]) -> Vec<String> {
    let mut tolerated = Vec::new();
    for Reading { sensor, status, .. } in first.iter().filter(|r| !r.sensor.must_start_red()) {
        if *status == SensorStatus::Red || sensor.after.iter().any(|name| tolerated.contains(name))
        {
            tolerated.push(sensor.name.clone());
        }
    }
    tolerated
}

/// Judges an iteration by the sensors that were red before it and after it. Output that merely
/// differs proves nothing, since it is full of times and addresses.
pub fn verdict(before: &[Reading], after: &[Reading], has_edits: bool) -> Verdict {
    let names = |red: &[Reading]| red.iter().map(|r| r.sensor.name.clone()).collect::<Vec<_>>();
    let is_nearer = || match (tally(before), tally(after)) {
        _ if names(before) != names(after) => false,
        ([0, _], [0, _]) => complains_less(before, after),
        ([passed, failed], [passes, fails]) => passes > passed && (fails <= failed || passed == 0),
    };
    match (after.len(), has_edits) {
        (0, _) => Verdict::Green,
        (_, false) => Verdict::Unchanged,
        (red, true) if red < before.len() || is_nearer() => Verdict::Kept,
        _ => Verdict::RolledBack,
    }
}

/// How many tests passed and failed, by the summaries that test runners print.
fn tally(readings: &[Reading]) -> [u64; 2] {
    ["pass", "fail"].map(|word| {
        let summary = format!(r"(?m)\b(\d{{1,9}}) {word}(?:ed|ing)\b|^[#ℹ] {word} (\d{{1,9}})$");
        let summary = Regex::new(&summary).expect("the pattern is valid");
        let found =
            readings.iter().flat_map(|reading| summary.captures_iter(&reading.output)).flatten();
        found.filter_map(|found| found.get(1).or(found.get(2))?.as_str().parse::<u64>().ok()).sum()
    })
}

/// A line in which a compiler, a linter or a test runner reports one fault, without the numbers
/// and the plurals that change as others are fixed.
pub fn complaint(line: &str) -> Option<String> {
    // `FAULT` backtracks, and sees a sensor's every line. This plain search rules out most.
    static LIKELY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)error|exception|fail|panic|:\d+:\d+:").expect("the pattern is valid")
    });
    static FAULT: LazyLock<Regex> = LazyLock::new(|| {
        let named = r"(error|exception|\bfail|\bpanic)\b[^:]{0,10}:|\bpanicked\b";
        // An incremental build does not repeat its warnings.
        let placed = r"^\S+:\d+:\d+:(?! warning:| note:)|^\s+\d+:\d+\s+error\b";
        Regex::new(&format!("(?i){named}|{placed}")).expect("the pattern is valid")
    });
    let words = line.split(|c: char| !c.is_alphabetic()).map(|word| word.trim_end_matches('s'));
    (LIKELY.is_match(line).ok()? && FAULT.is_match(line).ok()?).then(|| words.collect())
}

/// Whether some complaints have gone and none is new. Fewer alone would prove nothing: one syntax
/// error can hide all the others.
fn complains_less(before: &[Reading], after: &[Reading]) -> bool {
    let mut gone = 0;
    for (before, after) in before.iter().zip(after) {
        let mut left = before.complaints.clone();
        let mut is_known =
            |one| left.iter().position(|old| old == one).map(|at| left.swap_remove(at)).is_some();
        if !after.complaints.iter().all(&mut is_known) {
            return false;
        }
        // It is still red, so with no complaint at all it is red for some other reason.
        if after.complaints.is_empty() && !left.is_empty() {
            return false;
        }
        gone += left.len();
    }
    gone > 0
}

pub struct Ladder {
    pub rung: usize,
    rungs: usize,
    patience: u32,
    stalls: u32,
}

impl Ladder {
    pub fn new(rungs: usize, patience: u32) -> Self {
        Self { rung: 0, rungs, patience, stalls: 0 }
    }

    pub fn after(&mut self, verdict: Verdict) {
        self.stalls = if verdict == Verdict::Kept { 0 } else { self.stalls + 1 };
        if self.stalls >= self.patience {
            self.climb();
        }
    }

    /// Returns whether there was a higher rung.
    pub fn climb(&mut self) -> bool {
        let can = self.rung + 1 < self.rungs;
        (self.rung, self.stalls) = (self.rung + usize::from(can), 0);
        can
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;
    use crate::job::sensor_loop::manifest::Expect;

    fn red(name: &str, output: &str) -> Reading {
        let sensor = Sensor { name: name.into(), ..Sensor::default() };
        let complaints = output.lines().filter_map(complaint).collect();
        Reading { sensor, status: SensorStatus::Red, output: output.into(), complaints }
    }

    #[test]
    fn only_fewer_red_sensors_or_more_passing_tests_are_progress() {
        let before = [red("test", "12:00 3 passed; 5 failed"), red("lint", "")];
        let with_test = |output| verdict(&before, &[red("test", output), red("lint", "")], true);
        assert_eq!(with_test("12:01 3 passed; 5 failed"), RolledBack);
        assert_eq!(with_test("error: 1 failed to compile"), RolledBack);
        assert_eq!(with_test("3 passed; 1 failed"), RolledBack);
        assert_eq!(with_test("# pass 6\n# fail 2"), Kept);
        assert_eq!(
            verdict(&[red("test", "no build")], &[red("test", "9 passed; 1 failed")], true),
            Kept
        );
        assert_eq!(verdict(&before, &before[..1], true), Kept);
        assert_eq!(verdict(&before, &before[..1], false), Unchanged);
        assert_eq!(verdict(&before[..1], &before[1..], true), RolledBack);
    }

    #[test]
    fn where_no_passes_are_counted_progress_is_fewer_complaints_and_no_new_one() {
        let judged = |before, after| verdict(&[red("s", before)], &[red("s", after)], true);
        let unittest = "FAIL: test_a (t.T)\nERROR: test_b (t.T)\nFAILED (failures=1, errors=1)";
        assert_eq!(judged(unittest, "FAIL: test_a (t.T)\nFAILED (failures=1)"), Kept);
        let go = "--- FAIL: TestA (0.01s)\n--- FAIL: TestB (0.00s)";
        assert_eq!(judged(go, "--- FAIL: TestB (0.30s)"), Kept);
        assert_eq!(judged(go, "--- FAIL: TestA (0.00s)\npanic: nil map"), RolledBack);
        let rustc = "error[E0308]: a\nerror[E0425]: b\nerror: due to 2 previous errors";
        assert_eq!(judged(rustc, "error[E0425]: b\nerror: due to 1 previous error"), Kept);
        let tsc = "a.ts(1,2): error TS2322: Bad type.\na.ts(9,2): error TS2304: No name.";
        assert_eq!(judged(tsc, "a.ts(12,2): error TS2304: No name."), Kept);
        assert_eq!(judged(tsc, "a.ts(1,2): error TS1005: ';' expected."), RolledBack);
        assert_eq!(judged("Error: a\nError: b", "SyntaxError: x\nError: b"), RolledBack);
        assert_eq!(
            judged("a.c:1:1: warning: w\nb.c:1:1: error: e", "b.c:1:1: error: e"),
            RolledBack
        );
        assert_eq!([judged(tsc, tsc), judged(tsc, "tsc: not found")], [RolledBack; 2]);
    }

    #[test]
    fn a_baseline_does_not_forgive_what_the_task_is_about() {
        let mut first =
            ["old", "behind-old", "feature", "behind-feature"].map(|name| red(name, ""));
        first[2].sensor.expect = Some(Expect::Fail);
        for at in [1, 3] {
            (first[at].status, first[at].sensor.after) =
                (SensorStatus::Skipped, vec![first[at - 1].sensor.name.clone()]);
        }
        assert_eq!(tolerated(&first), ["old", "behind-old"]);
    }

    #[test]
    fn stalls_in_a_row_climb_the_ladder() {
        let mut ladder = Ladder::new(2, 2);
        let rungs =
            [RolledBack, Kept, Unchanged, RolledBack, RolledBack, RolledBack].map(|verdict| {
                ladder.after(verdict);
                ladder.rung
            });
        assert_eq!(rungs, [0, 0, 0, 1, 1, 1]);
    }
}
