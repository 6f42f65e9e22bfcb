//! A member that runs as a job of its own.

use super::merge::Merger;
use super::scheduler::SERVED;
use super::{backlog, states};
use crate::control::kill::kill;
use crate::control::plan::{Draft, rerun};
use crate::error::{Error, Result};
use crate::job::group::{chain, list};
use crate::job::worktree::Isolation;
use crate::job::{Group, Kind, Member, MemberState, Outcome, Plan, Status};
use crate::store::{Store, WRITE_RETRY};
use crate::text::{defuse, one_line, quote};
use crate::worker::Run;
use crate::worker::part::{self, Part};

/// The job begins its work only once the group has stored its name.
pub async fn launch(run: &Run, group: &Group, at: usize, merger: Option<&Merger>) -> Result<Part> {
    let mut job = loop {
        match part::prepare(run, draft(run, group, at, merger).await?).await {
            Ok(job) => break job,
            // The disk is full, which is no fault of this member's.
            Err(_) if run.update(|_| {}).is_err() => tokio::time::sleep(WRITE_RETRY).await,
            Err(error) => return Err(error),
        }
    };
    states::set(run, at, |member| member.job = Some(job.name.clone())).await;
    job.begin().await;
    Ok(job)
}

pub async fn follow(run: &Run, at: usize, job: Part) -> Result<()> {
    if job.starts(run).await {
        states::set(run, at, |member| member.status = Status::Running).await;
    }
    let ended = job.follow(run, Some(&states::get(run, at).label())).await?;
    let end = |member: &mut MemberState| {
        member.end(ended.outcome().expect("it has ended"));
        member.dismissed = ended.status == Status::Killed && !ended.progress.interrupted;
        if member.dismissed && member.error.as_deref() == Some(SERVED) {
            member.end(Outcome::exited(0));
            member.dismissed = false;
        }
        if ended.plan.kind.command().is_some() {
            member.attempts = ended.progress.attempts;
        }
    };
    states::set(run, at, end).await;
    Ok(())
}

async fn draft(run: &Run, group: &Group, at: usize, merger: Option<&Merger>) -> Result<Draft> {
    let member = group.member(at);
    let state = states::get(run, at);
    if let Some(old) = state.resumes.as_ref().and_then(|old| run.store.read(old).ok()?) {
        // One on another machine may have outlived the interrupted group, and must not run twice.
        let old = if old.is_on_machine() {
            kill(&run.store, &old.name, "its group has been recovered").await?
        } else {
            old
        };
        // A job that was still queued may itself have been going on from an earlier one.
        let has_begun = old.running_at.is_some() || old.workspace.recovers.is_some();
        if has_begun && old.plan.kind.command().is_none() {
            return rerun::of_member(&run.store, old, &member.plan);
        }
        // A command starts over, and so from the files that it first had.
        if let Some(merger) = merger {
            merger.set_aside(run, &old).await;
        }
    }
    let slug = run.plan.slug_of_part(&state.label());
    let mut plan = Plan { slug, label: None, ..member.plan.clone() };
    for name in &member.after_match {
        let job = states::get(run, group.position(name)).job;
        plan.after_match.push(job.ok_or(Error::failed(format!("{name} did not start")))?);
    }
    if let Kind::Agent(agent) = &mut plan.kind {
        agent.prompt = if group.is_list() {
            list::fill(&agent.prompt, &state.text)
        } else {
            with_answers(&run.store, &agent.prompt, member, &run.members.borrow())
        };
    }
    if run.plan.kind.is_backlog() {
        backlog::fill(&mut plan, &state.text).await;
    }
    if let Some(merger) = merger {
        let isolation = merger.isolation_for(run, group, member).await?;
        isolate(&mut plan, isolation);
    } else if let Some(tree) = run.worktree()
        && plan.isolation.is_none()
        && let Ok(subdir) = plan.dir.strip_prefix(&tree.checkout)
    {
        plan.dir = tree.path.join(subdir).components().collect();
    }
    Ok(Draft::from(plan).with_items(member.items.clone()))
}

fn isolate(plan: &mut Plan, isolation: Isolation) {
    if plan.kind.is_race() {
        for attempt in plan.kind.group_mut().into_iter().flat_map(Group::members_mut) {
            attempt.plan.isolation = Some(isolation.clone());
        }
    } else {
        plan.isolation = Some(isolation);
    }
}

/// The prompt with the answer of the member before it or, for a synthesis, with all of them.
fn with_answers(store: &Store, prompt: &str, member: &Member, all: &[MemberState]) -> String {
    let before = all.iter().filter(|state| member.after.contains(&state.label()));
    let mut before = before.filter_map(|state| Some((state, store.job_of(state)?)));
    if !member.gathers {
        let previous = before.next_back();
        return previous.map_or(prompt.into(), |(_, job)| chain::fill(prompt, &job.progress));
    }
    let mut prompt = format!("{prompt}\n\nThese are the workers' answers.");
    for (state, job) in before {
        prompt += &format!(
            "\n\n## {}\nIts task: {}\n{}",
            defuse(&state.describe()),
            defuse(&one_line(job.plan.work(), 500)),
            quote(job.progress.result.as_deref().unwrap_or_default())
        );
    }
    prompt
}
