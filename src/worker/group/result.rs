//! What a group's members add up to: its outcome, and the words of its result.

use crate::control::backlog;
use crate::job::group::Totals;
use crate::job::{
    Combine, Group, Kind, MemberState, Name, Outcome, Record, Role, Status, Usage, report,
};
use crate::store::Store;
use crate::store::log::LogReader;
use crate::text::{Excerpt, Limit, count, listed};
use crate::worker::Run;
use crate::worker::check_loop::words;

/// A list may be long, so its result shows only this many failures and answers.
const MAX_FAILURES: usize = 10;
const MAX_ANSWERS: usize = 100;

/// The room that all failures, and all answers, share.
const FAILURES: Limit = Limit { lines: 100, bytes: 4000 };
const ANSWERS: Limit = Limit { lines: 1500, bytes: 30_000 };

/// For a group whose members have all ended, and that has no winner.
pub fn outcome(group: &Group, members: &[MemberState], spent: &Usage) -> Outcome {
    let failed = |&(at, member): &(usize, &MemberState)| !group.is_success(at, member.status);
    let failed: Vec<_> = members.iter().enumerate().filter(failed).map(|it| it.1.label()).collect();
    let Totals { total, done, skipped, .. } = Totals::of(members);
    let mut why = match group.combine {
        Combine::Winner(_) => "no attempt is green".into(),
        _ if done == total => return Outcome::exited(0),
        _ if failed.is_empty() => return Outcome::awaiting_review(),
        _ if !group.is_list() => format!("not done: {}", listed(&failed)),
        _ if skipped == 0 => format!("{} of {total} items failed", failed.len()),
        _ => format!("{} of {total} items are not done", failed.len()),
    };
    if let Some(limit) = group.budget.reached(spent) {
        why = format!("it reached its limit of {limit}; {why}");
    }
    // In a batch that runs side by side, each answer is worth having by itself.
    let is_parallel_batch = group.combine == Combine::Answers
        && !group.is_list()
        && group.members().iter().all(|member| member.gathers || member.after.is_empty());
    let is_backlog = group.is_backlog();
    if (is_parallel_batch || is_backlog) && done > 0 {
        Outcome::partial(why)
    } else {
        Outcome::failed(why)
    }
}

/// Every named member's state, or a list's totals and first failures. With them come the answers
/// that no later member has taken up, and the last output of those that failed.
pub fn words(run: &Run, group: &Group, members: &[MemberState]) -> String {
    let store = &run.store;
    let name = &run.name;
    if run.plan.kind.is_backlog() {
        let entries = backlog::entries(store, name, members);
        return format!("{}\n{}", backlog::totals(&entries), backlog::lines(&entries).join("\n"))
            .trim_end()
            .into();
    }
    let totals = Totals::of(members);
    let mut lines = Vec::new();
    if group.is_list() {
        lines.push(format!("{totals}."));
    }
    let flaky: Vec<_> = members.iter().filter(|it| it.is_flaky()).map(|it| it.title()).collect();
    if !flaky.is_empty() {
        lines.push(format!("Flaky, and done on a retry: {}.", listed(&flaky)));
    }

    let shown = shown(group, members);
    let jobs: Vec<_> = shown.iter().map(|member| store.job_of(member)).collect();
    let answers: Vec<_> = shown
        .iter()
        .zip(&jobs)
        .map(|(it, job)| answer(group, members, it, job.as_ref()?))
        .collect();
    let answer_room = share(ANSWERS, answers.iter().flatten().count());
    let failure_room = share(FAILURES, shown.iter().filter(|it| it.has_failed()).count().max(4));
    for ((member, job), answer) in shown.iter().zip(&jobs).zip(&answers) {
        let mut heading = member.describe();
        if let Some(job) = job {
            heading += &format!(" [{}]", job.name);
        }
        lines.push(heading);
        if let Some(job) = job
            && (group.combine == Combine::Answers || job.kept_worktree().is_some())
        {
            lines.extend(report::files(job));
        }
        if let Some(answer) = answer {
            let Excerpt { text, cut } = Excerpt::head(answer, answer_room);
            lines.push(
                text + if cut { "\n[The rest is cut; that job's status has it.]\n" } else { "\n" },
            );
        } else if member.has_failed() {
            let room = Limit { lines: failure_room.lines.min(10), ..failure_room };
            let said = last_words(store, name, member, job.as_ref(), room);
            lines.extend(said.lines().map(|line| format!("  {line}")));
        }
    }

    if group.is_list() && totals.failed > MAX_FAILURES {
        lines.push(format!("And {}.", count(totals.failed - MAX_FAILURES, "more failure")));
    }
    match run.record().verdict() {
        Some(verdict) => {
            lines.push(format!("The loops' checks on the combined work: {}.", verdict.colour));
            lines.extend(words::test_edits(verdict));
        }
        None if group.combine == Combine::Merge && ends(group) > 1 => {
            lines.push("No node has checked all of this work together.".into());
        }
        None => {}
    }
    let is_unfinished = |(at, member): (usize, &MemberState)| !group.is_success(at, member.status);
    let has_more_answers = group.is_list() && totals.done > MAX_ANSWERS && members[0].job.is_some();
    if members.iter().enumerate().any(is_unfinished) || has_more_answers {
        // A group within a group runs again as a part of that one.
        let again = match run.plan.role {
            Role::Part => String::new(),
            _ => format!(", and `pi-bg restart {name} --failed` runs those that are not done"),
        };
        lines.push(format!("`pi-bg items {name}` lists them{again}."));
    }
    lines.join("\n").trim_end().to_owned()
}

fn shown<'a>(group: &Group, members: &'a [MemberState]) -> Vec<&'a MemberState> {
    if !group.is_list() {
        return members.iter().collect();
    }
    let failures = members.iter().filter(|item| item.has_failed()).take(MAX_FAILURES);
    let answered = members.iter().filter(|item| item.status == Status::Done && item.job.is_some());
    failures.chain(answered.take(MAX_ANSWERS)).collect()
}

fn answer<'a>(
    group: &Group,
    members: &[MemberState],
    member: &MemberState,
    job: &'a Record,
) -> Option<&'a str> {
    let is_taken_up = group.combine == Combine::Answers
        && group.members().iter().zip(members).any(|(later, state)| {
            state.status == Status::Done && later.after.contains(&member.label())
        });
    match job.plan.kind {
        Kind::Agent(_) | Kind::Group(_) if !is_taken_up => job.progress.result.as_deref(),
        _ => None,
    }
}

/// Why a member failed: a loop's verdict, or else the end of its output.
fn last_words(
    store: &Store,
    group: &Name,
    member: &MemberState,
    job: Option<&Record>,
    room: Limit,
) -> String {
    if let Some(verdict) = job.and_then(|job| job.progress.result.as_deref()) {
        return Excerpt::head(verdict, room).text;
    }
    let log = LogReader::open(store.log_of_member(group, member));
    log.map(|log| log.tail(room).text).unwrap_or_default()
}

fn share(room: Limit, among: usize) -> Limit {
    Limit { lines: (room.lines / among.max(1)).max(1), bytes: room.bytes / among.max(1) }
}

/// How many members have none after them.
fn ends(group: &Group) -> usize {
    let is_awaited = |name| group.members().iter().flat_map(|it| it.awaited()).any(|it| it == name);
    group.members().iter().filter(|member| !is_awaited(&member.name)).count()
}
