//! Plans a job that runs again, for `restart`, `recover` and `--resume`.

use super::{Draft, agent, lineage, machine, options};
use crate::control::Caller;
use crate::control::interrupted::newest_run;
use crate::error::{Error, Result};
use crate::job::agent::Agent;
use crate::job::group::again;
use crate::job::worktree::Start;
use crate::job::{Kind, MemberState, Name, Plan, Record, Role, Session, Status, Workspace, name};
use crate::store::{SlugScope, Store};
use crate::sys::environment;
use crate::sys::pi::session;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// From the start. With `only_failed`, a group keeps the members that are done.
    Restart { only_failed: bool },
    /// From where it was interrupted. With `commands`, the half-run ones run again.
    Recover { commands: bool },
    /// An agent goes on in its conversation, or a loop from where it has ended.
    Resume,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub mode: Mode,
    /// Whether it takes the caller's environment, however that differs from the old job's.
    pub new_env: bool,
    /// The jobs that the same command has just started in place of others.
    pub started: &'a [Name],
}

/// Changes nothing, so it also tells whether a job that is still live could run again.
pub fn plan(caller: &Caller, old: Record, request: Request) -> Result<Draft> {
    let store = &caller.store;
    let dir = options::directory(&old.plan.dir)?;
    let settings = caller.settings(&dir)?;
    let toolchain =
        if request.new_env { Vec::new() } else { toolchain(store, &old, request.mode)? };
    let mut draft = Draft { toolchain, ..draft(store, old, request)? };
    draft.plan.dir = dir;
    draft.plan.role = Role::Standalone;
    for task in draft.plan.kind.tasks_mut() {
        agent::restore_guard(caller, &settings, task);
    }
    lineage(caller, &draft.plan, &settings)?;
    machine::check_all_allowed(caller, &settings, &draft.plan)?;
    Ok(draft)
}

/// A member of a group that is being recovered. It gets its environment from the group, and its
/// git guard from what the group has `planned` for it.
pub fn of_member(store: &Store, old: Record, planned: &Plan) -> Result<Draft> {
    let request = Request { mode: Mode::Recover { commands: true }, new_env: true, started: &[] };
    let mut draft = draft(store, old, request)?;
    for (task, planned) in draft.plan.kind.tasks_mut().into_iter().zip(planned.kind.tasks()) {
        task.profile.allow_git = planned.profile.allow_git;
    }
    Ok(draft)
}

/// The jobs in their own order, except that each comes behind those that it waits for.
pub fn in_order(mut jobs: Vec<Record>) -> Vec<Record> {
    let mut sorted = Vec::with_capacity(jobs.len());
    while !jobs.is_empty() {
        let is_ready = |job: &Record| {
            let mut before = job.plan.awaited().chain(&job.ancestors);
            before.all(|name| jobs.iter().all(|other| other.name != *name))
        };
        sorted.push(jobs.remove(jobs.iter().position(is_ready).unwrap_or(0)));
    }
    sorted
}

/// The numbers of a group's members that have begun a command, and may have done half its work.
pub fn half_run_members(store: &Store, job: &Record) -> Result<Vec<usize>> {
    let Some(group) = job.plan.kind.group() else { return Ok(Vec::new()) };
    let mut numbers = Vec::new();
    for (at, member) in store.members(job)?.iter().enumerate().filter(|it| it.1.is_cut_short()) {
        let earlier = || store.read(member.resumes.as_ref()?).ok()?;
        let is_half_run = match store.job_of(member).or_else(earlier) {
            Some(job) if job.plan.kind.group().is_some() => {
                !half_run_members(store, &job)?.is_empty()
            }
            Some(job) => job.plan.kind.command().is_some() && job.running_at.is_some(),
            None => group.member(at).plan.kind.command().is_some(),
        };
        if is_half_run {
            numbers.push(member.number);
        }
    }
    Ok(numbers)
}

