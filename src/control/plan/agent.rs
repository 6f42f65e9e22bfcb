//! Resolves an agent's options, for both tasks and loops.

use std::path::Path;

use super::{backend, options};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::agent::{AgentOptions, PI};
use crate::job::{Profile, Task};
use crate::settings::Settings;
use crate::sys::files::Folder;
use crate::sys::pi::parent::{self, Parent};

/// The default time limits on a run: this one when a call blocks on it, and the next otherwise.
const TETHERED_TIMEOUT_MS: u64 = 30 * 60 * 1000;
const TIMEOUT_MS: u64 = 4 * 3600 * 1000;

/// The call's choices win over those that `task` has from an agent file or an earlier job, and
/// those over the parent's and the settings'.
pub fn resolve(
    caller: &Caller,
    settings: &Settings,
    dir: &Path,
    call: Profile,
    mut task: Task,
) -> Result<Task> {
    if !call.guards_git() && !settings.allow_git && caller.lineage().by_model {
        return Err(Error::refused("only a person can lift the git guard")
            .hint("leave --allow-git out, and do the git work yourself once the worker is done"));
    }
    if call.backend.as_ref().is_some_and(|backend| backend != task.profile.backend()) {
        if task.resumes.is_some() {
            return Err(Error::refused("a conversation cannot move to another backend")
                .hint("start a new task"));
        }
        task.profile.model = None;
        task.profile.thinking = None;
        task.profile.fallback_models = None;
    }
    let is_pi = call.backend.as_deref().unwrap_or(task.profile.backend()) == PI;
    if task.has_default_timeout {
        task.profile.run_timeout_ms = None;
    }
    task.has_default_timeout = call.run_timeout_ms.or(task.profile.run_timeout_ms).is_none();
    let inherits = is_pi && !caller.plans_for_remote;
    let defaults = Profile {
        model: if inherits { parent::model() } else { None },
        thinking: if inherits { parent::thinking() } else { None },
        grace_turns: Some(settings.grace_turns),
        max_resumes: Some(settings.max_resumes),
        run_timeout_ms: Some(if caller.tethers { TETHERED_TIMEOUT_MS } else { TIMEOUT_MS }),
        allow_git: settings.allow_git.then_some(true),
        ..Profile::default()
    };
    let prompts = [&task.profile.system_prompt, &call.system_prompt].into_iter().flatten().cloned();
    let system_prompt = prompts.reduce(|earlier, added| format!("{earlier}\n\n{added}"));
    task.profile = Profile { system_prompt, ..call.over(task.profile).over(defaults) };
    check_capability(&task.profile, settings)?;
    options::check_size(task.profile.system_prompt.as_deref().unwrap_or_default())?;
    if caller.plans_for_remote { Ok(task) } else { with_program(caller, settings, dir, task) }
}

/// Fills in the agent's program, which depends on the machine that runs it.
pub fn with_program(
    caller: &Caller,
    settings: &Settings,
    dir: &Path,
    mut task: Task,
) -> Result<Task> {
    if task.profile.backend() != PI {
        return Ok(Task { program: backend::program(&task, settings)?, ..task });
    }
    inherit(caller, settings, dir, &mut task).map(|()| task)
}

fn check_capability(profile: &Profile, settings: &Settings) -> Result<()> {
    let capability = profile.capability.unwrap_or_default();
    let Some(allowed) = profile.allowed_tools(&settings.read_only_tools) else { return Ok(()) };
    let wanted = profile.tools.iter().flatten().filter(|tool| !tool.starts_with('-'));
    match wanted.map(|tool| tool.trim_start_matches('+').into()).find(|t| !allowed.contains(t)) {
        Some(tool) => Err(Error::refused(format!(
            "the tool {tool:?} is beyond the capability {capability}"
        ))
        .hint("leave it out or raise the capability; if it only reads, add it to read_only_tools")),
        None => Ok(()),
    }
}

/// Turns the git guard back on when a model reruns a job for which a person had lifted it.
pub fn restore_guard(caller: &Caller, settings: &Settings, task: &mut Task) {
    if task.profile.allow_git.is_some() && !settings.allow_git && caller.lineage().by_model {
        task.profile.allow_git = None;
    }
}

/// Inherits the caller's pi program and its start-up flags. A resumed task keeps those that it had.
fn inherit(caller: &Caller, settings: &Settings, dir: &Path, task: &mut Task) -> Result<()> {
    let parent = Parent::from_env();
    if task.resumes.is_none() {
        task.inherited = parent.resource_flags(&caller.store.kit_dir(), &task.profile);
    }
    // Trust is given to one directory. For any other, pi looks up its own record.
    let is_same_project =
        parent.project.and_then(|own| own.canonicalize().ok()).is_some_and(|own| own == dir);
    if !caller.trusts_project() || is_same_project {
        task.trusted = Some(caller.trusts_project());
    }
    let candidates = match &settings.pi_bin {
        Some(program) => vec![vec![program.clone()]],
        None => vec![parent.program, vec!["pi".into()], std::mem::take(&mut task.program)],
    };
    task.program = candidates.into_iter().find_map(backend::locate).ok_or_else(|| {
        Error::refused(format!("cannot find the program {}", settings.pi()))
            .hint("install pi, or set pi_bin; `pi-bg doctor` checks the set-up")
    })?;
    Ok(())
}

/// Reads an agent's options into a profile, and also returns warnings about them.
pub fn read(caller: &Caller, options: &AgentOptions) -> Result<(Profile, Vec<String>)> {
    options.read(&Folder(caller.dir.clone()), !caller.lineage().by_model)
}
