//! The messages of pi's RPC mode, as far as a worker uses them. pi's `docs/rpc.md` has the rest.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::{DefaultOnError, serde_as};

use crate::sys::pi::session::PiUsage;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Command {
    ClearQueue,
    GetCommands,
    GetState,
    Prompt {
        id: String,
        message: String,
        streaming_behavior: &'static str,
    },
    ExtensionUiResponse {
        id: Value,
        #[serde(flatten)]
        answer: DialogAnswer,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DialogAnswer {
    Confirmed(bool),
    Cancelled(bool),
    Value(String),
}

/// Extensions shape some of these fields, so an odd value there must not cost the whole event.
#[serde_as]
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Incoming {
    Response(Response),
    TurnStart,
    MessageUpdate {
        assistant_message_event: Update,
    },
    MessageEnd {
        message: Message,
    },
    ToolExecutionStart {
        #[serde(default)]
        tool_call_id: String,
        tool_name: String,
        #[serde(default)]
        args: Value,
    },
    ToolExecutionUpdate {
        #[serde(default)]
        tool_call_id: String,
        #[serde(default)]
        #[serde_as(as = "DefaultOnError")]
        partial_result: Body,
    },
    ToolExecutionEnd {
        #[serde(default)]
        tool_call_id: String,
        tool_name: String,
        #[serde(default)]
        #[serde_as(as = "DefaultOnError")]
        is_error: bool,
        #[serde(default)]
        #[serde_as(as = "DefaultOnError")]
        result: Body,
    },
    AutoRetryStart {
        error_message: String,
    },
    CompactionStart,
    CompactionEnd {
        result: Option<Body>,
    },
    ExtensionError {
        error: String,
    },
    ExtensionUiRequest(UiRequest),
    AgentSettled,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Response {
    Prompt {
        id: String,
        success: bool,
        error: Option<String>,
        data: Option<Prompted>,
    },
    GetCommands {
        data: Option<Commands>,
    },
    GetState {
        data: Option<State>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Prompted {
    pub disposition: Option<String>,
}

#[derive(Deserialize)]
pub struct Commands {
    pub commands: Vec<SlashCommand>,
}

#[derive(Deserialize)]
pub struct SlashCommand {
    pub name: String,
    pub source: String,
}

#[derive(Deserialize)]
pub struct State {
    pub model: Option<Model>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub provider: String,
    pub id: String,
    pub context_window: Option<f64>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Update {
    TextDelta {
        delta: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Message {
    User(Body),
    Assistant {
        stop_reason: String,
        error_message: Option<String>,
        #[serde(flatten)]
        body: Body,
    },
    #[serde(other)]
    Other,
}

/// What a message and a result both have.
#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Body {
    #[serde_as(as = "DefaultOnError")]
    content: Option<Content>,
    #[serde_as(as = "DefaultOnError")]
    pub usage: PiUsage,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text {
        text: String,
    },
    #[serde(other)]
    Other,
}

impl Body {
    pub fn text(&self) -> String {
        let text = |part: &Part| match part {
            Part::Text { text } => Some(text.clone()),
            Part::Other => None,
        };
        match &self.content {
            Some(Content::Text(text)) => text.clone(),
            Some(Content::Parts(parts)) => {
                parts.iter().filter_map(text).collect::<Vec<_>>().join("\n")
            }
            None => String::new(),
        }
    }
}

#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UiRequest {
    pub id: Value,
    pub method: String,
    #[serde_as(as = "DefaultOnError")]
    pub title: String,
    #[serde_as(as = "DefaultOnError")]
    pub message: String,
    #[serde_as(as = "DefaultOnError")]
    pub placeholder: String,
}
