//! Running a list of members as parts, each once those before it have succeeded. A batch and a
//! graph share this, and differ in their `Rules`.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Run;
use super::part::{self, Part};
use crate::error::Result;
use crate::job::{Kind, Member, MemberState, Plan, Record, Status};
use crate::text::{listed, one_line};

pub trait Rules {
    /// Whether those after a member that has ended this way may start.
    fn is_success(status: Status) -> bool;

    /// The plan of a member whose turn has come.
    async fn plan(&mut self, member: &Member) -> Result<Plan>;

    /// Takes over an ended member's work. Returns its status, and why that is not `done`.
    async fn collect(&mut self, member: &Member, job: Record) -> (Status, Option<String>);
}

/// Returns when no member is left to run, with why that is no success, unless it is one.
pub async fn run_all<R: Rules>(
    run: &Run,
    members: &[Member],
    rules: &mut R,
) -> Result<Option<String>> {
    let mut running = FuturesUnordered::new();
    loop {
        // In order, so that one pass also skips all that comes after a failure.
        for (at, member) in members.iter().enumerate() {
            if let Some(job) = start_if_due(run, at, member, rules).await {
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
        let Some((at, job)) = ended else { break };
        let (status, error) = rules.collect(&members[at], job?).await;
        set(run, at, status, error);
    }
    let states = states(run);
    let failed = states.iter().filter(|state| !R::is_success(state.status));
    let failed: Vec<_> = failed.map(|state| &state.name).collect();
    Ok((!failed.is_empty()).then(|| format!("not done: {}", listed(&failed))))
}

/// Enters the members in the record, as still to come.
pub fn enrol(run: &Run, members: &[Member]) {
    let queued = |member: &Member| MemberState {
        name: member.name.clone(),
        job: None,
        status: Status::Queued,
        error: None,
        resumes: None,
    };
    // A group that has been recovered has them already.
    if states(run).is_empty() {
        run.note(|progress| progress.members = members.iter().map(queued).collect());
    }
}

pub fn states(run: &Run) -> Vec<MemberState> {
    run.record().progress.members.clone()
}

async fn start_if_due<R: Rules>(
    run: &Run,
    at: usize,
    member: &Member,
    rules: &mut R,
) -> Option<Part> {
    let states = states(run);
    if !states[at].is_unlaunched() {
        return None;
    }
    let before = || states.iter().filter(|state| member.after.contains(&state.name));
    let is_due = before().all(|state| !state.status.is_live());
    let failed = before().find(|state| !state.status.is_live() && !R::is_success(state.status));
    let has_answers =
        !is_due || before().any(|state| matches!(state.status, Status::Done | Status::Partial));
    if let Some(failed) = failed.filter(|_| !(member.gathers && has_answers)) {
        set(run, at, Status::Skipped, Some(format!("it comes after {}", failed.name)));
    } else if is_due {
        let slug = member.slug(&run.plan);
        match async {
            match states[at].resumes.as_ref().filter(|_| !matches!(member.plan.kind, Kind::Bash(_)))
            {
                Some(old) => part::take_up(run, old).await,
                None => {
                    part::launch(run, Plan { slug, label: None, ..rules.plan(member).await? }).await
                }
            }
        }
        .await
        {
            Ok(job) => {
                run.note(|progress| progress.members[at].job = Some(job.name.clone()));
                run.save();
                return Some(job);
            }
            Err(error) => set(run, at, Status::Failed, Some(error.to_string())),
        }
    }
    None
}

fn set(run: &Run, at: usize, status: Status, error: Option<String>) {
    let line = run.note(|progress| {
        (progress.members[at].status, progress.members[at].error) = (status, error);
        describe(&progress.members[at])
    });
    run.save();
    run.say(&line);
}

/// Settles the members that the job's end has overtaken.
pub fn settle(run: &Run, parts: &[Record]) {
    run.note(|progress| {
        for member in progress.members.iter_mut().filter(|member| member.status.is_live()) {
            let kept = record_of(member, parts).and_then(Record::kept_worktree);
            member.error = kept.map(|tree| format!("its work is in {}", tree.path.display()));
        }
        run.plan.kind.settle(progress);
    });
}

pub fn describe(member: &MemberState) -> String {
    let why =
        member.error.as_ref().map(|why| format!(" ({})", one_line(why, 500))).unwrap_or_default();
    format!("{}: {}{why}", one_line(&member.name, 60), member.status)
}

pub fn record_of<'a>(member: &MemberState, parts: &'a [Record]) -> Option<&'a Record> {
    parts.iter().find(|part| Some(&part.name) == member.job.as_ref())
}
