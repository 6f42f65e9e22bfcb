use std::convert::Infallible;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use super::tool::{Tool, lines};
use super::{Invocation, Reply};
use crate::control::feed::Feed;
use crate::control::resolve::{self, Found};
use crate::control::wait::Subscription;
use crate::control::{Caller, notify};
use crate::error::{Error, Result};
use crate::job::{Name, NoticeId, NoticeKind, Record, report};
use crate::ops::wait::{Reason, Request};
use crate::text::value::given;
use crate::text::{Limit, Pattern, defuse, duration, one_line, quote};
use crate::{ops, sys};

const DEFAULT_SECONDS: f64 = 300.0;
const DEFAULT_LINES: usize = 40;
const PROGRESS_LINES: usize = 5;
const PROGRESS_PACE: Duration = Duration::from_millis(250);

pub const GOES_ON: &str = "Cancelled. The job goes on in the background";

/// Wait until a job ends or prints a matching line«, if you cannot go on without it|».
#[derive(Deserialize, JsonSchema)]
pub struct Wait {
    #[serde(default)]
    name: String,
    /// Several jobs, in place of name
    #[serde(default)]
    names: Vec<String>,
    /// Return when the first of them ends
    #[serde(default)]
    any: bool,
    pattern: Option<String>,
    /// false: it is no error if the job ends with no match
    must_match: Option<bool>,
    #[serde(default)]
    new: bool,
    /// Wait for the end even after the pattern has matched
    #[serde(default)]
    until_exit: bool,
    /// Seconds; default 300
    timeout: Option<f64>,
    /// Lines of output to return; default 40
    lines: Option<usize>,
}

impl Tool for Wait {
    const NAME: &str = "bg_wait";
    const COMMON: &[&str] = &[
        "name",
        "pattern: A regex",
        "new: Ignore earlier output",
        "timeout: Seconds; default 300",
    ];
    const ONLY_READS: bool = true;

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let pattern = given(self.pattern).as_deref().map(Pattern::new).transpose()?;
        let timeout = duration::from_seconds(self.timeout.unwrap_or(DEFAULT_SECONDS))?;
        let store = &call.caller.store;
        let deadline = Instant::now() + timeout;
        let mut names = Vec::new();
        for job in [&self.name].into_iter().chain(&self.names).filter(|job| !job.is_empty()) {
            match resolve::launched(call.caller, job, Some(deadline)).await? {
                Found::Job(name) => names.push(name),
                Found::Coming(group) => {
                    let mut reply = Reply::about(
                        &store.require(&group)?,
                        format!("{group} has not started it yet."),
                    );
                    reply.details.result = Some(Reason::Timeout);
                    return Ok(reply);
                }
            }
        }
        let first = names.first().ok_or(Error::refused("no job is named").hint("give `name`"))?;
        let request = |pattern| Request {
            pattern,
            any: self.any,
            only_new: self.new,
            timeout: Some(deadline.duration_since(Instant::now())),
            interruptible: call.caller.parent.is_some(),
            ..Request::default()
        };
        let had_pattern = pattern.is_some();
        let job = store.require(first)?;
        // The job's `notify_on` line also ends the wait, unless it has been reported already.
        let announced = match job.plan.kind.notify_on() {
            Some(line)
                if !self.until_exit
                    && names.len() == 1
                    && !store.was_acked(&NoticeId::new(first, NoticeKind::Matched)) =>
            {
                Some(line)
            }
            _ => None,
        };
        let pattern = pattern.or(announced.map(Pattern::new).transpose()?);
        let mut waited = with_progress(call, &names, request(pattern), GOES_ON).await?;
        if self.until_exit && waited.result == Reason::Matched {
            let rest = with_progress(call, &names, request(None), GOES_ON).await?;
            waited = ops::wait::Reply { line: waited.line, notices: waited.notices, ..rest };
        }
        let unmatched = had_pattern && waited.line.is_none() && waited.warning.is_none();
        let has_ended_unmatched =
            had_pattern && waited.line.is_none() && waited.result == Reason::Exited;
        let is_error = has_ended_unmatched && self.must_match != Some(false);
        let reply =
            Reply { is_error, ..describe(call, waited, lines(self.lines).map(Limit::lines)) };
        Ok(if unmatched { reply.and("No line matched the pattern.") } else { reply })
    }
}

