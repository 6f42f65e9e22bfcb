//! `steer`: send a message to an agent, or type a line into an interactive job's terminal.

use crate::control::Caller;
use crate::control::doorbell::{self, Answer};
use crate::control::resolve::resolve;
use crate::error::{Error, Result};
use crate::job::{Record, Status, Steering};

const MAX_BYTES: usize = 1 << 20;

pub struct Reply {
    pub record: Record,
    /// Whether it waits in the inbox, for an agent that is queued or between attempts.
    pub held: bool,
}

impl Reply {
    pub fn words(&self) -> String {
        let name = &self.record.name;
        match self.held {
            true => format!(
                "Not delivered yet: {name} is {}, and gets it when it runs.",
                self.record.state()
            ),
            false => format!("Delivered to {name}."),
        }
    }
}

pub async fn run(caller: &Caller, job: &str, text: String) -> Result<Reply> {
    let record = resolve(caller, job).await?;
    check(&record, &text)?;
    match doorbell::steer(&caller.store, &record.name, text, false).await {
        Some(Answer::Steered(Ok(()))) => Ok(Reply { record, held: false }),
        Some(Answer::Held) => Ok(Reply { record, held: true }),
        Some(Answer::Steered(Err(error))) if error.hint.is_some() => Err(error),
        Some(Answer::Steered(Err(error))) => Err(error.hint(way_on(&record))),
        _ => Err(Error::failed("not delivered: the job ended first").hint(way_on(&record))),
    }
}

fn way_on(record: &Record) -> String {
    match record.plan.kind.agent() {
        Some(_) => format!("`bg_task --resume {} 'TEXT'` continues an ended agent", record.name),
        None => format!("`pi-bg restart {}` runs it again", record.name),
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
        _ if !record.is_live() => {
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
