//! What an agent may do. Short of `all`, a tool that is not listed here is not available.

use std::fmt;

use serde::{Deserialize, Serialize};

const READING: [&str; 4] = ["read", "grep", "find", "ls"];
const EDITING: [&str; 4] = ["write", "edit", "write_stream", "apply_patch"];
const SHELL: [&str; 7] =
    ["bash", "powershell", "bg_bash", "bg_wait", "bg_status", "bg_list", "bg_kill"];

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    ReadOnly,
    ReadWrite,
    Execute,
    #[default]
    All,
}

impl Capability {
    pub fn edits(self) -> bool {
        matches!(self, Self::ReadWrite | Self::All)
    }

    pub fn executes(self) -> bool {
        matches!(self, Self::Execute | Self::All)
    }

    pub fn only_reads(tool: &str, harmless: &[String]) -> bool {
        READING.contains(&tool) || harmless.iter().any(|known| known == tool)
    }

    /// `None` is every tool. `harmless` are the extension tools that the settings call read-only.
    pub fn tools(self, harmless: &[String]) -> Option<Vec<String>> {
        let more: &[&str] = match self {
            Self::ReadOnly => &[],
            Self::ReadWrite => &EDITING,
            Self::Execute => &SHELL,
            Self::All => return None,
        };
        Some(
            READING
                .iter()
                .chain(more)
                .map(|tool| tool.to_string())
                .chain(harmless.to_vec())
                .collect(),
        )
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}
