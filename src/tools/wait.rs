use std::convert::Infallible;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use super::tool::{Tool, lines};
use super::{Invocation, Reply};
use crate::control::resolve::{self, Found};
use crate::control::wait::Subscription;
use crate::error::Result;
use crate::job::{Name, NoticeId, NoticeKind, report};
use crate::ops::wait::{Reason, Request};
use crate::text::value::given;
use crate::text::{Limit, Pattern, defuse, duration};
use crate::{ops, sys};

const DEFAULT_SECONDS: f64 = 300.0;
const DEFAULT_LINES: usize = 40;
const PROGRESS_LINES: usize = 5;
const PROGRESS_PACE: Duration = Duration::from_millis(250);

pub const GOES_ON: &str = "Cancelled. The job goes on in the background";

/// Wait until a job ends or prints a matching line. «Only for when you cannot go on without it:
/// results are sent to you anyway. |»Returns early if another of your jobs has news. The job goes
/// on whatever happens to the wait.
#[derive(Deserialize, JsonSchema)]
pub struct Wait {
    name: String,
    /// A regex, tried on each output line, old and new
    pattern: Option<String>,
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

    async fn call(self, call: &Invocation<'_>) -> Result<Reply> {
        let pattern = given(self.pattern).as_deref().map(Pattern::new).transpose()?;
        let timeout = duration::from_seconds(self.timeout.unwrap_or(DEFAULT_SECONDS))?;
        let deadline = Instant::now() + timeout;
        let job = match resolve::launched(call.caller, &self.name, Some(deadline)).await? {
            Found::Job(name) => call.caller.store.require(&name)?,
            Found::Coming(group) => {
                let mut reply = Reply::about(
                    &call.caller.store.require(&group)?,
                    format!("{group} has not started it yet."),
                );
                reply.details.result = Some(Reason::Timeout);
                return Ok(reply);
            }
        };
        let name = &job.name;
        let request = |pattern| Request {
            pattern,
            timeout: Some(deadline.duration_since(Instant::now())),
            interruptible: call.caller.parent.is_some(),
            ..Request::default()
        };
        let had_pattern = pattern.is_some();
        // The line that the job was told to report ends the wait as well, unless it has been.
        let announced = job.plan.kind.notify_on().filter(|_| {
            !self.until_exit
                && !call.caller.store.was_acked(&NoticeId::new(name, NoticeKind::Matched))
        });
        let pattern = pattern.or(announced.map(Pattern::new).transpose()?);
        let mut waited = with_progress(call, name, request(pattern), GOES_ON).await?;
        if self.until_exit && waited.result == Reason::Matched {
            let rest = with_progress(call, name, request(None), GOES_ON).await?;
            waited = ops::wait::Reply { line: waited.line, notices: waited.notices, ..rest };
        }
        let unmatched = had_pattern && waited.line.is_none() && waited.warning.is_none();
        let reply = describe(call, waited, lines(self.lines).map(Limit::lines));
        Ok(if unmatched { reply.and("No line matched the pattern.") } else { reply })
    }
}

pub async fn with_progress(
    call: &Invocation<'_>,
    name: &Name,
    request: Request,
    if_cancelled: &str,
) -> Result<ops::wait::Reply> {
    tokio::select! {
        biased;
        reply = ops::wait::run(call.caller, Request { jobs: vec![name.to_string()], ..request }) => reply,
        never = show_progress(call, name, if_cancelled) => match never {},
    }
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
pub fn describe(call: &Invocation<'_>, waited: ops::wait::Reply, limit: Option<Limit>) -> Reply {
    let record = &waited.jobs[0];
    let mut reply = match (limit, waited.result) {
        (_, Reason::Interrupted) => {
            Reply::about(record, defuse(&report::summary(record, sys::now())))
        }
        (Some(limit), _) => Reply::report(call.caller, record, limit),
        (None, _) => Reply::report_once(call.caller, record, Limit::lines(DEFAULT_LINES)),
    };
    if let Some(line) = &waited.line {
        reply.text = format!("{}\n{}", report::matched(record, line), reply.text);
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
    if record.is_live() { reply.and(call.what_follows(record)) } else { reply }
}
