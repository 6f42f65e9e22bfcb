//! `task`: run an agent as a job.

use std::path::Path;
use std::time::Duration;

use super::launch::{self, Launched};
use crate::control::resolve::resolve;
use crate::control::{self, Caller, wait};
use crate::error::{Error, Result};
use crate::job::task::Fork;
use crate::job::{Plan, Profile, Record, Task};
use crate::settings::Settings;
use crate::sys::lock::Lock;
use crate::sys::pi::parent::{self, Parent};
use crate::sys::pi::session;

/// The limits on a run that has been given none: one that a call blocks on, and any other.
const TETHERED_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const TIMEOUT: Duration = Duration::from_secs(4 * 3600);

#[derive(Default)]
pub struct Request {
    pub launch: launch::Options,
    /// A resumed job may do without.
    pub prompt: String,
    pub profile: Profile,
    pub fork: Option<Fork>,
    pub resume: Option<String>,
}

pub async fn run(caller: &Caller, request: Request) -> Result<Launched> {
    start(caller, plan(caller, request).await?).await
}

/// Checks the request and settles every choice. It changes nothing.
pub async fn plan(caller: &Caller, request: Request) -> Result<Plan> {
    let Request { mut launch, mut prompt, profile, fork, resume } = request;
    let mut task =
        Task { fork: fork.map(|fork| check_fork(caller, fork)).transpose()?, ..Task::default() };
    if let Some(job) = resume {
        let old = resolve(caller, &job).await?;
        task = resumed(caller, &old, task.fork.is_some()).await?;
        if launch.cwd.as_ref().is_some_and(|dir| {
            launch::directory(&caller.dir.join(dir)).ok().as_ref() != Some(&old.plan.cwd)
        }) {
            return Err(Error::refused(format!(
                "{} can only go on in {}",
                old.name,
                old.plan.cwd.display()
            ))
            .hint("leave the directory out"));
        }
        prompt = next_prompt(&old, &task, &prompt);
        launch.cwd = Some(old.plan.cwd);
        launch.name = launch.name.filter(|name| !name.is_empty()).or(Some(old.plan.slug));
    }
    let plan = launch.complete(caller, Plan { prompt: Some(prompt), ..Plan::default() }).await?;
    let settings = caller.settings(&plan.cwd)?;
    task.profile = profile.over(task.profile).over(defaults(caller, &settings));
    task.profile.check()?;
    launch::check_size(task.profile.system_prompt.as_deref().unwrap_or_default())?;
    inherit(caller, &settings, &plan.cwd, &mut task)?;
    let plan = plan.with_task(task);
    control::launch::lineage(caller, &plan, &settings).map(|_| plan)
}

/// Gives the plan its session, and launches it.
pub(super) async fn start(caller: &Caller, mut plan: Plan) -> Result<Launched> {
    let store = &caller.store;
    let Some(task) = &mut plan.task else { return launch::start(caller, plan).await };
    let length = |session: &Path| session.metadata().map_or(0, |file| file.len());
    if task.resumes.is_some() {
        // Held until the new job is in the live index, where the next resume finds it.
        let lock = Lock::acquire(store.lock_path(&["session", &task.session.to_string_lossy()]));
        let _alone = lock.await.map_err(store.cannot("take a lock"))?;
        check_unused(caller, &task.session).await?;
        task.session_start = length(&task.session);
        return launch::start(caller, plan).await;
    }
    let session = store.session_path(&session::new_id());
    task.fork.iter().try_for_each(|fork| session::fork(fork, &session, &plan.cwd))?;
    (task.session, task.session_start) = (session.clone(), length(&session));
    launch::start(caller, plan).await.inspect_err(|_| drop(std::fs::remove_file(session)))
}

fn defaults(caller: &Caller, settings: &Settings) -> Profile {
    Profile {
        model: parent::model(),
        thinking: parent::thinking(),
        grace_turns: Some(settings.grace_turns),
        max_resumes: Some(settings.max_resumes),
        run_timeout_ms: Some(
            if caller.tethers { TETHERED_TIMEOUT } else { TIMEOUT }.as_millis() as u64
        ),
        ..Profile::default()
    }
}

/// Takes over the caller's pi, and how that was started. A resumed task keeps what it had.
fn inherit(caller: &Caller, settings: &Settings, cwd: &Path, task: &mut Task) -> Result<()> {
    let parent = Parent::from_env();
    if task.resumes.is_none() {
        task.inherited = parent.resource_flags(&caller.store.kit_dir(), task.profile.is_minimal());
    }
    // Trust is given to one directory. For any other, pi looks up its own record.
    let is_same_project =
        parent.project.and_then(|dir| dir.canonicalize().ok()).is_some_and(|dir| dir == cwd);
    if !caller.trusts_project() || is_same_project {
        task.trusted = Some(caller.trusts_project());
    }
    let candidates = match &settings.pi_bin {
        Some(program) => vec![vec![program.clone()]],
        None => vec![parent.program, vec!["pi".into()], std::mem::take(&mut task.program)],
    };
    let locate = |mut program: Vec<String>| {
        program[0] = which::which(program.first()?).ok()?.to_str()?.to_owned();
        Some(program)
    };
    task.program = candidates.into_iter().find_map(locate).ok_or_else(|| {
        Error::refused(format!("cannot find the program {}", settings.pi()))
            .hint("install pi, or set pi_bin; `pi-bg doctor` checks the set-up")
    })?;
    Ok(())
}

fn check_fork(caller: &Caller, fork: Fork) -> Result<Fork> {
    if fork.turns == Some(0) {
        return Err(Error::refused("a fork of 0 turns has nothing").hint("start without a fork"));
    }
    let session = caller.dir.join(&fork.session);
    session::open(&session).map(|_| Fork { session, ..fork })
}

async fn resumed(caller: &Caller, old: &Record, forks: bool) -> Result<Task> {
    let name = &old.name;
    let Some(task) = old.plan.task.as_deref() else {
        return Err(Error::refused(format!("{name} has no agent's session to resume"))
            .hint("start a new job"));
    };
    if forks {
        return Err(Error::refused("a task cannot both resume and fork").hint("choose one"));
    }
    check_unused(caller, &task.session).await?;
    // The default limit depends on how a job is called.
    let mut task = Task { resumes: Some(name.clone()), ..task.clone() };
    task.profile
        .run_timeout_ms
        .take_if(|ms| [TIMEOUT, TETHERED_TIMEOUT].contains(&Duration::from_millis(*ms)));
    Ok(task)
}

/// pi does not lock its sessions, and two writers would tangle one.
async fn check_unused(caller: &Caller, session: &Path) -> Result<()> {
    for name in caller.store.live_where(|entry| entry.session.as_deref() == Some(session))? {
        if wait::settled(&caller.store, &name).await?.is_live() {
            return Err(Error::refused(format!("{name} is still working in that session"))
                .hint("steer it, or wait for its end"));
        }
    }
    Ok(())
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
