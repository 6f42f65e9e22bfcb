//! Passes an agent's request for permission to its parent, when one of the person's rules requires
//! approval.

use serde_json::{Value, json};

use super::event::Event;
use super::messages::ASK_PERMISSION;

/// `yes` and `no` are the two responses that the agent can get. `settle` picks one.
pub fn ask(deed: &str, rule: &str, yes: Value, no: Value) -> Event {
    let question = format!(
        "May I do this? I ask because of {rule}, so say yes only if the user would. Any other answer declines it.\n{deed}"
    );
    Event::Call {
        call: json!({"yes": yes, "no": no}),
        name: ASK_PERMISSION.into(),
        args: json!({"question": question}),
    }
}

/// The response for the agent, and a note of it.
pub fn settle(mut call: Value, answer: Result<String, String>) -> (Value, Event) {
    match answer {
        Ok(_) => (call["yes"].take(), Event::Note { text: "allowed by its parent".into() }),
        Err(why) => (call["no"].take(), Event::Note { text: format!("declined: {why}") }),
    }
}
