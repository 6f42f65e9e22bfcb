//! What a loop makes of its sensors: done or not, keep or roll back, and which model is next.

use fancy_regex::Regex;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::manifest::Sensor;
use super::{Name, Usage};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Light {
    Green,
    Red,
    /// Not run, because a sensor that it comes after is not green. It counts as red.
    Skipped,
}

#[derive(Debug, Clone)]
pub struct Reading {
    pub sensor: Sensor,
    pub light: Light,
    /// How the command ended, and the ends of its output.
    pub output: String,
}

/// Where a loop is, in its record.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    /// 0 while the sensors are read for the first time.
    pub iteration: u32,
    /// `agent`, or the sensor that is running.
    pub phase: Option<String>,
    /// The sensors that stand between the kept work and the end.
    pub red: Vec<String>,
    pub tolerated: Vec<String>,
    pub history: Vec<Iteration>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Iteration {
    pub iteration: u32,
    pub job: Name,
    pub model: Option<String>,
    pub verdict: Verdict,
    /// The sensors that were red with its edits in place.
    pub red: Vec<String>,
    pub changed: Vec<String>,
    /// The edits outside `writeScope`.
    pub reverted: Vec<String>,
    /// The git ref that holds whatever was reverted or rolled back.
    pub saved: Option<String>,
    /// Why its agent is not `done`.
    pub error: Option<String>,
    pub usage: Usage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Green,
    Kept,
    RolledBack,
    Unchanged,
}

/// Why the loop must not begin with these first readings.
pub fn objection(first: &[Reading]) -> Option<String> {
    first.iter().find_map(|Reading { sensor, light, .. }| {
        match (*light == Light::Green, &sensor.name) {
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
    for Reading { sensor, light, .. } in first.iter().filter(|r| !r.sensor.must_start_red()) {
        if *light == Light::Red || sensor.after.iter().any(|name| tolerated.contains(name)) {
            tolerated.push(sensor.name.clone());
        }
    }
    tolerated
}

/// Judges an iteration by the sensors that were red before it and after it. Output that merely
/// differs proves nothing, since it is full of times and addresses.
pub fn verdict(before: &[Reading], after: &[Reading], has_edits: bool) -> Verdict {
    let names = |red: &[Reading]| red.iter().map(|r| r.sensor.name.clone()).collect::<Vec<_>>();
    let passes_more_tests = || {
        let ([passed, failed], [passes, fails]) = (tally(before), tally(after));
        names(before) == names(after) && passes > passed && (fails <= failed || passed == 0)
    };
    match (after.len(), has_edits) {
        (0, _) => Verdict::Green,
        (_, false) => Verdict::Unchanged,
        (red, true) if red < before.len() || passes_more_tests() => Verdict::Kept,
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
    use crate::job::manifest::Expect;

    fn red(name: &str, output: &str) -> Reading {
        let sensor = Sensor { name: name.into(), ..Sensor::default() };
        Reading { sensor, light: Light::Red, output: output.into() }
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
    fn a_baseline_does_not_forgive_what_the_task_is_about() {
        let mut first =
            ["old", "behind-old", "feature", "behind-feature"].map(|name| red(name, ""));
        first[2].sensor.expect = Some(Expect::Fail);
        for at in [1, 3] {
            (first[at].light, first[at].sensor.after) =
                (Light::Skipped, vec![first[at - 1].sensor.name.clone()]);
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
