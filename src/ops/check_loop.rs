//! `loop`: run agents until checks are green, as one loop, a race or a graph.

use crate::control::Caller;
use crate::control::launch::{Launched, launch};
pub use crate::control::plan::check_loop::Request;
use crate::control::plan::check_loop::{events_file, find_manifest, locate, plan};
use crate::control::plan::{graph, machine, race};
use crate::control::wait::Subscription;
use crate::error::{Error, Result};
use crate::job::check_loop::manifest::Manifest;
use crate::job::worktree::Start;
use crate::job::{MemberState, Plan, Status};
use crate::sys::files;
use crate::sys::git::Git;
use crate::worktree;

pub async fn run(caller: &Caller, mut request: Request) -> Result<Launched> {
    let (caller, placement) = &machine::choose(caller, &mut request.launch)?;
    // Its copy on the far machine is as good as a worktree.
    request.in_place |= caller.plans_for_far;
    let dir = request.launch.directory(caller)?;
    let git = Git::around(&dir)?;
    request.events = request.events.map(|file| events_file(&caller.dir.join(file))).transpose()?;
    if request.in_place && request.launch.worktree.is_some() {
        return Err(
            Error::refused("a loop cannot run both in place and in a worktree").hint("choose one")
        );
    }
    let attempts = request.attempts.filter(|&attempts| attempts != 1);
    if attempts.is_some_and(|attempts| !race::ATTEMPTS.contains(&attempts)) {
        return Err(Error::refused("a race has 2 to 8 attempts")
            .hint("leave the number out for a single loop"));
    }
    if attempts.is_some() && (request.in_place || request.graph.is_some() || placement.is_some()) {
        return Err(Error::refused("a race is of one loop, with a worktree for each attempt")
            .hint("leave out the attempts, or else the graph, --in-place and --on"));
    }
    let is_ours = worktree::containing(&git.top).is_some();
    if attempts.is_some() || !request.in_place && !is_ours {
        request.launch.worktree.get_or_insert(Start::Head);
    }
    let kind = match &request.graph {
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
    let single = request.launch.complete(caller, kind).await?;
    let Some(attempts) = attempts else {
        return launch(caller, machine::place(single.into(), placement.clone())?).await;
    };
    launch_race(caller, race::of(single, attempts, request.pick)).await
}

/// Returns once the attempts have their worktrees, so that the checkout is the person's again and
/// the warnings about them can be given.
async fn launch_race(caller: &Caller, plan: Plan) -> Result<Launched> {
    let mut launched = launch(caller, plan.into()).await?;
    let (store, name) = (&caller.store, launched.record.name.clone());
    let mut changes = Subscription::new(store, &name, true).await;
    loop {
        let race = store.require(&name)?;
        let attempts = &race.progress.members;
        if !race.is_live()
            || race.status == Status::Queued
            || !attempts.is_empty() && !attempts.iter().any(MemberState::is_unlaunched)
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
