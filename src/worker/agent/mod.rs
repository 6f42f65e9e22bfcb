//! The agent worker. It runs the agent once, and again in the same conversation after each
//! passing fault.

mod acp;
mod answer;
mod attempt;
mod briefing;
mod budget;
mod codex;
mod dialect;
mod ending;
mod event;
mod foreign;
mod messages;
mod pi;
mod process;
mod transcript;
mod vigil;

use std::time::Duration;

use self::answer::Answer;
use self::budget::Budget;
use self::ending::{End, Ending};
use self::event::Protocol;
use self::foreign::Foreign;
use self::messages::Messages;
use self::transcript::Transcript;
use super::Run;
use crate::error::Result;
use crate::job::fault::{self, Fault};
use crate::job::{Condition, Outcome, Profile, Task, duration, task};

/// The pauses before each new look for a key. They do not count as resumes.
const KEY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];

/// What lasts from one attempt to the next.
struct Agent<'a> {
    run: &'a Run,
    profile: &'a Profile,
    messages: &'a Messages,
    transcript: Transcript<'a>,
    answer: Answer,
    budget: Budget,
    ending: Ending,
    last_message_id: u64,
}

pub async fn work(run: &Run, task: &Task) -> Result<Outcome> {
    let profile = &task.profile;
    let messages = &Messages::default();
    let agent = Agent {
        run,
        messages,
        profile,
        transcript: Transcript::open(run)?,
        answer: Answer::new(profile.output_schema.is_some()),
        budget: Budget::new(profile),
        ending: Ending::default(),
        last_message_id: 0,
    };
    let outcome = match profile.backend() {
        task::PI => agent.persevere(&pi::Pi::new(run, task)?).await,
        _ => Box::pin(agent.persevere(&Foreign { run, task })).await,
    }?;
    run.close_inbox();
    run.background_ended().await;
    Ok(outcome)
}

impl Agent<'_> {
    async fn persevere(mut self, protocol: &impl Protocol) -> Result<Outcome> {
        let (run, most) = (self.run, self.profile.max_resumes.unwrap_or(0));
        let (mut resumes, mut key_pauses) = (0, KEY_PAUSES.into_iter());
        loop {
            let (fault, why) = match attempt::run(&mut self, protocol, resumes).await? {
                End::Finished(outcome) => return Ok(outcome),
                End::Failed(fault, why) => (fault, why),
            };
            let pause = match fault {
                Fault::NoKey => key_pauses.next(),
                Fault::Passing if resumes < most => {
                    resumes += 1;
                    Some(fault::backoff(run.settings.retry_backoff, resumes - 1))
                }
                Fault::Passing | Fault::Lasting => None,
            };
            let Some(pause) = pause else { return Ok(Outcome::failed(why)) };
            run.inbox.hold();
            run.note(|progress| progress.condition = Some(Condition::Retrying));
            run.save();
            self.transcript.note(format!("resuming in {}: {why}", duration::show(pause)));
            tokio::join!(run.processes.stop(run.settings.kill_grace), tokio::time::sleep(pause));
        }
    }
}
