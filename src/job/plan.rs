//! What a job was asked to do. It never changes once the job is launched, so the same plan can be
//! launched again. What a launch finds out is beside it, in a `Workspace`.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::agent::Agent;
use super::bash::Bash;
use super::budget::Budget;
use super::check_loop::Loop;
use super::landing::Landing;
use super::machine::RemotePlan;
use super::name::{self, Name};
use super::pool::Needs;
use super::status::Status;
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
    pub on: Option<RemotePlan>,
    /// For a loop or a race that lands its work, and for a group that lands other jobs'.
    pub landing: Option<Landing>,
}

/// `kind.rs` has the methods that depend on the kind.
#[derive(Debug, Clone)]
pub enum Kind {
    Bash(Bash),
    Agent(Box<Agent>),
    Loop(Box<Loop>),
    Group(Box<Group>),
    /// A job of another version or tool, which can be shown and stopped. These are its fields.
    Other(Map<String, Value>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Standalone,
    /// A loop's iteration, or a member of a group. The job above it reports on it.
    Part,
    /// A person's `/btw`. It takes no slot, and its notice goes to the person.
    SideQuestion,
}

#[derive(Debug, Clone)]
pub struct Group {
    pub title: String,
    pub members: Members,
    pub combine: Combine,
    /// For all of its members together.
    pub budget: Budget,
    /// The files that it was read from, or writes to. They are no part of its work.
    pub own_files: Vec<PathBuf>,
}

#[derive(Debug, Clone)]
pub enum Members {
    /// Ordered so that each member follows those that it waits for.
    Named(Vec<Member>),
    /// One member for each item of a list. The items are too many for a record, and are kept with
    /// the members' states.
    Each {
        member: Box<Member>,
        /// How many run at once. 0 is one for each core, or as many as Slurm starts.
        parallel: usize,
    },
}

/// How the members' results become the group's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Combine {
    /// Each member's outcome and answer is reported.
    Answers,
    /// Each member gets a worktree with the work of those before it, and its own work is merged
    /// into the group's directory.
    Merge,
    /// The members are attempts at one task, and the winner's worktree becomes the group's.
    Winner(Pick),
    /// The work of ended jobs is merged onto a branch. The plan's `landing` names them, and the
    /// group has no members to run.
    Land,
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

#[derive(Debug, Clone, Default)]
pub struct Member {
    pub name: String,
    pub plan: Plan,
    /// The members that must first succeed, end in any way, or print the line that they notify on.
    pub after: Vec<String>,
    pub after_any: Vec<String>,
    pub after_match: Vec<String>,
    /// Whether it is given the answers of those before it, and runs even if some have failed.
    pub gathers: bool,
    /// Its own items, if it is a list.
    pub items: Vec<String>,
}

impl Plan {
    /// True if another machine's pi-bg does the work, and the job here only follows that.
    pub fn is_mirrored(&self) -> bool {
        self.on.as_ref().is_some_and(|on| on.machine.abilities().has_own_pi_bg)
    }

    pub fn awaited(&self) -> impl Iterator<Item = &Name> {
        self.after.iter().chain(&self.after_any).chain(&self.after_match)
    }

    pub fn new(kind: Kind, dir: PathBuf) -> Self {
        Self { kind, dir, ..Self::default() }
    }

    /// For a list, the plan of each item. For any other job, its own.
    pub fn single(&self) -> &Self {
        self.kind.item().unwrap_or(self)
    }

    pub fn single_mut(&mut self) -> &mut Self {
        if self.kind.item().is_none() {
            return self;
        }
        &mut self.kind.group_mut().expect("a list is a group").members_mut()[0].plan
    }

    /// Itself, its members, and theirs.
    pub fn with_members(&self) -> Vec<&Self> {
        let below = self.kind.members().iter().flat_map(|member| member.plan.with_members());
        [self].into_iter().chain(below).collect()
    }

    /// Those of `with_members` that no other machine's pi-bg runs.
    pub fn with_members_here(&self) -> Vec<&Self> {
        if self.is_mirrored() {
            return Vec::new();
        }
        let below = self.kind.members().iter().flat_map(|member| member.plan.with_members_here());
        [self].into_iter().chain(below).collect()
    }

    /// The slug of a job that runs as a part of this one.
    pub fn slug_of_part(&self, label: &str) -> String {
        name::slug(&format!("{}-{label}", self.slug))
    }
}

impl Default for Kind {
    fn default() -> Self {
        Self::Bash(Bash::default())
    }
}

impl Group {
    pub fn new(title: String, members: Members, combine: Combine) -> Self {
        Self { title, members, combine, budget: Budget::default(), own_files: Vec::new() }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.members, Members::Each { .. })
    }

    /// Whether it is a list whose items are loops or races.
    pub fn is_backlog(&self) -> bool {
        let is_loop =
            |item: &Member| item.plan.kind.check_loop().is_some() || item.plan.kind.is_race();
        self.is_list() && is_loop(self.member(0))
    }

    /// As they are written, so a list has only one.
    pub fn members(&self) -> &[Member] {
        match &self.members {
            Members::Named(members) => members,
            Members::Each { member, .. } => std::slice::from_ref(member),
        }
    }

    pub fn members_mut(&mut self) -> &mut [Member] {
        match &mut self.members {
            Members::Named(members) => members,
            Members::Each { member, .. } => std::slice::from_mut(member),
        }
    }

    /// The member with this index among the states.
    pub fn member(&self, at: usize) -> &Member {
        &self.members()[if self.is_list() { 0 } else { at }]
    }

    /// The index of a member that another one waits for.
    pub fn position(&self, name: &str) -> usize {
        let found = self.members().iter().position(|member| member.name == name);
        found.expect("planning has checked the names")
    }

    /// The members that wait for this one's line, if none waits for its end. It is then a server,
    /// and is stopped once they have ended.
    pub fn clients_of(&self, at: usize) -> Vec<usize> {
        let name = &self.member(at).name;
        let members = self.members().iter();
        if members.clone().any(|it| it.after.contains(name) || it.after_any.contains(name)) {
            return Vec::new();
        }
        members.enumerate().filter(|(_, it)| it.after_match.contains(name)).map(|it| it.0).collect()
    }

    /// Whether the members that come after one with this status may start. In a graph or a race, a
    /// partial member is a loop that is green and awaits a person.
    pub fn is_success(&self, at: usize, status: Status) -> bool {
        let is_agent = self.member(at).plan.kind.agent().is_some();
        status == Status::Done
            || status == Status::Partial && self.combine != Combine::Answers && !is_agent
    }
}

impl Member {
    pub fn new(name: String, plan: Plan) -> Self {
        Self { name, plan, ..Self::default() }
    }

    pub fn awaited(&self) -> impl Iterator<Item = &String> {
        self.after.iter().chain(&self.after_any).chain(&self.after_match)
    }
}
