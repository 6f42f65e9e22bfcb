//! `loop`: run agents until sensors are green, as one loop or as a graph of them.

mod graph;
pub mod init;
pub mod verify;

use std::path::{Path, PathBuf};

use super::agent;
use super::launch::{self, Launched, Options};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::manifest::{DEFAULT_PATH, Loop, Manifest, Sandbox, Sensor};
use crate::job::task::names;
use crate::job::text::one_line;
use crate::job::worktree::Start;
use crate::job::{Kind, Plan, Profile, Task};
use crate::sys::git::Git;
use crate::sys::{confine, files};

#[derive(Default)]
pub struct Request {
    pub launch: Options,
    pub manifest: Option<PathBuf>,
    pub graph: Option<PathBuf>,
    pub in_place: bool,
    pub events: Option<PathBuf>,
    pub allow_git: bool,
    /// These replace the manifest's. With a task and checks, there need be no file.
    pub task: Option<String>,
    pub checks: Vec<String>,
    pub models: Vec<String>,
    pub max_iterations: Option<u32>,
}

pub async fn run(caller: &Caller, mut request: Request) -> Result<Launched> {
    let dir = request.launch.directory(caller)?;
    let git = Git::around(&dir)?;
    request.events = request.events.map(|file| events_file(&caller.dir.join(file))).transpose()?;
    if request.in_place && request.launch.worktree.is_some() {
        return Err(
            Error::refused("a loop cannot run both in place and in a worktree").hint("choose one")
        );
    }
    if !request.in_place && !git.is_linked_worktree()? {
        request.launch.worktree.get_or_insert(Start::Head);
    }
    let plan = match &request.graph {
        Some(_)
            if request.manifest.is_some()
                || request.task.is_some()
                || !request.checks.is_empty() =>
        {
            return Err(Error::refused("a graph's nodes have their own manifests")
                .hint("give only the graph"));
        }
        Some(file) => graph::plan(caller, &request, &dir, &locate(file, &[&dir, &caller.dir])?)?,
        None if request.manifest.is_none() && !request.checks.is_empty() => {
            plan(caller, &request, &dir, Manifest::default(), None)?
        }
        None => {
            let (file, dir) = find_manifest(caller, request.manifest.as_deref(), &dir)?;
            request.launch.cwd = Some(dir.clone());
            plan(caller, &request, &dir, files::read_json(&file)?, Some(file))?
        }
    };
    launch::start(caller, request.launch.complete(caller, plan).await?).await
}

/// The manifest, and the directory that its sensors run in.
fn find_manifest(caller: &Caller, given: Option<&Path>, dir: &Path) -> Result<(PathBuf, PathBuf)> {
    if let Some(file) = given {
        return Ok((locate(file, &[dir, &caller.dir])?, dir.to_owned()));
    }
    let top = Git::around(dir)?.top;
    let mut dirs = dir.ancestors().take_while(|dir| dir.starts_with(&top));
    let found = dirs.find(|dir| dir.join(DEFAULT_PATH).is_file()).ok_or_else(|| {
        Error::refused(format!("there is no {DEFAULT_PATH} in {}", dir.display()))
            .hint("`pi-bg loop init` writes one; or give --task TEXT and --check CMD")
    })?;
    Ok((found.join(DEFAULT_PATH), found.to_owned()))
}

/// The file, relative to the first of the folders that has it.
fn locate(file: &Path, dirs: &[&Path]) -> Result<PathBuf> {
    let file = files::expand_tilde(file);
    let found = dirs.iter().find_map(|dir| dir.join(&file).canonicalize().ok());
    found.ok_or_else(|| {
        Error::refused(format!("there is no file {}", file.display())).hint("check its path")
    })
}

fn events_file(file: &Path) -> Result<PathBuf> {
    let dir = launch::directory(file.parent().unwrap_or(file)).ok().filter(|_| !file.is_dir());
    dir.zip(file.file_name()).map(|(dir, name)| dir.join(name)).ok_or_else(|| {
        Error::refused(format!("cannot write events to {}", file.display()))
            .hint("name a file in a folder that exists")
    })
}

fn plan(
    caller: &Caller,
    request: &Request,
    dir: &Path,
    mut manifest: Manifest,
    source: Option<PathBuf>,
) -> Result<Plan> {
    manifest.task = request.task.clone().unwrap_or(manifest.task);
    manifest.max_iterations = request.max_iterations.or(manifest.max_iterations);
    if !request.models.is_empty() {
        manifest.models = request.models.clone();
    }
    let check =
        |cmd: &String| Sensor { name: one_line(cmd, 200), cmd: cmd.clone(), ..Sensor::default() };
    manifest.sensors.extend(request.checks.iter().map(check));
    let place = source.as_ref().map(|file| file.display().to_string());
    let manifest = manifest.checked().map_err(|error| place.iter().fold(error, Error::at))?;

    let profile = Profile {
        tools: Some(names(&manifest.tools)).filter(|tools| !tools.is_empty()),
        run_timeout_ms: Some(manifest.agent_timeout_ms.unwrap_or(1_800_000)),
        allow_git: request.allow_git.then_some(true),
        ..Profile::default()
    };
    Profile {
        fallback_models: Some(manifest.models.clone()),
        model: manifest.model.clone(),
        ..Profile::default()
    }
    .check()?;
    let agent = agent::resolve(caller, &caller.settings(dir)?, dir, profile, Task::default())?;
    let mut plan = Loop {
        manifest,
        source,
        origin: dir.to_owned(),
        events: request.events.clone(),
        agent,
        ..Loop::default()
    };
    try_out(&mut plan)?;
    let prompt = Some(plan.manifest.task.clone());
    Ok(Plan { kind: Kind::Loop, prompt, sensor_loop: Some(Box::new(plan)), ..Plan::default() })
}

/// Finds out what this machine can give of what the manifest asks for.
fn try_out(plan: &mut Loop) -> Result<()> {
    let manifest = &plan.manifest;
    if let keys @ [_, ..] = &manifest.unknown_keys()[..] {
        plan.unmet
            .push(format!("these keys of the manifest mean nothing here: {}", keys.join(", ")));
    }
    let wanted = manifest.sandbox.unwrap_or_default();
    match (wanted != Sandbox::Off).then(|| confine::try_out(&confine::sandbox(&[], &[], &[]))) {
        Some(Err(why)) if wanted == Sandbox::Require => {
            return Err(Error::refused(format!("the manifest requires a sandbox: {why}"))
                .hint(r#"install bubblewrap, or set "sandbox" to "auto""#));
        }
        Some(Err(why)) => plan.unmet.push(format!("the agent runs with no sandbox ({why})")),
        tried => plan.sandboxed = tried.is_some(),
    }
    let limits =
        manifest.limits.as_ref().map(|limits| limits.properties()).filter(|all| !all.is_empty());
    match limits.map(|limits| confine::try_out(&confine::limits(&limits))) {
        Some(Err(why)) => plan
            .unmet
            .push(format!("the limits are not applied: systemd-run does not work ({why})")),
        tried => plan.limited = tried.is_some(),
    }
    Ok(())
}
