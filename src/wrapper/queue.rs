//! Waiting until a job may run: for the jobs that it comes after, and for its pools.

use std::time::Duration;

use futures_util::future::try_join_all;

use crate::control::pools::ticket::Ticket;
use crate::control::pools::{queue, table};
use crate::control::search::Search;
use crate::control::wait::{self, Subscription};
use crate::error::{OrLog, Result};
use crate::job::{Name, Outcome, Plan, Record, Status, pool};
use crate::store::{Store, with_room};
use crate::sys;
use crate::text::{Pattern, listed};
use crate::worker::{Run, holding};

/// Whoever holds the queue's lock may be stopped, and must not keep a job from ending.
const LEAVE_TIMEOUT: Duration = Duration::from_millis(250);

pub fn is_needed(plan: &Plan) -> bool {
    plan.awaited().next().is_some()
        || plan.takes_slot()
        || !plan.needs.is_empty()
        || plan.on.is_some()
}

/// Takes the job's place in the queue. This comes before the launch returns, so launches keep
/// their order, and each can say whether its job runs.
pub async fn join(run: &Run) {
    let Plan { after, after_any, after_match, .. } = &*run.plan;
    // The table can tell only whether a job has succeeded.
    if after_any.is_empty()
        && after_match.is_empty()
        && run.plan.on.is_none()
        && let Some(ticket) = holding::ticket(run)
        && let Ok(Some(own)) =
            queue::join(&run.store, &Ticket { after: after.clone(), ..ticket }).await
    {
        holding::hold(run, &own);
        // If this fails, `wait_turn` tries again.
        start(run).or_log("note the start");
    }
}

/// Marks the job as running when its turn has come, or says why that will never be.
pub async fn wait_turn(run: &Run) -> Result<(), Outcome> {
    if run.record().status != Status::Queued || run.record().is_on_machine() {
        return Ok(());
    }
    let plan = &run.plan;
    let say = |what: &str| run.pane.show(format!("[pi-bg] waiting for {what}\n").as_bytes());
    if let awaited @ [_, ..] = &plan.awaited().collect::<Vec<_>>()[..] {
        say(&listed(awaited));
        try_join_all(awaited.iter().map(|name| allows_start(run, name))).await?;
    }
    if holding::ticket(run).is_some() {
        say(&if plan.needs.is_empty() {
            "a free slot".into()
        } else {
            pool::in_words(&plan.needs)
        });
        holding::acquire(run).await.map_err(|error| Outcome::failed(error.to_string()))?;
    }
    // A server that was ready may have died during the rest of the wait.
    try_join_all(plan.after_match.iter().map(|name| allows_start(run, name))).await?;
    with_room(|| async { start(run) }).await.map_err(|error| Outcome::failed(error.to_string()))
}

/// If this fails, the next job to open the queue does it.
pub async fn leave(run: &Run) {
    if holding::ticket(run).is_some() {
        let released = tokio::time::timeout(LEAVE_TIMEOUT, table::release(&run.store, &run.name));
        if let Some(released) = released.await.or_log("lock the queue") {
            released.or_log("leave the queue");
        }
    }
}

/// The work must not begin while the record says `queued`, or a recovery would run it again.
fn start(run: &Run) -> Result<()> {
    // A job on another machine runs when that says so.
    if run.plan.on.is_some() {
        return Ok(());
    }
    let at = match &run.call {
        Some(call) if call.state.has_started => call.began_at,
        _ => sys::now(),
    };
    let started = run.update(|record| record.start(at));
    if started.is_err() {
        _ = run.update(|record| {
            record.status = Status::Queued;
            record.running_at = None;
        });
    }
    started
}

async fn allows_start(run: &Run, dependency: &Name) -> Result<(), Outcome> {
    let skip = |why| Outcome::without_code(Status::Skipped, why);
    let objection = objection(run, dependency).await.map_err(|error| skip(error.to_string()))?;
    let Some((ended, when)) = objection else {
        // That job may expire before this one is recovered.
        run.note(|progress| progress.passed.push(dependency.clone()));
        run.save();
        return Ok(());
    };
    run.note(|progress| progress.interrupted = ended.is_interrupted());
    Err(skip(format!("it was to run after {dependency}, which ended as {}{when}", ended.status)))
}

/// Waits for the dependency. If its end means that this job must be skipped, returns its record and
/// a phrase that says when it ended.
async fn objection(run: &Run, dependency: &Name) -> Result<Option<(Record, &'static str)>> {
    let store = &run.store;
    let needs_success = run.plan.after.contains(dependency);
    if needs_success || !run.plan.after_match.contains(dependency) {
        let ended = wait::ended(store, dependency).await?;
        let is_enough = ended.status == Status::Done || !needs_success && !ended.is_interrupted();
        return Ok((!is_enough).then_some((ended, "")));
    }
    let mut changes = Subscription::new(store, dependency, true).await;
    let ended = loop {
        if let Some(ended) = changes.next().await? {
            break ended;
        }
        let job = store.require(dependency)?;
        if job.is_live() && job.progress.matched && store.is_alive(dependency)? {
            return Ok(None);
        }
    };
    // Its end may have come before its own search had got to the line.
    if !ended.progress.matched && !log_matches(store, &ended).await? {
        return Ok(Some((ended, " before a line had matched")));
    }
    Ok((ended.status != Status::Done).then_some((ended, " after it had matched")))
}

async fn log_matches(store: &Store, job: &Record) -> Result<bool> {
    let pattern = Pattern::new(job.plan.kind.notify_on().unwrap_or_default())?;
    let search = Search::new(store, &job.name, pattern, false)?;
    Ok(search.next(Vec::new(), true).await?.count > 0)
}
