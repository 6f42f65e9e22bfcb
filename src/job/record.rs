//! The record, `<name>.json`: a job's plan and how far it has come.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::check_loop::Loop;
use super::{
    Clock, Millis, Name, Outcome, Plan, Progress, Role, Status, Verdict, Workspace, Worktree,
};

pub const VERSION: u32 = 1;

/// `stored.rs` adds the plan and the workspace to the JSON that is derived here.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Record {
    /// 0 for a record of the older `bg-tasks` extension, which has no such field.
    #[serde(default, skip_serializing)]
    pub version: u32,
    #[serde(skip_serializing)]
    pub name: Name,
    #[serde(skip)]
    pub plan: Arc<Plan>,
    #[serde(skip)]
    pub workspace: Workspace,
    pub parent: Option<String>,
    /// The process, among those that share the parent id, that launched the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The job that launched this one, the job that launched that, and so on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<Name>,
    /// For a `bash` call that has moved, the mark by which the jobs that it starts are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// The item that launched it, if its first ancestor is a list of commands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_item: Option<usize>,
    /// It is greater for each later launch, whatever the clock does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    /// Whether the job ends without a notice.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quiet: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
    #[serde(default)]
    pub status: Status,
    pub started_at: Millis,
    /// When the job left the queue.
    pub running_at: Option<Millis>,
    pub completed_at: Option<Millis>,
    /// How the clock was set at `started_at` and at `completed_at`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_clock: Option<Clock>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_clock: Option<Clock>,
    pub exit_code: Option<i32>,
    pub error: Option<String>,
    /// `queued` or `running`: where the job was when its time ran out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_phase: Option<Status>,
    /// All output so far, including what the log cap has cut.
    #[serde(default)]
    pub output_bytes: u64,
    /// Why the log is incomplete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_error: Option<String>,
    /// Processes that outlived the worker and were stopped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<Process>,
    /// Processes that could not be stopped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub survivors: Vec<Process>,
    /// How long it is kept, where its launch chose that and not the settings file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_ms: Option<u64>,
    pub pid: Option<u32>,
    pub socket: Option<String>,
    #[serde(flatten)]
    pub progress: Progress,
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub name: String,
}

impl Record {
    pub fn new(name: Name, plan: Plan, now: Millis) -> Self {
        Self {
            version: VERSION,
            name,
            workspace: Workspace::planned(&plan),
            plan: plan.into(),
            parent: None,
            host: None,
            ancestors: Vec::new(),
            call: None,
            from_item: None,
            sequence: None,
            quiet: false,
            delivery: None,
            status: Status::Queued,
            started_at: now,
            running_at: None,
            completed_at: None,
            started_clock: None,
            completed_clock: None,
            exit_code: None,
            error: None,
            timeout_phase: None,
            output_bytes: 0,
            log_error: None,
            leftovers: Vec::new(),
            survivors: Vec::new(),
            retention_ms: None,
            pid: None,
            socket: None,
            progress: Progress::default(),
            unknown: serde_json::Map::new(),
        }
    }

    pub fn is_legacy(&self) -> bool {
        self.version == 0
    }

    pub fn is_live(&self) -> bool {
        self.status.is_live()
    }

    /// The loop or group that this job is a part of, if any.
    pub fn part_of(&self) -> Option<&Name> {
        if self.plan.role == Role::Part { self.ancestors.first() } else { None }
    }

    /// The status or, where there is one, the more telling condition.
    pub fn state(&self) -> String {
        self.progress.condition.map_or_else(|| self.status.to_string(), |c| c.to_string())
    }

    /// The model that is in use, or else the one that was asked for.
    pub fn model(&self) -> Option<&str> {
        self.progress.models_tried.last().map(String::as_str).or(self.plan.kind.model())
    }

    /// Its worktree, if the job has ended and left one to land or discard.
    pub fn kept_worktree(&self) -> Option<&Worktree> {
        self.workspace.worktree.as_ref().filter(|tree| !self.is_live() && !tree.removed)
    }

    /// The loop whose work it has: itself, or any attempt if it is a race.
    pub fn own_loop(&self) -> Option<&Loop> {
        let kind = &self.plan.kind;
        if kind.is_race() { kind.members()[0].plan.kind.check_loop() } else { kind.check_loop() }
    }

