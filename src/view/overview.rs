//! Many jobs seen together: which belongs to which, who waits for what, and their sum.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::job::attention::Reason;
use crate::job::{Condition, Millis, Name, Record, Role, Status, Usage, pool};
use crate::settings::trust;

pub type Jobs = HashMap<Name, Record>;

/// The nearest job above this one that still has a record.
pub fn owner<'a>(jobs: &'a Jobs, job: &Record) -> Option<&'a Record> {
    job.ancestors.iter().find_map(|name| jobs.get(name))
}

/// The loop, the batch or the graph that the job is a part of.
pub fn whole<'a>(jobs: &'a Jobs, job: &Record) -> Option<&'a Record> {
    jobs.get(job.part_of()?)
}

pub enum Wait {
    After(Vec<Name>),
    Pools(String),
    /// It waits for an agent's slot. Its position, from 1, is among the waiting agents of its
    /// parent.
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
    if job.is_on_machine() {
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

/// The project that the person is in: its working tree, and its checkout if that is another.
#[derive(Default)]
pub struct Project(Vec<PathBuf>);

impl Project {
    pub fn around(dir: &Path) -> Self {
        if dir.as_os_str().is_empty() {
            return Self::default();
        }
        let top = trust::project(dir);
        Self(vec![trust::in_checkout(&top), top])
    }

    pub fn has(&self, job: &Record) -> bool {
        self.0.iter().any(|top| job.plan.dir.starts_with(top) || job.workspace.cwd.starts_with(top))
    }
}

/// Why a job needs its person.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    /// A question from an agent, or from a command on its terminal.
    Question,
    Paused,
    Failure,
    ToLand,
    ToRecover,
}

impl Concern {
    /// Whether the job stands still until the person acts.
    pub fn is_urgent(self) -> bool {
        matches!(self, Self::Question | Self::Paused)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Question => "asking",
            Self::Paused => "paused",
            Self::Failure => "failure",
            Self::ToLand => "to land",
            Self::ToRecover => "to recover",
        }
    }
}

/// A job's concerns. Those of a part are reported by its loop or group, except for questions, a
/// batch's worktrees and items that are set aside.
pub fn concerns(job: &Record) -> impl Iterator<Item = Concern> + use<> {
    let progress = &job.progress;
    let is_open = progress.successor.is_none() && progress.dismissed_at.is_none();
    let is_set_aside = progress.attention.as_ref().is_some_and(|it| it.reason == Reason::SetAside);
    let stands_alone = job.plan.role == Role::Standalone || is_set_aside;
    let has_failed = matches!(job.status, Status::Failed | Status::Timeout | Status::Partial);
    let is_agent = job.plan.kind.agent().is_some();
    let asks = match progress.condition {
        Some(Condition::Asking) => is_agent,
        Some(Condition::Prompting) => job.plan.kind.command().is_some(),
        Some(Condition::Blocked) => progress.attention.is_some(),
        _ => false,
    };
    let all = [
        (Concern::Question, asks),
        (Concern::Paused, progress.condition == Some(Condition::Paused) && is_agent),
        (Concern::Failure, has_failed && stands_alone),
        (Concern::ToLand, job.to_land().is_some() && (stands_alone || is_agent)),
        (Concern::ToRecover, job.is_interrupted()),
    ];
    all.into_iter().filter_map(move |(concern, holds)| (holds && is_open).then_some(concern))
}

/// Whether it has a concern, other than a failure of more than a day ago.
pub fn needs_person(job: &Record, now: Millis) -> bool {
    const DAY: Millis = 24 * 3600 * 1000;
    let is_recent = job.completed_at.is_some_and(|at| now - at < DAY);
    concerns(job).any(|concern| concern != Concern::Failure || is_recent)
}
