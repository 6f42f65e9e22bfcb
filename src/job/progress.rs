//! The part of a record that a worker fills in as it goes.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::group::MemberState;
use super::judge::Standing;
use super::worktree::Change;
use super::{Name, Usage};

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
    /// How many tokens the model's context holds now, and can hold.
    pub context_tokens: Option<u64>,
    pub context_window: Option<u64>,
    pub condition: Option<Condition>,
    /// Steers that never reached the model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undelivered: Vec<String>,
    /// The jobs that its agents started, and that were still live at its end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outliving: Vec<Name>,
    /// The files that the job changed, where it has a worktree or is a loop.
    pub changes: Option<Vec<Change>>,
    pub standing: Option<Standing>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberState>,
}

/// Why a running job is not getting on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Retrying,
    Stalled,
    /// It waits for its parent's answer.
    Asking,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
