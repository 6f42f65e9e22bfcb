//! From readings to a verdict. There is no I/O here.

use super::definitions::shows_runner;
use super::{CheckStatus, Reading, red};
use crate::job::Colour;
use crate::job::check_loop::Suite;
use crate::text::listed;

/// The readings of one set of checks on three trees.
pub struct Runs<'a> {
    /// Before the work. It is empty if that is not known.
    pub start: &'a [Reading],
    pub work: &'a [Reading],
    /// The work with the original tests put back, if that is another tree.
    pub put_back: Option<&'a [Reading]>,
}

pub struct CheckDecision {
    pub colour: Colour,
    pub why: Option<String>,
    /// The readings that the verdict rests on. A reading whose failures are all allowed counts as
    /// green.
    pub readings: Vec<Reading>,
}

/// Counts a red reading as green if every test that fails in it also fails in `before`.
pub fn forgive(suite: &Suite, readings: &[Reading], before: &[Reading]) -> Vec<Reading> {
    let mut readings = readings.to_vec();
    if suite.allow_old_failures {
        for (reading, before) in readings.iter_mut().zip(before) {
            let failed = reading.evidence.failed_tests().unwrap_or_default();
            if reading.adds_no_failure(before) && failed.is_disjoint(&suite.fixed) {
                reading.status = CheckStatus::Green;
            }
        }
    }
    readings
}

pub fn decide(suite: &Suite, Runs { start, work, put_back }: Runs) -> CheckDecision {
    let decision = |colour, why, readings| CheckDecision { colour, why, readings };
    let mut readings = forgive(suite, work, start);
    if let Some(names) = names(red(&readings)) {
        return decision(Colour::Red, Some(format!("these checks fail: {names}")), readings);
    }
    // Where a check was not known to pass before, one lucky run proves nothing.
    let has_passed_before = |at: usize| start.get(at).is_none_or(Reading::is_green);
    let lucky = work.iter().enumerate().filter(|(at, it)| it.is_flaky && !has_passed_before(*at));
    if let Some(names) = names(lucky.map(|(_, reading)| reading)) {
        return decision(Colour::Flaky, Some(flakiness(&names)), readings);
    }
    if let Some(put_back) = put_back {
        // Compare with the work and not with the start. Otherwise, weakening a test that failed at
        // the start would be forgiven.
        readings = forgive(suite, put_back, work);
        if let Some(names) = names(red(&readings)) {
            let why = format!("with the original tests put back, these checks fail: {names}");
            return decision(Colour::Bent, Some(why), readings);
        }
    }
    if !suite.allow_fewer_tests
        && !suite.allow_test_changes
        && let Some(why) = lost_tests(start, work, &readings)
    {
        return decision(Colour::Bent, Some(why), readings);
    }
    let remarks = [
        names(work.iter().filter(|it| it.is_flaky)).map(|names| flakiness(&names)),
        names(red(work)).map(|names| format!("only tests that failed before fail in: {names}")),
    ];
    let why = remarks.into_iter().flatten().reduce(|a, b| format!("{a}; {b}"));
    decision(Colour::Green, why, readings)
}

fn flakiness(names: &str) -> String {
    format!("these checks are flaky, and both passed and failed on the same files: {names}")
}

/// Names are compared with the original tests in place, so that renaming a test loses none.
fn lost_tests(start: &[Reading], work: &[Reading], original: &[Reading]) -> Option<String> {
    start.iter().zip(work).zip(original).find_map(|((start, work), original)| {
        let mut missing = original.evidence.missing_tests(&start.evidence);
        if missing.is_none() && work.evidence.runs_fewer(&start.evidence) {
            missing = work.evidence.missing_tests(&start.evidence);
        }
        let had_count = start.evidence.tally().is_some_and(|tally| tally.ran() > 0);
        if had_count && work.evidence.tally().is_none() && shows_runner(&work.check.cmd) {
            missing = Some("the runner ended without a count".into());
        }
        Some(format!("fewer tests ran than at the start in {:?}: {}", work.check.name, missing?))
    })
}

fn names<'a>(readings: impl Iterator<Item = &'a Reading>) -> Option<String> {
    let names: Vec<_> = readings.map(|reading| &reading.check.name).collect();
    (!names.is_empty()).then(|| listed(&names))
}

#[cfg(test)]
mod tests {
    use super::Colour::*;
    use super::*;
    use crate::checks::evidence::tests::of;

    /// A run of the tests `a`, `b` and so on. A capital letter fails, and `?` makes the run flaky.
    fn run(tests: &str) -> Vec<Reading> {
        let names: Vec<_> = tests.chars().filter(char::is_ascii_alphabetic).collect();
        let mut output = format!("running {} tests\n", names.len());
        for name in &names {
            let result = if name.is_uppercase() { "FAILED" } else { "ok" };
            output += &format!("test {} ... {result}\n", name.to_lowercase());
        }
        let failed = names.iter().filter(|name| name.is_uppercase()).count();
        let word = if failed > 0 { "FAILED" } else { "ok" };
        let passed = names.len() - failed;
        output += &format!("test result: {word}. {passed} passed; {failed} failed; 0 ignored");
        vec![Reading {
            status: if failed > 0 { CheckStatus::Red } else { CheckStatus::Green },
            evidence: of(&output),
            is_flaky: tests.contains('?'),
            ..Reading::skipped(Default::default())
        }]
    }

    fn colour(suite: &Suite, start: &str, work: &str, put_back: Option<&str>) -> Colour {
        let put_back = put_back.map(run);
        let runs = Runs { start: &run(start), work: &run(work), put_back: put_back.as_deref() };
        decide(suite, runs).colour
    }

    #[test]
    fn green_must_hold_with_the_original_tests_and_lose_none() {
        let colour = |work, put_back| colour(&Suite::default(), "aB", work, put_back);
        assert_eq!(colour("ab", None), Green);
        assert_eq!(colour("aB", None), Red);
        assert_eq!(colour("ab", Some("aB")), Bent);
        assert_eq!(colour("a", None), Bent);
        assert_eq!(colour("a", Some("ab")), Bent);
        assert_eq!(colour("ac", Some("ab")), Green);
    }

    #[test]
    fn a_flaky_check_cannot_prove_a_fix_and_is_not_held_against_other_work() {
        assert_eq!(colour(&Suite::default(), "A", "a?", None), Flaky);
        assert_eq!(colour(&Suite::default(), "a", "a?", None), Green);
    }

    #[test]
    fn old_failures_may_stay_but_not_be_bent_away() {
        let suite = Suite { allow_old_failures: true, ..Suite::default() };
        assert_eq!(colour(&suite, "ABc", "aBc", None), Green);
        assert_eq!(colour(&suite, "ABc", "abC", None), Red);
        assert_eq!(colour(&suite, "ABc", "aBc", Some("ABc")), Bent);
    }
}
