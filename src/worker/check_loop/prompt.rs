//! What an iteration's agent is told. It starts fresh, so this is all that it knows.

use super::words::{self, figure};
use crate::checks::{self, CheckStatus, Reading};
use crate::job::Colour;
use crate::job::check_loop::giving_up::MARKER;
use crate::job::check_loop::manifest::Manifest;
use crate::job::check_loop::{Fate, Goal, Iteration, Loop, LoopState, Samples};
use crate::settings::trust;
use crate::sys::files;
use crate::text::{Excerpt, Limit, listed, quote};
use crate::worker::checking::Judgement;

const GUIDE: Limit = Limit { lines: 1000, bytes: 32_000 };
const MAX_OUTPUTS: usize = 8;
const MAX_ATTEMPTS: usize = 8;
const MAX_EXPERIMENTS: usize = 40;

const GROUND_RULES: &str = "\
You are one iteration of a loop. When you stop, the checks below are run on your work, without the \
files that git ignores. Your edits are rolled back if they make the checks worse.";

const ORIGINAL_TESTS: &str = "\
The checks must also pass with the original tests and their configuration put back, so fix the \
cause: do not weaken a check, or skip or delete a test. New tests are welcome.";

/// `current` is the manifest as its file is now.
pub fn write(
    plan: &Loop,
    current: &Manifest,
    state: &LoopState,
    now: &Judgement,
    message: Option<&str>,
) -> String {
    let manifest = &plan.manifest;
    let tests = match manifest.allow_test_changes {
        Some(true) => "You may change the tests where the task calls for it.",
        _ => ORIGINAL_TESTS,
    };
    let mut text = format!(
        "{}\n\n{GROUND_RULES} {tests} If the task cannot be done, or a check is wrong, say so \
         instead: call give_up if you have that tool, or begin a line of your answer with \
         \"{MARKER}\" and the reason. That ends the loop, and your work is kept.\n",
        manifest.task.trim()
    );
    if plan.checklist.is_some() {
        text += "Do only this item. Its box is ticked for you, so leave the list as it is.\n";
    }
    if plan.allow_old_failures && now.verdict.is_green() && now.verdict.why.is_some() {
        text +=
            "Some tests fail already. Fix them only if they are your task, and add no failure.\n";
    }
    if !manifest.write_scope.is_empty() {
        let patterns = manifest.write_scope.join(", ");
        text +=
            &format!("Edit only what these globs allow: {patterns}. Any other edit is reverted.\n");
    }
    let bullets = |items: &[String]| items.iter().map(|item| format!("- {item}")).collect();
    let passing = now.readings.iter().filter(|reading| reading.is_green());
    let passing: Vec<_> = passing.take(MAX_OUTPUTS).map(|it| it.check.cmd.clone()).collect();
    let history = state.history.iter().rev();
    let attempts = match manifest.goal() {
        Some(_) => ("What has been tried", history.take(MAX_EXPERIMENTS).map(attempt).collect()),
        None => {
            let failed = history.filter(|it| !it.fate.is_proven() || !it.reverted.is_empty());
            let title = "Attempts that did not help: do not repeat them";
            (title, failed.take(MAX_ATTEMPTS).map(attempt).collect())
        }
    };
    let mut failing = failing(now);
    if !failing.is_empty() {
        failing.extend(words::ignored_files(state));
    }
    let sections: [(&str, Vec<String>); 8] = [
        ("Rules", bullets(&current.rules)),
        ("Guide", current.guide.iter().map(|entry| guide(plan, entry)).collect()),
        ("The number to improve", goal(manifest, state).into_iter().collect()),
        ("Messages since the loop began", bullets(&state.steers)),
        ("What is to be done now", message.map(String::from).into_iter().collect()),
        ("Failing checks", failing),
        ("Checks that must still pass", bullets(&passing)),
        attempts,
    ];
    for (title, parts) in sections.into_iter().filter(|(_, parts)| !parts.is_empty()) {
        text += &format!("\n## {title}\n\n{}\n", parts.join("\n"));
    }
    text
}

/// For an agent that goes on in its own conversation, and so knows the rest.
pub fn follow_up(message: &str, now: &Judgement) -> String {
    match &failing(now)[..] {
        [] => format!("{message}\n\nWhen you stop, the checks are run again."),
        failing => format!("{message}\n\n## Failing checks\n\n{}", failing.join("\n")),
    }
}

