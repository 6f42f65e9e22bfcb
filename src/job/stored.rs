//! Format version 1: how a plan and its workspace are written in a record's JSON.
//!
//! There the kind is a tag beside optional payloads, and what was asked is mixed with what the
//! launch found. Scripts and older wrappers read this, so it only ever gains fields.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;
use serde_with::skip_serializing_none;

use super::agent::{Agent, Task};
use super::check_loop::Loop;
use super::landing::Landing;
use super::machine::RemotePlan;
use super::pool::Needs;
use super::{
    Alerts, Bash, Budget, Combine, Group, Io, Kind, Member, Members, Name, Pick, Plan, Record,
    Role, Session, Workspace, Worktree,
};

#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredPlan {
    slug: String,
    label: Option<String>,
    kind: Option<String>,
    cwd: PathBuf,
    command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    argv: Vec<String>,
    rewritten: Option<String>,
    prompt: Option<String>,
    /// `model` and `minimal` repeat the task's, where scripts look for them.
    model: Option<String>,
    minimal: Option<bool>,
    task: Option<Box<StoredTask>>,
    #[serde(rename = "loop")]
    check_loop: Option<Box<StoredLoop>>,
    group: Option<StoredGroup>,
    worktree: Option<Worktree>,
    io: Option<Io>,
    notify_on: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    repeat: bool,
    quiet_after_ms: Option<u64>,
    prompt_after_ms: Option<u64>,
    timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after_any: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after_match: Vec<Name>,
    #[serde(skip_serializing_if = "Needs::is_empty")]
    needs: Needs,
    retries: Option<u32>,
    #[serde(rename = "in")]
    within: Option<Name>,
    recovers: Option<Name>,
    /// It repeats the name in `on`, where scripts look for it.
    machine: Option<String>,
    on: Option<Box<RemotePlan>>,
    /// Whether a job on another machine is sent from its worktree. Otherwise that only holds its results.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sent_from_worktree: bool,
    each: Option<Box<StoredEach>>,
    landing: Option<Box<Landing>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    keep_background: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    aside: bool,
    /// Written wherever `may_be_part` holds.
    part: Option<bool>,
}

#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredTask {
    #[serde(flatten)]
    task: Task,
    session: Option<PathBuf>,
    session_start: u64,
}

#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredLoop {
    #[serde(flatten)]
    plan: Loop,
    agent: StoredTask,
    restarts: Option<Name>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredGroup {
    members: Vec<StoredMember>,
    /// Whether it is a graph.
    combines: bool,
    /// Whether it only lands other jobs' work.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    lands: bool,
    own_files: Vec<PathBuf>,
    /// Only a race has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pick: Option<Pick>,
    #[serde(flatten)]
    budget: Budget,
}

#[derive(Serialize, Deserialize)]
struct StoredEach {
    item: StoredPlan,
    parallel: usize,
    #[serde(flatten)]
    budget: Budget,
}

#[derive(Serialize, Deserialize)]
struct StoredMember {
    name: String,
    after: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    after_any: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    after_match: Vec<String>,
    plan: StoredPlan,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    gathers: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    items: Vec<String>,
}

impl StoredPlan {
    pub fn new(plan: &Plan, workspace: &Workspace) -> Self {
        Self {
            slug: plan.slug.clone(),
            label: plan.label.clone(),
            cwd: workspace.cwd.clone(),
            worktree: workspace.worktree.clone(),
            timeout_ms: plan.timeout.map(|timeout| timeout.as_millis() as u64),
            after: plan.after.clone(),
            after_any: plan.after_any.clone(),
            after_match: plan.after_match.clone(),
            needs: plan.needs.clone(),
            machine: plan.on.as_ref().map(|on| on.name.clone()),
            on: plan.on.clone().map(Box::new),
            sent_from_worktree: plan.is_mirrored() && plan.isolation.is_some(),
            landing: plan.landing.clone().map(Box::new),
            recovers: workspace.recovers.clone(),
            keep_background: plan.keep_background,
            aside: plan.role == Role::SideQuestion,
            ..Self::of_kind(&plan.kind, workspace)
        }
    }

