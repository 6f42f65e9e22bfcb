//! A group's members put into words: for its result, and for the worker that folds their answers.

use crate::job::group::{Group, Member, MemberState};
use crate::job::report::quote;
use crate::job::text::{Excerpt, Limit, one_line};
use crate::job::{Record, Status, verdict};
use crate::store::Store;

pub fn describe(member: &MemberState) -> String {
    let why =
        member.error.as_ref().map(|why| format!(" ({})", one_line(why, 500))).unwrap_or_default();
    format!("{}: {}{why}", one_line(&member.name, 60), member.status)
}

fn record_of<'a>(member: &MemberState, parts: &'a [Record]) -> Option<&'a Record> {
    parts.iter().find(|part| Some(&part.name) == member.job.as_ref())
}

/// The synthesis worker's prompt, with every answer before it.
pub fn gathered(prompt: &str, members: &[MemberState], parts: &[Record]) -> String {
    let section = |member: &MemberState| {
        let job = record_of(member, parts)?;
        let answer = quote(job.progress.result.as_deref().unwrap_or_default());
        Some(format!(
            "\n\n## {}\nIts task: {}\n{answer}",
            describe(member),
            one_line(job.plan.work(), 500)
        ))
    };
    members
        .iter()
        .filter_map(section)
        .fold(format!("{prompt}\n\nThese are the workers' answers."), |all, one| all + &one)
}

/// Every member's state, with the answers that no later member has taken up. Those share the room
/// that a notice has.
pub fn result(store: &Store, group: &Group, members: &[MemberState], parts: &[Record]) -> String {
    let is_taken_up = |member: &MemberState| {
        let mut later = group.members.iter().zip(members);
        later.any(|(later, state)| {
            state.status == Status::Done && later.after.contains(&member.name)
        })
    };
    let answer = |member: &MemberState| {
        let job = record_of(member, parts).filter(|_| !group.combines && !is_taken_up(member))?;
        job.progress.result.as_deref()
    };
    let shares = members.iter().filter_map(answer).count().max(1);
    let room = Limit { lines: (Limit::MOST.lines - 80) / shares, bytes: 32_000 / shares };
    let section = |member: &MemberState| {
        let job = record_of(member, parts).filter(|_| !group.combines);
        let mut lines = vec![
            job.map_or(describe(member), |job| format!("## {} [{}]", describe(member), job.name)),
        ];
        lines.extend(job.into_iter().flat_map(verdict::files));
        let failed = record_of(member, parts).filter(|job| group.combines && has_failed(job));
        lines.extend(failed.map(|job| last_words(store, job, room.bytes / members.len())));
        if let Some(Excerpt { text, cut }) =
            answer(member).map(|answer| Excerpt::head(answer, room))
        {
            lines.push(
                text + if cut { "\n[The rest is cut; that job's status has it.]\n" } else { "\n" },
            );
        }
        lines.join("\n")
    };
    let is_last =
        |member: &&Member| !group.members.iter().any(|later| later.after.contains(&member.name));
    let unchecked = (group.combines && group.members.iter().filter(is_last).count() > 1)
        .then(|| "No node has checked all of this work together.".to_owned());
    members
        .iter()
        .map(section)
        .chain(unchecked)
        .collect::<Vec<_>>()
        .join("\n")
        .trim_end()
        .to_owned()
}

fn has_failed(job: &Record) -> bool {
    matches!(job.status, Status::Failed | Status::Timeout)
}

/// Why a graph's node failed: a loop's verdict, or the end of a command's output.
fn last_words(store: &Store, job: &Record, bytes: usize) -> String {
    let limit = Limit { lines: 10, bytes: bytes.min(1000) };
    let verdict = job.progress.result.as_deref().map(|verdict| Excerpt::head(verdict, limit));
    let said = verdict.unwrap_or_else(|| store.tail(&job.name, limit)).text;
    let said = if said.is_empty() { "(no output)" } else { &said };
    said.lines().fold(format!("  from {}:", job.name), |all, line| format!("{all}\n  {line}"))
}
