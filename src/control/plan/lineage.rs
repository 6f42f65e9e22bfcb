//! Whether a caller may start these agents, and what they pass down in turn.

use super::backend::check_budget;
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{Plan, Task};
use crate::settings::Settings;
use crate::store::live::Lineage;

/// The new job's lineage, or a refusal if it would be one agent too deep.
pub fn lineage(caller: &Caller, plan: &Plan, settings: &Settings) -> Result<Lineage> {
    let above = caller.lineage();
    if plan.kind.tasks().is_empty() {
        return Ok(above);
    }
    let max_depth = above.max_depth.map_or(settings.max_depth, |most| most.min(settings.max_depth));
    if above.depth >= max_depth {
        let who =
            if above.depth > 0 { "this worker may not start agents" } else { "agents are off" };
        return Err(Error::refused(format!("{who}: the depth limit (max_depth) is {max_depth}"))
            .hint("do the work yourself; only the person can raise the limit"));
    }
    let is_allowed =
        |task: &&Task| above.may_start(task.profile.agent.as_deref().unwrap_or("general"));
    if !plan.kind.tasks().iter().all(is_allowed) {
        let may = match above.spawns.as_deref().unwrap_or_default() {
            [] => "no agents".into(),
            allowed => format!("only: {}", allowed.join(", ")),
        };
        return Err(Error::refused(format!("this worker may start {may}"))
            .hint("its agent file's `spawns` says so"));
    }
    let inherited = above.accounts.iter().map(|account| (plan, account.budget));
    let own = plan.with_members().into_iter().map(|planned| (planned, planned.kind.budget()));
    for (planned, budget) in inherited.chain(own) {
        planned
            .kind
            .tasks()
            .into_iter()
            .try_for_each(|task| check_budget(&task.profile, budget))?;
    }
    let spawns =
        plan.kind.agent().map_or(&above.spawns, |agent| &agent.task.profile.spawns).clone();
    let depth = above.depth + u32::from(plan.kind.agent().is_some());
    Ok(Lineage { depth, max_depth: Some(max_depth), spawns, ..above })
}
