//! Which attempt has won, and how they compare.

use crate::job::usage::dollars;
use crate::job::{Colour, Kind, MemberState, Outcome, Pick, Record, Status, Verdict, report};
use crate::store::Store;
use crate::text::{Excerpt, Limit, one_line, table};

pub fn attempts(store: &Store, members: &[MemberState]) -> Vec<Record> {
    members.iter().filter_map(|member| store.job_of(member)).collect()
}

/// The winner's outcome or, if every attempt refused to begin, that refusal.
pub fn outcome(attempts: &[Record], pick: Pick) -> Option<Outcome> {
    let are_refused = attempts.iter().all(|job| job.exit_code == Some(2));
    let refusal = if are_refused { attempts.first() } else { None };
    winner(attempts, pick).or(refusal)?.outcome()
}

/// True if the attempt has done its task, and the checks pass without having been weakened.
pub fn is_green(attempt: &Record) -> bool {
    passes(attempt)
        && attempt.verdict().is_none_or(Verdict::is_green)
        && attempt
            .progress
            .loop_state
            .as_ref()
            .is_some_and(|state| state.doubt.is_none() && !state.changed_nothing)
}

fn passes(attempt: &Record) -> bool {
    matches!(attempt.status, Status::Done | Status::Partial)
}

fn cost(attempt: &Record) -> f64 {
    [attempt.progress.usage, attempt.progress.delegated]
        .iter()
        .flatten()
        .fold(0.0, |sum, usage| sum + usage.cost)
}

pub fn winner(attempts: &[Record], pick: Pick) -> Option<&Record> {
    let rank = |job: &&Record| {
        let lines = job.kept_worktree().map_or(0, |tree| tree.changed_lines.unwrap_or(u64::MAX));
        let merit = (pick == Pick::Best).then(|| (lines, (cost(job) * 1e6) as u64));
        (!is_green(job), merit, job.completed_at)
    };
    attempts.iter().filter(|job| passes(job)).min_by_key(rank)
}

pub fn comparison(members: &[MemberState], attempts: &[Record]) -> String {
    let row = |member: &MemberState| {
        let Some(job) = attempts.iter().find(|job| Some(&job.name) == member.job.as_ref()) else {
            let state =
                member.error.as_ref().map_or(member.status.to_string(), |why| one_line(why, 200));
            return [vec![member.label(), String::new(), state], vec![String::new(); 3]].concat();
        };
        let state = match job.status {
            _ if is_green(job) => "green".into(),
            Status::Partial => match job.verdict().map(|verdict| verdict.colour) {
                Some(Colour::Green) => "no change".into(),
                Some(Colour::Flaky) => "flaky".into(),
                _ => "bent tests".into(),
            },
            Status::Failed if job.exit_code == Some(1) => "red".into(),
            Status::Killed => "stopped".into(),
            _ => job.state(),
        };
        let iterations = job.progress.loop_state.as_ref().map_or(0, |state| state.iteration);
        vec![
            job.plan.slug.clone(),
            agent(job),
            state,
            iterations.to_string(),
            report::size_of_work(job),
            dollars(cost(job)),
        ]
    };
    table(
        &["ATTEMPT", "AGENT", "RESULT", "ITERATIONS", "WORK", "COST"],
        members.iter().map(row).collect(),
    )
}

fn agent(attempt: &Record) -> String {
    let Kind::Loop(plan) = &attempt.plan.kind else { return String::new() };
    let default = plan.agent.profile.model.as_deref().unwrap_or(plan.agent.profile.backend());
    one_line(
        &plan
            .manifest
            .ladder()
            .iter()
            .map(|rung| rung.unwrap_or(default))
            .collect::<Vec<_>>()
            .join(", "),
        60,
    )
}

/// The race's result. `lander` is the job in which the winner has gone on.
pub fn words(
    members: &[MemberState],
    attempts: &[Record],
    winner: Option<&Record>,
    lander: Option<&Record>,
) -> String {
    let verdict = |job: &Record| {
        Excerpt::head(
            job.progress.result.as_deref().unwrap_or_default(),
            Limit { lines: 20, bytes: 2000 },
        )
        .text
    };
    let mut lines = vec![winner.map_or("No attempt has won.".into(), |job| {
        format!("{} has won. {}", job.name, verdict(lander.unwrap_or(job)))
    })];
    lines.push(comparison(members, attempts));
    if attempts
        .iter()
        .any(|job| job.kept_worktree().is_some() && winner.is_none_or(|it| it.name != job.name))
    {
        lines.push("Each attempt's work can be shown, landed or discarded by its own name.".into());
    }
    lines.join("\n")
}
