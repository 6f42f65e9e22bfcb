//! The part of a record that a worker fills in as it goes.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::check_loop::LoopState;
use super::group::{MemberState, MergeState, Totals};
use super::landing::Report;
use super::machine::RemoteState;
use super::pool::Holds;
use super::worktree::{Change, Loss};
use super::{FailureClass, Millis, Name, Usage, Verdict};

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// An agent's answer or, short of one, what it wrote.
    pub result: Option<String>,
    /// The answer as JSON, once it has passed the output schema.
    pub result_json: Option<Value>,
    pub attempts: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub models_tried: Vec<String>,
    pub usage: Option<Usage>,
    /// What its agents' own workers used.
    pub delegated: Option<Usage>,
    pub last_tool: Option<String>,
    /// The call that its agent is in now.
    pub tool_call: Option<ToolCall>,
    /// Why it needs the person's attention: an open question, or the way that it has ended.
    pub attention: Option<Attention>,
    /// When the person took it off the list of what needs them.
    pub dismissed_at: Option<Millis>,
    /// How many tokens the model's context holds now, and can hold.
    pub context_tokens: Option<u64>,
    pub context_window: Option<u64>,
    pub condition: Option<Condition>,
    /// For a failed agent, whether another try could help.
    pub failure: Option<FailureClass>,
    /// Whether `notify_on` has matched a line, which the log may have lost since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub matched: bool,
    /// How many lines `notify_on` was too costly to try on.
    #[serde(skip_serializing_if = "is_zero")]
    pub unsearched_lines: u64,
    /// How many matches of a repeating `notify_on` had not been reported when the job ended.
    #[serde(skip_serializing_if = "is_zero")]
    pub untold_matches: u64,
    pub last_untold: Option<String>,
    /// The TCP ports that it listens on. They are looked up when asked for, and never stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<u16>,
    /// When an agent goes on after a usage limit.
    pub resumes_at: Option<Millis>,
    #[serde(skip_serializing_if = "Holds::is_empty")]
    pub holds: Holds,
    /// Whether it has succeeded only on a retry.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
    /// Whether it was ended by what a reboot or a logout does, and not by a person.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// Whether a person has said that it is not to be recovered.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dismissed: bool,
    /// The job that has recovered, restarted or resumed it.
    pub successor: Option<Name>,
    /// The jobs that it had to wait for, and that have let it start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<Name>,
    /// A group's totals.
    pub items: Option<Totals>,
    #[serde(rename = "far")]
    pub remote: Option<Box<RemoteState>>,
    /// Steers that never reached the model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undelivered: Vec<String>,
    /// The jobs that its agents started, and that were still live at its end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outliving: Vec<Name>,
    /// The files that the job changed, where it has a worktree or is a loop.
    pub changes: Option<Vec<Change>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<Loss>,
    /// What the checks have said of a loop's, a race's or a graph's work.
    pub verdict: Option<Verdict>,
    /// The reason that a loop's agent has given to its `give_up` tool.
    pub gave_up: Option<String>,
    #[serde(rename = "standing")]
    pub loop_state: Option<LoopState>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberState>,
    pub merged: Option<MergeState>,
    /// The attempt whose work is a race's.
    pub winner: Option<Name>,
    /// The job in which that attempt has gone on, to land its work.
    pub lander: Option<Name>,
    /// What has become of the work that it was to land: its own, or that of each job that it names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub landings: Vec<Report>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The tool's name and its most telling arguments.
    pub text: String,
    pub started_at: Millis,
    pub last_line: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attention {
    pub reason: Reason,
    pub at: Millis,
    /// The question, the prompt, or why the job is not done.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Question,
    Prompt,
    /// Its work waits to land.
    Blocked,
    /// It is a loop in a list, and has not ended as `done`.
    SetAside,
    /// It has failed, and no parent or job was there to be told.
    Failed,
    LongRun,
}

/// Why a running job is not making progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Retrying,
    Stalled,
    /// It waits for its parent's answer.
    Asking,
    /// Its command has asked something on its terminal.
    Prompting,
    /// A person has taken over its conversation.
    Paused,
    /// It waits for its provider's usage limit to reset.
    #[serde(rename = "usage_limit")]
    UsageLimit,
    /// Its machine does not answer. It may well be running there.
    Unreachable,
    /// Its work waits to land, since the person's own changes are in the way.
    Blocked,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
