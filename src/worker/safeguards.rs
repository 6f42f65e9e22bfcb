//! What keeps an agent from harming the person's files: bounds on where it writes, and a backup of
//! the checkout wherever those leave it open.

use super::Run;
use super::bounds::{Bounds, Situation};
use crate::error::{OrLog, Result};
use crate::job::agent::capability::Capability;
use crate::job::{Kind, Record, Task};
use crate::sys::blocking;
use crate::sys::git::Git;
use crate::worktree::{Backup, Watch};

/// Before the work of an agent or a loop.
pub async fn set_up(run: &Run) -> Result<()> {
    let task = match &run.plan.kind {
        _ if run.plan.on.is_some() => return Ok(()),
        Kind::Agent(agent) => &agent.task,
        Kind::Loop(plan) => &plan.agent,
        _ => return Ok(()),
    };
    let whole = run.record().part_of().cloned();
    let whole = whole.map(|name| run.store.require(&name)).transpose()?;
    let its_loop = whole.as_ref().and_then(|whole| match &whole.plan.kind {
        Kind::Loop(plan) => Some(plan),
        _ => None,
    });
    let situation = situation(run, task, its_loop.is_some_and(|plan| plan.sandboxed));
    let bounds = blocking::run(move || Bounds::of(&situation)).await?;
    // A loop has one backup for all its agents, which are meant to rewrite each other's work.
    if its_loop.is_none() && task.profile.capability != Some(Capability::ReadOnly) {
        back_up(run, &bounds).await?;
    }
    run.bounds.replace(bounds);
    Ok(())
}

fn situation(run: &Run, task: &Task, is_sandboxed: bool) -> Situation {
    Situation {
        store: run.store.clone(),
        dir: run.cwd.clone(),
        worktree: run.worktree(),
        profile: task.profile.clone(),
        program: task.program.clone(),
        is_sandboxed,
        may_start_agents: run.lineage.may_start_agents(run.settings.max_depth),
    }
}

async fn back_up(run: &Run, bounds: &Bounds) -> Result<()> {
    let (dir, watch) = match &bounds.worktree {
        Some(_) if bounds.is_enforced => return Ok(()),
        Some(tree) => (tree.checkout.clone(), Watch::Everything),
        None => (run.cwd.clone(), Watch::Uncommitted),
    };
    let name = run.name.clone();
    let spare = run.store.job_dir(&run.name).join("backup");
    let take = move || match Git::around(&dir) {
        Ok(git) => Backup::take(&git, watch, name.as_str(), &spare),
        Err(_) => Ok(None),
    };
    let Some(backup) = blocking::run(take).await? else { return Ok(()) };
    // Stored now, in case the wrapper dies.
    run.note(|progress| progress.losses.push(backup.unchecked()));
    run.save();
    run.backup.replace(Some(backup));
    Ok(())
}

/// Once the job's processes are gone, finds out what the checkout has lost.
pub async fn look_for_losses(run: &Run) {
    let Some(backup) = run.backup.take() else { return };
    if let Some(loss) = blocking::run(move || backup.compare()).await.or_log("compare the checkout")
    {
        run.note(|progress| progress.losses = Vec::from_iter(loss));
    }
}

/// Parts post no notices, so the loop or group reports their losses.
pub fn take_over_losses(run: &Run, parts: &[Record]) {
    let losses = parts.iter().flat_map(|part| part.progress.losses.clone());
    run.note(|progress| progress.losses.extend(losses));
}