    /// The verdict applies only to the tree that it names. The worktree may have changed since.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.progress.verdict.as_ref()
    }

    /// Whether it may be running on another machine, whatever becomes of its wrapper here.
    pub fn is_on_machine(&self) -> bool {
        self.is_live() && self.progress.remote.as_ref().is_some_and(|remote| remote.is_sent)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        let Self { status, exit_code, .. } = *self;
        (!self.is_live()).then(|| Outcome { status, exit_code, error: self.error.clone() })
    }

    /// Whether a reboot or the like has ended it, or some of its members.
    pub fn was_cut_short(&self) -> bool {
        self.status == Status::Lost
            || self.progress.interrupted && !self.is_live() && self.status != Status::Done
    }

    /// Whether `recover` is to take it up.
    pub fn is_interrupted(&self) -> bool {
        self.was_cut_short()
            && self.progress.successor.is_none()
            && !self.progress.dismissed
            && !self.is_legacy()
            && self.plan.role == Role::Standalone
            && self.plan.kind.can_restart()
    }

    /// Whether it has ended, and a steer would continue it.
    pub fn can_continue(&self) -> bool {
        let remote_session = self.progress.remote.as_ref().and_then(|it| it.session.as_ref());
        let has_conversation = self.plan.kind.agent().is_some()
            && (self.workspace.session.is_some() || remote_session.is_some());
        !self.is_live()
            && self.plan.role != Role::SideQuestion
            && (has_conversation || self.plan.kind.check_loop().is_some())
    }

    /// How many changed files wait to be landed.
    pub fn to_land(&self) -> Option<usize> {
        self.kept_worktree().filter(|tree| !tree.landed)?;
        Some(self.progress.changes.as_ref()?.len())
    }

    /// Where a loop or a group is, on one line.
    pub fn position(&self) -> Option<String> {
        self.plan.kind.position(&self.progress, self.is_live())
    }

    pub fn start(&mut self, now: Millis) {
        self.status = Status::Running;
        self.running_at = Some(now);
    }

    pub fn end(&mut self, outcome: Outcome, now: Millis) {
        if outcome.status == Status::Timeout {
            self.timeout_phase = Some(self.status);
        }
        self.status = outcome.status;
        self.exit_code = outcome.exit_code;
        self.error = outcome.error;
        self.progress.condition = None;
        self.progress.resumes_at = None;
        self.progress.tool_call = None;
        self.progress.attention = None;
        if let Some(totals) = &mut self.progress.items {
            totals.running = 0;
        }
        if let Some(state) = &mut self.progress.loop_state {
            state.phase = None;
        }
        self.completed_at = Some(now.max(self.started_at));
    }

    /// Like `end`, and notes how the clock was set.
    pub fn end_by_clock(&mut self, outcome: Outcome, now: Millis, mut clock: Clock) {
        self.end(outcome, now);
        // If the clock has gone back past the start, `completed_at` is ahead of it.
        clock.booted_at += (self.started_at - now).max(0);
        self.completed_clock = Some(clock);
    }

    /// `started_at`, as it would be had the clock always been set as it is now.
    pub fn launch_time(&self, clock: &Clock) -> Millis {
        clock.translate(self.started_at, self.started_clock.as_ref())
    }

    /// The same for its end, or for its launch if it has no end.
    pub fn end_time(&self, clock: &Clock) -> Millis {
        match self.completed_at {
            Some(at) => clock.translate(at, self.completed_clock.as_ref()),
            None => self.launch_time(clock),
        }
    }

    /// How long ago it was launched.
    pub fn age(&self, now: Millis, clock: &Clock) -> Duration {
        Duration::from_millis((now - self.launch_time(clock)).try_into().unwrap_or(0))
    }

    /// Time spent running or, for a job that never ran, time spent in the queue.
    pub fn elapsed(&self, now: Millis) -> Duration {
        let until = if self.is_live() { Some(now) } else { self.completed_at };
        let since = self.running_at.unwrap_or(self.started_at);
        let millis = until.unwrap_or(since).saturating_sub(since);
        Duration::from_millis(millis.try_into().unwrap_or(0))
    }

    /// Sorts oldest first. The length puts the suffix `-10` after `-9`.
    pub fn age_key(&self) -> (Millis, usize, &Name) {
        (self.started_at, self.name.as_str().len(), &self.name)
    }
}

/// How a host should pass on a notice that is no reason to wake its model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "DeliveryMode"))]
pub enum Delivery {
    /// With whatever the model is told next.
    Later,
    /// To the person, and never to the model.
    Person,
}
