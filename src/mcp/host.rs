//! The agents that can be given pi-bg's tools, and how each names its conversations.

use std::path::PathBuf;

use serde_json::Value;

use crate::store::Store;
use crate::sys::files;

const CLAUDES_CALL: &str = "claudecode/toolUseId";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Host {
    Pi,
    Claude,
    Codex,
    Opencode,
    Gemini,
    Copilot,
}

impl Host {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self)
            .map(|value| value.get_name().into())
            .unwrap_or_default()
    }

    /// Whether a result can start a turn in it.
    pub fn can_be_woken(self) -> bool {
        matches!(self, Self::Claude | Self::Codex | Self::Opencode)
    }

    pub fn parent(self, conversation: &str) -> String {
        format!("{}:{conversation}", self.name())
    }

    /// The conversation that a call is from. One server serves several, one after another or at once.
    pub fn conversation(self, store: &Store, meta: &Value, args: &mut Value) -> Option<String> {
        match self {
            Self::Claude => take_note(store.call_path(meta[CLAUDES_CALL].as_str()?)),
            Self::Codex => meta["threadId"].as_str().map(String::from),
            Self::Opencode => {
                args.as_object_mut()?.remove("_conversation")?.as_str().map(String::from)
            }
            Self::Pi | Self::Gemini | Self::Copilot => None,
        }
    }

    /// Where that conversation is, for a host whose conversations move, as into a worktree.
    pub fn directory(self, store: &Store, meta: &Value) -> Option<PathBuf> {
        if self != Self::Claude {
            return None;
        }
        let call = meta[CLAUDES_CALL].as_str()?;
        take_note(store.call_directory_path(call)).map(PathBuf::from)
    }
}

/// What the hook has noted about a call.
fn take_note(note: PathBuf) -> Option<String> {
    let text = std::fs::read_to_string(&note).ok()?;
    files::discard(&note);
    Some(text)
}
