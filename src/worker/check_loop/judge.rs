//! A loop's decisions from its checks: whether it is done, whether to keep or roll back, and which
//! model is next.

use crate::checks::evidence::Trend;
use crate::checks::{CheckStatus, Reading, red};
use crate::job::check_loop::manifest::DEFAULT_ITERATIONS;
use crate::job::check_loop::{Fate, Iteration, Loop, MAX_STALLED};
use crate::text::count;

/// How many iterations in a row may change nothing, for each model, where a budget is the limit.
const MAX_IDLE: usize = 3;

/// Why the loop must not begin with these first readings.
pub fn objection(first: &[Reading], tolerated: &[String]) -> Option<String> {
    first.iter().find_map(|Reading { check, status, missing, .. }| {
        match (*status == CheckStatus::Green, &check.name) {
            (_, name) if missing.is_some() && !check.must_start_red() && !tolerated.contains(name) => Some(format!(
                r#"the check {name:?} cannot start: {}; correct it, or give it "expect": "fail" if the task is to create it"#,
                missing.as_deref()?
            )),
            (false, name) if check.is_premise() => {
                Some(format!("the premise {name:?} does not hold"))
            }
            (true, name) if check.must_start_red() => Some(format!(
                "the check {name:?} is expected to fail but passes, so it would prove nothing"
            )),
            _ => None,
        }
    })
}

/// Work may begin on a red branch only if its own failures could be told from the old ones.
pub fn objection_to_red_start(start: &[Reading]) -> Option<String> {
    let unnamed = red(start).find(|reading| !reading.adds_no_failure(reading))?;
    Some(format!(
        "the check {:?} fails before any work, and its output does not name all the failing tests; \
         make it pass first, or give a check that lists them",
        unnamed.check.name
    ))
}

/// What `baseline` forgives: checks that failed at the start, and those that only they hold up.
pub fn tolerated(first: &[Reading]) -> Vec<String> {
    let mut tolerated = Vec::new();
    for Reading { check, status, .. } in first.iter().filter(|r| !r.check.must_start_red()) {
        if *status == CheckStatus::Red || check.after.iter().any(|name| tolerated.contains(name)) {
            tolerated.push(check.name.clone());
        }
    }
    tolerated
}

/// How the checks have changed, taken together.
pub fn trend(before: &[Reading], after: &[Reading]) -> Trend {
    use CheckStatus::*;
    let of_check = |(before, after): (&Reading, &Reading)| match (before.status, after.status) {
        (Red, Red) => after.evidence.since(&before.evidence),
        (Green, Green) | (Skipped, Red | Skipped) => Trend::Unclear,
        (_, Green) => Trend::Better,
        (Green, _) | (Red, Skipped) => Trend::Worse,
    };
    let trends: Vec<_> = before.iter().zip(after).map(of_check).collect();
    match (trends.contains(&Trend::Better), trends.contains(&Trend::Worse)) {
        (true, false) => Trend::Better,
        (false, true) => Trend::Worse,
        _ => Trend::Unclear,
    }
}

/// Judges edits that leave the checks red, by the readings at the last proven checkpoint, at the
/// iteration's start and at its end.
pub fn fate(proven: &[Reading], before: &[Reading], after: &[Reading]) -> Fate {
    let is_green = |readings| red(readings).next().is_none();
    // If the task began with green checks, red ones may only mean that it is half done, so they
    // don't count as worse.
    let since_proven = if is_green(proven) { Trend::Unclear } else { trend(proven, after) };
    let since_before = if is_green(before) { Trend::Unclear } else { trend(before, after) };
    match (since_proven, since_before) {
        (Trend::Better, _) => Fate::Kept,
        (Trend::Worse, _) | (_, Trend::Worse) => Fate::RolledBack,
        (Trend::Unclear, _) => Fate::Undecided,
    }
}

