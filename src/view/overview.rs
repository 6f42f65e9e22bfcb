//! Many jobs seen together: which belongs to which, who waits for what, and their sum.

use std::collections::HashMap;
use std::fmt;

use crate::job::{Condition, Name, Record, Role, Status, Usage, pool};

pub type Jobs = HashMap<Name, Record>;

/// The nearest job above this one that still has a record.
pub fn owner<'a>(jobs: &'a Jobs, job: &Record) -> Option<&'a Record> {
    job.ancestors.iter().find_map(|name| jobs.get(name))
}

/// The loop, the batch or the graph that the job is a part of.
pub fn whole<'a>(jobs: &'a Jobs, job: &Record) -> Option<&'a Record> {
    jobs.get(job.ancestors.first().filter(|_| job.plan.role == Role::Part)?)
}

pub enum Wait {
    After(Vec<Name>),
    Pools(String),
    /// For a slot: its place, from 1, among its parent's agents that do.
    Slot {
        place: usize,
        of: usize,
    },
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slot { place, of } => write!(f, "{place} of {of} in line for a slot"),
            Self::Pools(pools) => write!(f, "waiting for {pools}"),
            Self::After(jobs) => {
                write!(f, "after {}", jobs.iter().map(Name::slug).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// What a queued job waits for.
pub fn wait(jobs: &Jobs, job: &Record) -> Option<Wait> {
    if job.is_away() {
        return None;
    }
    let awaited = |job: &Record| -> Vec<_> {
        job.plan
            .awaited()
            .filter(|name| jobs.get(name).is_some_and(Record::is_live))
            .cloned()
            .collect()
    };
    let wants_slot = |job: &Record| {
        job.status == Status::Queued && job.plan.takes_slot() && awaited(job).is_empty()
    };
    if job.status == Status::Queued && !job.plan.needs.is_empty() && awaited(job).is_empty() {
        return Some(Wait::Pools(pool::in_words(&job.plan.needs)));
    }
    if wants_slot(job) {
        let line = || jobs.values().filter(|other| wants_slot(other) && other.parent == job.parent);
        let place = line().filter(|other| other.age_key() <= job.age_key()).count();
        return Some(Wait::Slot { place, of: line().count() });
    }
    let after = awaited(job);
    (job.status == Status::Queued && !after.is_empty()).then_some(Wait::After(after))
}

/// How many jobs have this status. A loop or a group is one job, whatever its parts.
pub fn count(jobs: &Jobs, status: Status) -> usize {
    jobs.values().filter(|job| job.status == status && whole(jobs, job).is_none()).count()
}

/// What all agents have used.
pub fn usage(jobs: &Jobs) -> Option<Usage> {
    let agents = jobs.values().filter(|job| job.plan.has_own_usage());
    agents.filter_map(|job| job.progress.usage).reduce(|sum, usage| sum + usage)
}

/// Why a job needs its person.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    Question,
    Failure,
    ToLand,
    ToRecover,
}

/// A loop or a group speaks for its parts, but for their questions and a batch's worktrees.
pub fn concerns(job: &Record) -> impl Iterator<Item = Concern> + use<> {
    let is_whole = job.plan.role == Role::Standalone && job.progress.successor.is_none();
    let has_failed = matches!(job.status, Status::Failed | Status::Timeout | Status::Partial);
    let all = [
        (
            Concern::Question,
            job.progress.condition == Some(Condition::Asking) && job.plan.kind.agent().is_some(),
        ),
        (Concern::Failure, has_failed && is_whole),
        (
            Concern::ToLand,
            job.to_land().is_some()
                && job.progress.successor.is_none()
                && (is_whole || job.plan.kind.agent().is_some()),
        ),
        (Concern::ToRecover, job.is_interrupted()),
    ];
    all.into_iter().filter_map(|(concern, holds)| holds.then_some(concern))
}
