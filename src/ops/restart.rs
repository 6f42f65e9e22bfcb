//! `restart`: run a job's plan again as a new job, stopping the old one if it still runs.

use crate::control::launch::{Launched, launch};
use crate::control::plan::{Draft, agent, lineage, options};
use crate::control::resolve::resolve;
use crate::control::{Caller, kill, prepare};
use crate::error::{Error, Result};
use crate::job::{Name, Plan, Record, Role, Status, Task, Workspace, name};
use crate::sys::pi::session;
use crate::sys::tmux;
use crate::worktree;

pub async fn run(caller: &Caller, job: &str) -> Result<Launched> {
    let old = resolve(caller, job).await?;
    if !old.plan.kind.can_restart() {
        return Err(Error::refused(format!("{} cannot be restarted", old.name))
            .hint(format!("`bg_status {}` shows what it ran; start that as a new job", old.name)));
    }
    if old.plan.role == Role::SideQuestion {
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
    let dir = options::directory(&old.plan.dir)?;
    let settings = caller.settings(&dir)?;
    let restore_guard = |task: &mut Task| agent::restore_guard(&caller, &settings, task);
    let plan = Plan {
        slug: name::choose_slug(Some(&old.plan.slug), old.plan.work())?,
        kind: old.plan.kind.clone().with_tasks(&restore_guard),
        role: Role::Standalone,
        dir,
        after: still_needed(&caller, &old.plan.after).await?,
        ..Plan::clone(&old.plan)
    };
    lineage(&caller, &plan, &settings)?;
    let task = plan.kind.agent().map(|agent| &agent.task);
    let resumes = task.is_some_and(|task| task.resumes.is_some());
    if let Some(fork) = task.and_then(|task| task.fork.as_ref()).filter(|_| !resumes) {
        session::open(&fork.session)?;
    }
    if let Some(tree) = old.workspace.worktree.as_ref().filter(|tree| worktree::exists(tree)) {
        prepare::check_idle(&caller.store, tree, Some(&old.name)).await?;
    }
    tmux::version().await?;

    let stopped = kill::kill(&caller.store, &old.name, "restarted").await?;
    super::kill::check_stopped(&stopped)?;
    let Workspace { worktree, session, .. } = stopped.workspace;
    let worktree = worktree.filter(|_| plan.isolation.is_some());
    let workspace = Workspace {
        cwd: plan.dir.clone(),
        restarts: worktree.as_ref().map(|_| old.name),
        worktree,
        session: session.filter(|_| resumes),
    };
    launch(&caller, Draft { plan, workspace, warnings: Vec::new(), call: None }).await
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
