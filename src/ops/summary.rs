//! `summary`: what needs the person, and what has been done.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::Serialize;

use super::list::{self, Filter};
use crate::control::plan::rerun;
use crate::control::{Caller, backlog};
use crate::error::Result;
use crate::job::{Millis, Name, Record, Steering, Usage, report};
use crate::store::Store;
use crate::store::log::LogReader;
use crate::text::{Limit, first_errors, one_line};
use crate::view::overview::{self, Concern, Jobs, Project};

#[derive(Default, Serialize)]
pub struct Reply {
    pub since: Millis,
    /// Each is newest first.
    pub questions: Vec<Matter>,
    pub paused: Vec<Matter>,
    pub failures: Vec<Matter>,
    pub to_land: Vec<Matter>,
    pub to_recover: Vec<Matter>,
    pub backlogs: Vec<Backlog>,
    /// By status. A loop or a group is one job.
    pub totals: BTreeMap<String, usize>,
    pub usage: Option<Usage>,
}

#[derive(Serialize)]
pub struct Backlog {
    pub job: Name,
    pub items: Vec<backlog::Entry>,
}

#[derive(Serialize)]
pub struct Matter {
    pub job: Name,
    pub dir: PathBuf,
    pub in_this_project: bool,
    /// What its agents were to do.
    pub task: Option<String>,
    pub detail: String,
    /// What to type next.
    pub command: String,
}

/// Work to land and jobs to recover are there however old they are.
pub async fn run(caller: &Caller, since: Millis) -> Result<Reply> {
    let store = &caller.store;
    let recent = list::run(caller, Filter { since: Some(since), ..Filter::default() }).await?.jobs;
    let jobs: Jobs = recent.into_iter().map(|job| (job.name.clone(), job)).collect();
    let mut reply = Reply { since, usage: overview::usage(&jobs), ..Reply::default() };
    // A job that has been run again counts as its last run.
    for job in jobs
        .values()
        .filter(|job| overview::whole(&jobs, job).is_none() && job.progress.successor.is_none())
    {
        *reply.totals.entry(job.status.to_string()).or_default() += 1;
    }
    let mut older = store.unsettled()?;
    older.retain(|job| {
        !jobs.contains_key(&job.name) && (caller.parent.is_none() || job.parent == caller.parent)
    });
    let mut all: Vec<_> = jobs.values().chain(&older).collect();
    all.sort_by(|a, b| b.age_key().cmp(&a.age_key()));
    let project = Project::around(&caller.dir);
    let is_open =
        |job: &Record| job.progress.successor.is_none() && job.progress.dismissed_at.is_none();
    // A backlog's lines say what has become of its items.
    let mut told = HashSet::new();
    for job in jobs.values().filter(|job| job.plan.kind.is_backlog() && is_open(job)) {
        let items = store.members(job)?;
        told.extend(items.iter().filter_map(|item| item.job.clone()).chain([job.name.clone()]));
        let items = backlog::entries(store, &job.name, &items);
        reply.backlogs.push(Backlog { job: job.name.clone(), items });
    }
    for job in all {
        for concern in overview::concerns(job) {
            if told.contains(&job.name) && matches!(concern, Concern::Failure | Concern::ToLand) {
                continue;
            }
            let name = &job.name;
            let (list, detail, command) = match concern {
                Concern::Question if job.plan.kind.steering() == Steering::Refused => (
                    &mut reply.questions,
                    format!("{} (it has no input)", question(job)),
                    format!("pi-bg kill {name}"),
                ),
                Concern::Question => {
                    (&mut reply.questions, question(job), format!("pi-bg steer {name} ANSWER"))
                }
                Concern::Paused => (
                    &mut reply.paused,
                    "a person has taken it over".into(),
                    format!("pi-bg takeover {name}"),
                ),
                Concern::Failure if !jobs.contains_key(name) => continue,
                Concern::Failure => {
                    (&mut reply.failures, first_error(store, job), format!("pi-bg status {name}"))
                }
                Concern::ToLand => (
                    &mut reply.to_land,
                    work_to_land(job.clone()).await,
                    format!("pi-bg worktree diff {name}"),
                ),
                Concern::ToRecover => (
                    &mut reply.to_recover,
                    job.plan.work().into(),
                    if rerun::needs_commands(store, job)? {
                        "pi-bg recover --commands"
                    } else {
                        "pi-bg recover"
                    }
                    .into(),
                ),
            };
            let has_task = !job.plan.kind.tasks().is_empty() && concern != Concern::ToRecover;
            list.push(Matter {
                job: name.clone(),
                dir: job.plan.dir.clone(),
                in_this_project: project.has(job),
                task: has_task.then(|| one_line(&task(store, job), 300)),
                detail: one_line(&detail, 300),
                command,
            });
        }
    }
    Ok(reply)
}

async fn work_to_land(mut job: Record) -> String {
    super::status::note_if_unchecked(&mut job).await;
    let size = report::size_of_work(&job);
    match job.verdict() {
        Some(verdict) => format!("{}; {size}", verdict.colour),
        None => size,
    }
}

/// A continued agent's prompt is a remark on its first task, unless the work of that has landed.
fn task(store: &Store, job: &Record) -> String {
    let resumed = job.plan.kind.agent().and_then(|agent| agent.task.resumes.as_ref());
    match resumed.and_then(|name| store.read(name).ok()?) {
        Some(earlier) if !earlier.workspace.worktree.iter().any(|it| it.landed) => {
            task(store, &earlier)
        }
        _ => job.plan.work().into(),
    }
}

fn question(job: &Record) -> String {
    job.progress.attention.as_ref().map_or_else(|| job.state(), |it| it.text.clone())
}

fn first_error(store: &Store, job: &Record) -> String {
    let why = job.error.clone().unwrap_or_default();
    let one = Limit { lines: 1, bytes: 300 };
    if let Some(member) = store.members(job).unwrap_or_default().iter().find(|it| it.has_failed()) {
        let log = LogReader::open(store.log_of_member(&job.name, member));
        let last = log.map(|log| log.tail(one).text).unwrap_or_default();
        return format!("{why}; {}  {last}", member.describe());
    }
    if job.progress.result.is_some() {
        return why;
    }
    let errors = store.log(&job.name).map(|log| log.first_errors(Limit::lines(60)).text);
    let first = first_errors::headline(&errors.unwrap_or_default()).map(String::from);
    format!("{why}: {}", first.unwrap_or_else(|| store.tail(&job.name, one).text))
        .trim_end_matches(": ")
        .into()
}
