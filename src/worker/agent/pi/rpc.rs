//! pi's RPC mode. It never sends a command that would write the user's settings.

use std::io;

use serde_json::{Value, json};

use crate::sys::json_lines;
use crate::sys::pi::session::usage;
use crate::worker::agent::dialect::{Dialect, converse};
use crate::worker::agent::event::{Event, Link, Message, Order, Stop, gist_of_call, text, text_of};

/// These repeat what other events say, some of them the whole conversation.
const REPEATS: [&str; 4] = [
    r#"{"type":"agent_end""#,
    r#"{"type":"turn_end""#,
    r#"{"type":"message_start""#,
    r#"{"type":"queue_update""#,
];

// The companion talks to the wrapper through dialogs with these titles.
pub const PAUSE: &str = "pi-bg: proceed?";
pub const CALL: &str = "pi-bg: call";

const DIALOGS: [&str; 5] = ["select", "confirm", "input", "editor", "custom"];

pub async fn talk(link: Link) -> io::Result<()> {
    converse(
        link,
        Rpc { outbox: vec![json!({"type": "get_commands"})], ..Rpc::default() },
        &REPEATS,
    )
    .await
}

#[derive(Default)]
struct Rpc {
    outbox: Vec<Value>,
    /// Oldest first.
    unheard: Vec<Sent>,
    /// Whether the last turn failed, which leaves pi's queue of messages unread.
    failed: bool,
    /// The dialog of the present pause.
    pause: Value,
    /// What pi would run by itself, and not show to the model, at the start of a message.
    commands: Vec<String>,
}

struct Sent {
    id: u64,
    text: String,
    is_accepted: bool,
}

impl Dialect for Rpc {
    fn outgoing(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.outbox)
    }

    fn obey(&mut self, order: Order) {
        let command = match order {
            Order::Probe => json!({"type": "get_state"}),
            Order::Proceed => {
                json!({"type": "extension_ui_response", "id": self.pause, "confirmed": true})
            }
            Order::Reply { call, result } => {
                json!({"type": "extension_ui_response", "id": call, "value": json!(result).to_string()})
            }
            // Not the `steer` command, which strands a message that races the end of the run.
            Order::Say { id, mut text } => {
                if self.commands.iter().any(|command| text.split(' ').next() == Some(command)) {
                    text.insert(0, ' ');
                }
                let command = json!({"type": "prompt", "id": id.to_string(), "message": text, "streamingBehavior": "steer"});
                self.unheard.push(Sent { id, text, is_accepted: false });
                command
            }
        };
        self.outbox.push(command);
    }

    fn translate(&mut self, event: &Value) -> Vec<Event> {
        let note = |text: String| Event::Note { text };
        let name = || text(&event["toolName"]).to_owned();
        let one = match text(&event["type"]) {
            "response" if event["command"] == "prompt" => return self.response(event),
            "response" if event["command"] == "get_commands" => {
                let all = event["data"]["commands"].as_array().into_iter().flatten();
                let own = all.filter(|command| command["source"] == "extension");
                self.commands = own.map(|command| format!("/{}", text(&command["name"]))).collect();
                return Vec::new();
            }
            "response" if event["command"] == "get_state" => {
                let model = &event["data"]["model"];
                let id =
                    model["id"].as_str().map(|id| format!("{}/{id}", text(&model["provider"])));
                Event::Alive { model: id, context_window: model["contextWindow"].as_u64() }
            }
            "turn_start" => Event::Asking,
            "message_update" => {
                let update = &event["assistantMessageEvent"];
                let is_text = update["type"] == "text_delta";
                Event::Delta {
                    text: if is_text { text(&update["delta"]).into() } else { String::new() },
                }
            }
            "message_end" if event["message"]["role"] == "user" => {
                // An extension or a template may have changed the words. The order then decides.
                let said = text_of(&event["message"]["content"]);
                let by_words = self.unheard.iter().position(|sent| said.contains(sent.text.trim()));
                let by_order = || self.unheard.iter().position(|sent| sent.is_accepted);
                let Some(at) = by_words.or_else(by_order) else { return Vec::new() };
                Event::Heard { id: self.unheard.remove(at).id }
            }
            "message_end" if event["message"]["role"] == "assistant" => {
                let message = message(&event["message"]);
                self.failed = matches!(message.stop, Stop::Error(_));
                Event::Message(message)
            }
            "tool_execution_start" => {
                Event::ToolStart { name: name(), summary: gist_of_call(&event["args"]) }
            }
            "tool_execution_update" => Event::Delta { text: String::new() },
            "tool_execution_end" => Event::tool_end(
                name(),
                event["isError"] == true,
                &text_of(&event["result"]["content"]),
            ),
            "auto_retry_start" => Event::Retrying { error: text(&event["errorMessage"]).into() },
            "compaction_start" => {
                return vec![note("compacting the context".into()), Event::Asking];
            }
            "compaction_end" => Event::Spent { usage: usage(&event["result"]["usage"]) },
            "extension_error" => note(format!("an extension failed: {}", text(&event["error"]))),
            "extension_ui_request" if event["title"] == PAUSE => {
                self.pause = event["id"].clone();
                Event::Pause
            }
            "extension_ui_request" if event["title"] == CALL => {
                let mut call =
                    json_lines::parse(text(&event["placeholder"]).as_bytes()).unwrap_or_default();
                Event::Call {
                    call: event["id"].clone(),
                    name: text(&call["name"]).into(),
                    args: call["args"].take(),
                }
            }
            // Unanswered, it would block pi for ever.
            "extension_ui_request" if DIALOGS.contains(&text(&event["method"])) => {
                self.outbox.push(
                    json!({"type": "extension_ui_response", "id": event["id"], "cancelled": true}),
                );
                note(format!("cancelled a dialog: {}", text(&event["title"])))
            }
            "extension_ui_request" if event["method"] == "notify" => {
                note(text(&event["message"]).into())
            }
            "agent_settled" => {
                let failed = self.failed;
                let heard = self.unheard.extract_if(.., |sent| sent.is_accepted && !failed);
                return heard
                    .map(|sent| Event::Heard { id: sent.id })
                    .chain([Event::Settled])
                    .collect();
            }
            _ => return Vec::new(),
        };
        vec![one]
    }
}

