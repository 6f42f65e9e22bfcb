//! How a job ends once its agent has nothing more to do.

use serde_json::Value;

use super::event::{Message, Stop};
use crate::job::{Failure, Outcome, Progress};

const MISFIT: &str = "its answer does not fit the output schema";

pub enum End {
    Finished(Outcome),
    Failed(Failure),
    /// The agent is stopped where it is, and starts again in its conversation with this message.
    Interrupted(String),
}

#[derive(Default)]
pub struct Ending {
    last: Option<(Stop, bool)>,
    has_answer: bool,
    /// Whether a steer has been heard since the last answer.
    steered: bool,
    /// The newest answer that fits the schema. A reply to a late steer must not displace it.
    fitting: Option<(String, Value)>,
    /// What is wrong with the newest answer.
    complaint: Option<String>,
    /// Whether it has had its one chance to fix that.
    fixed: bool,
}

impl Ending {
    pub fn on_steer(&mut self) {
        self.steered = true;
    }

    /// `fit` is what the output schema makes of an answer.
    pub fn on_message(&mut self, message: &Message, fit: Option<Result<Value, String>>) {
        let text = message.text.trim();
        self.last = Some((message.stop.clone(), text.is_empty()));
        if message.is_answer() {
            self.has_answer = true;
            self.steered = false;
            self.complaint = None;
            match fit {
                Some(Ok(json)) => self.fitting = Some((text.to_owned(), json)),
                Some(Err(complaint)) => self.complaint = Some(complaint),
                None => {}
            }
        }
    }

    /// The end, or else a complaint that the agent may still fix.
    pub fn decide(&mut self, limit: Option<&str>, progress: &mut Progress) -> Result<End, String> {
        let outcome = match (self.last.take(), limit, self.complaint.clone()) {
            (Some((Stop::Error(why), _)), ..) => return Ok(End::Failed(why)),
            (_, Some(limit), Some(complaint)) if self.fitting.is_none() => Outcome::partial(
                format!("it was told to wrap up at {limit}, and {MISFIT}: {complaint}"),
            ),
            (_, Some(limit), _) => Outcome::partial(format!("it was told to wrap up at {limit}")),
            (Some((Stop::Cut(why), _)), ..) if self.has_answer => Outcome::partial(why),
            (Some((Stop::Cut(why), _)), ..) => Outcome::failed(why),
            _ if !self.has_answer => Outcome::failed("the agent ended with an empty answer"),
            (.., Some(complaint)) if !std::mem::replace(&mut self.fixed, true) => {
                return Err(complaint);
            }
            (.., Some(complaint)) if self.fitting.is_none() => {
                Outcome::partial(format!("{MISFIT}: {complaint}"))
            }
            // An empty message is a fair reply to a steer, but not to a result that the agent was
            // waiting for.
            (Some((_, true)), _, None) if !self.steered => {
                Outcome::partial("its last message was empty")
            }
            _ => Outcome::exited(0),
        };
        if let Some((text, json)) = self.fitting.take() {
            progress.result = Some(text);
            progress.result_json = Some(json);
        }
        Ok(End::Finished(outcome))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::job::Status;
    use crate::job::agent::schema::validate;

    /// Plays answers, with `»` for a steer, and returns the status and the JSON that is kept.
    fn play(schema: Option<Value>, answers: &[&str]) -> (Status, Option<Value>) {
        let mut ending = Ending::default();
        let mut progress = Progress::default();
        for &text in answers {
            let message = Message { text: text.into(), stop: Stop::End, usage: Default::default() };
            if text == "»" {
                ending.on_steer()
            } else {
                ending.on_message(&message, schema.as_ref().map(|schema| validate(schema, text)))
            }
        }
        match ending.decide(None, &mut progress).or_else(|_| ending.decide(None, &mut progress)) {
            Ok(End::Finished(outcome)) => (outcome.status, progress.result_json),
            _ => panic!("it goes on"),
        }
    }

    #[test]
    fn an_empty_last_message_is_done_only_as_the_reply_to_a_steer() {
        assert_eq!(play(None, &[""]).0, Status::Failed);
        assert_eq!(play(None, &["waiting for the tests", ""]).0, Status::Partial);
        assert_eq!(play(None, &["the answer", "»", ""]).0, Status::Done);
    }

    #[test]
    fn chat_after_a_late_steer_does_not_displace_an_answer_that_fits() {
        let schema = || Some(json!({"type": "integer"}));
        assert_eq!(play(schema(), &["42", "»", "Noted."]), (Status::Done, Some(json!(42))));
        assert_eq!(play(schema(), &["42", "»", "43"]), (Status::Done, Some(json!(43))));
        assert_eq!(play(schema(), &["Noted."]), (Status::Partial, None));
    }
}