fn failing(Judgement { verdict, readings, .. }: &Judgement) -> Vec<String> {
    let mut parts = Vec::new();
    if let (Colour::Bent, Some(why)) = (verdict.colour, &verdict.why) {
        parts.push(format!(
            "The checks pass only because the work has changed them: {why}. Undo that, and fix the code."
        ));
        parts.extend(verdict.test_diff.as_deref().map(quote));
    }
    parts.extend(checks::red(readings).enumerate().map(|(at, red)| section(red, at < MAX_OUTPUTS)));
    parts
}

fn goal(manifest: &Manifest, state: &LoopState) -> Option<String> {
    let (goal, command) = manifest.goal()?;
    let kept = state.history.iter().rev().find(|it| it.fate == Fate::Kept);
    let best = kept.and_then(|it| it.measured.as_ref()).map(|it| Samples::median(&it.after));
    Some(format!(
        "Make the last number that this command prints {}: {command}\nIt is {} now. Try one idea. \
         It is kept only if the checks pass and repeated runs beat the noise. Edits to the \
         measuring itself do not count.",
        if goal == Goal::Minimize { "smaller" } else { "larger" },
        figure(best.or(state.first_measure)?),
    ))
}

/// An entry is a file's path, or else the guidance itself.
fn guide(plan: &Loop, entry: &str) -> String {
    let file = plan.origin.join(files::expand_tilde(entry.as_ref()));
    // The manifest is read again for each iteration, so the check at the launch is not enough.
    let is_allowed = !plan.is_untrusted || trust::is_inside(&trust::project(&plan.origin), &file);
    match (is_allowed && file.is_file())
        .then(|| files::read_text(&file).ok())
        .flatten()
        .map(|text| Excerpt::head(&text, GUIDE))
    {
        Some(Excerpt { text, cut: false }) => format!("From {entry}:\n{text}\n"),
        Some(Excerpt { text, cut: true }) => format!("The start of {}:\n{text}\n", file.display()),
        None => entry.to_owned(),
    }
}

fn section(Reading { check, status, output, evidence, .. }: &Reading, with_output: bool) -> String {
    let hint = check.hint.as_ref().map(|hint| format!("Hint: {hint}\n")).unwrap_or_default();
    let state = match status {
        CheckStatus::Skipped => format!("Not run until these pass: {}", check.after.join(", ")),
        _ if with_output => quote(output),
        _ => "Run it to see its output.".into(),
    };
    // Name the failed tests, since they may be in the middle of the output, which is cut.
    let failed = evidence.failed_tests().map(|tests| Vec::from_iter(tests.into_iter().take(30)));
    let failed =
        failed.map(|tests| format!("Failing tests: {}\n", tests.join("; "))).unwrap_or_default();
    format!("### {}\nCommand: {}\n{hint}{failed}{state}\n", check.name, check.cmd)
}

fn attempt(it: &Iteration) -> String {
    let mut text = format!("- Iteration {}", it.iteration);
    let changed = listed(&it.changed);
    let left = if it.taken_back.is_some() { "have been taken back" } else { "are still in place" };
    text += &match (it.fate, &it.why) {
        (Fate::RolledBack, Some(why)) => format!(" changed {changed} and was rolled back: {why}."),
        (Fate::RolledBack, None) => {
            format!(" changed {changed} and was rolled back; these failed: {}.", listed(&it.red))
        }
        (Fate::Undecided, _) => format!(
            " changed {changed}, which made no check better for certain; those edits {left}."
        ),
        (Fate::Bent, _) => format!(" changed {changed}, and bent the checks; those edits {left}."),
        (Fate::Unchanged, _) => " changed nothing that it may.".into(),
        (Fate::GaveUp, _) => " gave up.".into(),
        (Fate::Kept | Fate::Green, _) if it.reverted.is_empty() => {
            format!(" changed {changed} and was kept.")
        }
        (Fate::Kept | Fate::Green, _) => " was kept in part.".into(),
    };
    if let Some(Samples { before, after }) = &it.measured {
        let [before, after] = [before, after].map(|runs| figure(Samples::median(runs)));
        text += &format!(" The number went from {before} to {after}.");
    }
    if !it.reverted.is_empty() {
        text += &format!(" Reverted, as out of scope: {}.", listed(&it.reverted));
    }
    if let Some(saved) = it.saved.as_ref().or(it.taken_back.as_ref()) {
        text += &format!(" `git diff {saved}~ {saved}` shows its edits.");
    }
    if let Some(account) = it.account.as_ref().filter(|account| !account.is_empty()) {
        text += &format!(" It said: {account}");
    }
    text
}
