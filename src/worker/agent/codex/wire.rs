//! The messages of codex's app server, as far as a worker uses them.
//! `codex app-server generate-json-schema` describes all of them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outgoing {
    Request {
        id: u64,
        #[serde(flatten)]
        request: Request,
    },
    Notification {
        method: &'static str,
    },
    Result {
        id: Value,
        result: Value,
    },
    Error {
        id: Value,
        error: RpcError,
    },
}

#[derive(Serialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub enum Request {
    #[serde(rename = "initialize")]
    Initialize { client_info: ClientInfo },
    #[serde(rename = "config/read")]
    ReadConfig { cwd: std::path::PathBuf, include_layers: bool },
    #[serde(rename = "hooks/list")]
    ListHooks {},
    #[serde(rename = "thread/start")]
    StartThread(ThreadOptions),
    #[serde(rename = "thread/resume")]
    ResumeThread {
        cwd: std::path::PathBuf,
        thread_id: String,
        exclude_turns: bool,
        #[serde(flatten)]
        options: ThreadOptions,
    },
    #[serde(rename = "thread/loaded/list")]
    ListThreads {},
    #[serde(rename = "turn/start")]
    StartTurn { thread_id: Option<String>, input: [Input; 1], effort: Option<String> },
    #[serde(rename = "turn/steer")]
    SteerTurn { thread_id: Option<String>, input: [Input; 1], expected_turn_id: Option<String> },
}

#[derive(Serialize)]
pub struct ClientInfo {
    pub name: &'static str,
    pub version: &'static str,
}

/// A new thread is given no directory, and so takes the process's. If it were given one, codex would
/// record that the person trusts it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ThreadOptions {
    pub model: Option<String>,
    pub sandbox: Option<&'static str>,
    pub approval_policy: Value,
    pub approvals_reviewer: &'static str,
    pub developer_instructions: String,
    /// Keys of codex's `config.toml`.
    pub config: Value,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Input {
    Text { text: String },
}

#[derive(Serialize, Deserialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
}

/// In the order in which the shapes are tried.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Incoming {
    Request {
        id: Value,
        method: String,
        #[serde(default)]
        params: Value,
    },
    Error {
        id: u64,
        error: RpcError,
    },
    Result {
        id: u64,
        #[serde(default)]
        result: Value,
    },
    Notification(Notification),
    /// Any other notification.
    SignOfLife {},
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenedThread {
    pub thread: Identified,
    #[serde(default)]
    pub model: String,
    #[serde(default)]
    pub model_provider: String,
}

#[derive(Deserialize)]
pub struct Identified {
    pub id: String,
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub enum Notification {
    #[serde(rename = "turn/started")]
    TurnStarted { thread_id: String, turn: Identified },
    #[serde(rename = "turn/completed")]
    TurnCompleted { thread_id: String, turn: EndedTurn },
    #[serde(rename = "item/started")]
    ItemStarted { thread_id: String, item: ThreadItem },
    #[serde(rename = "item/completed")]
    ItemCompleted { thread_id: String, item: ThreadItem },
    #[serde(rename = "item/agentMessage/delta")]
    Delta { thread_id: String, delta: String },
    #[serde(rename = "item/commandExecution/outputDelta")]
    Output { thread_id: String, item_id: String, delta: String },
    #[serde(rename = "thread/tokenUsage/updated")]
    Usage { thread_id: String, turn_id: Option<String>, token_usage: TokenUsage },
    #[serde(rename = "hook/completed")]
    HookCompleted { thread_id: String, run: HookRun },
    #[serde(rename = "error")]
    Error { thread_id: String, error: TurnError, will_retry: bool },
}

impl Notification {
    pub fn thread(&self) -> &str {
        let (Self::TurnStarted { thread_id, .. }
        | Self::TurnCompleted { thread_id, .. }
        | Self::ItemStarted { thread_id, .. }
        | Self::ItemCompleted { thread_id, .. }
        | Self::Delta { thread_id, .. }
        | Self::Output { thread_id, .. }
        | Self::Usage { thread_id, .. }
        | Self::HookCompleted { thread_id, .. }
        | Self::Error { thread_id, .. }) = self;
        thread_id
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    pub event_name: String,
    pub status: String,
    pub entries: Vec<Value>,
}

#[derive(Deserialize)]
pub struct EndedTurn {
    pub status: String,
    pub error: Option<TurnError>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ThreadItem {
    UserMessage,
    AgentMessage {
        text: String,
    },
    CommandExecution(ToolItem),
    FileChange(ToolItem),
    WebSearch(ToolItem),
    #[serde(alias = "dynamicToolCall", alias = "collabAgentToolCall")]
    McpToolCall(ToolItem),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolItem {
    pub status: Option<String>,
    pub aggregated_output: Option<String>,
    /// What it was called with, which differs for each tool.
    #[serde(flatten)]
    pub call: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenUsage {
    pub last: Tokens,
    pub model_context_window: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tokens {
    pub total_tokens: u64,
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TurnError {
    pub message: String,
    pub additional_details: Option<String>,
    pub codex_error_info: Option<ErrorInfo>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum ErrorInfo {
    Named(String),
    /// One entry, named for the kind of error.
    Detailed(HashMap<String, ErrorDetail>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorDetail {
    pub http_status_code: Option<u16>,
}
