//! `summary`: what needs the person, and what has been done.

use std::collections::BTreeMap;

use serde::Serialize;

use super::list::{self, Filter};
use crate::control::Caller;
use crate::control::plan::rerun;
use crate::error::Result;
use crate::job::{Millis, Name, Record, Usage, report};
use crate::store::Store;
use crate::store::log::LogReader;
use crate::text::{Limit, one_line};
use crate::view::overview::{self, Concern, Jobs};

#[derive(Default, Serialize)]
pub struct Reply {
    pub since: Millis,
    /// Each is newest first.
    pub questions: Vec<Matter>,
    pub failures: Vec<Matter>,
    pub to_land: Vec<Matter>,
    pub to_recover: Vec<Matter>,
    /// By status. A loop or a group is one job.
    pub totals: BTreeMap<String, usize>,
    pub usage: Option<Usage>,
}

#[derive(Serialize)]
pub struct Matter {
    pub job: Name,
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
    for job in all {
        for concern in overview::concerns(job) {
            let name = &job.name;
            let (list, detail, command) = match concern {
                Concern::Question => (
                    &mut reply.questions,
                    question(store, job),
                    format!("pi-bg steer {name} ANSWER"),
                ),
                Concern::Failure if !jobs.contains_key(name) => continue,
                Concern::Failure => {
                    (&mut reply.failures, first_error(store, job), format!("pi-bg status {name}"))
                }
                Concern::ToLand => (
                    &mut reply.to_land,
                    report::size_of_work(job),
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
            list.push(Matter { job: name.clone(), detail: one_line(&detail, 200), command });
        }
    }
    Ok(reply)
}

fn question(store: &Store, job: &Record) -> String {
    let tail = store.tail(&job.name, Limit::lines(20)).text;
    tail.rsplit_once("« ").map_or(tail.clone(), |(_, question)| question.into())
}

fn first_error(store: &Store, job: &Record) -> String {
    let (why, one) = (job.error.clone().unwrap_or_default(), Limit { lines: 1, bytes: 300 });
    if let Some(member) = store.members(job).unwrap_or_default().iter().find(|it| it.has_failed()) {
        let log = LogReader::open(store.log_of_member(&job.name, member));
        let last = log.map(|log| log.tail(one).text).unwrap_or_default();
        return format!("{why}; {}  {last}", member.describe());
    }
    if job.progress.result.is_some() {
        return why;
    }
    let first = store
        .log(&job.name)
        .map(|log| log.first_errors(one).text)
        .ok()
        .filter(|line| !line.is_empty());
    format!("{why}: {}", first.unwrap_or_else(|| store.tail(&job.name, one).text))
        .trim_end_matches(": ")
        .into()
}
