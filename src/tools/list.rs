//! What is running, and what has ended: the jobs that need a look come first.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::Tool;
use super::{Invocation, Reply};
use crate::control::ports;
use crate::control::short_names::ShortNames;
use crate::error::Result;
use crate::job::{Record, Role};
use crate::ops::list::Filter;
use crate::text::{count, defuse, duration, one_line};
use crate::view::overview::{self, Jobs};
use crate::view::summary::{self, Summary};
use crate::{ops, sys};

const MAX_ROWS: usize = 100;
/// Of the jobs that have ended and left nothing to land.
const MAX_SETTLED: usize = 15;

/// List your jobs, live ones first.
#[derive(Deserialize, JsonSchema)]
pub struct List {
    #[serde(default)]
    only_running: bool,
}

impl Tool for List {
    const NAME: &str = "bg_list";
    const COMMON: &[&str] = &["only_running"];
    const ONLY_READS: bool = true;

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let store = &call.caller.store;
        let filter = Filter { only_live: self.only_running, ..Filter::default() };
        let mut jobs = ops::list::run(call.caller, filter).await?.jobs;
        jobs.retain(|job| job.plan.role != Role::SideQuestion);
        ports::look_up(store, &mut jobs).await;
        let all: Jobs = jobs.iter().map(|job| (job.name.clone(), job.clone())).collect();
        jobs.retain(|job| overview::whole(&all, job).is_none());
        if jobs.is_empty() {
            let text = if self.only_running { "No live jobs." } else { "No jobs." };
            return Ok(Reply { text: text.into(), ..Reply::default() });
        }
        let is_unlanded = |job: &Record| summary::to_land(job, &all).is_some();
        let is_settled = |job: &Record| !job.is_live() && !is_unlanded(job);
        jobs.sort_by_key(|job| (!job.is_live(), is_settled(job)));
        let shown = MAX_ROWS.min(jobs.partition_point(|job| !is_settled(job)) + MAX_SETTLED);

        let names = ShortNames::new(call.caller);
        let mut lines = vec![counts(&jobs)];
        let mut reply = Reply::default();
        for job in jobs.iter().take(shown) {
            let time = duration::show(job.elapsed(sys::now()));
            let gist = Summary::new(job, &all, || summary::last_line(store, job)).for_model();
            let name = names.of(&job.name);
            lines.push(format!("{name}  {}  {time}  {}", job.state(), one_line(&gist, 120)));
            reply.details.jobs.push(job.name.clone());
        }
        if jobs.len() > shown {
            lines.push(format!("…and {}.", count(jobs.len() - shown, "older job")));
        }
        if jobs.iter().any(is_unlanded) && !call.is_persons {
            lines.push("bg_worktree shows or lands unlanded work.".into());
        }
        Ok(Reply { text: defuse(&lines.join("\n")), ..reply })
    }
}

/// As in "1 running, 2 done.", with the live ones first.
fn counts(jobs: &[Record]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for job in jobs {
        *counts.entry((!job.is_live(), job.status.to_string())).or_default() += 1;
    }
    let words: Vec<_> =
        counts.iter().map(|((_, status), number)| format!("{number} {status}")).collect();
    format!("{}.", words.join(", "))
}
