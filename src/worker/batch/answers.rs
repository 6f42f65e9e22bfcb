//! A batch's answers put into words: for its result, and for the worker that folds their answers.

use crate::job::{Batch, MemberState, Record, Status, report};
use crate::text::{Excerpt, Limit, defuse, one_line, quote};
use crate::worker::members::{describe, record_of};

/// The synthesis worker's prompt, with every answer before it.
pub fn gathered(prompt: &str, members: &[MemberState], parts: &[Record]) -> String {
    let section = |member: &MemberState| {
        let job = record_of(member, parts)?;
        let answer = quote(job.progress.result.as_deref().unwrap_or_default());
        Some(format!(
            "\n\n## {}\nIts task: {}\n{answer}",
            defuse(&describe(member)),
            defuse(&one_line(job.plan.work(), 500))
        ))
    };
    members
        .iter()
        .filter_map(section)
        .fold(format!("{prompt}\n\nThese are the workers' answers."), |all, one| all + &one)
}

/// Every member's state, with the answers that no later member has taken up. Those share the room
/// that a notice has.
pub fn result(batch: &Batch, members: &[MemberState], parts: &[Record]) -> String {
    let is_taken_up = |member: &MemberState| {
        let mut later = batch.members.iter().zip(members);
        later.any(|(later, state)| {
            state.status == Status::Done && later.after.contains(&member.name)
        })
    };
    let answer = |member: &MemberState| {
        let job = record_of(member, parts).filter(|_| !is_taken_up(member))?;
        job.progress.result.as_deref()
    };
    let shares = members.iter().filter_map(answer).count().max(1);
    let room = Limit { lines: (Limit::MAX.lines - 80) / shares, bytes: 32_000 / shares };
    let section = |member: &MemberState| {
        let job = record_of(member, parts);
        let mut lines = vec![
            job.map_or(describe(member), |job| format!("## {} [{}]", describe(member), job.name)),
        ];
        lines.extend(job.into_iter().flat_map(report::files));
        if let Some(Excerpt { text, cut }) =
            answer(member).map(|answer| Excerpt::head(answer, room))
        {
            lines.push(
                text + if cut { "\n[The rest is cut; that job's status has it.]\n" } else { "\n" },
            );
        }
        lines.join("\n")
    };
    members.iter().map(section).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}
