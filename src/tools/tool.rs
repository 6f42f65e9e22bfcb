//! What every tool is made of.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::reply::Reply;
use crate::control::launch::Launched;
use crate::control::short_names::ShortNames;
use crate::control::{Caller, syntax};
use crate::error::{Error, Result};
use crate::job::{Name, Record};
use crate::sys::pi::parent::Parent;
use crate::text::duration;

/// A tool is its arguments. The comment on the type is the tool's description.
pub trait Tool: JsonSchema + DeserializeOwned {
    const NAME: &str;
    /// The arguments that every request carries, as `Schema::advertised` takes them.
    const COMMON: &[&str];
    /// Whether it changes nothing, so that a host need not ask the person first.
    const ONLY_READS: bool = false;

    async fn call(self, call: &Invocation<'_>) -> Result<Reply>;
}

pub struct Invocation<'a> {
    pub caller: &'a Caller,
    /// Whether the host passes on notices by itself.
    pub is_pushed: bool,
    /// Whether the host gives up on slow calls, so that cancelling a call need not mean cancelling
    /// its job.
    pub is_impatient: bool,
    /// Whether the person makes the call, from the panel or by a command, and reads the reply.
    pub is_persons: bool,
    /// Turns true when the person wants a call that is waiting to return.
    pub freed: watch::Sender<bool>,
    /// Shows the person what a slow call is doing.
    pub progress: &'a dyn Fn(Reply),
}

impl Invocation<'_> {
    /// A message may quote a command or a program's output, so only the hint is reworded.
    pub(super) fn refusal(&self, mut error: Error) -> Reply {
        if self.is_persons {
            let reply = Reply::from(error);
            return Reply { text: ShortNames::new(self.caller).in_text(&reply.text), ..reply };
        }
        error.hint = error.hint.as_deref().map(syntax::for_model);
        error.into()
    }

    /// pi-bg's own words about a job, in the caller's syntax.
    pub(super) fn words_about(&self, job: &Name, text: &str) -> String {
        if self.is_persons {
            ShortNames::new(self.caller).in_text(text)
        } else {
            syntax::calls_about(job, text)
        }
    }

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
        let follows = match record.plan.kind.notify_on() {
            Some(_) if self.is_told_of(record) => {
                "You will be told when a line matches, and when it ends.".into()
            }
            _ => self.what_follows(record),
        };
        Reply::about(record, format!("{text}. {stops}{follows}")).warned(warnings)
    }

    fn is_told_of(&self, record: &Record) -> bool {
        self.is_pushed && !record.quiet && record.parent.is_some()
    }

    pub(super) fn what_follows(&self, record: &Record) -> String {
        if !self.is_told_of(record) {
            let wait = Parent::from_env().wait_tool();
            format!(
                "It goes on in the background. No notice will come: call {wait} for its result."
            )
        } else {
            "It goes on in the background, and its result will be sent to you.".into()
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
