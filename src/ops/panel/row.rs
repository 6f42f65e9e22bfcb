//! Which jobs have a row, and what it says.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use crate::job::record::Millis;
use crate::job::text::{count, one_line};
use crate::job::usage::dollars;
use crate::job::{Condition, Io, Kind, Name, Record, Status, duration, verdict};
use crate::ops::list;
use crate::store::Store;

/// How long an ended job keeps its row.
const STAY: Millis = 30_000;

const DETAIL_WIDTH: usize = 240;

#[derive(Clone, PartialEq, Serialize)]
pub struct Row {
    job: Name,
    label: String,
    state: String,
    tone: Tone,
    time: String,
    detail: String,
    live: bool,
    steerable: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Tone {
    Waiting,
    Working,
    Troubled,
    Good,
    Bad,
    Stopped,
}

impl Row {
    pub fn new(job: &Record, detail: String, now: Millis) -> Self {
        let tone = match job.status {
            _ if job.progress.condition.is_some() => Tone::Troubled,
            Status::Queued => Tone::Waiting,
            Status::Running => Tone::Working,
            Status::Done => Tone::Good,
            Status::Partial => Tone::Troubled,
            Status::Failed | Status::Timeout | Status::Lost => Tone::Bad,
            Status::Killed | Status::Skipped => Tone::Stopped,
        };
        let takes_keys = job.plan.io == Io::Interactive && job.status == Status::Running;
        Self {
            job: job.name.clone(),
            label: one_line(&job.plan.slug, 60),
            state: job.state(),
            tone,
            time: duration::show(Duration::from_secs(job.elapsed(now).as_secs())),
            detail,
            live: job.is_live(),
            steerable: takes_keys || (job.is_live() && !job.plan.tasks().is_empty()),
        }
    }
}

/// How long until the job's row changes by the clock alone. `None` once it has left.
pub fn lasts(job: &Record, now: Millis) -> Option<Duration> {
    // All clocks move together, so that many jobs cost no more frames than one.
    let until = if job.is_live() { (now / 1000 + 1) * 1000 } else { job.completed_at? + STAY };
    (until > now).then(|| Duration::from_millis(until.abs_diff(now)))
}

/// The jobs that have a row, those first that should show when there is little room. A loop or a
/// group speaks for its parts, but for one that needs an answer of its own.
pub fn listed(jobs: &HashMap<Name, Record>, now: Millis) -> Vec<&Record> {
    let is_part = |job: &Record| {
        let owner = job.ancestors.first().and_then(|owner| jobs.get(owner));
        job.quiet
            && job.progress.condition != Some(Condition::Asking)
            && owner.is_some_and(|owner| matches!(owner.plan.kind, Kind::Loop | Kind::Group))
    };
    let mut listed: Vec<_> =
        jobs.values().filter(|job| lasts(job, now).is_some() && !is_part(job)).collect();
    listed.sort_by_key(|job| {
        (!job.plan.aside, !job.is_live(), job.status == Status::Queued, job.age_key())
    });
    listed
}

/// What matters for the job's kind, the most telling part first.
pub fn detail(store: &Store, job: &Record) -> String {
    let (plan, progress) = (&job.plan, &job.progress);
    let usage = progress.usage.map(|own| own + progress.delegated.unwrap_or_default());
    let usage = usage.filter(|usage| usage.turns > 0);
    let cost = usage.filter(|usage| usage.cost > 0.0).map(|usage| dollars(usage.cost));
    // Markdown's marks are only noise on one line.
    let answer = progress.result.as_ref().filter(|_| !job.is_live());
    let answer = answer.map(|answer| answer.replace("**", "").replace('`', ""));
    // The state's word says enough about a job that was killed.
    let why = job.error.clone().filter(|_| job.status != Status::Killed);
    let parts = match plan.kind {
        _ if job.status == Status::Queued => vec![Some(awaited(job))],
        _ if job.running_at.is_none() => vec![job.error.clone()],
        _ if plan.aside => vec![why.or(answer).or(plan.prompt.clone())],
        Kind::Pi if progress.condition == Some(Condition::Asking) => {
            vec![progress.last_tool.clone()]
        }
        Kind::Pi => vec![
            why,
            usage.map(|usage| count(usage.turns, "turn")),
            usage.map(|usage| count(usage.tools, "tool")),
            cost,
            answer.or(progress.last_tool.clone()).or(plan.prompt.clone()),
        ],
        Kind::Loop | Kind::Group => vec![verdict::position(job), cost, why],
        _ => vec![why.filter(|_| job.exit_code.is_some()), Some(list::gist(store, job))],
    };
    one_line(&parts.into_iter().flatten().collect::<Vec<_>>().join(" · "), DETAIL_WIDTH)
}

fn awaited(job: &Record) -> String {
    let after: Vec<_> = job.plan.after.iter().map(Name::slug).collect();
    if after.is_empty() {
        "waiting for a slot".into()
    } else {
        format!("after {}", after.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Outcome, Plan};

    fn running(slug: &str, kind: Kind, at: Millis) -> Record {
        let plan = Plan { slug: slug.into(), kind, ..Plan::default() };
        let mut job = Record::new(Name::new(slug, 1, 1), plan, at);
        job.start(at);
        job
    }

    #[test]
    fn running_jobs_lead_parts_have_no_row_and_an_ended_job_leaves_after_30_seconds() {
        let mut ended = running("ended", Kind::Bash, 0);
        ended.end(Outcome::exited(0), 1000);
        let queued = Record { status: Status::Queued, ..running("queued", Kind::Pi, 1) };
        let owner = running("loop", Kind::Loop, 2);
        let ancestors = vec![owner.name.clone()];
        let part = Record { quiet: true, ancestors, ..running("part", Kind::Pi, 3) };
        let jobs = [ended, queued, owner, part].map(|job| (job.name.clone(), job)).into();
        let at = |now| listed(&jobs, now).iter().map(|job| &*job.plan.slug).collect::<Vec<_>>();
        assert_eq!(at(30_999), ["loop", "queued", "ended"]);
        assert_eq!(at(31_000), ["loop", "queued"]);
    }
}
