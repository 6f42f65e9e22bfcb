//! Waiting until a job may run: for the jobs that it comes after, and an agent for a slot.

use futures_util::future::try_join_all;

use crate::control::slots::ticket::Ticket;
use crate::control::{slots, wait};
use crate::error::Result;
use crate::job::{Name, Outcome, Plan, Status};
use crate::sys;
use crate::worker::Run;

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
        slots::acquire(&run.store, &ticket)
            .await
            .map_err(|error| Outcome::failed(error.to_string()))?;
    }
    start(run);
    Ok(())
}

/// If this fails, the next job to open the queue does it.
pub async fn leave(run: &Run) {
    if ticket(run).is_some() {
        slots::release(&run.store, &run.name).await.ok();
    }
}

fn start(run: &Run) {
    run.update(|record| record.start(sys::now())).ok();
}

async fn succeeded(run: &Run, dependency: &Name) -> Result<(), Outcome> {
    let why = match wait::ended(&run.store, dependency).await {
        Ok(record) if record.status == Status::Done => return Ok(()),
        Ok(record) => format!("it was to run after {dependency}, which ended as {}", record.status),
        Err(error) => error.to_string(),
    };
    Err(Outcome::without_code(Status::Skipped, why))
}
