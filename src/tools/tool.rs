//! What every tool is made of.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::reply::Reply;
use crate::control::Caller;
use crate::control::launch::Launched;
use crate::error::Result;
use crate::job::Record;
use crate::text::duration;

/// A tool is its arguments. The comment on the type is the tool's description.
pub trait Tool: JsonSchema + DeserializeOwned {
    const NAME: &str;
    /// The arguments that every request carries, as `Schema::advertised` takes them.
    const COMMON: &[&str];

    async fn call(self, call: &Invocation<'_>) -> Result<Reply>;
}

pub struct Invocation<'a> {
    pub caller: &'a Caller,
    /// Whether the host passes on notices by itself.
    pub is_pushed: bool,
    /// Whether the host gives up on a slow call, so that a cancelled one need not mean the job.
    pub is_impatient: bool,
    /// Turns true when the person wants a call that is waiting to return.
    pub freed: watch::Sender<bool>,
    /// Shows the person what a slow call is doing.
    pub progress: &'a dyn Fn(Reply),
}

impl Invocation<'_> {
    /// The reply for a job that has just been launched.
    pub(super) fn started(&self, Launched { record, warnings, .. }: &Launched) -> Reply {
        let verb = if record.running_at.is_some() { "Started" } else { "Queued" };
        let mut text = format!("{verb} {}", record.name);
        text.extend(
            record.workspace.worktree.iter().map(|tree| format!(" in {}", tree.path.display())),
        );
        let members = record.plan.kind.named_members().iter();
        let slugs: Vec<_> = members.map(|member| record.plan.slug_of_part(&member.name)).collect();
        text.extend(
            (!slugs.is_empty()).then(|| format!(". Its members run as: {}", slugs.join(", "))),
        );
        let stops = record.plan.kind.stops().map(|stops| stops + " ").unwrap_or_default();
        Reply::about(record, format!("{text}. {stops}{}", self.what_follows(record)))
            .warned(warnings)
    }

    pub(super) fn what_follows(&self, record: &Record) -> &'static str {
        if !self.is_pushed || record.quiet || record.parent.is_none() {
            "It goes on in the background. No notice will come: call bg_wait for its result."
        } else {
            "It goes on in the background, and its result will be sent to you."
        }
    }
}

/// A zero is how many models leave an option out.
pub fn lines(value: Option<usize>) -> Option<usize> {
    value.filter(|&lines| lines > 0)
}

pub fn seconds(value: Option<f64>) -> Result<Option<Duration>> {
    value.filter(|&seconds| seconds != 0.0).map(duration::from_seconds).transpose()
}
