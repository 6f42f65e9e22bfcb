//! What a job was asked to do. It never changes once the job is launched, so the same plan can be
//! launched again. What a launch finds out is beside it, in a `Workspace`.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::agent::Agent;
use super::bash::Bash;
use super::check_loop::Loop;
use super::machine::Placement;
use super::name::{self, Name};
use super::pool::Needs;
use super::worktree::Isolation;

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub slug: String,
    /// See `name::label`.
    pub label: Option<String>,
    pub kind: Kind,
    pub role: Role,
    /// The directory that it was launched for, which outlasts its worktree.
    pub dir: PathBuf,
    pub isolation: Option<Isolation>,
    pub timeout: Option<Duration>,
    /// The jobs that must first succeed, end in any way, or print the line that they notify on.
    pub after: Vec<Name>,
    pub after_any: Vec<Name>,
    pub after_match: Vec<Name>,
    pub needs: Needs,
    pub keep_background: bool,
    pub on: Option<Placement>,
}

/// `kind.rs` has what each kind must answer.
#[derive(Debug, Clone)]
pub enum Kind {
    Bash(Bash),
    Agent(Box<Agent>),
    Loop(Box<Loop>),
    Batch(Batch),
    Graph(Graph),
    Race(Race),
    Each(Box<Each>),
    /// A job of another version or tool, which can be shown and stopped. These are its fields.
    Other(Map<String, Value>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Standalone,
    /// A loop's iteration, or a member of a batch or a graph. The job above it speaks for it.
    Part,
    /// A person's `/btw`. It takes no slot, and its notice goes to the person.
    SideQuestion,
}

/// Agents, side by side or as a chain.
#[derive(Debug, Clone)]
pub struct Batch {
    pub title: String,
    pub members: Vec<Member>,
}

/// Loops and commands. Each gets a worktree with the work of those before it, and its own work is
/// gathered in the graph's directory.
#[derive(Debug, Clone)]
pub struct Graph {
    pub title: String,
    pub members: Vec<Member>,
    /// The files that it was read from, or writes to. They are no part of its work.
    pub own_files: Vec<PathBuf>,
}

/// One loop, tried several times side by side. The winner's worktree becomes the race's.
#[derive(Debug, Clone)]
pub struct Race {
    pub title: String,
    pub members: Vec<Member>,
    pub pick: Pick,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Pick {
    #[default]
    First,
    Best,
}

/// One command or one prompt for each item of a list.
#[derive(Debug, Clone)]
pub struct Each {
    pub item: Plan,
    /// How many run at once. 0 is one for each core, or as many as Slurm starts.
    pub parallel: usize,
}

/// In a list of members, each comes behind those that it names in `after`.
#[derive(Debug, Clone)]
pub struct Member {
    pub name: String,
    pub after: Vec<String>,
    pub plan: Plan,
    /// Whether it is given the answers of those before it, and runs even if some have failed.
    pub gathers: bool,
}

impl Plan {
    /// The ssh destination whose own pi-bg does the work. The job here then only follows that.
    pub fn destination(&self) -> Option<&str> {
        self.on.as_ref()?.ssh.as_deref()
    }

    pub fn awaited(&self) -> impl Iterator<Item = &Name> {
        self.after.iter().chain(&self.after_any).chain(&self.after_match)
    }

    pub fn new(kind: Kind, dir: PathBuf) -> Self {
        Self { kind, dir, ..Self::default() }
    }
}

impl Default for Kind {
    fn default() -> Self {
        Self::Bash(Bash::default())
    }
}

impl Member {
    pub fn slug(&self, group: &Plan) -> String {
        name::slug(&format!("{}-{}", group.slug, self.name))
    }
}