pub async fn with_progress(
    call: &Invocation<'_>,
    names: &[Name],
    request: Request,
    if_cancelled: &str,
) -> Result<ops::wait::Reply> {
    let jobs: Vec<_> = names.iter().map(Name::to_string).collect();
    let mut freed = call.freed.subscribe();
    let has_pattern = request.pattern.is_some();
    tokio::select! {
        biased;
        reply = ops::wait::run(call.caller, Request { jobs: jobs.clone(), finds_ports: true, ..request }) => return reply,
        _ = freed.wait_for(|&freed| freed) => {}
        Ok(()) = until_listening(call.caller, &names[0]), if has_pattern => {}
        never = show_progress(call, &names[0], if_cancelled) => match never {},
    }
    ops::wait::run(
        call.caller,
        Request { jobs, timeout: Some(Duration::ZERO), finds_ports: true, ..Request::default() },
    )
    .await
}

/// Returns once the job listens on a port, since a server that is up may never print the line that
/// the model guessed.
async fn until_listening(caller: &Caller, name: &Name) -> Result<()> {
    let mut feed = Feed::new(&caller.store, caller.require_parent()?);
    let id = NoticeId::listening(name);
    while !caller.store.pending_ids(caller.require_parent()?)?.contains(&id) {
        feed.changed().await?;
    }
    Ok(())
}

async fn show_progress(call: &Invocation<'_>, name: &Name, if_cancelled: &str) -> Infallible {
    let store = &call.caller.store;
    let mut changes = Subscription::new(store, name, true).await;
    while let (Ok(None), Ok(Some(record))) = (changes.next().await, store.read(name)) {
        let output = store.tail(name, Limit { lines: PROGRESS_LINES, bytes: 1000 }).text;
        let usage = report::usage(&record).map(|usage| format!(": {usage}")).unwrap_or_default();
        let update = Reply::about(
            &record,
            format!("Waiting for {name} ({}){usage}\n{output}", record.state()),
        );
        (call.progress)(Reply { if_cancelled: Some(format!("{if_cancelled}: {name}.")), ..update });
        tokio::time::sleep(PROGRESS_PACE).await;
    }
    std::future::pending().await
}

/// With no `limit` asked for, a result that the model already has is not repeated.
pub fn describe(
    call: &Invocation<'_>,
    mut waited: ops::wait::Reply,
    limit: Option<Limit>,
) -> Reply {
    let share = |limit: Limit| Limit {
        lines: limit.lines.min(Limit::MAX.lines / waited.jobs.len()),
        bytes: limit.bytes / waited.jobs.len(),
    };
    let about = |record| match (limit, waited.result) {
        (_, Reason::Interrupted) => Reply::about(record, defuse(&notify::summary(record))),
        (Some(limit), _) => Reply::report(call.caller, record, share(limit)),
        (None, _) => Reply::report_once(call.caller, record, share(Limit::lines(DEFAULT_LINES))),
    };
    let record = &waited.jobs[0];
    let mut reply = about(&waited.jobs[0]);
    for other in &waited.jobs[1..] {
        // A report that does not fit is delivered later, by its notice.
        let more =
            Some(about(other)).filter(|more| reply.text.len() + more.text.len() < Limit::MAX.bytes);
        let Some(Reply { text, details, .. }) = more else {
            reply = reply.and(&defuse(&report::headline(other, sys::now())));
            waited.notices.retain(|id| id.job().as_ref() != Some(&other.name));
            continue;
        };
        reply = reply.and("").and(&text);
        reply.details.notices.extend(details.notices);
        reply.details.also_spent.extend(details.spent);
    }
    if let Some(line) = &waited.line {
        let told = match &waited.jobs[..] {
            [_] => report::matched(
                &Record { progress: Default::default(), ..record.clone() },
                1,
                std::slice::from_ref(line),
            ),
            _ => format!("One of them printed a matching line:\n{}", quote(&one_line(line, 900))),
        };
        reply.text = format!("{told}\n{}", reply.text);
    }
    if let Some(warning) = &waited.warning {
        reply = reply.and(warning);
    }
    if let Some(other) = &waited.interrupted_by {
        reply = reply.and(&format!("The wait was interrupted by news of {other}."));
    } else {
        reply.details.notices.extend(waited.notices);
        reply.details.notices.sort();
        reply.details.notices.dedup();
    }
    reply.details.result = Some(waited.result);
    reply.news = waited.news;
    waited
        .jobs
        .iter()
        .find(|job| job.is_live())
        .into_iter()
        .fold(reply, |reply, job| reply.and(&call.what_follows(job)))
}
