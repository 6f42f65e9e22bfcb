//! What an iteration's agent is told. It starts fresh, so this is all that it knows.

use crate::checks::{CheckStatus, Reading};
use crate::job::check_loop::manifest::Manifest;
use crate::job::check_loop::{Iteration, Loop, Verdict};
use crate::settings::trust;
use crate::sys::files;
use crate::text::{Excerpt, Limit, listed, one_line, quote};

const GUIDE: Limit = Limit { lines: 1000, bytes: 32_000 };
const MAX_OUTPUTS: usize = 8;
const MAX_ATTEMPTS: usize = 8;

const GROUND_RULES: &str = "\
You are one iteration of a loop. When you stop, the checks below are run again. Your edits are \
rolled back if they make the checks worse. Fix the cause: do not weaken a check, or skip or delete \
a test.";

pub struct Situation<'a> {
    pub red: Vec<&'a Reading>,
    /// Earlier iterations, each with its agent's own account.
    pub history: &'a [(Iteration, String)],
    pub steers: &'a [String],
}

/// `current` is the manifest as its file is now.
pub fn write(plan: &Loop, current: &Manifest, situation: &Situation) -> String {
    let mut text = format!("{}\n\n{GROUND_RULES}\n", plan.manifest.task.trim());
    if !plan.manifest.write_scope.is_empty() {
        let patterns = plan.manifest.write_scope.join(", ");
        text +=
            &format!("Edit only what these globs allow: {patterns}. Any other edit is reverted.\n");
    }
    let bullets = |items: &[String]| items.iter().map(|item| format!("- {item}")).collect();
    let failed = situation
        .history
        .iter()
        .filter(|(it, _)| it.verdict != Verdict::Kept || !it.reverted.is_empty());
    let sections: [(&str, Vec<String>); 5] = [
        ("Rules", bullets(&current.rules)),
        ("Guide", current.guide.iter().map(|entry| guide(plan, entry)).collect()),
        ("Messages since the loop began", bullets(situation.steers)),
        (
            "Failing checks",
            situation
                .red
                .iter()
                .enumerate()
                .map(|(at, red)| section(red, at < MAX_OUTPUTS))
                .collect(),
        ),
        (
            "Attempts that did not help: do not repeat them",
            failed.rev().take(MAX_ATTEMPTS).map(attempt).collect(),
        ),
    ];
    for (title, parts) in sections.into_iter().filter(|(_, parts)| !parts.is_empty()) {
        text += &format!("\n## {title}\n\n{}\n", parts.join("\n"));
    }
    text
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

fn section(Reading { check, status, output, .. }: &Reading, with_output: bool) -> String {
    let hint = check.hint.as_ref().map(|hint| format!("Hint: {hint}\n")).unwrap_or_default();
    let state = match status {
        CheckStatus::Skipped => format!("Not run until these pass: {}", check.after.join(", ")),
        _ if with_output => quote(output),
        _ => "Run it to see its output.".into(),
    };
    format!("### {}\nCommand: {}\n{hint}{state}\n", check.name, check.cmd)
}

fn attempt((it, account): &(Iteration, String)) -> String {
    let mut text = format!("- Iteration {}", it.iteration);
    text += &match it.verdict {
        Verdict::RolledBack => format!(
            " changed {} and was rolled back; these failed: {}.",
            listed(&it.changed),
            listed(&it.red)
        ),
        Verdict::Undecided => format!(
            " changed {}, which made no check better for certain; those edits {}.",
            listed(&it.changed),
            if it.taken_back.is_some() { "have been taken back" } else { "are still in place" }
        ),
        Verdict::Unchanged => " changed nothing that it may.".into(),
        Verdict::Kept | Verdict::Green => " was kept in part.".into(),
    };
    if !it.reverted.is_empty() {
        text += &format!(" Reverted, as out of scope: {}.", listed(&it.reverted));
    }
    if let Some(saved) = it.saved.as_ref().or(it.taken_back.as_ref()) {
        text += &format!(" `git diff {saved}~ {saved}` shows its edits.");
    }
    if !account.is_empty() {
        text += &format!(" It said: {}", one_line(account, 400));
    }
    text
}