    fn of_kind(kind: &Kind, workspace: &Workspace) -> Self {
        let prompted = |tag: &str| Self {
            kind: Some(tag.into()),
            prompt: Some(kind.work().text().into()),
            ..Self::default()
        };
        let task = |task: &Task| StoredTask {
            task: task.clone(),
            session: workspace.session.as_ref().map(|session| session.file.clone()),
            session_start: workspace.session.as_ref().map_or(0, |session| session.start),
        };
        match kind {
            Kind::Bash(bash) => Self {
                kind: Some("bash".into()),
                command: Some(bash.command.clone()).filter(|command| !command.is_empty()),
                argv: bash.argv.clone(),
                rewritten: bash.rewritten.clone(),
                within: bash.within.clone(),
                retries: Some(bash.retries).filter(|&retries| retries > 0),
                io: Some(bash.io).filter(|&io| io != Io::default()),
                notify_on: bash.alerts.notify_on.clone(),
                repeat: bash.alerts.repeat,
                quiet_after_ms: bash.alerts.quiet_after_ms,
                prompt_after_ms: bash.alerts.prompt_after_ms,
                ..Self::default()
            },
            Kind::Agent(agent) => Self {
                model: agent.task.profile.model.clone(),
                minimal: Some(agent.task.profile.is_minimal()),
                task: Some(task(&agent.task).into()),
                ..prompted("pi")
            },
            Kind::Loop(plan) => {
                let agent = task(&plan.agent);
                let restarts = workspace.restarts.clone();
                Self {
                    check_loop: Some(StoredLoop { plan: *plan.clone(), agent, restarts }.into()),
                    ..prompted("loop")
                }
            }
            Kind::Group(group) => match &group.members {
                Members::Named(members) => {
                    let group = StoredGroup {
                        members: members.iter().map(StoredMember::from).collect(),
                        combines: group.combine == Combine::Merge,
                        lands: group.combine == Combine::Land,
                        own_files: group.own_files.clone(),
                        pick: if let Combine::Winner(pick) = group.combine {
                            Some(pick)
                        } else {
                            None
                        },
                        budget: group.budget,
                    };
                    Self { group: Some(group), ..prompted("group") }
                }
                Members::Each { member, parallel } => {
                    let item = Self::new(&member.plan, &Workspace::planned(&member.plan));
                    Self {
                        command: item.command.clone(),
                        prompt: item.prompt.clone(),
                        each: Some(
                            StoredEach { item, parallel: *parallel, budget: group.budget }.into(),
                        ),
                        ..prompted("group")
                    }
                }
            },
            Kind::Other(fields) => Self::deserialize(fields).unwrap_or_default(),
        }
    }

    pub fn into_plan(self) -> Plan {
        self.split().0
    }

    fn split(mut self) -> (Plan, Workspace) {
        let session = |task: &StoredTask| {
            Some(Session { file: task.session.clone()?, start: task.session_start })
        };
        let workspace = Workspace {
            cwd: std::mem::take(&mut self.cwd),
            worktree: self.worktree.take(),
            recovers: self.recovers.take(),
            session: self.task.as_deref().and_then(session),
            restarts: self.check_loop.as_ref().and_then(|stored| stored.restarts.clone()),
        };
        let in_checkout = |tree: &Worktree| tree.checkout.join(&tree.subdir).components().collect();
        // The worktree was not asked for if it is a race's winner's, or only holds the results of a
        // remote job.
        let is_result = self.group.as_ref().is_some_and(|group| group.pick.is_some())
            || self.on.as_ref().is_some_and(|on| on.machine.abilities().has_own_pi_bg)
                && !self.sent_from_worktree;
        let plan = Plan {
            slug: std::mem::take(&mut self.slug),
            label: self.label.take(),
            role: match (self.aside, self.part) {
                (true, _) => Role::SideQuestion,
                (_, Some(true)) => Role::Part,
                _ => Role::Standalone,
            },
            dir: workspace.worktree.as_ref().map_or_else(|| workspace.cwd.clone(), in_checkout),
            isolation: if is_result {
                None
            } else {
                workspace.worktree.as_ref().map(Worktree::isolation)
            },
            timeout: self.timeout_ms.map(Duration::from_millis),
            after: std::mem::take(&mut self.after),
            after_any: std::mem::take(&mut self.after_any),
            after_match: std::mem::take(&mut self.after_match),
            needs: std::mem::take(&mut self.needs),
            keep_background: self.keep_background,
            on: self.on.take().map(|on| *on),
            landing: self.landing.take().map(|landing| *landing),
            kind: self.into_kind(),
        };
        (plan, workspace)
    }

