//! What a key can do to a job, and the words before, during and after it.

use crate::control::Caller;
use crate::error::{Context, Result};
use crate::job::{Name, report};
use crate::ops::restart::Restarted;
use crate::ops::{self, worktree};
use crate::sys;
use crate::text::{Excerpt, Limit, clean};

const MAX_DIFF: Limit = Limit { lines: 20_000, bytes: 2 << 20 };

/// As much as the main thread has, where the commands run the same operations.
const STACK_BYTES: usize = 8 << 20;

#[derive(Clone, PartialEq)]
pub struct Action {
    pub job: Name,
    pub verb: Verb,
}

#[derive(Clone, PartialEq)]
pub enum Verb {
    Steer { text: String, now: bool },
    Dismiss,
    Stop,
    Restart { new_env: bool },
    Diff { since_steer: bool },
    Apply,
    Merge,
    Discard,
}

pub enum Done {
    Said(String),
    Started(Name, String),
    Diff(String),
}

impl Action {
    pub fn under_way(&self) -> String {
        let doing = match self.verb {
            Verb::Steer { .. } => "Steering",
            Verb::Dismiss => "Dismissing",
            Verb::Stop => "Stopping",
            Verb::Restart { .. } => "Restarting",
            Verb::Diff { .. } => "Reading the diff of",
            Verb::Merge => "Merging",
            Verb::Apply => "Applying",
            Verb::Discard => "Discarding",
        };
        format!("{doing} {}…", self.job.slug())
    }

    /// Takes a thread and a runtime of its own, because calls to git block.
    pub fn run(&self, caller: &Caller) -> Result<Done> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            let thread = thread.spawn_scoped(scope, || self.run_here(caller)).cannot("start")?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn run_here(&self, caller: &Caller) -> Result<Done> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.cannot("start")?;
        let done = tokio::task::LocalSet::new().block_on(&runtime, Box::pin(self.call(caller)));
        runtime.shutdown_background();
        done
    }

    async fn call(&self, caller: &Caller) -> Result<Done> {
        let job = self.job.as_str();
        let request = |action| worktree::Request::new(vec![job.into()], action);
        let words = match &self.verb {
            Verb::Steer { text, now } => {
                let reply = ops::steer::run(caller, job, text.clone(), *now).await?;
                let words = reply.words("A steer with S");
                if reply.record.name != self.job {
                    return Ok(Done::Started(reply.record.name, clean(&words)));
                }
                words
            }
            Verb::Dismiss => {
                let dismissed = ops::dismiss::run(caller, &[job.to_owned()]).await?;
                dismissed.iter().map(ops::dismiss::words).collect()
            }
            Verb::Stop => {
                let stopped = ops::kill::run(caller, &[job.to_owned()]).await?.jobs;
                stopped.iter().try_for_each(ops::kill::check_stopped)?;
                stopped.iter().map(|record| report::headline(record, sys::now())).collect()
            }
            &Verb::Restart { new_env } => {
                let changes = ops::restart::Changes { new_env, ..Default::default() };
                let launched = match ops::restart::one(caller, job, &changes).await? {
                    Restarted::As(launched) => launched,
                    Restarted::AllDone(group) => {
                        return Ok(Done::Said(Restarted::all_done(&group)));
                    }
                };
                let mut words = format!("Started {}.", launched.record.name);
                words.extend(launched.warnings.iter().map(|text| format!("\nWarning: {text}")));
                return Ok(Done::Started(launched.record.name, clean(&words)));
            }
            &Verb::Diff { since_steer } => {
                let diff = worktree::Request { since_steer, ..request(worktree::Action::Diff) };
                return self.on_worktree(caller, diff).await;
            }
            Verb::Merge => return self.on_worktree(caller, request(worktree::Action::Merge)).await,
            Verb::Apply => return self.on_worktree(caller, request(worktree::Action::Apply)).await,
            Verb::Discard => {
                return self.on_worktree(caller, request(worktree::Action::Discard)).await;
            }
        };
        Ok(Done::Said(clean(&words)))
    }

    /// For a group, the words and the patch are those of all its members.
    async fn on_worktree(&self, caller: &Caller, request: worktree::Request) -> Result<Done> {
        let mut lines = Vec::new();
        let mut patch = Vec::new();
        let keep = |reply: Result<worktree::Reply>| {
            let reply = reply?;
            lines.push(reply.report.text);
            patch.extend(reply.patch);
            Ok(())
        };
        Ok(match worktree::run(caller, request, keep).await? {
            Some(landing) => {
                let words =
                    format!("Started {}, which runs the checks first.", landing.record.name);
                Done::Started(landing.record.name, words)
            }
            None if patch.is_empty() => Done::Said(clean(&lines.join("\n"))),
            None => Done::Diff(self.readable(&patch)),
        })
    }

    fn readable(&self, patch: &[u8]) -> String {
        let start = &patch[..patch.len().min(MAX_DIFF.bytes)];
        match Excerpt::head(&String::from_utf8_lossy(start), MAX_DIFF) {
            Excerpt { text, cut: false } if start.len() == patch.len() => text,
            Excerpt { text, .. } => {
                format!("{text}\n[pi-bg] `pi-bg worktree diff {}` has the rest", self.job)
            }
        }
    }
}
