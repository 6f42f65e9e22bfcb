//! Loops, groups and worktrees put into words.

use super::judge::{Iteration, Standing, Verdict};
use super::manifest::Loop;
use super::text::{count, one_line};
use super::worktree::listed;
use super::{Outcome, Record, Status};

const MOST_ITERATIONS: usize = 20;

pub fn iteration(it: &Iteration) -> String {
    let what = match it.verdict {
        Verdict::Green => "green".into(),
        Verdict::Kept => format!("kept; still red: {}", listed(&it.red)),
        Verdict::RolledBack => {
            format!("rolled back {}; red with it: {}", listed(&it.changed), listed(&it.red))
        }
        Verdict::Unchanged => "no change".into(),
    };
    let model =
        it.model.as_deref().map(|model| format!(" ({})", one_line(model, 80))).unwrap_or_default();
    let reverted = (!it.reverted.is_empty())
        .then(|| format!("reverted as out of scope: {}", listed(&it.reverted)));
    let error = it.error.as_ref().map(|why| format!("its agent: {}", one_line(why, 200)));
    let saved = it.saved.as_ref().map(|name| format!("saved as {name}"));
    let parts: Vec<_> = [Some(what), reverted, error, saved].into_iter().flatten().collect();
    format!("Iteration {}{model}: {}.", it.iteration, parts.join("; "))
}

pub fn of_loop(plan: &Loop, standing: &Standing, outcome: &Outcome) -> String {
    let Standing { history, red, tolerated, phase, .. } = standing;
    let after = format!("after {}", count(history.len(), "iteration"));
    let mut lines = vec![match (outcome.status, outcome.exit_code) {
        (Status::Done | Status::Partial, _) if history.is_empty() => {
            "Green from the start: no agent was run.".into()
        }
        (Status::Done, _) => format!("Green {after}."),
        (Status::Partial, _) => format!("Green {after}. The manifest asks for a person's review."),
        (_, Some(2)) => "Refused: no agent was run.".into(),
        _ if red.is_empty() => "Stopped before the sensors had been read.".into(),
        _ => format!("Red {after}: {}.", listed(red)),
    }];
    if phase.is_some() && standing.iteration > 0 {
        lines.push(format!(
            "Iteration {} was cut short: its edits are in place, unjudged.",
            standing.iteration
        ));
    }
    if !tolerated.is_empty() {
        lines.push(format!("Tolerated, as red from the start: {}.", listed(tolerated)));
    }
    lines.extend(history[history.len().saturating_sub(MOST_ITERATIONS)..].iter().map(iteration));
    if history.iter().any(|iteration| iteration.saved.is_some()) {
        lines.push("`git restore --source REF -- FILE` brings back a file that was saved.".into());
    }
    lines.extend(plan.unmet.iter().map(|unmet| format!("Note: {unmet}.")));
    lines.join("\n")
}

/// Where a loop or a group is, on one line.
pub fn position(record: &Record) -> Option<String> {
    let (members, plan) = (&record.progress.members, &record.plan);
    if plan.group.is_some() {
        let named = |status: Status| {
            let names: Vec<_> = members
                .iter()
                .filter(|m| m.status == status && !m.is_unlaunched())
                .map(|m| &m.name)
                .collect();
            (!names.is_empty()).then(|| format!("; {status}: {}", listed(&names)))
        };
        let ended = members.iter().filter(|member| !member.status.is_live()).count();
        let notable: String = [Status::Running, Status::Queued, Status::Failed]
            .into_iter()
            .filter_map(named)
            .collect();
        return Some(format!("{ended} of {} ended{notable}", plan.group.as_ref()?.members.len()));
    }
    let (standing, most) =
        (record.progress.standing.as_ref()?, plan.sensor_loop.as_ref()?.manifest.max_iterations());
    let phase = standing
        .phase
        .as_ref()
        .map(|phase| format!(" ({})", one_line(phase, 40)))
        .unwrap_or_default();
    let red = if standing.red.is_empty() {
        String::new()
    } else {
        format!("; red: {}", listed(&standing.red))
    };
    Some(format!("iteration {}/{most}{phase}{red}", standing.iteration))
}

/// What has become of an ended job's files.
pub fn files(record: &Record) -> Vec<String> {
    let changes = record.progress.changes.as_deref().filter(|changes| !changes.is_empty());
    let mut lines: Vec<_> =
        changes.map(|changes| format!("Changed: {}.", listed(changes))).into_iter().collect();
    if let Some(tree) = &record.plan.worktree {
        let why = tree
            .kept_for
            .as_ref()
            .map(|why| format!(" ({})", one_line(why, 400)))
            .unwrap_or_default();
        lines.push(match (tree.removed, &tree.saved) {
            (true, Some(saved)) => format!("Its worktree was discarded; the work is in the git ref {saved}."),
            (true, None) => "Its worktree had no changes, and was removed.".into(),
            (false, _) => format!(
                "Its worktree is kept at {}{why}. Use bg_worktree or `pi-bg worktree` to diff, apply, merge or discard it.",
                one_line(&tree.path.to_string_lossy(), 300)
            ),
        });
    }
    lines
}
