//! A loop put into words.

use crate::job::check_loop::{Fate, Iteration, Loop, LoopState, Samples};
use crate::job::landing::Report;
use crate::job::{Colour, Outcome, Record, Status, Verdict};
use crate::text::{count, listed, one_line, table};

const MAX_ITERATIONS: usize = 20;
const PLOT_WIDTH: f64 = 24.0;

pub fn iteration(it: &Iteration) -> String {
    format!("Iteration {}{}", it.iteration, account(it))
}

/// All of an iteration's line that follows its number.
fn account(it: &Iteration) -> String {
    let changed = listed(&it.changed);
    let left = match &it.taken_back {
        Some(saved) => format!("later taken back, and saved as {saved}"),
        None => "left in place".into(),
    };
    let what = match (it.fate, &it.why) {
        (Fate::Green, _) => "green".into(),
        (Fate::Kept, _) if it.red.is_empty() => format!("kept {changed}"),
        (Fate::Kept, _) => format!("kept; still red: {}", listed(&it.red)),
        (Fate::Undecided, _) => format!("neither better nor worse; changed {changed}, {left}"),
        (Fate::Bent, _) => {
            format!("green only with its edits to the tests; changed {changed}, {left}")
        }
        (Fate::RolledBack, Some(why)) => format!("rolled back {changed}; {}", one_line(why, 200)),
        (Fate::RolledBack, None) => {
            format!("rolled back {changed}; red with it: {}", listed(&it.red))
        }
        (Fate::Unchanged, _) => "no change".into(),
        (Fate::GaveUp, _) => "gave up".into(),
    };
    let model =
        it.model.as_deref().map(|model| format!(" ({})", one_line(model, 80))).unwrap_or_default();
    let reverted = (!it.reverted.is_empty())
        .then(|| format!("reverted as out of scope: {}", listed(&it.reverted)));
    let error = it.error.as_ref().map(|why| format!("its agent: {}", one_line(why, 200)));
    let saved = it.saved.as_ref().map(|name| format!("saved as {name}"));
    let unprotected = (!it.unprotected.is_empty())
        .then(|| format!("too large to take back: {}", listed(&it.unprotected)));
    let rescued = it
        .rescued
        .first()
        .map(|dir| format!("what git does not see of those files is in {}", dir.display()));
    let parts: Vec<_> =
        [Some(what), reverted, error, saved, unprotected, rescued].into_iter().flatten().collect();
    format!("{model}: {}.", parts.join("; "))
}

/// Iterations in a row that went the same way share a line.
fn iterations(history: &[Iteration]) -> Vec<String> {
    let line = |alike: &[Iteration]| match alike {
        [first, .., last] => {
            format!("Iterations {} to {}{}", first.iteration, last.iteration, account(first))
        }
        _ => iteration(&alike[0]),
    };
    let lines: Vec<_> = history.chunk_by(|a, b| account(a) == account(b)).map(line).collect();
    lines[lines.len().saturating_sub(MAX_ITERATIONS)..].to_vec()
}

/// The lines of its result: how it ended, why, what happened on the way, and how to go on.
pub fn of_loop(record: &Record, plan: &Loop, outcome: &Outcome) -> Vec<String> {
    let state = record.progress.loop_state.clone().unwrap_or_default();
    let verdict = record.progress.verdict.clone().unwrap_or_default();
    let mut lines = vec![headline(plan, &state, &verdict, outcome)];
    lines.extend(record.progress.landings.iter().map(Report::words).filter(|it| !it.is_empty()));
    if state.phase.is_some() && state.iteration as usize > state.history.len() {
        lines.push(format!(
            "Iteration {} was cut short: its edits are in place, unjudged.",
            state.iteration
        ));
    }
    if let (Colour::Green, Some(why)) = (verdict.colour, &verdict.why) {
        lines.push(format!("Note: {why}."));
    }
    lines.extend(test_edits(&verdict));
    if !verdict.is_green() {
        lines.extend(ignored_files(&state));
        if !state.failed_tests.is_empty() {
            lines.push(format!("These tests fail: {}.", listed(&state.failed_tests)));
        }
        if let Some(output) = &state.last_failure {
            lines.push("The last failure:".into());
            lines.extend(indented(output));
        }
    }
    lines.extend(state.unexplained_skips.map(|skips| {
        format!(
            "Skipped: {}. The suite did not run at the start, so check that no agent did that.",
            count(skips, "test")
        )
    }));
    if !state.tolerated.is_empty() {
        lines.push(format!("Tolerated, as red from the start: {}.", listed(&state.tolerated)));
    }
    match plan.manifest.goal() {
        Some(_) => lines.extend(measurements(&state.history)),
        None => lines.extend(iterations(&state.history)),
    }
    if state.history.iter().any(|it| it.saved.is_some() || it.taken_back.is_some()) {
        lines.push("`git restore --source REF -- FILE` brings back a file that was saved.".into());
    }
    if outcome.status != Status::Done && !state.history.is_empty() && !verdict.is_green() {
        let flag = if verdict.colour == Colour::Bent {
            " Add --allow-test-changes if the task is meant to change the tests."
        } else {
            ""
        };
        lines.push(format!("To go on from here: `bg_loop --resume {}`.{flag}", record.name));
    }
    lines.extend(plan.unmet.iter().map(|unmet| format!("Note: {unmet}.")));
    lines
}

