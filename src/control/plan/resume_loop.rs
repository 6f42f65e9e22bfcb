//! Planning a loop that goes on from where an earlier one has ended.

use super::request::{self, Options};
use super::rerun::{self, Mode};
use super::{Draft, check_loop, landing, machine};
use crate::control::Caller;
use crate::control::interrupted::newest_run;
use crate::control::resolve::resolve;
use crate::error::{Error, Result};
use crate::job::check_loop::Loop;
use crate::job::landing::Landing;
use crate::job::{Kind, Plan, Record};
use crate::sys::git::Git;
use crate::text::listed;
use crate::worktree::message::of_task;

/// Keeps the old loop's task, checks and worktree. The request's limits and models override the old
/// ones.
pub async fn plan(caller: &Caller, job: &str, mut request: request::Loop) -> Result<Draft> {
    let old = find(caller, job).await?;
    let machine_name = old.plan.on.as_ref().map(|on| &on.name);
    let caller = &machine::planner_for(caller, &old.plan);
    let has_own_place = request.launch.cwd.is_some() || request.launch.start().is_some();
    if request.manifest.is_some()
        || request.graph.is_some()
        || request.attempts.is_some()
        || request.list.each.is_some()
        || request.launch.machine.on.as_ref().is_some_and(|name| Some(name) != machine_name)
        || request.in_place
        || has_own_place
    {
        return Err(Error::refused("a resumed loop keeps its manifest and its place")
            .hint("give only limits, models, more checks, or a message with --task"));
    }
    let name = old.name.clone();
    let has_landed = old.workspace.worktree.as_ref().is_some_and(|tree| tree.landed);
    let again = rerun::Request { mode: Mode::Resume, new_env: false, started: &[] };
    let again = rerun::plan(caller, old, again)?;
    let Kind::Loop(earlier) = &again.plan.kind else { unreachable!("`find` gives a loop") };
    let message = request.task.take().filter(|message| !message.trim().is_empty());
    // If the earlier work has landed, the message is a new task, and gives the next commit its
    // title.
    let next_commit = if has_landed { message.as_deref().and_then(of_task) } else { None };
    let mut manifest = earlier.manifest.clone();
    request.check.retain(|cmd| manifest.checks.iter().all(|check| check.cmd != *cmd));
    if request.budget().is_set() && request.max_iterations.is_none() {
        manifest.max_iterations = None;
    }
    let planned = check_loop::plan(caller, &request, &again.plan.dir, manifest, None)?;
    let own = Loop {
        manifest: planned.manifest,
        agent: planned.agent,
        backends: planned.backends,
        is_bound_by_budget: planned.is_bound_by_budget,
        events: planned.events.or(earlier.events.clone()),
        resumes: Some(name),
        message,
        // Further work on an item that has landed must not tick the item again.
        checklist: if has_landed { None } else { earlier.checklist.clone() },
        ..Loop::clone(earlier)
    };
    request.in_place = again.plan.isolation.is_none();
    let lands = landing::asked_for(&request, &Git::around(&again.plan.dir)?)?;
    // Without --onto, it keeps the branch that it had.
    let lands = match again.plan.landing.clone() {
        Some(earlier) if request.onto.is_none() => Some(earlier),
        _ => lands,
    };
    let lands = lands.map(|it| Landing { message: next_commit.or(it.message), ..it });
    let launch = Options::resuming(&again.plan, request.launch);
    let plan = launch.complete(caller, Kind::Loop(own.into())).await?;
    let Plan { isolation, on, .. } = again.plan.clone();
    let mut draft = Draft { plan: Plan { isolation, on, ..plan }, ..again };
    landing::add(&mut draft, lands).map(|()| draft)
}

/// The loop's newest run. A race stands for its winner.
async fn find(caller: &Caller, job: &str) -> Result<Record> {
    let named = resolve(caller, job).await?;
    let name = named.progress.winner.as_ref().unwrap_or(&named.name);
    let old = newest_run(&caller.store, name).unwrap_or(named);
    let refuse = |what: &str| Error::refused(format!("{} {what}", old.name));
    match old.plan.kind {
        _ if old.is_live() => Err(refuse("is still running").hint("steer it, or wait for its end")),
        Kind::Loop(_) => Ok(old),
        _ => {
            let members = caller.store.members(&old)?;
            let mut loops: Vec<_> =
                members.iter().filter_map(|it| caller.store.job_of(it)).collect();
            loops.retain(|job| matches!(job.plan.kind, Kind::Loop(_)));
            let hint = match &Vec::from_iter(loops.iter().map(|job| &job.name))[..] {
                [] => "`pi-bg restart` runs any job again".into(),
                names => format!("resume one of its loops: {}", listed(names)),
            };
            Err(refuse("is no loop").hint(hint))
        }
    }
}
