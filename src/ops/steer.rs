//! `steer`: send a message to an agent or a loop, which continues it if it has ended, or type a line
//! into an interactive job's terminal.

use std::time::Duration;

use crate::control::doorbell::{self, Answer};
use crate::control::interrupted::newest_run;
use crate::control::launch::launch;
use crate::control::plan::{request, task};
use crate::control::resolve::resolve;
use crate::control::{Caller, wait};
use crate::error::{Error, OrLog, Result};
use crate::job::{Condition, Kind, Record, Role, Status, Steering, Worktree, report};
use crate::store::Store;
use crate::sys::{self, blocking};
use crate::worktree;

const MAX_BYTES: usize = 1 << 20;

/// How long a job that takes no more steers gets to end, so that the steer can continue it.
const END_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Reply {
    /// The job that has the steer.
    pub record: Record,
    pub fate: SteerOutcome,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SteerOutcome {
    Delivered,
    /// The agent has it, and reads it when its tool call has ended.
    Queued,
    /// It waits in the inbox, for an agent that is queued, paused or between attempts.
    Held,
    /// The job had ended, and a new one goes on from it.
    Continued,
}

impl Reply {
    /// `now` is how the caller would ask for an interruption.
    pub fn words(&self, now: &str) -> String {
        let name = &self.record.name;
        let state = self.record.state();
        let mut words = match self.fate {
            SteerOutcome::Delivered => format!("Delivered to {name}."),
            SteerOutcome::Queued => format!(
                "The message is queued until this call of {name} ends: {}\n{now} interrupts the call.",
                report::tool_call(&self.record, sys::now()).unwrap_or_default()
            ),
            SteerOutcome::Held => {
                format!("Not delivered yet: {name} is {state}, and gets it when it runs.")
            }
            SteerOutcome::Continued => format!("{name} goes on where it had ended."),
        };
        words.extend(self.warnings.iter().map(|text| format!("\nWarning: {text}")));
        words
    }
}

/// With `now`, the agent's tool call or model request is interrupted for it.
pub async fn run(caller: &Caller, job: &str, text: String, now: bool) -> Result<Reply> {
    let record = addressee(&caller.store, resolve(caller, job).await?);
    check(&record, &text)?;
    if now && record.plan.kind.steering() == Steering::Typed {
        return Err(Error::refused(format!("{} has no agent to interrupt", record.name))
            .hint("a line is typed at once anyway, so send it as a plain steer"));
    }
    let before = work_so_far(&record).await;
    let reply = match record.is_live() {
        true => send(caller, record, text, now).await?,
        false => go_on(caller, record, text).await?,
    };
    if let Some((tree, work)) = before {
        blocking::run(move || worktree::note_steer(&tree, &work)).await.or_log("note a steer");
    }
    Ok(reply)
}

/// The job that receives steers for an ended job: its newest run, an iteration's loop, or a race's
/// winner.
pub fn addressee(store: &Store, mut job: Record) -> Record {
    if job.is_live() || job.plan.kind.steering() != Steering::Message {
        return job;
    }
    let whole = job.part_of().and_then(|name| store.read(name).ok()?);
    if let Some(whole) = whole.filter(|whole| matches!(whole.plan.kind, Kind::Loop(_))) {
        job = whole;
    }
    let job = newest_run(store, &job.name).unwrap_or(job);
    if job.is_live() {
        return job;
    }
    let winner = job.progress.winner.as_ref();
    winner.and_then(|winner| newest_run(store, winner)).unwrap_or(job)
}

/// The job's worktree, and the git tree of what is in it now.
async fn work_so_far(job: &Record) -> Option<(Worktree, String)> {
    let tree = job.workspace.worktree.clone().filter(worktree::exists)?;
    if job.plan.kind.steering() != Steering::Message || tree.awaits_setup {
        return None;
    }
    let look = move || worktree::work(&tree).map(|work| (tree, work.tree));
    blocking::run(look).await.or_log("look at the work before a steer")
}

async fn send(caller: &Caller, job: Record, text: String, now: bool) -> Result<Reply> {
    let store = &caller.store;
    let answer = doorbell::steer(store, &job.name, text.clone(), now).await;
    let record = store.require(&job.name)?;
    let fate = match answer {
        Some(Answer::Held) => SteerOutcome::Held,
        Some(Answer::Steered(Ok(()))) => match job.progress.condition {
            Some(Condition::Paused) => SteerOutcome::Held,
            Some(Condition::Asking) => SteerOutcome::Delivered,
            _ if record.progress.tool_call.is_some() && !now => SteerOutcome::Queued,
            _ => SteerOutcome::Delivered,
        },
        Some(Answer::Steered(Err(error))) if !doorbell::is_too_late(&error) => return Err(error),
        _ => {
            let ended = tokio::time::timeout(END_TIMEOUT, wait::ended(store, &job.name)).await;
            return match ended {
                // Don't continue a job that someone has just killed.
                Ok(Ok(job)) if job.can_continue() && job.status != Status::Killed => {
                    go_on(caller, job, text).await
                }
                _ => Err(doorbell::too_late().hint(way_on(&job))),
            };
        }
    };
    Ok(Reply { record, fate, warnings: Vec::new() })
}

async fn go_on(caller: &Caller, old: Record, text: String) -> Result<Reply> {
    let old = wait::settled(&caller.store, &old.name).await?;
    let parent = caller.parent.clone().or(old.parent.clone());
    let caller = &Caller { parent, ..caller.clone() };
    let resume = Some(old.name.to_string());
    let launched = if old.plan.kind.agent().is_some() {
        let request = task::Request { prompt: text, resume, ..Default::default() };
        Box::pin(launch(caller, Box::pin(task::plan(caller, request)).await?)).await?
    } else {
        let request = request::Loop { task: Some(text), resume, ..Default::default() };
        Box::pin(super::check_loop::run(caller, request)).await?
    };
    Ok(Reply {
        record: launched.record,
        fate: SteerOutcome::Continued,
        warnings: launched.warnings,
    })
}

fn way_on(job: &Record) -> String {
    match &job.plan.kind {
        _ if job.plan.role == Role::SideQuestion => "ask again with /btw".into(),
        Kind::Agent(_) | Kind::Loop(_) if job.is_live() => {
            "once it has ended, another steer continues it".into()
        }
        Kind::Group(_) if !job.plan.kind.tasks().is_empty() => {
            let example = job
                .plan
                .slug_of_part(job.plan.kind.named_members().first().map_or("1", |it| &it.name));
            format!(
                "steer one of its members, such as {example}; `pi-bg items {}` lists them",
                job.name
            )
        }
        _ => format!("`pi-bg restart {}` runs it again", job.name),
    }
}

/// Whether the job takes steers now.
pub fn check_open(record: &Record) -> Result<()> {
    check(record, "any text")
}

fn check(record: &Record, text: &str) -> Result<()> {
    let name = &record.name;
    let refuse = |message: String, hint: &str| Err(Error::refused(message).hint(hint));
    let has_control = || text.lines().flat_map(str::chars).any(|c| c.is_control() && c != '\t');
    match record.plan.kind.steering() {
        _ if !record.is_live() && !record.can_continue() => {
            refuse(format!("{name} has ended ({})", record.status), &way_on(record))
        }
        _ if text.len() > MAX_BYTES => {
            refuse("the text is over the limit of 1 MiB".into(), "put it in a file")
        }
        Steering::Refused => {
            refuse(format!("{name} takes no input"), "only a job started as interactive does")
        }
        Steering::Message if text.trim().is_empty() => {
            refuse("the message is empty".into(), "say what to change")
        }
        Steering::Typed if record.status == Status::Queued => refuse(
            format!("{name} has not started yet"),
            "wait for its prompt with a pattern first",
        ),
        Steering::Typed if has_control() => {
            let hint = format!("only text is typed; to press keys, use `pi-bg attach {name}`");
            refuse("the text has a control character".into(), &hint)
        }
        Steering::Message | Steering::Typed => Ok(()),
    }
}
