//! `wait`: block until jobs end, print a matching line, or something else needs attention.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::control::feed::Feed;
use crate::control::pools::deadlock::{self, Stage};
use crate::control::resolve::{self, Found};
use crate::control::search::Search;
use crate::control::wait::{self, Subscription, within};
use crate::control::{Caller, doorbell, ports};
use crate::error::Result;
use crate::job::{Name, Notice, NoticeId, NoticeKind, Record, Status};
use crate::store::Store;
use crate::text::Pattern;

/// Even a timeout of zero leaves this long for a look at what is already there.
const FIRST_LOOK: Duration = Duration::from_millis(700);

/// After the timeout, how long a job that is just ending may take to say how.
const LAST_LOOK: Duration = Duration::from_millis(250);

/// A wait with a timeout this short is only a poll, and is never refused as a deadlock.
const BRIEF: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Request {
    pub jobs: Vec<String>,
    /// Return when the first job ends, not the last.
    pub any: bool,
    pub pattern: Option<Pattern>,
    /// Whether the pattern ignores earlier output.
    pub only_new: bool,
    /// Whether to say which ports the jobs listen on.
    pub finds_ports: bool,
    pub timeout: Option<Duration>,
    /// Return when the caller's parent gets a notice about another job, or a question.
    pub interruptible: bool,
    /// Return when a job asks a question, which could otherwise not be answered until this wait
    /// ends.
    pub yields_to_questions: bool,
    /// Called at once if the pattern may have missed a line. The wait continues.
    pub warn: Option<fn(&str)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Reason {
    Exited,
    Matched,
    Timeout,
    Interrupted,
}

#[derive(Serialize)]
pub struct Reply {
    pub result: Reason,
    pub line: Option<String>,
    pub jobs: Vec<Record>,
    /// The pending notices that say no more than this reply does.
    pub notices: Vec<NoticeId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupted_by: Option<Name>,
    /// Why a line may have matched although none was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The notice that interrupted the wait, if the caller's host launched its job. Only the
    /// watchers know who delivers any other.
    #[serde(skip)]
    pub news: Option<Notice>,
}

impl Reply {
    pub fn succeeded(&self) -> bool {
        match self.result {
            Reason::Matched => true,
            Reason::Exited => {
                self.jobs.iter().all(|job| job.is_live() || job.status == Status::Done)
            }
            Reason::Timeout | Reason::Interrupted => false,
        }
    }
}

pub async fn run(caller: &Caller, request: Request) -> Result<Reply> {
    let store = &caller.store;
    let began = Instant::now();
    let deadline = request.timeout.map(|timeout| began + timeout);
    let mut names = Vec::new();
    let mut is_late = false;
    for job in &request.jobs {
        let found = resolve::launched(caller, job, deadline).await?;
        // A member that was not launched in time has no record, so its group's record is used.
        is_late |= matches!(found, Found::Coming(_));
        let (Found::Job(name) | Found::Coming(name)) = found;
        names.extend((!names.contains(&name)).then_some(name));
    }
    let search = |name| {
        request
            .pattern
            .clone()
            .map(|pattern| Search::new(store, name, pattern, request.only_new))
            .transpose()
    };
    let searches = names.iter().map(search).collect::<Result<Vec<_>>>()?;
    let mut ended = Vec::new();
    let first_look = Semaphore::new(0);
    let time_is_up = async {
        let deadline = deadline?;
        within(Some(began + FIRST_LOOK), first_look.acquire_many(names.len() as u32)).await;
        tokio::time::sleep_until(deadline).await;
        Some(())
    };
    let waits = names
        .iter()
        .zip(&searches)
        .map(|(name, search)| one(store, name, search.as_ref(), request.warn, &first_look));
    let is_brief = request.timeout.is_some_and(|timeout| timeout <= BRIEF);
    let until = if request.pattern.is_some() { Stage::Start } else { Stage::End };
    let any = request.any || request.pattern.is_some();
    let (mut result, line, news) = tokio::select! {
        biased;
        () = async {}, if is_late => (Reason::Timeout, None, None),
        line = until_satisfied(waits.collect(), request.any, &mut ended) => match line? {
            Some(line) => (Reason::Matched, Some(line), None),
            None => (Reason::Exited, None, None),
        },
        other = other_news(caller, &names, request.interruptible), if request.interruptible || request.yields_to_questions => {
            (Reason::Interrupted, None, Some(other?))
        }
        refusal = deadlock::of_wait(caller, &names, until, any), if !is_brief => return Err(refusal),
        Some(()) = time_is_up => (Reason::Timeout, None, None),
    };
    let warning =
        if line.is_none() { searches.iter().flatten().find_map(Search::doubt) } else { None };

    let mut jobs = Vec::new();
    let last_look = deadline.map(|at| at.max(Instant::now()) + LAST_LOOK);
    for name in &names {
        let record = match ended.iter().position(|record| record.name == *name) {
            Some(at) => ended.swap_remove(at),
            None => within(last_look, wait::settled(store, name))
                .await
                .unwrap_or_else(|| store.require(name))?,
        };
        // Wait until any notice about the same line is posted, so that this reply can cover it.
        // Otherwise the line would be reported twice.
        if let Some(line) = &line
            && record.is_live()
            && record.plan.kind.notify_on().is_some()
        {
            within(Some(Instant::now() + FIRST_LOOK), doorbell::searched(store, name, line)).await;
        }
        jobs.push(record);
    }
    if request.finds_ports {
        ports::look_up(store, &mut jobs).await;
    }
    // The jobs may have ended in the same moment.
    let count = jobs.iter().filter(|job| !job.is_live()).count();
    if request.pattern.is_none() && (count == jobs.len() || (request.any && count > 0)) {
        result = Reason::Exited;
    }
    let notices = super::ack::covered_by(store, &jobs, line.as_deref());
    let news = if result == Reason::Interrupted { news } else { None };
    let interrupted_by = news.as_ref().map(|notice| notice.job.clone());
    let news = news.filter(|notice| notice.host == caller.host);
    Ok(Reply { result, line, jobs, notices, interrupted_by, warning, news })
}

/// Returns the matching line, or `None` when enough jobs have ended.
async fn until_satisfied(
    mut waits: FuturesUnordered<impl Future<Output = Result<ControlFlow<String, Record>>>>,
    any: bool,
    ended: &mut Vec<Record>,
) -> Result<Option<String>> {
    while let Some(flow) = waits.next().await {
        match flow? {
            ControlFlow::Break(line) => return Ok(Some(line)),
            ControlFlow::Continue(record) => ended.push(record),
        }
        if any {
            break;
        }
    }
    Ok(None)
}

/// Adds a permit to `first_look` once it has seen what was there before the wait.
async fn one(
    store: &Store,
    name: &Name,
    search: Option<&Search>,
    mut warn: Option<fn(&str)>,
    first_look: &Semaphore,
) -> Result<ControlFlow<String, Record>> {
    let Some(search) = search else {
        first_look.add_permits(1);
        return wait::ended(store, name).await.map(ControlFlow::Continue);
    };
    let mut changes = Subscription::new(store, name, true).await;
    let mut ended = None;
    let mut first_look = Some(first_look);
    loop {
        if let Some(line) = search.next(Vec::new(), true).await?.newest.pop() {
            return Ok(ControlFlow::Break(line));
        }
        if let Some((doubt, warn)) = search.doubt().and_then(|doubt| Some((doubt, warn.take()?))) {
            warn(&doubt);
        }
        if let Some(first_look) = first_look.take() {
            first_look.add_permits(1);
        }
        match ended {
            Some(record) => return Ok(ControlFlow::Continue(record)),
            None => ended = changes.next().await?,
        }
    }
}

/// Returns a question from a job of this parent or, with `any`, any news of another.
async fn other_news(caller: &Caller, awaited: &[Name], any: bool) -> Result<Notice> {
    let mut feed = Feed::new(&caller.store, caller.require_parent()?);
    // Ignore the notices that are already there, except open questions and those that the caller's
    // own host is holding back until this wait returns.
    let mut old = HashSet::new();
    let waiting = feed.unseen(&mut old)?.into_iter();
    let is_old =
        |n: &Notice| n.kind != NoticeKind::Question && (n.host.is_none() || n.host != caller.host);
    old.extend(waiting.filter(is_old).map(|n| n.id));
    loop {
        let mut notices = feed.unseen(&mut old)?.into_iter();
        let is_news = |n: &Notice| any && n.delivery.is_none() && !awaited.contains(&n.job);
        if let Some(notice) = notices.find(|n| n.kind == NoticeKind::Question || is_news(n)) {
            return Ok(notice);
        }
        feed.changed().await?;
    }
}