impl Rpc {
    fn response(&mut self, response: &Value) -> Vec<Event> {
        let Ok(id) = text(&response["id"]).parse() else { return Vec::new() };
        let error = match response["data"]["disposition"].as_str() {
            _ if response["success"] != true => text(&response["error"]),
            Some("handled") => "an extension took the message for itself, and no model saw it",
            _ => {
                let sent = self.unheard.iter_mut().filter(|sent| sent.id == id);
                sent.for_each(|sent| sent.is_accepted = true);
                return vec![Event::Accepted { id }];
            }
        };
        self.unheard.retain(|sent| sent.id != id);
        vec![Event::Rejected { id, error: error.into() }]
    }
}

fn message(message: &Value) -> Message {
    let error = |otherwise: &str| message["errorMessage"].as_str().unwrap_or(otherwise).to_owned();
    let stop = match text(&message["stopReason"]) {
        "stop" => Stop::End,
        "toolUse" => Stop::Tools,
        "length" => Stop::Cut("the answer was cut at the model's output limit".into()),
        other => Stop::Error(error(&format!("the model's turn ended as {other:?}"))),
    };
    Message { text: text_of(&message["content"]), stop, usage: usage(&message["usage"]) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// pi's own events, with any of their fields missing or of the wrong kind.
    fn event() -> impl Strategy<Value = Value> {
        let word = |words: &'static str| prop::sample::select(words.split(' ').collect::<Vec<_>>());
        let kind = word(
            "response message_end message_update tool_execution_end agent_settled extension_ui_request",
        );
        let odd = prop_oneof![
            Just(Value::Null),
            any::<i64>().prop_map(Value::from),
            ".{0,4}".prop_map(Value::from)
        ];
        (kind, word("user assistant"), word("stop error toolUse"), 0..4_u64, any::<bool>(), odd).prop_map(
            |(kind, role, stop, id, success, odd)| {
                let message = json!({"role": role, "stopReason": stop, "content": odd, "usage": {"input": odd}});
                json!({"type": kind, "command": "prompt", "id": id.to_string(), "success": success, "data": odd,
                       "message": message, "result": odd, "method": odd, "assistantMessageEvent": odd})
            },
        )
    }

    proptest! {
        #[test]
        fn in_any_stream_a_message_is_heard_at_most_once(events in prop::collection::vec(event(), 0..40)) {
            let mut rpc = Rpc::default();
            (0..3).for_each(|id| rpc.obey(Order::Say { id, text: format!("steer {id}") }));
            let translated: Vec<_> = events.iter().flat_map(|event| rpc.translate(event)).collect();
            for id in 0..4 {
                let heard = translated.iter().filter(|event| **event == Event::Heard { id }).count();
                prop_assert!(heard <= usize::from(id < 3));
            }
        }
    }
}
