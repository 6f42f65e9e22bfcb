//! `restart`: run a job's plan again as a new job, stopping the old one if it still runs.

use super::launch::{self, Launched};
use crate::control::resolve::resolve;
use crate::control::{self, Caller, kill};
use crate::error::{Error, Result};
use crate::job::{Kind, Name, Plan, Record, Status};
use crate::sys::pi::session;
use crate::sys::tmux;

pub async fn run(caller: &Caller, job: &str) -> Result<Launched> {
    let old = resolve(caller, job).await?;
    if !(old.plan.kind == Kind::Bash && old.plan.command.is_some()
        || !old.plan.tasks().is_empty()
        || old.plan.group.is_some())
    {
        return Err(Error::refused(format!("{} cannot be restarted", old.name))
            .hint(format!("`bg_status {}` shows what it ran; start that as a new job", old.name)));
    }
    if old.plan.aside {
        return Err(
            Error::refused("a side question cannot be restarted").hint("ask it again with /btw")
        );
    }
    if old.is_live() && caller.ancestors().contains(&old.name) {
        return Err(Error::refused(format!("{} cannot be restarted from inside", old.name))
            .hint("stopping it would stop this command too; restart it from elsewhere"));
    }
    let caller = Caller { parent: caller.parent.clone().or(old.parent), ..caller.clone() };
    // Whatever would refuse the new job must do so while the old one is still there.
    let mut plan = old.plan;
    plan.cwd = launch::directory(&plan.origin())?;
    plan.slug = crate::job::name::choose_slug(Some(&plan.slug), plan.work())?;
    let settings = caller.settings(&plan.cwd)?;
    control::launch::lineage(&caller, &plan, &settings)?;
    plan.tasks_mut()
        .into_iter()
        .for_each(|task| super::agent::restore_guard(&caller, &settings, task));
    if let Some(task) = plan.task.as_ref().filter(|task| task.resumes.is_none()) {
        task.fork.iter().try_for_each(|fork| session::open(&fork.session).map(drop))?;
    }
    if let Some(tree) = plan.worktree.as_ref().filter(|tree| crate::worktree::exists(tree)) {
        control::prepare::check_idle(&caller.store, tree, Some(&old.name)).await?;
    }
    plan.after = still_needed(&caller, &plan.after).await?;
    tmux::version()?;

    let stopped = kill::kill(&caller.store, &old.name, "restarted").await?;
    super::kill::check_stopped(&stopped)?;
    plan.sensor_loop
        .iter_mut()
        .for_each(|l| l.restarts = plan.worktree.as_ref().map(|_| old.name.clone()));
    launch::start(&caller, Plan { worktree: stopped.plan.worktree, ..plan }).await
}

/// The dependencies that have yet to succeed. A later run stands in for one that did not.
async fn still_needed(caller: &Caller, dependencies: &[Name]) -> Result<Vec<Name>> {
    let may_succeed = |job: &Record| job.is_live() || job.status == Status::Done;
    let mut needed = Vec::new();
    for name in dependencies {
        // One that has expired can no longer say how it ended.
        let Ok(mut job) = resolve(caller, name.as_str()).await else { continue };
        if !may_succeed(&job) {
            let refusal = Error::refused(format!("it runs after {name}, which is {}", job.status))
                .hint(format!("`pi-bg restart {name}` first, or start the command as a new job"));
            let rerun = resolve(caller, &job.plan.slug).await.ok();
            job = rerun
                .filter(|rerun| may_succeed(rerun) && rerun.age_key() > job.age_key())
                .ok_or(refusal)?;
        }
        needed.extend(job.is_live().then_some(job.name));
    }
    Ok(needed)
}
