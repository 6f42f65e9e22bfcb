//! A loop put into words.

use crate::job::check_loop::{Iteration, Loop, LoopState, Verdict};
use crate::job::{Outcome, Status};
use crate::text::{count, listed, one_line};

const MAX_ITERATIONS: usize = 20;

pub fn iteration(it: &Iteration) -> String {
    let what = match it.verdict {
        Verdict::Green => "green".into(),
        Verdict::Kept => format!("kept; still red: {}", listed(&it.red)),
        Verdict::Undecided => {
            let fate = it.taken_back.as_ref().map_or("left in place".into(), |saved| {
                format!("later taken back, and saved as {saved}")
            });
            format!("neither better nor worse; changed {}, {fate}", listed(&it.changed))
        }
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
    let unprotected = (!it.unprotected.is_empty())
        .then(|| format!("too large to take back: {}", listed(&it.unprotected)));
    let rescued = it
        .rescued
        .first()
        .map(|dir| format!("what git does not see of those files is in {}", dir.display()));
    let parts: Vec<_> =
        [Some(what), reverted, error, saved, unprotected, rescued].into_iter().flatten().collect();
    format!("Iteration {}{model}: {}.", it.iteration, parts.join("; "))
}

pub fn of_loop(plan: &Loop, loop_state: &LoopState, outcome: &Outcome) -> String {
    let LoopState { history, red, tolerated, phase, doubt, .. } = loop_state;
    let after = format!("after {}", count(history.len(), "iteration"));
    let mut lines = vec![match (outcome.status, outcome.exit_code) {
        (Status::Done | Status::Partial, _) if history.is_empty() => {
            "Green from the start: no agent was run.".into()
        }
        (Status::Done, _) => format!("Green {after}."),
        (Status::Partial, _) if doubt.is_some() => format!(
            "Green {after}, but fewer tests ran than at the start. Look for skipped or deleted ones."
        ),
        (Status::Partial, _) => format!("Green {after}. The manifest asks for a person's review."),
        (_, Some(2)) => "Refused: no agent was run.".into(),
        _ if red.is_empty() => "Stopped before the checks had been read.".into(),
        _ => format!("Red {after}: {}.", listed(red)),
    }];
    if phase.is_some() && loop_state.iteration > 0 {
        lines.push(format!(
            "Iteration {} was cut short: its edits are in place, unjudged.",
            loop_state.iteration
        ));
    }
    lines.extend(loop_state.unexplained_skips.map(|skips| {
        format!(
            "Skipped: {}. The suite did not run at the start, so check that no agent did that.",
            count(skips, "test")
        )
    }));
    if !tolerated.is_empty() {
        lines.push(format!("Tolerated, as red from the start: {}.", listed(tolerated)));
    }
    lines.extend(history[history.len().saturating_sub(MAX_ITERATIONS)..].iter().map(iteration));
    if history.iter().any(|iteration| iteration.saved.is_some() || iteration.taken_back.is_some()) {
        lines.push("`git restore --source REF -- FILE` brings back a file that was saved.".into());
    }
    lines.extend(plan.unmet.iter().map(|unmet| format!("Note: {unmet}.")));
    lines.join("\n")
}
