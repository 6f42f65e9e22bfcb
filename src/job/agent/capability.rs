//! What an agent may do. Short of `all`, a tool that is not listed here is not available.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const READING: [&str; 4] = ["read", "grep", "find", "ls"];
pub const EDITING: [&str; 4] = ["write", "edit", "write_stream", "apply_patch"];
const SHELL: [&str; 8] =
    ["bash", "powershell", "bg_bash", "bg_wait", OTHER_WAIT, "bg_status", "bg_list", "bg_kill"];

/// The name of `bg_wait` in a pi where another extension has taken that one.
pub const OTHER_WAIT: &str = "bg_wait_job";

const DELEGATING: [&str; 3] = ["task", "bg_task", "bg_steer"];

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

    /// The allowed tools, or `None` for all of them. `harmless` are the extension tools that the
    /// settings call read-only. Only an agent with a shell may delegate, since any other could do
    /// more through its workers than it can itself.
    pub fn tools(self, harmless: &[String], delegates: bool) -> Option<Vec<String>> {
        let more: &[&[&str]] = match self {
            Self::ReadOnly => &[],
            Self::ReadWrite => &[&EDITING],
            Self::Execute if delegates => &[&SHELL, &DELEGATING],
            Self::Execute => &[&SHELL],
            Self::All => return None,
        };
        let named = READING.into_iter().chain(more.concat()).map(String::from);
        Some(named.chain(harmless.to_vec()).collect())
    }
}

/// What else changes when one of pi's tools is turned off, in the form of pi's `--tools`: others
/// that do the same go too, and searching no longer needs a shell.
pub fn when_off(tool: &str) -> &'static [&'static str] {
    match tool {
        "bash" => &["-powershell", "-bg_bash", "-bg_loop", "+grep", "+find", "+ls"],
        "write" => &["-write_stream", "-apply_patch", "-bg_worktree"],
        "edit" => &["-apply_patch", "-bg_worktree"],
        "task" => &["-bg_task", "-bg_loop"],
        _ => &[],
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}
