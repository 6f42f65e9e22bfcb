//! pi's RPC mode. It never sends a command that would write the user's settings.

use std::io;

use serde_json::{Value, json};

use super::wire::{self, Command, DialogAnswer, Incoming, Response, UiRequest, Update};
use crate::job::Failure;
use crate::sys::json_lines;
use crate::worker::agent::dialect::{Dialect, converse};
use crate::worker::agent::event::{
    AgentOrder, AgentPipes, Event, Message, Stop, gist_of_call, text,
};
use crate::worker::agent::faults;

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

pub async fn talk(link: AgentPipes) -> io::Result<()> {
    converse(link, Rpc { outbox: vec![Command::GetCommands], ..Rpc::default() }, &REPEATS).await
}

#[derive(Default)]
struct Rpc {
    outbox: Vec<Command>,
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
    type Incoming = Incoming;
    type Outgoing = Command;

    fn outgoing(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.outbox)
    }

    fn obey(&mut self, order: AgentOrder) {
        match order {
            AgentOrder::Probe => self.outbox.push(Command::GetState),
            AgentOrder::Interrupt => {}
            AgentOrder::Withdraw => self.outbox.push(Command::ClearQueue),
            AgentOrder::Proceed => self.answer(self.pause.clone(), DialogAnswer::Confirmed(true)),
            AgentOrder::Reply { call, result } => {
                self.answer(call, DialogAnswer::Value(json!(result).to_string()))
            }
            // Not the `steer` command, which strands a message that races the end of the run.
            AgentOrder::Say { id, mut text } => {
                if self.commands.iter().any(|command| text.split(' ').next() == Some(command)) {
                    text.insert(0, ' ');
                }
                self.outbox.push(Command::Prompt {
                    id: id.to_string(),
                    message: text.clone(),
                    streaming_behavior: "steer",
                });
                self.unheard.push(Sent { id, text, is_accepted: false });
            }
        }
    }

    fn translate(&mut self, incoming: Incoming) -> Vec<Event> {
        let note = |text: String| Event::Note { text };
        let one = match incoming {
            Incoming::Response(response) => return Vec::from_iter(self.response(response)),
            Incoming::MessageEnd { message } => return Vec::from_iter(self.message(message)),
            Incoming::ExtensionUiRequest(request) => return Vec::from_iter(self.dialog(request)),
            Incoming::TurnStart => Event::Asking,
            Incoming::MessageUpdate { assistant_message_event: Update::TextDelta { delta } } => {
                Event::Delta { text: delta }
            }
            Incoming::MessageUpdate { .. } => Event::Delta { text: String::new() },
            Incoming::ToolExecutionStart { tool_call_id, tool_name, args } => {
                Event::tool_start(&tool_call_id, tool_name, gist_of_call(&args), &args)
            }
            Incoming::ToolExecutionUpdate { tool_call_id, partial_result } => {
                Event::tool_output(&tool_call_id, &partial_result.text())
            }
            Incoming::ToolExecutionEnd { tool_call_id, tool_name, is_error, result } => {
                Event::tool_end(&tool_call_id, tool_name, is_error, &result.text())
            }
            Incoming::AutoRetryStart { error_message } => {
                Event::Retrying { error: faults::reported(error_message) }
            }
            Incoming::CompactionStart => {
                return vec![note("compacting the context".into()), Event::Asking];
            }
            Incoming::CompactionEnd { result } => {
                Event::Spent { usage: result.unwrap_or_default().usage.into() }
            }
            Incoming::ExtensionError { error } => note(format!("an extension failed: {error}")),
            Incoming::AgentSettled => {
                let failed = self.failed;
                let heard = self.unheard.extract_if(.., |sent| sent.is_accepted && !failed);
                return heard
                    .map(|sent| Event::Heard { id: sent.id })
                    .chain([Event::Settled])
                    .collect();
            }
            Incoming::Other => return Vec::new(),
        };
        vec![one]
    }
}