/// Whether it can go on only by running a half-run command again.
pub fn needs_commands(store: &Store, job: &Record) -> Result<bool> {
    let Some(group) = job.plan.kind.group() else {
        return Ok(job.plan.kind.command().is_some() && job.running_at.is_some());
    };
    let half_run = half_run_members(store, job)?;
    let members = again::recovered(&store.members(job)?, &job.name, &half_run);
    Ok(!half_run.is_empty() && !again::can_go_on(group, &members))
}

/// If the old job ended before its agent had read the prompt, the new job repeats that prompt. A
/// session on another machine is not passed here, and is known to have begun.
pub(super) fn next_prompt(old: &Agent, session: Option<&Session>, given: &str) -> String {
    if session.is_some_and(|it| !session::has_user_message(it)) {
        format!("{}\n\n{given}", old.prompt).trim_end().into()
    } else if given.trim().is_empty() {
        "Go on with your task from where you were.".into()
    } else {
        given.into()
    }
}

fn draft(store: &Store, old: Record, request: Request) -> Result<Draft> {
    let is_recovery = matches!(request.mode, Mode::Recover { .. });
    let mut plan = Plan::clone(&old.plan);
    plan.slug = name::choose_slug(Some(&old.plan.slug), old.plan.work())?;
    plan.after = awaited(store, &old, &old.plan.after, request)?;
    plan.after_any = awaited(store, &old, &old.plan.after_any, request)?;
    plan.after_match = awaited(store, &old, &old.plan.after_match, request)?;

    let mut session = old.workspace.session.clone();
    if plan.is_mirrored() {
        go_on_remotely(&mut plan, &old, request.mode);
    }
    let has_remote_session =
        plan.on.iter().flat_map(|on| &on.resumes).any(|it| it.session.is_some());
    if let Kind::Agent(agent) = &mut plan.kind {
        match (request.mode, session.is_some() || has_remote_session) {
            // A restart repeats a launch, which for a resumed agent was in its conversation.
            (Mode::Restart { .. }, _) if agent.task.resumes.is_some() => {}
            (Mode::Restart { .. }, _) | (_, false) => {
                session = None;
                if let Some(fork) = &agent.task.fork {
                    session::open(&fork.session)?;
                }
            }
            (Mode::Recover { .. } | Mode::Resume, true) => {
                agent.prompt = next_prompt(agent, session.as_ref(), "");
                agent.task.resumes = Some(old.name.clone());
            }
        }
    }

    if let (Kind::Loop(check_loop), Mode::Restart { .. }) = (&mut plan.kind, request.mode) {
        check_loop.resumes = None;
    }

    let members = members(store, &old, request.mode)?;
    // A race's worktree is its winner's, and a remote job's may only hold what has come back.
    let mut worktree = if plan.isolation.is_some() { old.workspace.worktree } else { None };
    // Its work is on its branch by now, so that is where a new worktree starts.
    if let (Some(tree), Some(landing)) = (&mut worktree, &plan.landing)
        && tree.landed
    {
        tree.from = Start::Base(format!("refs/heads/{}", landing.onto.name()));
    }
    let workspace = Workspace {
        cwd: plan.dir.clone(),
        restarts: (is_recovery || worktree.is_some()).then(|| old.name.clone()),
        recovers: is_recovery.then_some(old.name),
        worktree,
        session,
    };
    let merged = if is_recovery { old.progress.merged } else { None };
    Ok(Draft { workspace, members, merged, ..plan.into() })
}

/// A job on another machine goes on with the files that have come back, and in its conversation or
/// its loop there.
fn go_on_remotely(plan: &mut Plan, old: &Record, mode: Mode) {
    let on = plan.on.as_mut().expect("it has a machine");
    if mode == (Mode::Restart { only_failed: false }) {
        // A restart repeats a launch, which for a resumed agent was in its conversation.
        on.resumes.take_if(|it| it.session.is_none());
        return;
    }
    let earlier = old.progress.remote.as_ref().and_then(|remote| remote.to_resume());
    on.resumes = earlier.or(on.resumes.take());
    if let Some(tree) = old.kept_worktree() {
        plan.isolation = Some(tree.isolation());
    }
}

