//! `loop`: run agents until checks are green, as one loop, a race, a backlog or a graph.

use crate::control::Caller;
use crate::control::launch::{Launched, launch};
use crate::control::plan::backlog::Backlog;
use crate::control::plan::check_loop::{events_file, find_manifest, locate};
use crate::control::plan::request::Loop;
use crate::control::plan::{Draft, graph, landing, loops, resume_loop};
use crate::control::wait::Subscription;
use crate::error::{Error, Result};
use crate::job::check_loop::manifest::Manifest;
use crate::job::{Budget, MemberState, Status};
use crate::sys::files;
use crate::sys::git::Git;
use crate::text::value::given;
use crate::worktree;

pub async fn run(caller: &Caller, mut request: Loop) -> Result<Launched> {
    request.events = request.events.map(|file| events_file(&caller.dir.join(file))).transpose()?;
    request.check.retain(|cmd| !cmd.is_empty());
    if let Some(job) = given(request.resume.take()) {
        return launch(caller, resume_loop::plan(caller, &job, request).await?).await;
    }
    let backlog = Backlog::take(caller, &mut request)?;
    let dir = request.launch.directory(caller)?;
    let git = Git::around(&dir)?;
    Budget { max_cost: request.member.max_cost_each, max_tokens: None }.check()?;
    if request.in_place && request.launch.start().is_some() {
        return Err(
            Error::refused("a loop cannot run both in place and in a worktree").hint("choose one")
        );
    }
    let is_race = loops::attempts(&request)?.is_some();
    if is_race && (request.in_place || request.graph.is_some()) {
        return Err(Error::refused("a race is of one loop, with a worktree for each attempt")
            .hint("leave out the attempts, or else the graph and --in-place"));
    }
    let lands = landing::asked_for(&request, &git)?;
    let has_own_start = request.launch.include_wip || request.launch.base.is_some();
    if let Some(plan) = &lands {
        landing::start_from_branch(&mut request, plan);
    }
    let is_ours = worktree::containing(&git.top).is_some();
    request.launch.keeps_worktree =
        is_race || request.graph.is_some() || backlog.is_some() || lands.is_some();
    // A single loop on another machine needs no worktree, since its copy there already isolates it.
    request.in_place |= request.launch.machine.on.is_some() && !request.launch.keeps_worktree;
    if is_race || !request.in_place && !is_ours {
        request.launch.worktree = Some(true);
    }
    let mut draft = if let Some(file) = &request.graph {
        if request.manifest.is_some()
            || request.task.is_some()
            || !request.check.is_empty()
            || request.minimize.is_some()
            || request.maximize.is_some()
        {
            return Err(Error::refused("a graph's nodes have their own manifests")
                .hint("give only the graph"));
        }
        let file = locate(file, &[&dir, &caller.dir])?;
        graph::plan(caller, request, &file).await?
    } else if request.manifest.is_none() && !request.check.is_empty() {
        loops::plan(caller, request, Manifest::default(), None).await?.into()
    } else {
        let (file, dir) = find_manifest(caller, request.manifest.as_deref(), &dir)?;
        request.launch.cwd = Some(dir);
        loops::plan(caller, request, files::read_json(&file)?, Some(file)).await?.into()
    };
    if lands.is_some() && !has_own_start {
        landing::warn_of_changes(caller, &mut draft)?;
    }
    landing::add(&mut draft, lands)?;
    if let Some(backlog) = backlog {
        return launch(caller, backlog.of(draft, &git)?).await;
    }
    if is_race {
        return launch_race(caller, draft).await;
    }
    launch(caller, draft).await
}

/// Returns once the attempts have their worktrees, so that the person can change the checkout again
/// and any warnings about the worktrees are known.
async fn launch_race(caller: &Caller, draft: Draft) -> Result<Launched> {
    let mut launched = launch(caller, draft).await?;
    let store = &caller.store;
    let name = launched.record.name.clone();
    let mut changes = Subscription::new(store, &name, true).await;
    loop {
        let race = store.require(&name)?;
        let attempts = &race.progress.members;
        if !race.is_live()
            || race.status == Status::Queued
            || !attempts.iter().any(MemberState::is_unlaunched)
        {
            let first =
                attempts.first().and_then(|attempt| store.read(attempt.job.as_ref()?).ok()?);
            let tree = first.and_then(|job| job.workspace.worktree);
            launched.warnings.extend(tree.into_iter().flat_map(|tree| tree.runtime.caveats));
            return Ok(launched);
        }
        changes.next().await?;
    }
}
