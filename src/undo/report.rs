//! What the person is told after an undo.

use std::collections::BTreeMap;

use serde::Serialize;

use super::plan::UndoStep;
use super::restore::Restored;
use super::turn::Turn;
use super::{Obstacle, State};
use crate::job::Name;
use crate::text::{clean, count, one_line};

/// The most names in a list of restored files. Files that were not restored are all named.
const MAX_NAMES: usize = 8;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Report {
    text: String,
    /// What is not as it was before the turn.
    warning: Option<String>,
}

/// `restored` is `None` where files are not undone at all.
pub fn of(turn: &Turn, restored: Option<&Restored>, live_jobs: &[Name]) -> Report {
    let steps = restored.map_or(&[][..], |restored| &restored.steps);
    let mut lines = vec!["Took back the last turn.".to_owned()];
    for (label, removes) in [("Restored", false), ("Removed", true)] {
        let whole = steps.iter().filter(|step| step.obstacle.is_none());
        let mut names: Vec<_> =
            whole.filter(|step| (step.goal == Some(State::Absent)) == removes).map(name).collect();
        if names.len() > MAX_NAMES {
            let more = names.drain(MAX_NAMES..).count();
            names.push(format!("and {more} more"));
        }
        if !names.is_empty() {
            lines.push(format!("{label}: {}", names.join(", ")));
        }
    }
    if !live_jobs.is_empty() {
        let names: Vec<_> = live_jobs.iter().map(Name::as_str).collect();
        lines.push(format!("Still running: {} (/bg-kill stops a job)", names.join(", ")));
    }

    let mut warnings = obstacles(steps);
    match restored {
        None => lines.push("Files are left as they are, since PI_FILE_UNDO_OFF is set.".into()),
        Some(_) => warnings.extend(untracked(turn)),
    }
    let kept_in = restored.and_then(|restored| restored.kept_in.as_ref());
    if !warnings.is_empty()
        && let Some(dir) = kept_in
    {
        warnings.push(format!("The files' other versions are in {}", dir.display()));
    }
    let warning = (!warnings.is_empty()).then(|| clean(&warnings.join("\n")));
    Report { text: lines.join("\n"), warning }
}

fn obstacles(steps: &[UndoStep]) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for step in steps {
        if let Some(obstacle) = &step.obstacle {
            groups.entry(obstacle).or_default().push(name(step));
        }
    }
    let line = |(obstacle, names): (&Obstacle, Vec<String>)| {
        let verb =
            if *obstacle == Obstacle::ChangedBetween { "Partly restored" } else { "Skipped" };
        format!("{verb} {}: {}", names.join(", "), explain(obstacle))
    };
    groups.into_iter().map(line).collect()
}

fn explain(obstacle: &Obstacle) -> &str {
    match obstacle {
        Obstacle::ChangedAfter => "changed after the agent wrote it",
        Obstacle::ChangedBetween => "a change between the agent's own is kept",
        Obstacle::ChangedDuring => "changed while the agent's call waited for a dialog",
        Obstacle::Interrupted => "the end of the agent's call was not captured",
        Obstacle::Redirected => "not captured before the agent's call",
        Obstacle::Moved => "part of a move that cannot be taken back whole",
        Obstacle::Expired => "the saved copy has expired or is damaged",
        Obstacle::Ignored => "ignored by git, so not captured",
        Obstacle::InGit => "inside .git, so not captured",
        Obstacle::TooLarge => "over 5 MiB, so not captured",
        Obstacle::Outside => "outside the working directory",
        Obstacle::NotAFile => "not a regular file",
        Obstacle::Error(cause) => cause,
    }
}

fn untracked(turn: &Turn) -> Option<String> {
    let counts = [
        (turn.shell_commands(), "shell command"),
        (turn.workers(), "worker"),
        (turn.worktree_actions(), "worktree action"),
        (turn.missed_calls(), "uncaptured file-tool call"),
    ];
    let some = counts.into_iter().filter(|&(number, _)| number > 0);
    let what: Vec<_> = some.map(|(number, noun)| count(number, noun)).collect();
    (!what.is_empty()).then(|| format!("Not undone: whatever {} changed", what.join(" and ")))
}

fn name(step: &UndoStep) -> String {
    one_line(&step.path.to_string_lossy(), 200)
}
