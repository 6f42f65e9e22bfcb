//! `task`: run an agent, or a list or a batch of them, as a job.

use crate::control::Caller;
use crate::control::launch::{Launched, launch};
use crate::control::plan::{Draft, agents, lineage, request};
use crate::error::Result;
use crate::job::Profile;

pub async fn run(caller: &Caller, request: request::Task) -> Result<Launched> {
    launch(caller, plan(caller, request).await?).await
}

/// A dry run.
pub async fn plan(caller: &Caller, request: request::Task) -> Result<Draft> {
    let draft = agents::plan(caller, request, Profile::default()).await?;
    lineage(caller, &draft.plan, &caller.settings(&draft.plan.dir)?)?;
    Ok(draft)
}
