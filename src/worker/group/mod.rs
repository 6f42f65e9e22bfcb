//! The group worker: it launches each member once those before it have succeeded.

mod answers;
mod combine;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use self::combine::Combiner;
use super::{Run, isolation, part};
use crate::control::prepare;
use crate::error::Result;
use crate::job::group::{self, Group, Member, MemberState};
use crate::job::worktree::listed;
use crate::job::{Kind, Outcome, Plan, Record, Status};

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
    let claim =
        combiner.as_ref().map(|combiner| isolation::claim_tree(run, &combiner.git)).transpose()?;
    if let Some(None) = claim {
        return Ok(isolation::taken());
    }
    let mut runner = Runner { run, group, combiner };
    let mut running = FuturesUnordered::new();
    loop {
        // In order, so that one pass also skips all that comes after a failure.
        for (at, member) in group.members.iter().enumerate() {
            if let Some(job) = runner.start_if_due(at).await {
                running.push(async move {
                    if job.starts(run).await {
                        set(run, at, Status::Running, None);
                    }
                    (at, job.follow(run, Some(&member.name)).await)
                });
            }
        }
        let ended = tokio::select! {
            ended = running.next() => ended,
            never = part::relay_steers(run, drop) => match never {},
        };
        run.inbox.hold();
        match ended {
            Some((at, record)) => runner.finish(at, record?).await,
            None => return Ok(runner.outcome()),
        }
    }
}

impl Runner<'_> {
    async fn start_if_due(&self, at: usize) -> Option<part::Launched> {
        let (member, states) =
            (&self.group.members[at], self.run.record().progress.members.clone());
        let before = || states.iter().filter(|state| member.after.contains(&state.name));
        if !states[at].is_unlaunched() {
            return None;
        }
        let is_due = before().all(|state| !state.status.is_live());
        let failed = before().find(|state| !state.status.is_live() && !self.has_succeeded(state));
        let has_answers =
            !is_due || before().any(|state| matches!(state.status, Status::Done | Status::Partial));
        if let Some(failed) = failed.filter(|_| !(member.gathers && has_answers)) {
            set(self.run, at, Status::Skipped, Some(format!("it comes after {}", failed.name)));
        } else if is_due {
            match async { part::launch(self.run, self.plan_of(member)?).await }.await {
                Ok(job) => {
                    self.run.note(|progress| progress.members[at].job = Some(job.name.clone()));
                    self.run.save();
                    return Some(job);
                }
                Err(error) => set(self.run, at, Status::Failed, Some(error.message)),
            }
        }
        None
    }

    fn plan_of(&self, member: &Member) -> Result<Plan> {
        let mut plan = member.plan.clone();
        plan.slug = member.slug(&self.run.plan);
        if let Some(combiner) = &self.combiner {
            return Ok(Plan { worktree: Some(combiner.worktree_for(member)?), ..plan });
        }
        if let Some(tree) = &self.run.plan.worktree
            && let Ok(subdir) = plan.cwd.strip_prefix(&tree.checkout)
        {
            plan.cwd = tree.path.join(subdir).components().collect();
        }
        let (parts, states) =
            (part::account_all(self.run), self.run.record().progress.members.clone());
        let previous = states.iter().rfind(|state| member.after.contains(&state.name));
        let previous = previous
            .and_then(|state| parts.iter().find(|part| Some(&part.name) == state.job.as_ref()));
        plan.prompt = match (member.gathers, previous) {
            (true, _) => Some(answers::gathered(plan.work(), &states, &parts)),
            (false, Some(previous)) => Some(group::fill(plan.work(), &previous.progress)),
            (false, None) => plan.prompt,
        };
        Ok(plan)
    }

    /// In a graph, a partial member is a loop that is green and awaits a person.
    fn has_succeeded(&self, member: &MemberState) -> bool {
        member.status == Status::Done || (member.status == Status::Partial && self.group.combines)
    }

    fn outcome(&self) -> Outcome {
        let members = &self.run.record().progress.members;
        let failed: Vec<_> =
            members.iter().filter(|member| !self.has_succeeded(member)).map(|m| &m.name).collect();
        let why = format!("not done: {}", listed(&failed));
        // Side by side, each answer is worth having by itself.
        let is_parallel = !self.group.combines
            && self.group.members.iter().all(|m| m.gathers || m.after.is_empty());
        match failed[..] {
            [] if members.iter().all(|member| member.status == Status::Done) => Outcome::exited(0),
            [] => Outcome::awaiting_review(),
            _ if is_parallel && failed.len() < members.len() => Outcome::partial(why),
            _ => Outcome::failed(why),
        }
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
                let (work, ignored) = match prepare::discard(&self.run.store, &mut record).await {
                    Ok(gone) => (
                        gone.saved.filter(|_| !matches!(status, Status::Done | Status::Partial)),
                        gone.moved,
                    ),
                    Err(_) => {
                        (record.plan.worktree.map(|tree| tree.path.display().to_string()), None)
                    }
                };
                let ignored =
                    ignored.map(|dir| format!("its ignored files are in {}", dir.display()));
                let parts: Vec<_> =
                    [error, work.map(|place| format!("its work is in {place}")), ignored]
                        .into_iter()
                        .flatten()
                        .collect();
                error = Some(parts.join("; ")).filter(|error| !error.is_empty());
            }
        }
        set(self.run, at, status, error);
    }
}

fn set(run: &Run, at: usize, status: Status, error: Option<String>) {
    let line = run.note(|progress| {
        (progress.members[at].status, progress.members[at].error) = (status, error);
        answers::describe(&progress.members[at])
    });
    run.save();
    run.say(&line);
}

/// Settles the members that the group's end has overtaken, and sums all of them up.
pub fn conclude(run: &Run, group: &Group, parts: &[Record]) {
    run.note(|progress| {
        for member in progress.members.iter_mut().filter(|member| member.status.is_live()) {
            let job = parts.iter().find(|part| Some(&part.name) == member.job.as_ref());
            let kept = job.and_then(|job| job.plan.worktree.as_ref()).filter(|tree| !tree.removed);
            member.status = if job.is_some() { Status::Killed } else { Status::Skipped };
            member.error = kept.map(|tree| format!("its work is in {}", tree.path.display()));
        }
        let last = group.members.last().filter(|last| !group.combines && !last.after.is_empty());
        let job = last
            .and(progress.members.last())
            .and_then(|last| parts.iter().find(|part| Some(&part.name) == last.job.as_ref()));
        progress.result_json = job.and_then(|job| job.progress.result_json.clone());
        progress.result = Some(answers::result(&run.store, group, &progress.members, parts));
    });
}
