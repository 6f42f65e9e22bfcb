//! The pools that a job holds, an agent's slot among them.

use crate::control::pools::ticket::{AgentLimits, Ticket};
use crate::control::pools::{queue, table};
use crate::error::Result;
use crate::store::with_room;
use crate::worker::Run;

/// Returns `None` if the job needs no pools.
pub fn ticket(run: &Run) -> Option<Ticket> {
    let agent = run.plan.takes_slot().then(|| AgentLimits {
        parent: run.record().parent.clone(),
        depth: run.lineage.depth.saturating_sub(1),
        max_parallel: run.settings.max_parallel,
        max_agents: run.settings.max_agents,
    });
    let former_name = run.call.as_ref().and_then(|call| call.state.share.clone());
    let ticket = Ticket {
        agent,
        former_name,
        ..queue::ticket(&run.name, &run.plan.needs, &run.settings.pools)
    };
    (ticket.agent.is_some() || !ticket.claims.is_empty() && !run.plan.is_mirrored())
        .then_some(ticket)
}

/// Notes what an admitted ticket has been given.
pub fn hold(run: &Run, ticket: &Ticket) {
    run.pool_variables.replace(queue::variables(ticket));
    let holds = ticket.claims.iter().map(|(pool, claim)| (pool.clone(), claim.values.clone()));
    run.note(|progress| progress.holds = holds.collect());
}

pub async fn acquire(run: &Run) -> Result<()> {
    if let Some(ticket) = ticket(run) {
        hold(run, &queue::acquire(&run.store, &ticket).await?);
    }
    Ok(())
}

/// Lets others have the pools until `pause` is over, and then queues for them again.
pub async fn step_aside(run: &Run, pause: impl Future<Output = ()>) -> Result<()> {
    with_room(|| table::release(&run.store, &run.name)).await?;
    run.note(|progress| progress.holds.clear());
    run.save();
    pause.await;
    acquire(run).await
}
