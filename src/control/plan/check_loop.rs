//! Planning a loop from its manifest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::request::Loop as Request;
use super::{agent, backend, options};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::agent::PI;
use crate::job::check_loop::manifest::{Check, DEFAULT_PATH, Manifest, Sandbox};
use crate::job::check_loop::{Loop, split_rung};
use crate::job::{Profile, Task};
use crate::settings::{Settings, trust};
use crate::sys::git::Git;
use crate::sys::{confine, files};
use crate::text::value::given;

/// The manifest, and the directory that its checks run in.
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
    let dir =
        if file.is_dir() { None } else { options::directory(file.parent().unwrap_or(file)).ok() };
    dir.zip(file.file_name()).map(|(dir, name)| dir.join(name)).ok_or_else(|| {
        Error::refused(format!("cannot write events to {}", file.display()))
            .hint("name a file in a folder that exists")
    })
}

pub fn plan(
    caller: &Caller,
    request: &Request,
    dir: &Path,
    manifest: Manifest,
    source: Option<PathBuf>,
) -> Result<Loop> {
    let settings = caller.settings(dir)?;
    let in_file = |error| source.iter().map(|file| file.display()).fold(error, Error::at);
    let mut manifest = manifest.respelt().map_err(in_file)?;
    let graph = || locate(request.graph.as_ref()?, &[dir, &caller.dir]).ok();
    let untrusted = source.clone().or_else(graph).and_then(|file| untrusted_project(caller, &file));
    if let Some(project) = &untrusted {
        check_untrusted(&manifest, request, project, dir, &settings).map_err(in_file)?;
    }
    manifest.task = request.task.clone().unwrap_or(manifest.task);
    manifest.max_iterations = request.max_iterations.or(manifest.max_iterations);
    manifest.max_cost = request.max_cost.or(manifest.max_cost);
    manifest.max_tokens = request.max_tokens.or(manifest.max_tokens);
    match (&request.backend[..], &request.models[..]) {
        ([], []) => {}
        ([], models) => manifest.models = models.into(),
        ([only], models) => {
            manifest.backend = Some(only.clone());
            manifest.model = None;
            manifest.models = models.into();
        }
        (backends, models) => manifest.models = [backends, models].concat(),
    }
    let commands = request.check.iter().filter(|cmd| !cmd.is_empty());
    manifest.checks.extend(commands.map(|cmd| Check::of_command(cmd)));
    manifest.allow_test_changes =
        request.allow_test_changes.then_some(true).or(manifest.allow_test_changes);
    manifest.if_red = request.if_red.then_some(true).or(manifest.if_red);
    if let goal @ ((Some(_), _) | (_, Some(_))) =
        (given(request.minimize.clone()), given(request.maximize.clone()))
    {
        (manifest.minimize, manifest.maximize) = goal;
    }
    let manifest = manifest.checked().map_err(in_file)?;

    let read = |fields: Value| {
        agent::read(caller, &serde_json::from_value(fields).expect("it is an object"))
    };
    // The ladder's models are only checked here. Each iteration chooses its own.
    read(json!({"model": manifest.model, "fallback_models": manifest.models}))?;
    let profile = Profile {
        run_timeout_ms: Some(manifest.agent_timeout_ms.unwrap_or(1_800_000)),
        allow_git: request.allow_git.then_some(true),
        ..read(json!({"tools": manifest.tools}))?.0
    };
    let resolve = |backend: Option<&str>| {
        let profile = Profile { backend: backend.map(String::from), ..profile.clone() };
        agent::resolve(caller, &settings, dir, profile, Task::default())
    };
    let known = backend::names(&settings);
    let mut backends = BTreeMap::new();
    let is_backend =
        |name: &&str| known.contains(name) || request.backend.iter().any(|own| own == name);
    let named: Vec<_> = manifest
        .ladder()
        .iter()
        .map(|&rung| Some(split_rung(rung?).0).filter(is_backend))
        .collect();
    for &name in named.iter().flatten() {
        backends.insert(name.to_owned(), resolve(Some(name))?);
    }
    // If every rung names its backend, pi need not be installed.
    let agent =
        resolve(if named.contains(&None) { manifest.backend.as_deref() } else { named[0] })?;
    let has_budget = manifest.budget().is_set() || request.member.max_cost_each.is_some();
    let mut plan = Loop {
        is_bound_by_budget: has_budget && manifest.max_iterations.is_none(),
        manifest,
        source,
        is_untrusted: untrusted.is_some(),
        origin: dir.to_owned(),
        events: request.events.clone(),
        checklist: request.checklist.clone(),
        agent,
        backends,
        ..Loop::default()
    };
    plan.unmet = backend::caveats(&plan.agent.profile, &settings);
    if !caller.plans_for_remote {
        try_out(&mut plan)?;
    }
    Ok(plan)
}

/// The untrusted project that contains the file, if any. A file outside any checkout counts as the
/// caller's own.
pub fn untrusted_project(caller: &Caller, file: &Path) -> Option<PathBuf> {
    let project = trust::untrusted_project(&caller.agent_dir, file.parent()?)?;
    project.join(".git").exists().then_some(project)
}

/// Refuses what only a trusted project's manifest may ask for, unless the request replaces it.
fn check_untrusted(
    manifest: &Manifest,
    request: &Request,
    project: &Path,
    dir: &Path,
    settings: &Settings,
) -> Result<()> {
    let mut chosen = Vec::from_iter(manifest.backend.as_deref());
    if request.models.is_empty() {
        let rungs = manifest.ladder().into_iter().flatten().map(|rung| split_rung(rung).0);
        chosen.extend(rungs.filter(|name| backend::names(settings).contains(name)));
    }
    if let Some(name) = chosen.iter().find(|name| **name != PI)
        && request.backend.is_empty()
    {
        return Err(trust::refusal(project, &format!("it chooses the backend {name}")));
    }
    // A guide that names no file is text.
    let is_file = |entry: &&String| dir.join(files::expand_tilde(entry.as_ref())).is_file();
    let reports = manifest.checks.iter().filter_map(|check| check.junit.as_ref());
    let mut paths = manifest.guide.iter().filter(is_file).chain(reports);
    paths.try_for_each(|path| trust::check_inside(&trust::project(dir), dir, path))
}

/// Tests whether this machine supports the sandbox and the limits that the manifest asks for.
pub(super) fn try_out(plan: &mut Loop) -> Result<()> {
    let manifest = &plan.manifest;
    if let keys @ [_, ..] = &manifest.unknown_keys()[..] {
        plan.unmet
            .push(format!("these keys of the manifest mean nothing here: {}", keys.join(", ")));
    }
    let wanted = manifest.sandbox.unwrap_or_default();
    match (wanted != Sandbox::Off).then(|| confine::View::sandbox(&[]).try_out()) {
        Some(Err(why)) if wanted == Sandbox::Require => {
            return Err(Error::refused(format!("the manifest requires a sandbox: {why}"))
                .hint(r#"it takes Linux 5.12 with user namespaces; or set "sandbox" to "auto""#));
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
