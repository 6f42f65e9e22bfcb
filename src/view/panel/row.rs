//! Which jobs have a row, and what it says.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use crate::job::{Condition, Millis, Name, Record, Role, Status, Steering};
use crate::text::{duration, one_line};
use crate::view::overview::{self, Concern};

/// How long an ended job keeps its row, unless it has work to land.
const STAY: Millis = 30_000;

#[derive(Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Row {
    job: Name,
    label: String,
    state: String,
    tone: Tone,
    time: String,
    detail: String,
    live: bool,
    steerable: bool,
    /// Whether it has work that can be applied or discarded.
    landable: bool,
    /// Whether it has a worktree to show, as it may while it runs.
    reviewable: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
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
        let steerable = match job.plan.kind.steering() {
            Steering::Refused => false,
            Steering::Typed => job.status == Status::Running,
            Steering::Message => {
                job.is_live() && !job.plan.kind.tasks().is_empty() || job.can_continue()
            }
        };
        Self {
            job: job.name.clone(),
            label: one_line(job.plan.label.as_ref().unwrap_or(&job.plan.slug), 60),
            state: job.state(),
            tone,
            time: duration::show(Duration::from_secs(job.elapsed(now).as_secs())),
            detail,
            live: job.is_live(),
            steerable,
            landable: waits_to_land(job),
            reviewable: waits_to_land(job)
                || job.status == Status::Running && job.workspace.worktree.is_some(),
        }
    }
}

/// If another job has continued this one, the work counts as that job's.
fn waits_to_land(job: &Record) -> bool {
    let progress = &job.progress;
    job.to_land().is_some() && progress.successor.is_none() && progress.dismissed_at.is_none()
}

/// How long until the job's row changes by the clock alone. `None` once it has left.
pub fn lasts(job: &Record, now: Millis) -> Option<Duration> {
    if waits_to_land(job) && job.plan.role != Role::Part {
        return Some(Duration::from_secs(3600));
    }
    // All clocks move together, so that many jobs cost no more frames than one.
    let until = if job.is_live() { (now / 1000 + 1) * 1000 } else { job.completed_at? + STAY };
    (until > now).then(|| Duration::from_millis(until.abs_diff(now)))
}

/// The jobs that have a row, the most important first. A group's members follow it while it runs.
/// The parts of any other job get no row, unless one needs an answer.
pub fn listed(jobs: &HashMap<Name, Record>, now: Millis) -> Vec<&Record> {
    let group = |job| {
        overview::whole(jobs, job)
            .filter(|whole| whole.plan.kind.group().is_some() && whole.is_live())
    };
    let has_row = |job| {
        overview::whole(jobs, job).is_none()
            || group(job).is_some()
            || job.progress.condition == Some(Condition::Asking)
    };
    let mut listed: Vec<_> =
        jobs.values().filter(|job| lasts(job, now).is_some() && has_row(job)).collect();
    listed.sort_by_key(|job| {
        let top = group(job).unwrap_or(job);
        (
            top.plan.role != Role::SideQuestion,
            !overview::concerns(top).any(Concern::is_urgent),
            !top.is_live(),
            top.status == Status::Queued,
            top.age_key(),
            job.age_key(),
        )
    });
    listed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Outcome, Plan};

    fn running(slug: &str, role: Role, at: Millis) -> Record {
        let plan = Plan { slug: slug.into(), role, ..Plan::default() };
        let mut job = Record::new(Name::new(slug, 1, 1), plan, at);
        job.start(at);
        job
    }

    #[test]
    fn running_jobs_lead_parts_have_no_row_and_an_ended_job_leaves_after_30_seconds() {
        let mut ended = running("ended", Role::Standalone, 0);
        ended.end(Outcome::exited(0), 1000);
        let queued = Record { status: Status::Queued, ..running("queued", Role::Standalone, 1) };
        let owner = running("loop", Role::Standalone, 2);
        let ancestors = vec![owner.name.clone()];
        let part = Record { quiet: true, ancestors, ..running("part", Role::Part, 3) };
        let jobs = [ended, queued, owner, part].map(|job| (job.name.clone(), job)).into();
        let at = |now| listed(&jobs, now).iter().map(|job| &*job.plan.slug).collect::<Vec<_>>();
        assert_eq!(at(30_999), ["loop", "queued", "ended"]);
        assert_eq!(at(31_000), ["loop", "queued"]);
    }
}