    fn into_kind(self) -> Kind {
        let tag = self.kind.clone();
        match (tag.as_deref().unwrap_or("bash"), self) {
            (
                "bash",
                Self {
                    command,
                    argv,
                    rewritten,
                    within,
                    io,
                    retries,
                    notify_on,
                    repeat,
                    quiet_after_ms,
                    prompt_after_ms,
                    ..
                },
            ) => Kind::Bash(Bash {
                command: command.unwrap_or_default(),
                retries: retries.unwrap_or(0),
                argv,
                rewritten,
                within,
                io: io.unwrap_or_default(),
                alerts: Alerts { notify_on, repeat, quiet_after_ms, prompt_after_ms },
            }),
            ("pi", Self { prompt: Some(prompt), task: Some(stored), .. }) => {
                Kind::Agent(Agent { prompt, task: stored.task }.into())
            }
            ("loop", Self { check_loop: Some(stored), .. }) => {
                Kind::Loop(Loop { agent: stored.agent.task, ..stored.plan }.into())
            }
            ("group", Self { each: Some(each), .. }) => {
                let member = Member::new(String::new(), each.item.into_plan()).into();
                let members = Members::Each { member, parallel: each.parallel };
                let list = Group::new(String::new(), members, Combine::Answers);
                Kind::Group(Group { budget: each.budget, ..list }.into())
            }
            ("group", Self { prompt: Some(title), group: Some(group), .. }) => {
                let StoredGroup { members, combines, lands, own_files, pick, budget } = group;
                let members = Members::Named(members.into_iter().map(Member::from).collect());
                let combine = match pick {
                    Some(pick) => Combine::Winner(pick),
                    None if combines => Combine::Merge,
                    None if lands => Combine::Land,
                    None => Combine::Answers,
                };
                Kind::Group(Group { title, members, combine, budget, own_files }.into())
            }
            (_, other) => Kind::Other(json!(other).as_object().cloned().unwrap_or_default()),
        }
    }
}

impl From<&Member> for StoredMember {
    fn from(member: &Member) -> Self {
        let Member { name, plan, after, after_any, after_match, gathers, items } = member.clone();
        let plan = StoredPlan::new(&plan, &Workspace::planned(&plan));
        Self { name, plan, after, after_any, after_match, gathers, items }
    }
}

impl From<StoredMember> for Member {
    fn from(member: StoredMember) -> Self {
        let StoredMember { name, plan, after, after_any, after_match, gathers, items } = member;
        Self { name, plan: plan.into_plan(), after, after_any, after_match, gathers, items }
    }
}

/// The first release stored no role, and recognised a part by this rule.
fn may_be_part(record: &Record) -> bool {
    record.quiet && !record.ancestors.is_empty()
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Whole<'a> {
            version: u32,
            name: &'a Name,
            #[serde(flatten)]
            plan: StoredPlan,
            #[serde(flatten, with = "Record")]
            rest: &'a Record,
        }
        let part = may_be_part(self).then_some(self.plan.role == Role::Part);
        let plan = StoredPlan { part, ..StoredPlan::new(&self.plan, &self.workspace) };
        Whole { version: self.version, name: &self.name, plan, rest: self }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Whole {
            #[serde(flatten)]
            plan: StoredPlan,
            #[serde(flatten, with = "Record")]
            rest: Record,
        }
        let Whole { mut plan, mut rest } = Whole::deserialize(deserializer)?;
        plan.part.get_or_insert(may_be_part(&rest));
        let (plan, workspace) = plan.split();
        rest.plan = plan.into();
        rest.workspace = workspace;
        Ok(rest)
    }
}