impl Rpc {
    fn answer(&mut self, id: Value, answer: DialogAnswer) {
        self.outbox.push(Command::ExtensionUiResponse { id, answer });
    }

    fn response(&mut self, response: Response) -> Option<Event> {
        match response {
            Response::Prompt { id, success, error, data } => {
                let id = id.parse().ok()?;
                let error = match data.and_then(|data| data.disposition).as_deref() {
                    _ if !success => faults::reported(error.unwrap_or_default()),
                    Some("handled") => Failure::permanent(
                        "an extension took the message for itself, and no model saw it",
                    ),
                    _ => {
                        self.unheard
                            .iter_mut()
                            .filter(|sent| sent.id == id)
                            .for_each(|sent| sent.is_accepted = true);
                        return Some(Event::Accepted { id });
                    }
                };
                self.unheard.retain(|sent| sent.id != id);
                Some(Event::Rejected { id, error })
            }
            Response::GetCommands { data } => {
                let own =
                    data?.commands.into_iter().filter(|command| command.source == "extension");
                self.commands = own.map(|command| format!("/{}", command.name)).collect();
                None
            }
            Response::GetState { data } => {
                let model = data.and_then(|state| state.model);
                Some(Event::Alive {
                    context_window: model
                        .as_ref()
                        .and_then(|model| Some(model.context_window? as u64)),
                    model: model.map(|model| format!("{}/{}", model.provider, model.id)),
                })
            }
            Response::Other => None,
        }
    }

    fn message(&mut self, message: wire::Message) -> Option<Event> {
        match message {
            wire::Message::User(body) => {
                // An extension or a template may have changed the text. In that case, match by
                // order.
                let said = body.text();
                let by_words = self.unheard.iter().position(|sent| said.contains(sent.text.trim()));
                let at =
                    by_words.or_else(|| self.unheard.iter().position(|sent| sent.is_accepted))?;
                Some(Event::Heard { id: self.unheard.remove(at).id })
            }
            wire::Message::Assistant { stop_reason, error_message, body } => {
                let stop = match (stop_reason.as_str(), error_message) {
                    ("stop", _) => Stop::End,
                    ("toolUse", _) => Stop::Tools,
                    ("length", _) => {
                        Stop::Cut("the answer was cut at the model's output limit".into())
                    }
                    (_, Some(error)) => Stop::Error(faults::reported(error)),
                    (other, None) => Stop::Error(Failure::transient(format!(
                        "the model's turn ended as {other:?}"
                    ))),
                };
                self.failed = matches!(stop, Stop::Error(_));
                Some(Event::Message(Message { text: body.text(), stop, usage: body.usage.into() }))
            }
            wire::Message::Other => None,
        }
    }

    fn dialog(&mut self, request: UiRequest) -> Option<Event> {
        let UiRequest { id, method, title, message, placeholder } = request;
        if title == PAUSE {
            self.pause = id;
            Some(Event::Pause)
        } else if title == CALL {
            let mut call = json_lines::parse(placeholder.as_bytes()).unwrap_or_default();
            Some(Event::Call {
                call: id,
                name: text(&call["name"]).into(),
                args: call["args"].take(),
            })
        } else if DIALOGS.contains(&method.as_str()) {
            // Cancel the dialog, which would block pi forever if it got no answer.
            self.answer(id, DialogAnswer::Cancelled(true));
            Some(Event::Note { text: format!("cancelled a dialog: {title}") })
        } else {
            (method == "notify").then_some(Event::Note { text: message })
        }
    }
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
            (0..3).for_each(|id| rpc.obey(AgentOrder::Say { id, text: format!("steer {id}") }));
            let translated: Vec<_> = events.iter().filter_map(|event| serde_json::from_value(event.clone()).ok()).flat_map(|event| rpc.translate(event)).collect();
            for id in 0..4 {
                let heard = translated.iter().filter(|event| **event == Event::Heard { id }).count();
                prop_assert!(heard <= usize::from(id < 3));
            }
        }
    }
}