fn members(store: &Store, old: &Record, mode: Mode) -> Result<Vec<MemberState>> {
    let Some(group) = old.plan.kind.group() else { return Ok(Vec::new()) };
    let members = store.members(old)?;
    // The members' answers are on the other machine, so nothing that needs them can run alone.
    let needs_all = old.plan.on.is_some() && group.members().iter().any(|it| !it.after.is_empty());
    let members = match mode {
        Mode::Recover { commands } if !needs_all => {
            let held_back = if commands { Vec::new() } else { half_run_members(store, old)? };
            again::recovered(&members, &old.name, &held_back)
        }
        Mode::Restart { only_failed: true } if !needs_all => {
            check_finished_work_is_there(old)?;
            again::restarted(&members, &old.name, true)
        }
        _ => again::restarted(&members, &old.name, false),
    };
    Ok(again::with_servers(group, members))
}

fn check_finished_work_is_there(old: &Record) -> Result<()> {
    match &old.workspace.worktree {
        Some(tree) if old.plan.isolation.is_some() && tree.saved.is_some() && !tree.landed => {
            Err(Error::refused(format!("the finished work of {} was discarded", old.name))
                .hint("restart all of it"))
        }
        _ => Ok(()),
    }
}

/// The jobs that the new one has to wait for, in place of those that the old one named.
fn awaited(store: &Store, old: &Record, names: &[Name], request: Request) -> Result<Vec<Name>> {
    let mut awaited = Vec::new();
    for name in names {
        let has_passed = old.running_at.is_some() || old.progress.passed.contains(name);
        let newest = newest_run(store, name);
        match (request.mode, newest) {
            (Mode::Resume, _) => {}
            (_, Some(job)) if job.is_live() || request.started.contains(&job.name) => {
                awaited.push(job.name);
            }
            _ if has_passed => {}
            // The new job is skipped if that one did not succeed, or can no longer say so.
            (Mode::Recover { .. }, newest) => {
                awaited.push(newest.map_or(name.clone(), |it| it.name))
            }
            (Mode::Restart { .. }, Some(job)) if old.plan.after.contains(name) => {
                awaited.extend(stand_in(store, old, job)?);
            }
            (Mode::Restart { .. }, _) => {}
        }
    }
    Ok(awaited)
}

/// Finds the job to wait for in place of a dependency that has ended. If that did not succeed, a
/// later job of the same name still may.
fn stand_in(store: &Store, old: &Record, ended: Record) -> Result<Option<Name>> {
    let scope = old.parent.as_deref().map_or(SlugScope::Dir(&ended.plan.dir), SlugScope::Parent);
    let link = ended.plan.label.as_ref().unwrap_or(&ended.plan.slug);
    match store.newest(scope, link) {
        _ if ended.status == Status::Done => Ok(None),
        Some(later) if later.status == Status::Done => Ok(None),
        Some(later) if later.is_live() => Ok(Some(later.name)),
        _ => {
            let name = &ended.name;
            Err(Error::refused(format!("it runs after {name}, which is {}", ended.status))
                .hint(format!("`pi-bg restart {name}` first, or start the command as a new job")))
        }
    }
}

/// The changes that give the new job the old one's toolchain. Any other difference is refused,
/// unless all that runs again is agents in their conversations.
fn toolchain(store: &Store, old: &Record, mode: Mode) -> Result<environment::Changes> {
    let Some(stored) = store.environment(old) else { return Ok(Vec::new()) };
    let is_agent = |plan: &Plan| plan.kind.agent().is_some();
    let members = old.plan.kind.members();
    let only_agents =
        is_agent(&old.plan) || !members.is_empty() && members.iter().all(|it| is_agent(&it.plan));
    let only_resumes = mode == Mode::Resume || only_agents && !matches!(mode, Mode::Restart { .. });
    if !only_resumes && let Some(difference) = stored.difference(std::env::vars_os()) {
        return Err(Error::refused(format!(
            "the environment is not that of {}: {difference}",
            old.name
        ))
        .hint(
            "set that again, or go ahead in this environment with --new-env (R in the dashboard)",
        ));
    }
    Ok(stored.toolchain(&store.kit_dir()))
}
