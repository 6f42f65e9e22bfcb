//! Waiting until a job may run: for the jobs that it comes after, and an agent for a slot.

use std::time::Duration;

use futures_util::future::{select_all, try_join_all};

use crate::control::slots::ticket::Ticket;
use crate::control::{slots, wait};
use crate::error::{OrLog, Result};
use crate::job::{Name, Outcome, Plan, Status};
use crate::store::Store;
use crate::sys;
use crate::worker::Run;

/// Whoever holds the queue's lock may be stopped, and must not keep a job from ending.
const LEAVE_TIMEOUT: Duration = Duration::from_millis(250);

pub fn is_needed(plan: &Plan) -> bool {
    !plan.after.is_empty() || plan.takes_slot()
}

fn ticket(run: &Run) -> Option<Ticket> {
    run.plan.takes_slot().then(|| Ticket {
        job: run.name.clone(),
        parent: run.record().parent.clone(),
        depth: run.lineage.depth.saturating_sub(1),
        max_parallel: run.settings.max_parallel,
        max_agents: run.settings.max_agents,
        after: run.plan.after.clone(),
        admitted: false,
    })
}

/// Takes an agent's place in the queue. This comes before the launch returns, so launches keep
/// their order, and each can say whether its job runs.
pub async fn join(run: &Run) {
    if let Some(ticket) = ticket(run)
        && slots::claim(&run.store, &ticket).await.is_ok_and(|holders| holders.contains(&run.name))
    {
        start(run);
    }
}

/// Marks the job as running when its turn has come, or says why that will never be.
pub async fn wait_turn(run: &Run) -> Result<(), Outcome> {
    if run.record().status != Status::Queued {
        return Ok(());
    }
    let say = |what: &str| run.pane.show(format!("[pi-bg] waiting for {what}\n").as_bytes());
    if !run.plan.after.is_empty() {
        say(&run.plan.after.iter().map(Name::as_str).collect::<Vec<_>>().join(", "));
        try_join_all(run.plan.after.iter().map(|name| succeeded(run, name))).await?;
    }
    if let Some(ticket) = ticket(run) {
        say("a free slot");
        let ticket = Ticket { after: Vec::new(), ..ticket };
        acquire_slot(&run.store, &ticket)
            .await
            .map_err(|error| Outcome::failed(error.to_string()))?;
    }
    start(run);
    Ok(())
}

/// If this fails, the next job to open the queue does it.
pub async fn leave(run: &Run) {
    if ticket(run).is_some() {
        let released = tokio::time::timeout(LEAVE_TIMEOUT, slots::release(&run.store, &run.name));
        released.await.or_log("lock the queue").map(|released| released.or_log("leave the queue"));
    }
}

fn start(run: &Run) {
    run.update(|record| record.start(sys::now())).or_log("note the start");
}

async fn succeeded(run: &Run, dependency: &Name) -> Result<(), Outcome> {
    let why = match wait::ended(&run.store, dependency).await {
        Ok(record) if record.status == Status::Done => return Ok(()),
        Ok(record) => format!("it was to run after {dependency}, which ended as {}", record.status),
        Err(error) => error.to_string(),
    };
    Err(Outcome::without_code(Status::Skipped, why))
}

/// Returns when the job holds a slot. Only the end of a holder can free one, so it sleeps on those.
async fn acquire_slot(store: &Store, ticket: &Ticket) -> Result<()> {
    loop {
        let holders = slots::claim(store, ticket).await?;
        if holders.contains(&ticket.job) {
            return Ok(());
        }
        let ends = holders.iter().map(|holder| Box::pin(wait::ended(store, holder)));
        if let (Ok(ended), ..) = select_all(ends).await {
            slots::release(store, &ended.name).await?;
        } else {
            // Its record is gone or unreadable, but its ticket will go when its wrapper does.
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    }
}
