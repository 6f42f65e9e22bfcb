//! What a job was asked to do. It is stored in the record, so a job can be started again.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::group::Group;
use super::manifest::Loop;
use super::{Name, Task, Worktree};

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub slug: String,
    pub kind: Kind,
    pub cwd: PathBuf,
    /// A bash script, or `argv` quoted for reading.
    pub command: Option<String>,
    /// A program to run with no shell in between.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub argv: Vec<String>,
    pub prompt: Option<String>,
    /// `model` and `minimal` repeat the task's, where scripts look for them.
    pub model: Option<String>,
    pub minimal: Option<bool>,
    pub task: Option<Box<Task>>,
    #[serde(rename = "loop")]
    pub sensor_loop: Option<Box<Loop>>,
    pub group: Option<Group>,
    pub worktree: Option<Worktree>,
    #[serde(skip_serializing_if = "Io::is_default")]
    pub io: Io,
    pub notify_on: Option<String>,
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Name>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_background: bool,
    /// A person's side question. It takes no slot, and its notice goes to the person.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub aside: bool,
}

impl Plan {
    /// Makes it an agent's plan.
    pub fn with_task(self, task: Task) -> Self {
        let (model, minimal) = (task.profile.model.clone(), Some(task.profile.is_minimal()));
        Self { kind: Kind::Pi, model, minimal, task: Some(Box::new(task)), ..self }
    }

    /// The agents that it may start: itself, a loop's, or its members'.
    pub fn tasks(&self) -> Vec<&Task> {
        let members = self.group.iter().flat_map(|group| &group.members);
        let own = self.task.as_deref().or(self.sensor_loop.as_ref().map(|l| &l.agent));
        own.into_iter().chain(members.flat_map(|member| member.plan.tasks())).collect()
    }

    pub fn tasks_mut(&mut self) -> Vec<&mut Task> {
        let members = self.group.iter_mut().flat_map(|group| &mut group.members);
        let own = self.task.as_deref_mut().or(self.sensor_loop.as_mut().map(|l| &mut l.agent));
        own.into_iter().chain(members.flat_map(|member| member.plan.tasks_mut())).collect()
    }

    /// The files that a loop or a group was read from, or writes to. They are no part of its work.
    pub fn own_files(&self) -> Vec<PathBuf> {
        let of_loop = self.sensor_loop.iter().flat_map(|l| l.source.iter().chain(&l.events));
        let guides = self
            .sensor_loop
            .iter()
            .flat_map(|l| l.manifest.guide.iter().map(|entry| l.origin.join(entry)));
        of_loop
            .chain(self.group.iter().flat_map(|group| &group.own_files))
            .cloned()
            .chain(guides)
            .collect()
    }

    /// The directory that it was launched for, which outlasts its worktree.
    pub fn origin(&self) -> PathBuf {
        let in_checkout = |tree: &Worktree| tree.checkout.join(&tree.subdir).components().collect();
        self.worktree.as_ref().map_or_else(|| self.cwd.clone(), in_checkout)
    }

    /// The command or the prompt.
    pub fn work(&self) -> &str {
        self.command.as_deref().or(self.prompt.as_deref()).unwrap_or_default()
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout_ms.map(Duration::from_millis)
    }

    /// The limit on the run alone. It gives way to a timeout for the whole job.
    pub fn run_timeout(&self) -> Option<Duration> {
        self.task.as_ref()?.profile.run_timeout().filter(|_| self.timeout_ms.is_none())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Bash,
    /// Any agent.
    Pi,
    Loop,
    Group,
    /// A kind from another version, whose records still list and show.
    #[serde(untagged)]
    Other(String),
}

/// What a bash job's standard streams are connected to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Io {
    /// Output is a terminal; there is no input and no controlling terminal.
    #[default]
    Terminal,
    /// A full terminal that the pane and `steer` type into.
    Interactive,
    /// Output is a pipe; there is no input.
    Pipe,
}

impl Io {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
