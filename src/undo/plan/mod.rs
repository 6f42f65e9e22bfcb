//! What an undo does to each file. Pure: captures and the files' present states in, steps out.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Capture, Moment, Obstacle, State};

#[derive(Debug, PartialEq)]
pub(super) struct UndoStep {
    pub path: PathBuf,
    /// Before the agent first changed it.
    pub original: State,
    pub now: State,
    /// The state to put the file in, or `None` to leave it.
    pub goal: Option<State>,
    /// Why the file cannot be fully restored.
    pub obstacle: Option<Obstacle>,
    pub moved: bool,
}

/// What a call did to one file, or what several did whose times overlap.
struct Change {
    before: State,
    after: State,
    /// Positions among the captures.
    start: usize,
    end: usize,
    moved: bool,
}

/// Deleted files are restored first, so that a move is undone by copying and then removing.
pub(super) fn make(
    captures: &[Capture],
    look: impl Fn(&Path) -> State,
    has_copy: impl Fn(&str) -> bool,
) -> Vec<UndoStep> {
    let step = |(path, changes): (PathBuf, Vec<Change>)| {
        let now = look(&path);
        decide(path, join_overlapping(changes), now, &has_copy)
    };
    let mut steps: Vec<_> = changes_by_file(captures).into_iter().filter_map(step).collect();
    if steps.iter().any(|step| step.moved && step.obstacle.is_some()) {
        steps.iter_mut().for_each(UndoStep::spare_if_moved);
    }
    steps.sort_by_key(|step| step.now != State::Absent);
    steps
}

impl UndoStep {
    pub fn leave(&mut self, obstacle: Obstacle) {
        self.goal = None;
        self.obstacle = Some(obstacle);
    }

    /// While one end of a move is not put back, another may hold the only copy of its bytes.
    pub fn spare_if_moved(&mut self) {
        if self.moved && self.goal.is_some() && self.now != State::Absent {
            self.leave(Obstacle::Moved);
        }
    }
}

fn changes_by_file(captures: &[Capture]) -> BTreeMap<PathBuf, Vec<Change>> {
    let mut changes = BTreeMap::<_, Vec<_>>::new();
    let mut note = |path: &Path, change| changes.entry(path.to_owned()).or_default().push(change);
    let mut open = BTreeMap::new();
    let mut interrupted = Vec::new();
    for (end, capture) in captures.iter().enumerate() {
        if capture.moment == Moment::Before {
            // Some providers use a call's id again.
            interrupted.extend(open.insert(&capture.call, end));
            continue;
        }
        let start = open.remove(&capture.call);
        for seen in &capture.files {
            let earlier =
                start.and_then(|at| captures[at].files.iter().find(|f| f.path == seen.path));
            let before = earlier.map_or(State::Unknown(Obstacle::Redirected), |f| f.state.clone());
            let after = seen.state.clone();
            let start = start.unwrap_or(end);
            // Of a file that cannot be read, only the tool can say whether it changed.
            if capture.moment != Moment::Failed || after.obstacle().is_none() || before != after {
                note(&seen.path, Change { before, after, start, end, moved: seen.moved });
            }
        }
    }
    for start in interrupted.into_iter().chain(open.into_values()) {
        for seen in &captures[start].files {
            let before = seen.state.clone();
            let after = State::Unknown(Obstacle::Interrupted);
            note(&seen.path, Change { before, after, start, end: start, moved: seen.moved });
        }
    }
    changes
}

/// pi prepares all of a message's calls before it runs any, so each may see the others' work.
fn join_overlapping(mut changes: Vec<Change>) -> Vec<Change> {
    changes.sort_by_key(|change| change.start);
    changes.dedup_by(|next, joined| {
        let overlaps = next.start < joined.end;
        if overlaps {
            let is_later = next.end > joined.end;
            if joined.after.obstacle().is_none() && (is_later || next.after.obstacle().is_some()) {
                joined.after = next.after.clone();
            }
            joined.end = joined.end.max(next.end);
            joined.moved |= next.moved;
        }
        overlaps
    });
    changes.retain(|change| change.before != change.after || change.after.obstacle().is_some());
    changes
}

/// `None` if there is nothing to do and nothing to say.
fn decide(
    path: PathBuf,
    mut changes: Vec<Change>,
    now: State,
    has_copy: impl Fn(&str) -> bool,
) -> Option<UndoStep> {
    // An interrupted call wrote nothing if the file was next seen as the call had found it.
    for at in (0..changes.len()).rev() {
        let next = changes.get(at + 1).map_or(&now, |next| &next.before);
        let Change { before, after, .. } = &changes[at];
        if *after == State::Unknown(Obstacle::Interrupted) && before.matches(next) {
            changes.remove(at);
        }
    }
    let original = changes.first()?.before.clone();
    let moved = changes.iter().any(|change| change.moved);
    let (goal, obstacle) = match earliest(&changes, &now) {
        Ok(_) if now == original => return None,
        Err(_) if now.matches(&original) => return None,
        Err(obstacle) => (None, Some(obstacle)),
        Ok(State::File { hash, .. }) if !has_copy(&hash) => (None, Some(Obstacle::Expired)),
        Ok(goal) => {
            let obstacle = (!goal.matches(&original)).then_some(Obstacle::ChangedBetween);
            (Some(goal).filter(|goal| *goal != now), obstacle)
        }
    };
    (goal.is_some() || obstacle.is_some()).then_some(UndoStep {
        path,
        original,
        now,
        goal,
        obstacle,
        moved,
    })
}

/// Walks back through the agent's changes until it meets a change by someone else.
fn earliest(changes: &[Change], now: &State) -> Result<State, Obstacle> {
    let mut state = now.clone();
    let mut reached = Err(match now {
        State::Unknown(own @ (Obstacle::Outside | Obstacle::Error(_))) => own.clone(),
        _ => Obstacle::ChangedAfter,
    });
    for change in changes.iter().rev() {
        if let Some(obstacle) = change.before.obstacle().or(change.after.obstacle()) {
            return reached.or(Err(obstacle.clone()));
        }
        if !state.matches(&change.after) {
            break;
        }
        state = match (&state, &change.before) {
            // The bytes are the agent's, but someone else has set the mode.
            (State::File { mode, .. }, State::File { hash, .. }) if state != change.after => {
                State::File { hash: hash.clone(), mode: *mode }
            }
            _ => change.before.clone(),
        };
        reached = Ok(state.clone());
    }
    reached
}
