//! Waiting until a job may run: for the jobs that it comes after, and for its pools.

use std::time::Duration;

use futures_util::future::try_join_all;

use crate::control::pools::ticket::Ticket;
use crate::control::pools::{queue, table};
use crate::control::search::Search;
use crate::control::wait::{self, Subscription};
use crate::error::{OrLog, Result};
use crate::job::{Name, Outcome, Plan, Record, Status, pool};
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
    if let Some(ticket) = holding::ticket(run)
        .filter(|_| after_any.is_empty() && after_match.is_empty() && run.plan.on.is_none())
        && let Ok((own, _)) =
            queue::claim(&run.store, &Ticket { after: after.clone(), ..ticket }).await
        && own.admitted
    {
        holding::hold(run, &own);
        start(run);
    }
}

/// Marks the job as running when its turn has come, or says why that will never be.
pub async fn wait_turn(run: &Run) -> Result<(), Outcome> {
    if run.record().status != Status::Queued || run.record().is_away() {
        return Ok(());
    }
    let (plan, say) =
        (&run.plan, |what: &str| run.pane.show(format!("[pi-bg] waiting for {what}\n").as_bytes()));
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
    start(run);
    Ok(())
}

/// If this fails, the next job to open the queue does it.
pub async fn leave(run: &Run) {
    if holding::ticket(run).is_some() {
        let released = tokio::time::timeout(LEAVE_TIMEOUT, table::release(&run.store, &run.name));
        released.await.or_log("lock the queue").map(|released| released.or_log("leave the queue"));
    }
}

/// A job on another machine runs when that says so.
fn start(run: &Run) {
    if run.plan.on.is_some() {
        return;
    }
    run.update(|record| record.start(sys::now())).or_log("note the start");
}

async fn allows_start(run: &Run, dependency: &Name) -> Result<(), Outcome> {
    let skip = |why| Outcome::without_code(Status::Skipped, why);
    let (ended, how) =
        match run.plan.after_match.contains(dependency) && !run.plan.after.contains(dependency) {
            true => (unmatched_end(run, dependency).await, " before a line had matched"),
            false => (wait::ended(&run.store, dependency).await.map(Some), ""),
        };
    let Some(ended) = ended.map_err(|error| skip(error.to_string()))? else { return Ok(()) };
    let is_enough = ended.status == Status::Done || !run.plan.after.contains(dependency);
    if how.is_empty() && is_enough && !ended.is_interrupted() {
        return Ok(());
    }
    run.note(|progress| progress.interrupted = ended.is_interrupted());
    Err(skip(format!("it was to run after {dependency}, which ended as {}{how}", ended.status)))
}

/// Nothing once its `notify_on` has matched.
async fn unmatched_end(run: &Run, job: &Name) -> Result<Option<Record>> {
    let pattern = Pattern::new(run.store.require(job)?.plan.kind.notify_on().unwrap_or_default())?;
    let search = Search::new(&run.store, job, pattern, false)?;
    let (mut changes, mut ended) = (Subscription::new(&run.store, job, true).await, None);
    while search.next(Vec::new(), true).await?.count == 0 {
        if ended.is_some() {
            return Ok(ended);
        }
        ended = changes.next().await?;
    }
    Ok(None)
}
