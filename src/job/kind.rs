//! What each kind of job must answer. No match here has a wildcard, so a new kind does not
//! compile until it has answered them all.

use std::path::PathBuf;
use std::time::Duration;

use super::agent::{Agent, Task};
use super::check_loop::LoopState;
use super::{Alerts, Io, Kind, Member, MemberState, Plan, Progress, Role, Status};
use crate::text::{listed, one_line};

/// What becomes of a steer.
#[derive(Clone, Copy, PartialEq)]
pub enum Steering {
    Refused,
    /// It is typed into the job's terminal.
    Typed,
    /// It is a message for the job's agents.
    Message,
}

/// What a job was given to do, as text.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    Command(&'a str),
    Prompt(&'a str),
}

impl<'a> Work<'a> {
    pub fn text(self) -> &'a str {
        let (Self::Command(text) | Self::Prompt(text)) = self;
        text
    }

    /// Whichever of two words fits.
    pub fn label<T>(self, command: T, prompt: T) -> T {
        if matches!(self, Self::Command(_)) { command } else { prompt }
    }
}

impl Kind {
    /// What a person calls it.
    pub fn noun(&self) -> &str {
        match self {
            Self::Each(_) => "list group",
            Self::Bash(_) => "bash",
            Self::Agent(_) => "agent",
            Self::Loop(_) => "loop",
            Self::Batch(_) => "batch group",
            Self::Graph(_) => "graph group",
            Self::Race(_) => "race group",
            Self::Other(fields) => {
                fields.get("kind").and_then(|kind| kind.as_str()).unwrap_or_default()
            }
        }
    }

