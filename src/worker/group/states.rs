//! Changing the members' states, in memory and on the disk.

use std::convert::Infallible;
use std::time::Duration;

use crate::error::{OrLog, Result};
use crate::job::group::Totals;
use crate::job::{MemberState, Outcome, Status};
use crate::store::WRITE_RETRY;
use crate::worker::Run;

/// The least time between two records of a list, however fast its items end.
const PACE: Duration = Duration::from_millis(250);

pub fn get(run: &Run, at: usize) -> MemberState {
    run.members.borrow()[at].clone()
}

pub fn try_set(run: &Run, at: usize, change: impl FnOnce(&mut MemberState)) -> Result<()> {
    let before = get(run, at).status;
    change(&mut run.members.borrow_mut()[at]);
    let member = get(run, at);
    if run.plan.kind.item().is_some() {
        run.changes.send_replace(());
        return run.store.note_items(&run.name, &[member]);
    }
    if member.status != before {
        run.say(&member.describe());
    }
    note_in_record(run);
    run.update(|_| {})
}

/// Waits for room on the disk if it must. A group that went on with a state that is not stored
/// could run a member twice after a recovery.
pub async fn set(run: &Run, at: usize, change: impl FnOnce(&mut MemberState)) {
    let mut stored = try_set(run, at, change);
    while stored.or_log("store a member's state").is_none() {
        tokio::time::sleep(WRITE_RETRY).await;
        stored = try_set(run, at, |_| {});
    }
}

pub async fn end(run: &Run, at: usize, outcome: Outcome) {
    set(run, at, |member| member.end(outcome)).await;
}

/// Queues the members that a recovery has held back, and those that were skipped for their sake.
/// Returns whether the group is still at work, and so will get to them.
pub fn requeue_held_back(run: &Run) -> bool {
    let members = run.members.borrow().clone();
    if !members.iter().any(|member| member.status.is_live()) {
        return false;
    }
    for (at, member) in members.iter().enumerate() {
        if member.is_cut_short() || member.status == Status::Skipped {
            try_set(run, at, |own| *own = member.requeued()).or_log("queue a member");
            run.requeued.borrow_mut().push(at);
        }
    }
    true
}

/// The record has every group's totals, and the states too if the members have names.
pub fn note_in_record(run: &Run) {
    let members = run.members.borrow();
    let totals = Totals::of(&members);
    run.note(|progress| {
        progress.items = Some(totals);
        progress.flaky = totals.flaky > 0;
        if run.plan.kind.item().is_none() {
            progress.members = members.clone();
        }
    });
}

pub async fn publish_totals(run: &Run) -> Infallible {
    let mut changes = run.changes.subscribe();
    loop {
        let before = run.record().progress.items;
        note_in_record(run);
        if run.record().progress.items != before {
            run.save();
        }
        tokio::time::sleep(PACE).await;
        _ = changes.changed().await;
    }
}
