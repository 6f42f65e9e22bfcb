//! The properties of a job that depend on its kind.

use std::path::PathBuf;
use std::time::Duration;

use super::agent::{Agent, Task};
use super::check_loop::{Loop, LoopState};
use super::{
    Alerts, Bash, Budget, Combine, Group, Io, Kind, Member, MemberState, Members, Plan, Progress,
    Role, Status,
};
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
pub enum Assignment<'a> {
    Command(&'a str),
    Prompt(&'a str),
}

impl<'a> Assignment<'a> {
    pub fn text(self) -> &'a str {
        let (Self::Command(text) | Self::Prompt(text)) = self;
        text
    }

    /// Returns `command` for a command and `prompt` for a prompt.
    pub fn label<T>(self, command: T, prompt: T) -> T {
        if matches!(self, Self::Command(_)) { command } else { prompt }
    }
}

impl Kind {
    /// What a person calls it.
    pub fn noun(&self) -> &str {
        match self {
            Self::Bash(_) => "bash",
            Self::Agent(_) => "agent",
            Self::Loop(_) => "loop",
            Self::Group(group) => match group.combine {
                _ if self.is_backlog() => "backlog group",
                _ if group.is_list() => "list group",
                Combine::Answers => "batch group",
                Combine::Merge => "graph group",
                Combine::Winner(_) => "race group",
                Combine::Land => "landing group",
            },
            Self::Other(fields) => {
                fields.get("kind").and_then(|kind| kind.as_str()).unwrap_or_default()
            }
        }
    }

    /// What a person calls its part with this label, as in `iteration 2`, `item 7` or `api`.
    pub fn part_name(&self, label: &str) -> String {
        match self.group() {
            None => format!("iteration {label}"),
            Some(group) if group.is_list() => format!("item {label}"),
            Some(_) if self.is_race() => format!("attempt {label}"),
            Some(_) if label.parse::<usize>().is_ok() => format!("task {label}"),
            Some(_) => label.into(),
        }
    }

