//! How far a group's members have come. `Store::members` says where this is kept.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::job::{Kind, Name, Outcome, Status};
use crate::text::one_line;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MemberState {
    /// From 1.
    pub number: usize,
    /// A list's items have none.
    pub name: Option<String>,
    /// An item's line, or the start of a named member's command or prompt.
    pub text: String,
    pub status: Status,
    pub exit_code: Option<i32>,
    pub error: Option<String>,
    /// How often a command has run, if more than once.
    pub attempts: Option<u32>,
    /// A list's commands run inside the list's own job, and have none.
    pub job: Option<Name>,
    /// The interrupted job that it goes on from, in a group that has been recovered.
    pub resumes: Option<Name>,
    /// The earlier run of the group in which it ended.
    pub ran_in: Option<Name>,
    /// Its work, once that has been merged into the group's.
    pub commit: Option<String>,
    /// Whether it was killed on purpose while its group went on. It is then not recovered.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dismissed: bool,
}

impl MemberState {
    pub fn queued(number: usize, name: Option<String>, text: String) -> Self {
        Self { number, name, text, status: Status::Queued, ..Self::default() }
    }

    /// A group's named members, before any has run.
    pub fn of_named(kind: &Kind) -> Vec<Self> {
        let members = (1..).zip(kind.named_members());
        members
            .map(|(number, it)| {
                Self::queued(number, Some(it.name.clone()), one_line(it.plan.work(), 200))
            })
            .collect()
    }

    /// The same member before it has run.
    pub fn reset(&self) -> Self {
        Self::queued(self.number, self.name.clone(), self.text.clone())
    }

    /// Queued again, to go on from its job if it has had one.
    pub fn requeued(&self) -> Self {
        Self { resumes: self.job.clone().or(self.resumes.clone()), ..self.reset() }
    }

    pub fn end(&mut self, outcome: Outcome) {
        self.status = outcome.status;
        self.exit_code = outcome.exit_code;
        self.error = outcome.error;
    }

    /// Sets the outcome of a member that was still live when its group ended. Its `job` may have
    /// ended by itself since the group last looked.
    pub fn overtake(&mut self, group: Status, job: Option<Outcome>) {
        match job {
            _ if !self.status.is_live() => {}
            Some(outcome) => self.end(outcome),
            _ if self.job.is_some() => self.status = Status::Killed,
            _ if self.status == Status::Running => self.status = group,
            _ => self.status = Status::Skipped,
        }
    }

    /// A member is also queued while its job waits for a pool.
    pub fn is_unlaunched(&self) -> bool {
        self.status == Status::Queued && self.job.is_none()
    }

    /// Whether it was ended from outside, and not by its own work or by a person.
    pub fn is_cut_short(&self) -> bool {
        matches!(self.status, Status::Killed | Status::Lost) && !self.dismissed
    }

    pub fn has_failed(&self) -> bool {
        !self.status.is_live() && !matches!(self.status, Status::Done | Status::Skipped)
    }

    pub fn is_flaky(&self) -> bool {
        self.status == Status::Done && self.attempts.is_some()
    }

    /// What marks its lines in the group's log, and ends its job's slug.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.number.to_string())
    }

    /// As in `api` or `3 (src/main.rs)`.
    pub fn title(&self) -> String {
        match &self.name {
            Some(name) => one_line(name, 60),
            None => format!("{} ({})", self.number, one_line(&self.text, 60)),
        }
    }

    /// As in `api: failed (exit code 2)` or `Item 3 (src/main.rs): exit code 2`.
    pub fn describe(&self) -> String {
        let title = self.title();
        match (&self.name, &self.error) {
            (Some(_), Some(why)) => format!("{title}: {} ({})", self.status, one_line(why, 500)),
            (Some(_), None) => format!("{title}: {}", self.status),
            (None, Some(why)) => format!("Item {title}: {}", one_line(why, 100)),
            (None, None) => format!("Item {title}: {}", self.status),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub total: usize,
    pub running: usize,
    pub done: usize,
    pub failed: usize,
    pub skipped: usize,
    /// How many of the done members needed a retry.
    pub flaky: usize,
}

impl Totals {
    pub fn of(members: &[MemberState]) -> Self {
        let those = |test: fn(&MemberState) -> bool| members.iter().filter(|it| test(it)).count();
        Self {
            total: members.len(),
            running: those(|member| member.status == Status::Running),
            done: those(|member| member.status == Status::Done),
            failed: those(MemberState::has_failed),
            skipped: those(|member| member.status == Status::Skipped),
            flaky: those(MemberState::is_flaky),
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} done", self.done, self.total)?;
        for (count, word) in [
            (self.flaky, "flaky"),
            (self.failed, "failed"),
            (self.skipped, "skipped"),
            (self.running, "running"),
        ] {
            if count > 0 {
                write!(f, ", {count} {word}")?;
            }
        }
        Ok(())
    }
}

/// Two commits of a group that merges its members' work.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MergeState {
    /// The group's files before any member ran.
    pub start: String,
    /// The start, plus all the work that has been merged so far.
    pub tip: String,
}
