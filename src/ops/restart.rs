//! `restart`: run a job's plan again as a new job, stopping the old one if it still runs.

use futures_util::future::join_all;

use crate::control::launch::{Launched, launch, note_successor};
use crate::control::plan::{Draft, agent, each, lineage, machine, options};
use crate::control::resolve::resolve;
use crate::control::{Caller, kill, prepare};
use crate::error::{Error, Result};
use crate::job::{Kind, Name, Plan, Record, Role, Status, Task, Workspace, name, pool};
use crate::sys::pi::session;
use crate::sys::tmux;
use crate::worktree;

#[derive(Default)]
pub struct Changes {
    /// Another script to run.
    pub command: Option<String>,
    /// Of a list, only the items that are not done.
    pub only_failed: bool,
}

pub async fn run(caller: &Caller, job: &str, changes: &Changes) -> Result<Launched> {
    let old = resolve(caller, job).await?;
    if changes.only_failed && !matches!(old.plan.kind, Kind::Each(_)) {
        return Err(Error::refused(format!("{} has no items", old.name)).hint("leave --failed out"));
    }
    if changes.only_failed && old.is_live() {
        return Err(Error::refused(format!("{} is still at work on its items", old.name))
            .hint("wait for its end, or kill it first"));
    }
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
    let mut plan = Plan {
        slug: name::choose_slug(Some(&old.plan.slug), old.plan.work())?,
        kind: old.plan.kind.clone().with_tasks(&restore_guard),
        role: Role::Standalone,
        dir,
        after: still_needed(&caller, &old.plan.after).await?,
        after_any: still_live(&caller, &old.plan.after_any).await,
        after_match: still_live(&caller, &old.plan.after_match).await,
        ..Plan::clone(&old.plan)
    };
    if let Some(command) = &changes.command {
        options::check_text(command)?;
        let (kind, needs) = match &mut plan.kind {
            Kind::Each(each) => (&mut each.item.kind, &mut each.item.needs),
            kind => (kind, &mut plan.needs),
        };
        pool::needs(&[], old.plan.destination().is_none().then_some(command), &settings.pools)?
            .into_keys()
            .for_each(|pool| _ = needs.entry(pool).or_insert(1));
        let Kind::Bash(bash) = kind else {
            return Err(
                Error::refused(format!("{} runs no command", old.name)).hint("leave --command out")
            );
        };
        (bash.command, bash.argv) = (command.clone(), Vec::new());
    }
    lineage(&caller, &plan, &settings)?;
    plan.on.iter().try_for_each(|on| machine::check_allowed(&caller, &settings, &on.name))?;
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
    let before =
        if let Kind::Each(_) = plan.kind { caller.store.items(&stopped)? } else { Vec::new() };
    let items =
        each::again(before, &old.name, |item| !changes.only_failed || item.status != Status::Done);
    let Workspace { worktree, session, .. } = stopped.workspace;
    let worktree = worktree.filter(|_| plan.isolation.is_some());
    let workspace = Workspace {
        cwd: plan.dir.clone(),
        restarts: worktree.as_ref().map(|_| old.name.clone()),
        recovers: None,
        worktree,
        session: session.filter(|_| resumes),
    };
    let launched = launch(&caller, Draft { workspace, items, ..plan.into() }).await?;
    note_successor(&caller.store, &old.name, &launched.record.name);
    Ok(launched)
}

async fn still_live(caller: &Caller, dependencies: &[Name]) -> Vec<Name> {
    let jobs = join_all(dependencies.iter().map(|name| resolve(caller, name.as_str()))).await;
    jobs.into_iter().flatten().filter(Record::is_live).map(|job| job.name).collect()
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