fn headline(plan: &Loop, state: &LoopState, verdict: &Verdict, outcome: &Outcome) -> String {
    let after = format!("after {}", count(state.history.len(), "iteration"));
    let why = verdict.why.as_deref().unwrap_or_default();
    let is_success = matches!(outcome.status, Status::Done | Status::Partial);
    if let (Some(reason), false) = (&state.gave_up, is_success) {
        return format!("The agent gave up: {reason}");
    }
    match (outcome.status, verdict.colour) {
        _ if outcome.exit_code == Some(2) => "Refused: no agent was run.".into(),
        _ if plan.manifest.goal().is_some() => match gain(&state.history) {
            Some(gain) => format!("Improved {gain} {after}."),
            None => format!("No gain {after}."),
        },
        (Status::Partial, Colour::Bent | Colour::Flaky) => format!("Not green {after}: {why}."),
        _ if is_success && state.history.is_empty() => {
            "Green from the start: no agent was run.".into()
        }
        _ if state.changed_nothing => {
            let said = state.history.last().and_then(|it| it.account.as_deref());
            format!("The agent changed nothing. It said: {}", said.unwrap_or("nothing"))
        }
        (Status::Partial, _) if plan.manifest.human_gate == Some(true) => {
            format!("Green {after}. The manifest asks for a person's review.")
        }
        _ if is_success => format!("Green {after}."),
        _ if !state.red.is_empty() => format!("Red {after}: {}.", listed(&state.red)),
        _ if state.has_begun => format!("The checks passed, but the task is unfinished {after}."),
        _ => "Stopped before the checks had been read.".into(),
    }
}

/// The diff is shown where it is the reason for the verdict.
pub fn test_edits(verdict: &Verdict) -> Vec<String> {
    if verdict.test_edits.is_empty() {
        return Vec::new();
    }
    let mut lines =
        vec![format!("It edited what defines the checks: {}.", listed(&verdict.test_edits))];
    if let (Colour::Bent, Some(diff)) = (verdict.colour, &verdict.test_diff) {
        lines.extend(indented(diff));
    }
    lines
}

pub fn ignored_files(state: &LoopState) -> Option<String> {
    (!state.ignored.is_empty()).then(|| {
        format!(
            "The checks run on what would land, so without these files that git ignores: {}.",
            listed(&state.ignored)
        )
    })
}

fn indented(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| format!("  {line}"))
}

/// As in "from 12.5 to 9.1 (-27%)".
fn gain(history: &[Iteration]) -> Option<String> {
    let mut kept = history.iter().filter(|it| it.fate == Fate::Kept).flat_map(|it| &it.measured);
    let first = kept.next()?;
    let before = Samples::median(&first.before);
    let after = Samples::median(&kept.next_back().unwrap_or(first).after);
    let change = (after - before) / before.abs() * 100.0;
    let change = if change.is_finite() { format!(" ({change:+.1}%)") } else { String::new() };
    Some(format!("from {} to {}{change}", figure(before), figure(after)))
}

/// With four significant digits, or all of those before the point.
pub fn figure(number: f64) -> String {
    let decimals = (3.0 - number.abs().log10().floor()).clamp(0.0, 12.0) as usize;
    let text = format!("{number:.decimals$}");
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

/// A table of medians and of half the range of the new runs, with a bar for each new median.
pub fn measurements(history: &[Iteration]) -> Option<String> {
    let history = &history[history.len().saturating_sub(2 * MAX_ITERATIONS)..];
    let all = history.iter().flat_map(|it| &it.measured).flat_map(|it| [&it.before, &it.after]);
    let medians = all.map(|runs| Samples::median(runs));
    let (low, high) =
        medians.fold((0.0_f64, 0.0_f64), |(low, high), it| (low.min(it), high.max(it)));
    let bar =
        |number: f64| "█".repeat(((number - low) / (high - low) * PLOT_WIDTH).round() as usize);
    let row = |it: &Iteration| {
        let result = match (it.fate, &it.why) {
            (Fate::Kept, _) => "kept".into(),
            (_, Some(why)) => one_line(why, 60),
            _ => "no change".into(),
        };
        let numbers = match &it.measured {
            Some(Samples { before, after }) => [
                figure(Samples::median(before)),
                figure(Samples::median(after)),
                format!("±{}", figure(Samples::spread(after))),
                bar(Samples::median(after)),
            ],
            None => Default::default(),
        };
        [vec![it.iteration.to_string()], numbers.into(), vec![result]].concat()
    };
    let titles = ["ITERATION", "BEFORE", "AFTER", "SPREAD", "", "RESULT"];
    (!history.is_empty()).then(|| table(&titles, history.iter().map(row).collect()))
}
