//! Finishing the work of a wrapper or a launcher that has died. Each step is safe to repeat, so a
//! repair that dies in turn is simply done again.

use std::time::Duration;

use futures_util::future::join_all;

use super::adopt::adopt;
use super::doorbell::{self, Answer, Request};
use super::pools::table;
use super::{hooks, notify};
use crate::error::{OrLog, Result};
use crate::job::{Condition, Name, Outcome, Record, Role, Status, Worktree};
use crate::store::Store;
use crate::store::live::Entry;
use crate::sys::lock::Lock;
use crate::sys::process_tree::KILL_TIMEOUT;
use crate::sys::{self, blocking};
use crate::worktree::{self, Made};

/// Time for git to remove its lock files.
const GIT_GRACE: Duration = Duration::from_secs(1);

/// A command that only looks at the jobs must not wait long for a busy repository.
const CLEAR_UP_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn all(store: &Store) {
    let live = store.live_names().unwrap_or_default();
    let dead = live.iter().filter(|name| !store.is_alive(name).unwrap_or(true));
    // Repair them concurrently, since each repair may have to wait out a grace period.
    join_all(dead.map(async |name| job(store, name).await.or_log("repair a job"))).await;
    _ = tokio::time::timeout(CLEAR_UP_TIMEOUT, abandoned_launches(store)).await;
}

/// Does the steps that a dead wrapper did not reach.
pub async fn job(store: &Store, name: &Name) -> Result<()> {
    let purpose = ["repair", name.as_str()];
    let _alone =
        Lock::acquire(store.lock_path(&purpose)).await.map_err(store.cannot("take a lock"))?;
    // An earlier repair may have freed the name for a new job.
    if store.is_alive(name)? {
        return Ok(());
    }
    let entry = store.entry(name);
    let mut stopped = Default::default();
    if let Some(entry) = &entry {
        tracing::debug!(job = %name, "its wrapper has died");
        // Count the grace period from the first attempt at a repair, which may have been cut short
        // by a timeout.
        let grace = entry.kill_grace.saturating_sub(store.lock_age(&purpose));
        stopped = entry.processes().stop(grace).await;
        store.leave_items(name, &entry.mark);
    }
    if let Some(mut record) = store.read(name).ok().flatten().filter(Record::is_on_machine) {
        // The job shows as unreachable until the new wrapper has heard from its machine.
        record.progress.condition = Some(Condition::Unreachable);
        store.write(&record)?;
        Box::pin(adopt(store, record)).await.or_log("follow a job on another machine");
        return Ok(());
    }
    // Release the pools now that the processes are gone, so that an error below cannot hold up the
    // queue.
    if entry.is_some() && store.queue_path().exists() {
        table::release(store, name).await?;
    }
    let unreported = |record: &Record| record.is_live() || store.has_entry(name);
    if let Some(mut record) = store.read(name)?.filter(unreported) {
        if record.is_live() {
            let grace = entry.as_ref().map_or(Duration::ZERO, |entry| entry.kill_grace);
            _ = tokio::time::timeout(grace + KILL_TIMEOUT, parts_ended(store, &record)).await;
            store.overtake(&mut record.progress.members, Status::Lost);
            let why = "its wrapper died, so how it ended is unknown";
            let lost = Outcome::without_code(Status::Lost, why);
            record.end_by_clock(lost, sys::now(), sys::platform::clock());
            record.progress.attention = hooks::attention_at_end(store, &record, Duration::MAX);
            _ = tokio::time::timeout(CLEAR_UP_TIMEOUT, count_changes(&mut record)).await;
            record.output_bytes = store.log(name)?.output_bytes();
            record.leftovers = stopped.stopped;
            record.survivors = stopped.survivors;
            store.write(&record)?;
        }
        notify::post_result(store, &record)?;
        let own = store.clone();
        let ended = record.clone();
        blocking::run(move || own.sync(&ended)).await;
        if let Some(entry) = entry {
            start_hooks(store, &record, &entry);
        }
    }
    store.leave(name);
    Ok(())
}

fn start_hooks(store: &Store, job: &Record, entry: &Entry) {
    let on_finish = entry.on_finish.iter().map(|it| hooks::on_finish(store, &job.name, it));
    let on_attention = entry.on_attention.iter().zip(&job.progress.attention);
    let on_attention = on_attention.map(|(it, why)| hooks::on_attention(store, job, why, it));
    for command in on_finish.chain(on_attention) {
        command.and_then(hooks::start).or_log("start the person's script");
    }
}

/// Waits for the job's parts to end. They are tethered, so their wrappers are already stopping
/// them.
async fn parts_ended(store: &Store, whole: &Record) {
    if !whole.plan.kind.has_parts() {
        return;
    }
    let below = store.live_where(|entry| entry.ancestors.first() == Some(&whole.name));
    let is_part =
        |name: &Name| store.read(name).iter().flatten().any(|job| job.plan.role == Role::Part);
    for part in below.unwrap_or_default().into_iter().filter(is_part) {
        if let Ok(mut doorbell) =
            doorbell::ring(store, &part, &Request::Listen { changes: false }).await
        {
            _ = doorbell.receive::<Answer>().await;
        }
    }
}

/// Counts the changed files, as the wrapper would have done at the job's end.
async fn count_changes(record: &mut Record) {
    let Some(mut tree) = record.kept_worktree().cloned() else { return };
    let (changes, tree) = blocking::run(move || (worktree::measure(&mut tree), tree)).await;
    if let Some(changes) = changes.or_log("count a lost job's changes") {
        record.progress.changes = Some(changes);
        record.workspace.worktree = Some(tree);
    }
}

/// Takes back the worktrees of launches that never became jobs.
pub async fn abandoned_launches(store: &Store) {
    for (launch, note) in store.abandoned_launches::<(Worktree, Made)>() {
        launch.processes.stop(GIT_GRACE).await;
        let store = store.clone();
        let take_back = move || {
            // There is nothing to undo in a repository that has been deleted.
            let mut made = note.iter().filter(|(tree, _)| tree.checkout.exists());
            made.try_for_each(|(tree, made)| worktree::undo(tree, made))?;
            store.end_launch(&launch.id)
        };
        blocking::run(take_back).await.or_log("take back a launch");
    }
}
