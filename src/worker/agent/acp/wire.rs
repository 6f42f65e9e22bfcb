//! The messages of the Agent Client Protocol, as far as a worker uses them.
//!
//! These types are more lenient than those of `agent-client-protocol-schema` (1.20), on purpose.
//! That crate drops a whole message for one value that it does not expect, and each vendor updates
//! its agent on its own schedule:
//!
//! - Its `PermissionOptionKind` is closed, and an option must have a `name`. A request for
//!   permission must be judged even if it offers one option that we do not know.
//! - Its `StopReason` is closed, and its `ToolKind` turns an unknown kind into `Other`. We report
//!   the vendor's own word for both. A turn with an unknown reason must also keep its usage.
//! - Its `ToolCall` must have a `title`. A call without one must still be checked against the
//!   agent's capability.
//! - A turn's token usage is behind an unstable feature, and claude's hook messages are no part of
//!   the protocol.

use serde::Deserialize;
use serde_json::Value;

pub const AUTH_REQUIRED: i64 = -32000;
pub const NO_SUCH_METHOD: i64 = -32601;

/// In the order in which the shapes are tried.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Incoming {
    Permission {
        id: Value,
        params: Permission,
    },
    Request {
        id: Value,
        method: String,
    },
    Error {
        id: u64,
        error: RpcError,
    },
    Result {
        id: u64,
        result: Value,
    },
    Update {
        params: Updated,
    },
    /// One of claude's own messages, which it sends when a hook has run.
    Hook {
        params: HookRun,
    },
    /// Any other notification.
    SignOfLife {},
}

#[derive(Deserialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(default)]
    pub data: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    pub tool_call: ToolCall,
    pub options: Vec<Choice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub option_id: String,
    pub kind: String,
}

#[derive(Deserialize)]
pub struct HookRun {
    pub message: HookOutput,
}

#[derive(Deserialize)]
pub struct HookOutput {
    stdout: String,
}

impl HookOutput {
    pub fn wants_call_asked(&self) -> bool {
        let output: Value = serde_json::from_str(&self.stdout).unwrap_or_default();
        output["hookSpecificOutput"]["permissionDecision"] == "ask"
    }
}

#[derive(Deserialize)]
pub struct Updated {
    pub update: Update,
}

#[derive(Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub enum Update {
    AgentMessageChunk {
        content: Content,
    },
    #[serde(alias = "tool_call_update")]
    ToolCall(ToolCall),
    #[serde(rename = "usage_update")]
    Usage {
        used: u64,
        size: Option<u64>,
        cost: Option<Cost>,
    },
    Notice {
        title: String,
        description: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Content {
    pub text: String,
}

#[derive(Deserialize)]
pub struct Cost {
    pub amount: f64,
    pub currency: String,
}

/// An update has only the fields that have changed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolCall {
    pub tool_call_id: String,
    pub name: Option<String>,
    pub title: Option<String>,
    pub kind: Option<String>,
    pub status: Option<String>,
    pub raw_input: Option<Value>,
    pub content: Option<Vec<ToolContent>>,
    pub locations: Option<Vec<Location>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolContent {
    /// What an edit leaves in its file.
    pub new_text: Option<String>,
    pub content: Content,
}

#[derive(Deserialize)]
pub struct Location {
    pub path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Opened {
    pub session_id: Option<String>,
    pub config_options: Option<Vec<ConfigOption>>,
    #[serde(rename = "_meta")]
    pub meta: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigOption {
    pub id: String,
    pub category: Option<String>,
    pub current_value: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Prompted {
    pub stop_reason: String,
    pub usage: Option<Tokens>,
}

#[derive(Default, Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tokens {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_read_tokens: Option<u64>,
    pub cached_write_tokens: Option<u64>,
}