/// Why no more iterations follow these, in words such as "after 10 iterations".
pub fn limit_reached(plan: &Loop, own: &[Iteration], is_spending: bool) -> Option<String> {
    let after = |number: usize, what| format!("after {}{what}", count(number, "iteration"));
    if own.len() as u32 >= plan.max_iterations() {
        return Some(after(own.len(), ""));
    }
    if !plan.is_bound_by_budget {
        return None;
    }
    let stalled = own.iter().rev().take_while(|it| !it.is_progress).count();
    let idle = own.iter().rev().take_while(|it| it.fate == Fate::Unchanged).count();
    if !is_spending && own.len() as u32 >= DEFAULT_ITERATIONS {
        Some(after(own.len(), ", since no usage was reported for its budget"))
    } else if idle >= MAX_IDLE * plan.manifest.ladder().len() {
        Some(after(idle, " in a row that changed nothing"))
    } else {
        (stalled >= MAX_STALLED).then(|| after(stalled, " in a row without progress"))
    }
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

    /// Returns whether it has climbed.
    pub fn after(&mut self, is_progress: bool) -> bool {
        self.stalls = if is_progress { 0 } else { self.stalls + 1 };
        self.stalls >= self.patience && self.climb()
    }

    /// Returns whether there was a higher rung.
    pub fn climb(&mut self) -> bool {
        let can = self.rung + 1 < self.rungs;
        self.rung += usize::from(can);
        self.stalls = 0;
        can
    }
}

#[cfg(test)]
mod tests {
    use super::Fate::*;
    use super::*;
    use crate::checks::evidence::tests::of;
    use crate::job::check_loop::manifest::{Check, Expect};

    fn red(name: &str, output: &str) -> Reading {
        let check = Check { name: name.into(), ..Check::default() };
        Reading { status: CheckStatus::Red, evidence: of(output), ..Reading::skipped(check) }
    }

    /// The readings of two checks, each green or red with this output.
    fn pair(outputs: [&str; 2]) -> [Reading; 2] {
        outputs.map(|output| match output {
            "green" => Reading { status: CheckStatus::Green, ..red("s", "") },
            _ => red("s", output),
        })
    }

    #[test]
    fn better_is_kept_worse_is_rolled_back_and_the_rest_is_undecided() {
        let before = pair(["3 passed; 5 failed", "green"]);
        let judged = |after| fate(&before, &before, &pair(after));
        assert_eq!(judged(["4 passed; 4 failed", "green"]), Kept);
        assert_eq!(judged(["2 passed; 6 failed", "green"]), RolledBack);
        assert_eq!(judged(["3 passed; 5 failed", "red"]), RolledBack);
        assert_eq!(judged(["3 passed; 5 failed", "green"]), Undecided);
        assert_eq!(judged(["green", "red"]), Undecided);
        let green = pair(["green", "green"]);
        assert_eq!(fate(&green, &green, &before), Undecided);
    }

    #[test]
    fn undoing_an_undecided_iterations_harm_proves_nothing() {
        let proven = pair(["red", "green"]);
        let mixed = pair(["green", "red"]);
        assert_eq!(fate(&proven, &mixed, &proven), Undecided);
        assert_eq!(fate(&proven, &mixed, &pair(["red", "red"])), RolledBack);
    }

    #[test]
    fn a_baseline_does_not_forgive_what_the_task_is_about() {
        let mut first =
            ["old", "behind-old", "feature", "behind-feature"].map(|name| red(name, ""));
        first[2].check.expect = Some(Expect::Fail);
        for at in [1, 3] {
            first[at].status = CheckStatus::Skipped;
            first[at].check.after = vec![first[at - 1].check.name.clone()];
        }
        assert_eq!(tolerated(&first), ["old", "behind-old"]);
    }

    #[test]
    fn stalls_in_a_row_climb_the_ladder() {
        let mut ladder = Ladder::new(2, 2);
        let rungs = [false, true, false, false, false, false].map(|is_progress| {
            ladder.after(is_progress);
            ladder.rung
        });
        assert_eq!(rungs, [0, 0, 0, 1, 1, 1]);
    }
}
