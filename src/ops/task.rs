//! `task`: run an agent as a job.

use super::launch::{self, Launched, Options};
use super::{agent, backend};
use crate::control::resolve::resolve;
use crate::control::{self, Caller, prepare};
use crate::error::{Error, Result};
use crate::job::task::Fork;
use crate::job::worktree::Start;
use crate::job::{Plan, Profile, Record, Task};
use crate::settings::agents::{self, Choices};
use crate::sys::pi::session;

#[derive(Clone, Default)]
pub struct Request {
    pub launch: Options,
    /// A resumed job may do without.
    pub prompt: String,
    pub profile: Profile,
    pub fork: Option<Fork>,
    pub resume: Option<String>,
    /// Not even if its agent file asks for one.
    pub no_worktree: bool,
}

pub async fn run(caller: &Caller, request: Request) -> Result<Launched> {
    let (plan, warnings) = plan(caller, request).await?;
    launch::start(caller, plan).await.map(|launched| launched.warned(warnings))
}

/// Checks the request and settles every choice, with any warnings. It changes nothing.
pub async fn plan(caller: &Caller, request: Request) -> Result<(Plan, Vec<String>)> {
    let Request { mut launch, prompt, mut profile, fork, resume, no_worktree } = request;
    let mut file = Choices::default();
    let (plan, task) = match (resume, fork) {
        (Some(_), Some(_)) => {
            return Err(Error::refused("a task cannot both resume and fork").hint("choose one"));
        }
        (Some(job), None) => {
            let (plan, mut task) =
                resumed(caller, resolve(caller, &job).await?, launch, &prompt).await?;
            let had = task.profile.agent.as_deref().unwrap_or_default();
            if profile.agent.take().is_some_and(|agent| !agent.eq_ignore_ascii_case(had)) {
                return Err(
                    Error::refused("a resumed task keeps its agent").hint("leave the agent out")
                );
            }
            agent::restore_guard(caller, &caller.settings(&plan.origin())?, &mut task);
            (plan, task)
        }
        (None, fork) => {
            if let Some(name) = profile.agent.take() {
                let dir = launch.directory(caller)?;
                file = agents::resolve(caller.agents(&dir), &name, &caller.settings(&dir)?)?;
            }
            launch.worktree = launch
                .worktree
                .or((file.worktree == Some(true) && !no_worktree).then_some(Start::Head));
            let fork = fork.map(|fork| check_fork(caller, fork)).transpose()?;
            let task = Task { fork, profile: file.profile, ..Task::default() };
            (launch.complete(caller, Plan { prompt: Some(prompt), ..Plan::default() }).await?, task)
        }
    };
    let (origin, settings) = (plan.origin(), caller.settings(&plan.origin())?);
    let plan = plan.with_task(agent::resolve(caller, &settings, &origin, profile, task)?);
    file.warnings.extend(plan.task.as_ref().and_then(|task| backend::caveat(&task.profile)));
    control::launch::lineage(caller, &plan, &settings).map(|_| (plan, file.warnings))
}

fn check_fork(caller: &Caller, fork: Fork) -> Result<Fork> {
    if fork.turns == Some(0) {
        return Err(Error::refused("a fork of 0 turns has nothing").hint("start without a fork"));
    }
    let session = caller.dir.join(&fork.session);
    session::open(&session).map(|_| Fork { session, ..fork })
}

/// The old job's place and options, with those of the call over them.
async fn resumed(
    caller: &Caller,
    old: Record,
    given: Options,
    prompt: &str,
) -> Result<(Plan, Task)> {
    let (name, origin) = (&old.name, old.plan.origin());
    let Some(task) = old.plan.task.as_deref() else {
        return Err(Error::refused(format!("{name} has no agent's session to resume"))
            .hint("start a new job"));
    };
    prepare::check_unused(&caller.store, task).await?;
    // pi runs a session in the directory where it began.
    let moves =
        given.cwd.is_some() && ![&origin, &old.plan.cwd].contains(&&given.directory(caller)?);
    if moves || (given.worktree.is_some() && old.plan.worktree.is_none()) {
        return Err(Error::refused(format!("{name} can only go on in {}", old.plan.cwd.display()))
            .hint("leave the directory and the worktree out"));
    }
    let prompt = Some(next_prompt(&old, task, prompt));
    let launch = Options {
        name: given.name.filter(|name| !name.is_empty()).or(Some(old.plan.slug.clone())),
        cwd: Some(origin),
        timeout: given.timeout.or(old.plan.timeout()),
        keep_background: given.keep_background || old.plan.keep_background,
        worktree: None,
        ..given
    };
    let plan = launch.complete(caller, Plan { prompt, ..Plan::default() }).await?;
    let task = Task { resumes: Some(name.clone()), ..task.clone() };
    Ok((Plan { worktree: old.plan.worktree, ..plan }, task))
}

/// A job that ended before its agent had read the prompt passes that on.
fn next_prompt(old: &Record, task: &Task, given: &str) -> String {
    let was_read = session::has_user_message(&task.session, task.session_start);
    match (was_read, given.trim().is_empty()) {
        (true, true) => "Go on with your task from where you were.".into(),
        (true, false) => given.into(),
        (false, _) => format!("{}\n\n{given}", old.plan.work()).trim_end().into(),
    }
}
