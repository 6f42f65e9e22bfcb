//! From the end of a job's work to its final record.

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join, maybe_done};
use tokio::time::{sleep, timeout};

use super::monitor::Monitor;
use super::stops::Stops;
use crate::control::kill;
use crate::error::OrLog;
use crate::job::agent::PI;
use crate::job::{Outcome, Worktree};
use crate::sys::process_tree::Stopped;
use crate::worker::{self, Run};

/// A stop takes effect within its grace period plus one second. These constants divide up that
/// second.
const TIDY_AFTER_GRACE: Duration = Duration::from_millis(400);
const MIN_TIDY: Duration = Duration::from_millis(300);
const HELPER_GRACE: Duration = Duration::from_millis(100);

/// How long the result waits for `notify_on` to catch up. A match that is found later still comes.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(300);

/// Stops what is left of the job, and completes its record. Git may take as long as it needs for
/// that, unless the job has been told to stop.
pub async fn wind_down(
    run: &Run,
    outcome: &Outcome,
    monitor: Option<&Monitor>,
    stops: &mut Stops,
) -> Stopped {
    let mut overdue = pin!(maybe_done(async {
        if !outcome.was_stopped() {
            stops.next(run).await;
        }
        sleep(run.settings.kill_grace + TIDY_AFTER_GRACE).await;
    }));
    let stopped = tokio::select! {
        biased;
        never = overdue.as_mut().then(|()| pending::<Infallible>()) => match never {},
        stopped = stop_processes(run, outcome) => stopped,
    };
    run.output.drain();
    worker::conclude(run, outcome);
    let finish = async {
        let searched = OptionFuture::from(
            monitor.map(|monitor| timeout(SEARCH_TIMEOUT, monitor.caught_up(run))),
        );
        tokio::join!(worker::tidy(run), searched, run.output.log.settled());
    };
    tokio::select! {
            biased;
            () = finish => {}
            _ = join(overdue, sleep(MIN_TIDY)) => {
                tracing::warn!(job = %run.name, "gave up tidying");
                let why = "the job was stopped before git had finished looking at it";
                let kept = |tree: &mut Worktree| _ = tree.kept_for.get_or_insert(why.into());
    run.update(|record| { if let Some(tree) = &mut record.workspace.worktree { kept(tree); } }).or_log("store the record");
                // Stop any helpers that are left, such as a git filter.
                run.processes.stop(HELPER_GRACE).await;
            }
        }
    if let Some(monitor) = monitor {
        monitor.note_misses(run);
    }
    stopped
}

async fn stop_processes(run: &Run, outcome: &Outcome) -> Stopped {
    let grace = run.settings.kill_grace;
    if outcome.was_stopped() {
        let children = || Box::pin(kill::kill_descendants(&run.store, &run.name));
        let (own, mut survivors) = tokio::join!(run.processes.stop(grace), children());
        // Again, for those that it has started while it was being stopped.
        survivors.extend(own.survivors.into_iter().chain(children().await));
        return Stopped { stopped: Vec::new(), survivors };
    }
    let mut left = run.children.stop_leftovers(&run.processes, grace).await;
    // An adapter may exit before the agent that it has started, which is not worth reporting.
    let backend = run.plan.kind.agent().map(|agent| agent.task.profile.backend());
    left.stopped
        .retain(|process| Some(process.name.as_str()) != backend.filter(|name| *name != PI));
    left
}
