//! The group worker: it launches each member once those before it have succeeded.

mod combine;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use self::combine::Combiner;
use super::{Run, part};
use crate::control::prepare;
use crate::error::Result;
use crate::job::group::{Group, Member, MemberState};
use crate::job::text::one_line;
use crate::job::worktree::listed;
use crate::job::{Kind, Outcome, Plan, Record, Status, name};

struct Runner<'a> {
    run: &'a Run,
    group: &'a Group,
    combiner: Option<Combiner<'a>>,
}

pub async fn work(run: &Run, group: &Group) -> Result<Outcome> {
    let waiting = |m: &Member| MemberState {
        name: m.name.clone(),
        job: None,
        status: Status::Queued,
        error: None,
    };
    run.note(|progress| progress.members = group.members.iter().map(waiting).collect());
    let combiner = group.combines.then(|| Combiner::new(run)).transpose()?;
    let mut runner = Runner { run, group, combiner };
    let mut running = FuturesUnordered::new();
    loop {
        // In order, so that one pass also skips all that comes after a failure.
        for (at, member) in group.members.iter().enumerate() {
            if let Some(job) = runner.start_if_due(at).await {
                running.push(async move { (at, job.follow(run, Some(&member.name)).await) });
            }
        }
        let ended = tokio::select! {
            ended = running.next() => ended,
            never = part::relay_steers(run, drop) => match never {},
        };
        run.inbox.hold();
        match ended {
            Some((at, record)) => runner.finish(at, record?).await,
            None => return Ok(outcome(&run.record().progress.members)),
        }
    }
}

impl Runner<'_> {
    async fn start_if_due(&self, at: usize) -> Option<part::Launched> {
        let (member, states) =
            (&self.group.members[at], self.run.record().progress.members.clone());
        let before = || states.iter().filter(|state| member.after.contains(&state.name));
        if states[at].status != Status::Queued {
            return None;
        }
        if let Some(failed) =
            before().find(|state| !state.status.is_live() && !has_succeeded(state))
        {
            self.set(at, Status::Skipped, Some(format!("it comes after {}", failed.name)));
        } else if before().all(has_succeeded) {
            match async { part::launch(self.run, self.plan_of(member)?).await }.await {
                Ok(job) => {
                    self.run.note(|progress| progress.members[at].job = Some(job.name.clone()));
                    self.set(at, Status::Running, None);
                    return Some(job);
                }
                Err(error) => self.set(at, Status::Failed, Some(error.message)),
            }
        }
        None
    }

    fn plan_of(&self, member: &Member) -> Result<Plan> {
        let mut plan = member.plan.clone();
        plan.slug = name::slug(&format!("{}-{}", self.run.plan.slug, member.name));
        if let Some(combiner) = &self.combiner {
            plan.worktree = Some(combiner.worktree_for(member)?);
        }
        Ok(plan)
    }

    async fn finish(&mut self, at: usize, mut record: Record) {
        let (mut status, mut error) = (record.status, record.error.clone());
        if let Some(combiner) = &mut self.combiner {
            let is_green = status == Status::Done
                || (status == Status::Partial && record.plan.kind == Kind::Loop);
            if is_green && let Err(cause) = combiner.gather(&self.group.members[at].name, &record) {
                (status, error) = (Status::Failed, Some(cause.message));
            }
            // One worktree is left to review. What did not get into it is said to be elsewhere.
            if record.plan.worktree.as_ref().is_some_and(|tree| !tree.removed) {
                let place = match prepare::discard(&self.run.store, &mut record).await {
                    Ok(discarded) => discarded
                        .saved
                        .filter(|_| !matches!(status, Status::Done | Status::Partial)),
                    Err(_) => record.plan.worktree.map(|tree| tree.path.display().to_string()),
                };
                let parts: Vec<_> =
                    error.into_iter().chain(place.map(|p| format!("its work is in {p}"))).collect();
                error = Some(parts.join("; ")).filter(|error| !error.is_empty());
            }
        }
        self.set(at, status, error);
    }

    fn set(&self, at: usize, status: Status, error: Option<String>) {
        let line = self.run.note(|progress| {
            (progress.members[at].status, progress.members[at].error) = (status, error);
            describe(&progress.members[at])
        });
        self.run.save();
        self.run.say(&line);
    }
}

/// A partial member has a result too, as when a loop is green and awaits a person.
fn has_succeeded(member: &MemberState) -> bool {
    matches!(member.status, Status::Done | Status::Partial)
}

fn outcome(members: &[MemberState]) -> Outcome {
    let failed: Vec<_> =
        members.iter().filter(|member| !has_succeeded(member)).map(|m| &m.name).collect();
    match failed[..] {
        [] if members.iter().all(|member| member.status == Status::Done) => Outcome::exited(0),
        [] => Outcome::awaiting_review(),
        _ => Outcome::failed(format!("not done: {}", listed(&failed))),
    }
}

fn describe(member: &MemberState) -> String {
    let why =
        member.error.as_ref().map(|why| format!(" ({})", one_line(why, 500))).unwrap_or_default();
    format!("{}: {}{why}", one_line(&member.name, 60), member.status)
}

/// Settles the members that the group's end has overtaken, and sums all of them up.
pub fn conclude(run: &Run, parts: &[Record]) {
    run.note(|progress| {
        for member in progress.members.iter_mut().filter(|member| member.status.is_live()) {
            let job = parts.iter().find(|part| Some(&part.name) == member.job.as_ref());
            let kept = job.and_then(|job| job.plan.worktree.as_ref()).filter(|tree| !tree.removed);
            member.status = if job.is_some() { Status::Killed } else { Status::Skipped };
            member.error = kept.map(|tree| format!("its work is in {}", tree.path.display()));
        }
        progress.result =
            Some(progress.members.iter().map(describe).collect::<Vec<_>>().join("\n"));
    });
}
