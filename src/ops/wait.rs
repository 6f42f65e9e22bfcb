//! `wait`: block until jobs end, print a matching line, or something else needs attention.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;

use crate::control::feed::Feed;
use crate::control::resolve::resolve_all;
use crate::control::{Caller, wait};
use crate::error::Result;
use crate::job::{Name, Notice, NoticeId, NoticeKind, Record, Status};
use crate::store::Store;
use crate::text::Pattern;

#[derive(Default)]
pub struct Request {
    pub jobs: Vec<String>,
    /// Return when the first job ends, not the last.
    pub any: bool,
    pub pattern: Option<Pattern>,
    pub timeout: Option<Duration>,
    /// Return when the caller's parent gets a notice about another job, or a question.
    pub interruptible: bool,
    /// Return at least for a question, which would otherwise wait for this wait.
    pub yields_to_questions: bool,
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
    let names = resolve_all(caller, &request.jobs).await?;
    let mut ended = Vec::new();
    let (mut result, line, news) = tokio::select! {
        biased;
        line = until_satisfied(store, &names, &request, &mut ended) => match line? {
            Some(line) => (Reason::Matched, Some(line), None),
            None => (Reason::Exited, None, None),
        },
        other = other_news(caller, &names, request.interruptible), if request.interruptible || request.yields_to_questions => {
            (Reason::Interrupted, None, Some(other?))
        }
        () = tokio::time::sleep(request.timeout.unwrap_or_default()), if request.timeout.is_some() => {
            (Reason::Timeout, None, None)
        }
    };

    let mut jobs = Vec::new();
    for name in &names {
        jobs.push(match ended.iter().position(|record| record.name == *name) {
            Some(at) => ended.swap_remove(at),
            None => wait::settled(store, name).await?,
        });
    }
    // The jobs may have ended in the same moment.
    let count = jobs.iter().filter(|job| !job.is_live()).count();
    if request.pattern.is_none() && (count == jobs.len() || (request.any && count > 0)) {
        result = Reason::Exited;
    }
    let notices = super::ack::covered_by(store, &jobs, line.as_deref());
    let news = news.filter(|_| result == Reason::Interrupted);
    let interrupted_by = news.as_ref().map(|notice| notice.job.clone());
    let news = news.filter(|notice| notice.host == caller.host);
    Ok(Reply { result, line, jobs, notices, interrupted_by, news })
}

/// Returns the matching line, or nothing when enough jobs have ended.
async fn until_satisfied(
    store: &Store,
    names: &[Name],
    request: &Request,
    ended: &mut Vec<Record>,
) -> Result<Option<String>> {
    let pattern = request.pattern.as_ref();
    let mut waits: FuturesUnordered<_> =
        names.iter().map(|name| one(store, name, pattern)).collect();
    while let Some(flow) = waits.next().await {
        match flow? {
            ControlFlow::Break(line) => return Ok(Some(line)),
            ControlFlow::Continue(record) => ended.push(record),
        }
        if request.any {
            break;
        }
    }
    Ok(None)
}

async fn one(
    store: &Store,
    name: &Name,
    pattern: Option<&Pattern>,
) -> Result<ControlFlow<String, Record>> {
    let Some(mut search) = pattern.map(Pattern::search) else {
        return wait::ended(store, name).await.map(ControlFlow::Continue);
    };
    let look = |chunk: &[u8]| {
        let line = if chunk.is_empty() { search.unfinished() } else { search.push(chunk) };
        line.map_or(ControlFlow::Continue(()), ControlFlow::Break)
    };
    wait::follow(store, name, store.log(name)?, look).await
}

/// Returns a question from a job of this parent or, with `any`, any news of another.
async fn other_news(caller: &Caller, awaited: &[Name], any: bool) -> Result<Notice> {
    let mut feed = Feed::new(&caller.store, caller.require_parent()?);
    // Notices that are already there are old news, but for open questions and those that the
    // caller's own host is holding back until this wait returns.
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
