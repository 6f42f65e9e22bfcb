//! Many jobs seen together: which belongs to which, who waits for what, and their sum.

use std::collections::HashMap;

use super::{Kind, Name, Record, Status, Usage};

pub type Jobs = HashMap<Name, Record>;

/// The nearest job above this one that still has a record.
pub fn owner<'a>(jobs: &'a Jobs, job: &Record) -> Option<&'a Record> {
    job.ancestors.iter().find_map(|name| jobs.get(name))
}

/// The loop that the job is an iteration of, or the group that it is a member of.
pub fn whole<'a>(jobs: &'a Jobs, job: &Record) -> Option<&'a Record> {
    let launcher = jobs.get(job.ancestors.first()?)?;
    matches!(launcher.plan.kind, Kind::Loop | Kind::Group).then_some(launcher)
}

/// Whether the job has ended and left a worktree to land or discard.
pub fn has_kept_work(job: &Record) -> bool {
    !job.is_live() && job.plan.worktree.as_ref().is_some_and(|tree| !tree.removed)
}

pub enum Wait<'a> {
    /// For these jobs to succeed.
    After(Vec<&'a Record>),
    /// For a slot: its place, from 1, among its parent's agents that do.
    Slot { place: usize, of: usize },
}

/// What a queued job waits for.
pub fn wait<'a>(jobs: &'a Jobs, job: &Record) -> Option<Wait<'a>> {
    let awaited = |job: &Record| -> Vec<_> {
        job.plan.after.iter().filter_map(|name| jobs.get(name)).filter(|j| j.is_live()).collect()
    };
    let wants_slot = |job: &Record| {
        job.status == Status::Queued && job.plan.kind == Kind::Pi && awaited(job).is_empty()
    };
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

/// What all agents have used. Other kinds only sum up their agents'.
pub fn usage(jobs: &Jobs) -> Option<Usage> {
    let agents = jobs.values().filter(|job| job.plan.kind == Kind::Pi);
    agents.filter_map(|job| job.progress.usage).reduce(|sum, usage| sum + usage)
}
