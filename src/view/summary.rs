//! A job on one line. What there is to say is settled here, once, for the list, the panel and the
//! dashboard, which differ only in how much of it they have room for.

use super::overview::{self, Jobs, Wait};
use crate::job::usage::dollars;
use crate::job::{Condition, Kind, Millis, Record, Role, Status, report};
use crate::store::Store;
use crate::sys;
use crate::text::{Limit, count, one_line};

const WIDTH: usize = 240;
const LONG_CALL: Millis = 10_000;

pub struct Summary {
    /// How many changed files wait to be landed.
    to_land: Option<usize>,
    ports: Option<String>,
    /// Its machine, its pools, or when its usage limit resets.
    holds: Option<String>,
    wait: Option<Wait>,
    /// Why it is not done, and whether an exit code is all that this says.
    reason: Option<String>,
    has_only_exit_code: bool,
    /// An agent's number of turns.
    turns: Option<String>,
    tools: Option<String>,
    cost: Option<String>,
    /// The most telling thing about its work.
    news: Option<String>,
    /// What it was asked to do, for when there is no news.
    work: String,
}

impl Summary {
    /// `jobs` are those around it, as far as they are known. `last_line` reads its log.
    pub fn new(job: &Record, jobs: &Jobs, last_line: impl FnOnce() -> String) -> Self {
        let progress = &job.progress;
        let work = job.plan.kind.work();
        // A question and its answer need all the room.
        let is_talk =
            job.plan.role == Role::SideQuestion || progress.condition == Some(Condition::Asking);
        let usage = progress.usage.map(|own| own + progress.delegated.unwrap_or_default());
        let usage = usage.filter(|usage| usage.turns > 0 && !is_talk);
        let own = if job.plan.kind.agent().is_some() { usage } else { None };
        let news = match &job.plan.kind {
            _ if job.is_live()
                && let Some(open) = &progress.attention =>
            {
                Some(open.text.clone())
            }
            Kind::Agent(_) => answer(job).or(long_call(job)).or(progress.last_tool.clone()),
            Kind::Loop(_) | Kind::Group(_) => job.position(),
            Kind::Bash(_) | Kind::Other(_) => Some(last_line()).filter(|line| !line.is_empty()),
        };
        Self {
            to_land: to_land(job, jobs),
            ports: report::ports(job),
            holds: report::resumes_at(job)
                .map(|time| format!("until {time}"))
                .or(report::place(job))
                .or(report::holds(job)),
            wait: overview::wait(jobs, job),
            // The state's word says enough about a job that was killed while it ran.
            reason: if job.status == Status::Killed && job.running_at.is_some() {
                None
            } else {
                job.error.clone()
            },
            has_only_exit_code: work.label(job.exit_code.is_some(), false),
            turns: own.map(|usage| count(usage.turns, "turn")),
            tools: own.map(|usage| count(usage.tools, "tool")),
            cost: usage.filter(|usage| usage.cost > 0.0).map(|usage| dollars(usage.cost)),
            news,
            work: format!("{} {}", work.label("$", ">"), one_line(work.text(), WIDTH)),
        }
    }

    /// Only the last piece, for the list's column of output.
    pub fn for_list(self) -> String {
        let reason =
            if self.has_only_exit_code { None } else { self.reason.map(|why| format!("({why})")) };
        let wait = self
            .wait
            .filter(|wait| !matches!(wait, Wait::Slot { .. }))
            .map(|wait| wait.to_string());
        joined([wait.or(self.holds), self.news.or(reason).or(Some(self.work))])
    }

    /// A model is told in words what the panel shows with signs.
    pub fn for_model(mut self) -> String {
        let unlanded = self.to_land.map(|files| format!("unlanded: {}", count(files, "file")));
        joined([unlanded, self.ports.take(), self.cost.take(), Some(self.for_list())])
    }

    /// The panel has no other place for the reason, or for an agent's effort.
    pub fn for_panel(self) -> String {
        match self.wait {
            // Leave out the position in the queue, or every row would be redrawn whenever the queue
            // moves.
            Some(Wait::Slot { .. }) => "waiting for a slot".into(),
            Some(wait) => wait.to_string(),
            None => joined([
                self.to_land.map(|files| format!("± {}", count(files, "file"))),
                self.ports,
                self.holds,
                self.reason,
                self.turns,
                self.tools,
                self.cost,
                self.news.or(Some(self.work)),
            ]),
        }
    }

    /// The dashboard shows the rest below the list.
    pub fn for_dashboard(self) -> String {
        let to_land = self.to_land.map(|files| format!("± {}", count(files, "file")));
        let reason = if self.has_only_exit_code { None } else { self.reason };
        let news = self.wait.map(|wait| wait.to_string()).or(reason).or(self.news);
        joined([to_land, self.holds, self.cost, self.turns, news.or(Some(self.work))])
    }
}

fn joined(pieces: impl IntoIterator<Item = Option<String>>) -> String {
    one_line(&pieces.into_iter().flatten().collect::<Vec<_>>().join(" · "), WIDTH)
}

/// The running tool call with its age and its last line, once it has run unusually long.
fn long_call(job: &Record) -> Option<String> {
    let now = sys::now();
    let call = job.progress.tool_call.as_ref()?;
    (now - call.started_at >= LONG_CALL).then(|| report::tool_call(job, now))?
}

fn answer(job: &Record) -> Option<String> {
    if job.is_live() {
        return None;
    }
    let answer = job.progress.result.as_ref()?;
    // Markdown's marks are only noise on one line.
    Some(one_line(answer, 2 * WIDTH).replace("**", "").replace('`', ""))
}

/// A race stands for its winner only.
pub fn to_land(job: &Record, jobs: &Jobs) -> Option<usize> {
    if job.workspace.worktree.is_some() {
        return if job.progress.successor.is_none() { job.to_land() } else { None };
    }
    let members = job.progress.members.iter().filter_map(|member| jobs.get(member.job.as_ref()?));
    members.filter_map(Record::to_land).reduce(|a, b| a + b)
}

pub fn last_line(store: &Store, job: &Record) -> String {
    store.tail(&job.name, Limit { lines: 1, bytes: 2000 }).text
}