    pub fn work(&self) -> Work<'_> {
        match self {
            Self::Each(each) => each.item.kind.work(),
            Self::Bash(bash) => Work::Command(&bash.command),
            Self::Agent(agent) => Work::Prompt(&agent.prompt),
            Self::Loop(check_loop) => Work::Prompt(&check_loop.manifest.task),
            Self::Batch(batch) => Work::Prompt(&batch.title),
            Self::Race(race) => Work::Prompt(&race.title),
            Self::Graph(graph) => Work::Prompt(&graph.title),
            Self::Other(fields) => {
                let text = |key| fields.get(key)?.as_str();
                text("command")
                    .map_or(Work::Prompt(text("prompt").unwrap_or_default()), Work::Command)
            }
        }
    }

    /// The agent that the job itself is. Only such a job takes a slot, adds a level of depth, and
    /// has usage of its own: the other kinds sum up their parts'.
    pub fn agent(&self) -> Option<&Agent> {
        match self {
            Self::Each(_) => None,
            Self::Agent(agent) => Some(agent),
            Self::Bash(_)
            | Self::Loop(_)
            | Self::Batch(_)
            | Self::Graph(_)
            | Self::Race(_)
            | Self::Other(_) => None,
        }
    }

    /// The model that was asked for.
    pub fn model(&self) -> Option<&str> {
        match self {
            Self::Each(each) => each.item.kind.model(),
            Self::Agent(agent) => agent.task.profile.model.as_deref(),
            Self::Other(fields) => fields.get("model")?.as_str(),
            Self::Bash(_) | Self::Loop(_) | Self::Batch(_) | Self::Graph(_) | Self::Race(_) => None,
        }
    }

    /// The parts that are planned before it starts.
    pub fn members(&self) -> &[Member] {
        match self {
            Self::Each(_) => &[],
            Self::Batch(batch) => &batch.members,
            Self::Graph(graph) => &graph.members,
            Self::Race(race) => &race.members,
            Self::Bash(_) | Self::Agent(_) | Self::Loop(_) | Self::Other(_) => &[],
        }
    }

    /// Whether it runs other jobs as its parts. It is then not stopped until they are.
    pub fn has_parts(&self) -> bool {
        match self {
            Self::Each(each) => each.item.kind.agent().is_some(),
            Self::Loop(_) | Self::Batch(_) | Self::Graph(_) | Self::Race(_) => true,
            Self::Bash(_) | Self::Agent(_) | Self::Other(_) => false,
        }
    }

    /// Every agent that it may start: itself, a loop's, or its members'.
    pub fn tasks(&self) -> Vec<&Task> {
        match self {
            Self::Each(each) => each.item.kind.tasks(),
            Self::Agent(agent) => vec![&agent.task],
            Self::Loop(check_loop) => {
                [&check_loop.agent].into_iter().chain(check_loop.backends.values()).collect()
            }
            Self::Batch(_) | Self::Graph(_) | Self::Race(_) => {
                self.members().iter().flat_map(|member| member.plan.kind.tasks()).collect()
            }
            Self::Bash(_) | Self::Other(_) => Vec::new(),
        }
    }

    /// The same work, with this change to each of its `tasks`.
    pub fn with_tasks(mut self, change: &impl Fn(&mut Task)) -> Self {
        let of_members = |members: &mut [Member]| {
            for Member { plan, .. } in members {
                plan.kind = std::mem::take(&mut plan.kind).with_tasks(change);
            }
        };
        match &mut self {
            Self::Each(each) => {
                each.item.kind = std::mem::take(&mut each.item.kind).with_tasks(change)
            }
            Self::Agent(agent) => change(&mut agent.task),
            Self::Loop(check_loop) => [&mut check_loop.agent]
                .into_iter()
                .chain(check_loop.backends.values_mut())
                .for_each(change),
            Self::Batch(batch) => of_members(&mut batch.members),
            Self::Race(race) => of_members(&mut race.members),
            Self::Graph(graph) => of_members(&mut graph.members),
            Self::Bash(_) | Self::Other(_) => {}
        }
        self
    }

    pub fn steering(&self) -> Steering {
        match self {
            Self::Each(each) => each.item.kind.steering(),
            Self::Bash(bash) if bash.io == Io::Interactive => Steering::Typed,
            Self::Agent(_)
            | Self::Loop(_)
            | Self::Batch(_)
            | Self::Graph(_)
            | Self::Race(_)
            | Self::Other(_) => Steering::Message,
            Self::Bash(_) => Steering::Refused,
        }
    }

    pub fn alerts(&self) -> Option<&Alerts> {
        match self {
            Self::Each(each) => each.item.kind.alerts(),
            Self::Bash(bash) => Some(&bash.alerts),
            Self::Agent(_)
            | Self::Loop(_)
            | Self::Batch(_)
            | Self::Graph(_)
            | Self::Race(_)
            | Self::Other(_) => None,
        }
    }

    pub fn notify_on(&self) -> Option<&str> {
        self.alerts()?.notify_on.as_deref()
    }

    pub fn can_restart(&self) -> bool {
        match self {
            Self::Each(_) => true,
            Self::Bash(bash) => !bash.command.is_empty(),
            Self::Agent(_) | Self::Loop(_) | Self::Batch(_) | Self::Graph(_) | Self::Race(_) => {
                true
            }
            Self::Other(_) => false,
        }
    }

    /// The files that it was read from, or writes to. They are no part of its work.
    pub fn own_files(&self) -> Vec<PathBuf> {
        match self {
            Self::Each(_) => Vec::new(),
            Self::Loop(check_loop) => check_loop.own_files(),
            Self::Graph(graph) => graph.own_files.clone(),
            Self::Race(race) => {
                race.members.iter().take(1).flat_map(|it| it.plan.kind.own_files()).collect()
            }
            Self::Bash(_) | Self::Agent(_) | Self::Batch(_) | Self::Other(_) => Vec::new(),
        }
    }

    /// What it asks for and does not get.
    pub fn unmet(&self) -> Vec<&String> {
        match self {
            Self::Each(_) => Vec::new(),
            Self::Loop(check_loop) => check_loop.unmet.iter().collect(),
            Self::Batch(_) | Self::Graph(_) | Self::Race(_) => {
                self.members().iter().flat_map(|member| member.plan.kind.unmet()).collect()
            }
            Self::Bash(_) | Self::Agent(_) | Self::Other(_) => Vec::new(),
        }
    }

    pub(super) fn position(&self, progress: &Progress, is_live: bool) -> Option<String> {
        match self {
            Self::Each(_) => progress.items.map(|totals| totals.to_string()),
            Self::Loop(check_loop) => {
                let LoopState { iteration, phase, red, .. } = progress.loop_state.as_ref()?;
                let mut text =
                    format!("iteration {iteration}/{}", check_loop.manifest.max_iterations());
                text.extend(
                    phase
                        .iter()
                        .filter(|_| is_live)
                        .map(|phase| format!(" ({})", one_line(phase, 40))),
                );
                text.extend((!red.is_empty()).then(|| format!("; red: {}", listed(red))));
                Some(text)
            }
            Self::Batch(_) | Self::Graph(_) | Self::Race(_) => {
                Some(members_position(&progress.members, self.members().len(), is_live))
            }
            Self::Bash(_) | Self::Agent(_) | Self::Other(_) => None,
        }
    }

    /// Takes out of an ended job's progress whatever says that something is still going on. A
    /// repair owes this to a job whose wrapper has died.
    pub fn settle(&self, progress: &mut Progress) {
        match self {
            Self::Each(_) => progress.items.iter_mut().for_each(|totals| totals.running = 0),
            Self::Loop(_) => progress.loop_state.iter_mut().for_each(|state| state.phase = None),
            Self::Batch(_) | Self::Graph(_) | Self::Race(_) => {
                for member in progress.members.iter_mut().filter(|member| member.status.is_live()) {
                    member.status =
                        if member.job.is_some() { Status::Killed } else { Status::Skipped };
                }
            }
            Self::Bash(_) | Self::Agent(_) | Self::Other(_) => {}
        }
    }
}

fn members_position(members: &[MemberState], total: usize, is_live: bool) -> String {
    let named = |status: Status| {
        let those = members.iter().filter(|m| m.status == status && !m.is_unlaunched());
        let names: Vec<_> = those.map(|member| &member.name).collect();
        (!names.is_empty()).then(|| format!("; {status}: {}", listed(&names)))
    };
    let notable = [Status::Running, Status::Queued, Status::Failed].into_iter();
    let notable: String =
        notable.filter(|status| is_live || !status.is_live()).filter_map(named).collect();
    let ended = members.iter().filter(|member| !member.status.is_live()).count();
    format!("{ended} of {total} ended{notable}")
}

impl Plan {
    /// The command or the prompt.
    pub fn work(&self) -> &str {
        self.kind.work().text()
    }

    /// Whether no other record here has its usage. Other kinds only sum up their agents'.
    pub fn has_own_usage(&self) -> bool {
        self.kind.agent().is_some() || self.on.is_some() && !self.kind.tasks().is_empty()
    }

    pub fn takes_slot(&self) -> bool {
        self.kind.agent().is_some() && self.role != Role::SideQuestion && self.on.is_none()
    }

    /// The limit on the run alone. It gives way to a timeout for the whole job.
    pub fn run_timeout(&self) -> Option<Duration> {
        self.kind
            .agent()?
            .task
            .profile
            .run_timeout()
            .filter(|_| self.timeout.is_none() && self.on.is_none())
    }
}
