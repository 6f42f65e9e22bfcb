//! Planning one agent.

use super::rerun::{self, Mode};
use super::{Draft, Options, agent, backend, machine, models, options};
use crate::control::resolve::resolve;
use crate::control::{Caller, prepare};
use crate::error::{Error, Result};
use crate::job::agent::{Agent, Fork, PI};
use crate::job::{Capability, Kind, Plan, Profile, Record, Task};
use crate::settings::agents;
use crate::sys::pi::session;

#[derive(Clone, Default)]
pub struct Request {
    pub launch: Options,
    /// May be empty for a resumed job.
    pub prompt: String,
    pub profile: Profile,
    pub fork: Option<Fork>,
    pub resume: Option<String>,
    /// Whether it runs beside other agents, and so is read-only unless it asks to write.
    pub is_beside_others: bool,
}

pub async fn plan(caller: &Caller, mut request: Request) -> Result<Draft> {
    let mut draft = match (request.resume.take(), &request.fork) {
        (Some(_), Some(_)) => {
            return Err(Error::refused("a task cannot both resume and fork").hint("choose one"));
        }
        (Some(job), None) => resumed(caller, resolve(caller, &job).await?, request).await?,
        (None, _) => fresh(caller, request).await?,
    };
    let tasks = draft.plan.kind.tasks().into_iter();
    let settings = caller.settings(&draft.plan.dir)?;
    draft.warnings.extend(tasks.flat_map(|task| backend::caveats(&task.profile, &settings)));
    Ok(draft)
}

async fn fresh(caller: &Caller, request: Request) -> Result<Draft> {
    let Request { mut launch, prompt, mut profile, fork, is_beside_others, .. } = request;
    options::check_text(&prompt)?;
    let dir = launch.directory(caller)?;
    let settings = caller.settings(&dir)?;
    let name = profile.agent.take();
    let choices = |call: &Profile| match &name {
        Some(name) => agents::resolve(caller.agents(&dir), name, call, &settings),
        None => agents::unnamed(call, &settings),
    };
    let mut file = choices(&profile)?;
    let chosen = profile.clone().over(file.profile.clone());
    let has_worktree = launch.start().is_some() || launch.worktree.or(file.worktree) == Some(true);
    if is_beside_others && !has_worktree && chosen.capability.is_none() && chosen.tools.is_none() {
        profile.capability = Some(Capability::ReadOnly);
        file = choices(&profile)?;
    }
    if file.worktree == Some(true) && (!caller.plans_for_remote || launch.keeps_worktree) {
        launch.worktree.get_or_insert(true);
    }
    let fork = fork.map(|fork| check_fork(caller, fork)).transpose()?;
    if !caller.plans_for_remote
        && profile.backend.as_deref().unwrap_or(file.profile.backend()) == PI
        && profile.model.is_none()
    {
        file.warnings.extend(models::settle(caller, &settings, &mut file.profile).await?);
    }
    let other = profile.backend.as_ref().filter(|backend| *backend != file.profile.backend());
    if let (Some(backend), Some(model), None) = (other, &file.profile.model, &profile.model) {
        file.warnings.push(format!(
            "model: the agent's {model:?} is not passed to {backend}; choose one with --model"
        ));
    }
    let task = Task { fork, profile: file.profile, ..Task::default() };
    let mut task = agent::resolve(caller, &settings, &dir, profile, task)?;
    file.warnings.extend(models::keep_provider(caller, &mut task).await);
    let plan = launch.complete(caller, Kind::Agent(Agent { prompt, task }.into())).await?;
    Ok(Draft { warnings: file.warnings, ..plan.into() })
}

fn check_fork(caller: &Caller, fork: Fork) -> Result<Fork> {
    if fork.turns == Some(0) {
        return Err(Error::refused("a fork of 0 turns has nothing").hint("start without a fork"));
    }
    let session = caller.dir.join(&fork.session);
    session::open(&session).map(|_| Fork { session, ..fork })
}

/// Keeps the old job's directory and options. The call's options override them.
async fn resumed(caller: &Caller, old: Record, request: Request) -> Result<Draft> {
    let Request { launch: mut given, prompt, mut profile, .. } = request;
    let Record { name, plan, workspace, .. } = old.clone();
    let agent = match plan.kind.agent() {
        Some(agent) if has_session(&old) => agent,
        _ => {
            return Err(Error::refused(format!("{name} has no agent's session to resume"))
                .hint("start a new job"));
        }
    };
    if plan.is_mirrored() && old.is_live() {
        return Err(Error::refused(format!("{name} is still working in that session"))
            .hint("steer it, or wait for its end"));
    }
    let caller = &machine::planner_for(caller, &plan);
    let again = rerun::plan(
        caller,
        old,
        rerun::Request { mode: Mode::Resume, new_env: false, started: &[] },
    )?;
    let old = &again.plan;
    if let Some(session) = &workspace.session {
        prepare::check_unused(&caller.store, session).await?;
    }
    // pi runs a session in the directory where it began.
    let moves =
        given.cwd.is_some() && ![&old.dir, &workspace.cwd].contains(&&given.directory(caller)?);
    if moves || (given.take_start().is_some() && old.isolation.is_none()) {
        return Err(Error::refused(format!(
            "{name} can only go on in {}",
            workspace.cwd.display()
        ))
        .hint("leave the directory and the worktree out"));
    }
    let had = agent.task.profile.agent.as_deref().unwrap_or_default();
    if profile.agent.take().is_some_and(|agent| !agent.eq_ignore_ascii_case(had)) {
        return Err(Error::refused("a resumed task keeps its agent").hint("leave the agent out"));
    }
    let settings = caller.settings(&old.dir)?;
    let task = old.kind.tasks()[0].clone();
    let task = agent::resolve(caller, &settings, &old.dir, profile, task)?;
    let launch = Options::resuming(old, given);
    let prompt = rerun::next_prompt(agent, workspace.session.as_ref(), &prompt);
    let kind = Kind::Agent(Agent { prompt, task }.into());
    let plan = launch.complete(caller, kind).await?;
    Ok(Draft {
        plan: Plan { isolation: old.isolation.clone(), on: old.on.clone(), ..plan },
        ..again
    })
}

fn has_session(job: &Record) -> bool {
    job.workspace.session.is_some() || job.progress.remote.iter().any(|it| it.session.is_some())
}
