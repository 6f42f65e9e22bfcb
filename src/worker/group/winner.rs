//! Landing a race's winner. The winner goes on as one more job, a loop that lands, so that a
//! conflict reaches its agent as it would in any loop.

use crate::control::plan::rerun;
use crate::error::Result;
use crate::job::{Group, Outcome, Record};
use crate::worker::{Run, part};

pub async fn land(run: &Run, race: &Group, winner: Record) -> Result<Outcome> {
    let mut runs = run.store.recovered_runs(&run.record());
    let earlier = runs.find_map(|race| run.store.read(&race.progress.lander?).ok()?);
    let from = earlier.unwrap_or(winner);
    let mut draft = rerun::of_member(&run.store, from, &race.member(0).plan)?;
    draft.plan.landing = run.plan.landing.clone();
    let mut job = part::prepare(run, draft).await?;
    run.update(|record| record.progress.lander = Some(job.name.clone()))?;
    job.begin().await;
    let ended = tokio::select! {
        ended = job.follow(run, None) => ended?,
        never = part::relay_steers(run, drop) => match never {},
    };
    if ended.was_cut_short() {
        run.note(|progress| progress.interrupted = true);
        return Ok(Outcome::failed("the landing of its winner was interrupted"));
    }
    Ok(ended.outcome().expect("it has ended"))
}
