//! Planning a loop from its manifest.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Options, agent, options};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::sensor_loop::Loop;
use crate::job::sensor_loop::manifest::{DEFAULT_PATH, Manifest, Sandbox, Sensor};
use crate::job::{Kind, Profile, Task};
use crate::sys::git::Git;
use crate::sys::{confine, files};
use crate::text::one_line;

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

/// The manifest, and the directory that its sensors run in.
pub fn find_manifest(
    caller: &Caller,
    given: Option<&Path>,
    dir: &Path,
) -> Result<(PathBuf, PathBuf)> {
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
pub fn locate(file: &Path, dirs: &[&Path]) -> Result<PathBuf> {
    let file = files::expand_tilde(file);
    let found = dirs.iter().find_map(|dir| dir.join(&file).canonicalize().ok());
    found.ok_or_else(|| {
        Error::refused(format!("there is no file {}", file.display())).hint("check its path")
    })
}

pub fn events_file(file: &Path) -> Result<PathBuf> {
    let dir = options::directory(file.parent().unwrap_or(file)).ok().filter(|_| !file.is_dir());
    dir.zip(file.file_name()).map(|(dir, name)| dir.join(name)).ok_or_else(|| {
        Error::refused(format!("cannot write events to {}", file.display()))
            .hint("name a file in a folder that exists")
    })
}

pub fn plan(
    caller: &Caller,
    request: &Request,
    dir: &Path,
    mut manifest: Manifest,
    source: Option<PathBuf>,
) -> Result<Kind> {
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

    let read = |fields: Value| agent::read_call(caller, fields.as_object().expect("an object"));
    // The ladder's models are only checked here. Each iteration chooses its own.
    read(json!({"model": manifest.model, "fallback_models": manifest.models}))?;
    let profile = Profile {
        run_timeout_ms: Some(manifest.agent_timeout_ms.unwrap_or(1_800_000)),
        allow_git: request.allow_git.then_some(true),
        ..read(json!({"tools": manifest.tools}))?.0
    };
    let agent = agent::resolve(caller, &caller.settings(dir)?, dir, profile, Task::default())?;
    let mut plan = Loop {
        manifest,
        source,
        origin: dir.to_owned(),
        events: request.events.clone(),
        agent,
        ..Loop::default()
    };
    try_out(&mut plan).map(|()| Kind::Loop(plan.into()))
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