    pub fn work(&self) -> Assignment<'_> {
        match self.single() {
            Self::Bash(bash) => Assignment::Command(&bash.command),
            Self::Agent(agent) => Assignment::Prompt(&agent.prompt),
            Self::Loop(check_loop) => Assignment::Prompt(&check_loop.manifest.task),
            Self::Group(group) => Assignment::Prompt(&group.title),
            Self::Other(fields) => {
                let text = |key| fields.get(key)?.as_str();
                text("command").map_or(
                    Assignment::Prompt(text("prompt").unwrap_or_default()),
                    Assignment::Command,
                )
            }
        }
    }

    pub fn command(&self) -> Option<&Bash> {
        if let Self::Bash(bash) = self { Some(bash) } else { None }
    }

    /// The agent that the job itself is. Only such a job takes a slot, adds a level of depth, and
    /// has usage of its own: the other kinds sum up their parts'.
    pub fn agent(&self) -> Option<&Agent> {
        if let Self::Agent(agent) = self { Some(agent) } else { None }
    }

    pub fn check_loop(&self) -> Option<&Loop> {
        if let Self::Loop(check_loop) = self { Some(check_loop) } else { None }
    }

    /// Itself if it is a loop, or the loops among its members and theirs.
    pub fn loops_mut(&mut self) -> Vec<&mut Loop> {
        match self {
            Self::Loop(check_loop) => vec![check_loop],
            Self::Group(group) => {
                group.members_mut().iter_mut().flat_map(|it| it.plan.kind.loops_mut()).collect()
            }
            Self::Bash(_) | Self::Agent(_) | Self::Other(_) => Vec::new(),
        }
    }

    pub fn is_backlog(&self) -> bool {
        self.group().is_some_and(Group::is_backlog)
    }

    /// For a loop, a race or a backlog, what will stop it.
    pub fn stops(&self) -> Option<String> {
        match self.group() {
            Some(race) if self.is_race() => {
                Some(race.member(0).plan.kind.check_loop()?.stops_within(race.budget))
            }
            Some(list) if self.is_backlog() => {
                let each =
                    list.member(0).plan.kind.stops()?.replacen("It stops", "Each item stops", 1);
                let limits = list.budget.limits();
                let whole = (!limits.is_empty())
                    .then(|| format!(" The whole stops {}.", limits.join(" or ")));
                Some(each + &whole.unwrap_or_default())
            }
            _ => self.check_loop().map(Loop::stops),
        }
    }

    pub fn group(&self) -> Option<&Group> {
        if let Self::Group(group) = self { Some(group) } else { None }
    }

    pub fn group_mut(&mut self) -> Option<&mut Group> {
        if let Self::Group(group) = self { Some(group) } else { None }
    }

    pub fn is_race(&self) -> bool {
        matches!(self.group(), Some(Group { combine: Combine::Winner(_), .. }))
    }

    /// The plan of each item, if it is a list.
    pub fn item(&self) -> Option<&Plan> {
        self.group().filter(|group| group.is_list()).map(|list| &list.member(0).plan)
    }

    /// For a list, the kind of its items. For any other job, its own.
    fn single(&self) -> &Self {
        self.item().map_or(self, |item| &item.kind)
    }

    /// A group's members as they are written, so a list has only one.
    pub fn members(&self) -> &[Member] {
        self.group().map_or(&[], Group::members)
    }

    /// The members that are known by name before the group starts.
    pub fn named_members(&self) -> &[Member] {
        if self.item().is_some() { &[] } else { self.members() }
    }

    /// The model that was asked for.
    pub fn model(&self) -> Option<&str> {
        match self.single() {
            Self::Agent(agent) => agent.task.profile.model.as_deref(),
            Self::Other(fields) => fields.get("model")?.as_str(),
            Self::Bash(_) | Self::Loop(_) | Self::Group(_) => None,
        }
    }

    /// The limit on what it and all the agents below it may use.
    pub fn budget(&self) -> Budget {
        match self {
            Self::Agent(agent) => agent.task.profile.budget(),
            Self::Loop(check_loop) => check_loop.manifest.budget(),
            Self::Group(group) => group.budget,
            Self::Bash(_) | Self::Other(_) => Budget::default(),
        }
    }

    /// Makes its budget at most this.
    pub fn limit(&mut self, most: Budget) {
        let Budget { max_cost, max_tokens } = self.budget().least(most);
        match self {
            Self::Agent(agent) => {
                agent.task.profile.max_cost = max_cost;
                agent.task.profile.max_tokens = max_tokens;
            }
            Self::Loop(check_loop) => {
                check_loop.manifest.max_cost = max_cost;
                check_loop.manifest.max_tokens = max_tokens;
            }
            Self::Group(group) => group.budget = Budget { max_cost, max_tokens },
            Self::Bash(_) | Self::Other(_) => {}
        }
    }

    /// How many of its agents may run at once.
    pub fn agents_at_once(&self) -> usize {
        let below = |member: &Member| member.plan.kind.agents_at_once();
        match self.group() {
            Some(Group { members: Members::Each { member, parallel }, .. }) => {
                parallel * below(member)
            }
            Some(group) => group
                .members()
                .iter()
                .filter(|it| it.after.is_empty())
                .map(below)
                .sum::<usize>()
                .max(1),
            None => usize::from(self.command().is_none()),
        }
    }

    /// Whether it runs other jobs as its parts. It is then not stopped until they are.
    pub fn has_parts(&self) -> bool {
        match self {
            Self::Loop(_) | Self::Group(_) => self.single().command().is_none(),
            Self::Bash(_) | Self::Agent(_) | Self::Other(_) => false,
        }
    }

    /// Every agent that it may start: itself, a loop's, or its members'.
    pub fn tasks(&self) -> Vec<&Task> {
        match self {
            Self::Agent(agent) => vec![&agent.task],
            Self::Loop(check_loop) => {
                [&check_loop.agent].into_iter().chain(check_loop.backends.values()).collect()
            }
            Self::Group(group) => {
                group.members().iter().flat_map(|member| member.plan.kind.tasks()).collect()
            }
            Self::Bash(_) | Self::Other(_) => Vec::new(),
        }
    }

    /// The same agents as `tasks`.
    pub fn tasks_mut(&mut self) -> Vec<&mut Task> {
        match self {
            Self::Agent(agent) => vec![&mut agent.task],
            Self::Loop(check_loop) => {
                let Loop { agent, backends, .. } = &mut **check_loop;
                [agent].into_iter().chain(backends.values_mut()).collect()
            }
            Self::Group(group) => {
                group.members_mut().iter_mut().flat_map(|it| it.plan.kind.tasks_mut()).collect()
            }
            Self::Bash(_) | Self::Other(_) => Vec::new(),
        }
    }

    pub fn steering(&self) -> Steering {
        match self {
            Self::Bash(bash) if bash.io == Io::Interactive => Steering::Typed,
            Self::Bash(_) => Steering::Refused,
            Self::Group(_) if self.tasks().is_empty() => Steering::Refused,
            Self::Agent(_) | Self::Loop(_) | Self::Group(_) | Self::Other(_) => Steering::Message,
        }
    }

    pub fn alerts(&self) -> Option<&Alerts> {
        self.single().command().map(|bash| &bash.alerts)
    }

    pub fn notify_on(&self) -> Option<&str> {
        self.alerts()?.notify_on.as_deref()
    }

    pub fn can_restart(&self) -> bool {
        match self {
            Self::Bash(bash) => !bash.command.is_empty(),
            Self::Agent(_) | Self::Loop(_) | Self::Group(_) => true,
            Self::Other(_) => false,
        }
    }

    /// The files that it was read from, or writes to. They are no part of its work.
    pub fn own_files(&self) -> Vec<PathBuf> {
        match self {
            Self::Loop(check_loop) => check_loop.own_files(),
            Self::Group(group) => group.own_files.clone(),
            Self::Bash(_) | Self::Agent(_) | Self::Other(_) => Vec::new(),
        }
    }

    /// Warnings about what the job asks for and does not get.
    pub fn unmet(&self) -> Vec<&String> {
        match self {
            Self::Loop(check_loop) => check_loop.unmet.iter().collect(),
            Self::Group(group) => {
                group.members().iter().flat_map(|member| member.plan.kind.unmet()).collect()
            }
            Self::Bash(_) | Self::Agent(_) | Self::Other(_) => Vec::new(),
        }
    }

    pub(super) fn position(&self, progress: &Progress, is_live: bool) -> Option<String> {
        match self {
            Self::Loop(check_loop) => {
                let LoopState { iteration, earlier_iterations, phase, red, .. } =
                    progress.loop_state.as_ref()?;
                let mut text =
                    format!("iteration {}", check_loop.position(*iteration, *earlier_iterations));
                if is_live && let Some(phase) = phase {
                    text += &format!(" ({})", one_line(phase, 40));
                }
                if !red.is_empty() {
                    text += &format!("; red: {}", listed(red));
                }
                Some(text)
            }
            Self::Group(group) if group.is_list() => progress.items.map(|all| all.to_string()),
            Self::Group(group) if group.combine == Combine::Land => None,
            Self::Group(group) => {
                Some(members_position(&progress.members, group.members().len(), is_live))
            }
            Self::Bash(_) | Self::Agent(_) | Self::Other(_) => None,
        }
    }
}

fn members_position(members: &[MemberState], total: usize, is_live: bool) -> String {
    let ended = members.iter().filter(|member| !member.status.is_live()).count();
    let mut text = format!("{ended} of {total} ended");
    for status in [Status::Running, Status::Queued, Status::Failed] {
        let those = members.iter().filter(|it| it.status == status && !it.is_unlaunched());
        let names: Vec<_> = those.map(MemberState::label).collect();
        if !names.is_empty() && (is_live || !status.is_live()) {
            text += &format!("; {status}: {}", listed(&names));
        }
    }
    text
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

    /// The time limit on an agent's run, without its time in the queue. A timeout for the whole job
    /// replaces it.
    pub fn run_timeout(&self) -> Option<Duration> {
        if self.timeout.is_some() || self.on.is_some() {
            return None;
        }
        self.kind.agent()?.task.profile.run_timeout()
    }
}
