//! The forms that pi-bg takes in another agent's files. An error here says why a text is not valid.

use serde_json::{Value, json};
use toml_edit::Table;

use super::{json_file, toml_file};

/// The server's name in a host's settings.
const NAME: &str = "pi-bg";

const PLUGIN: &str = include_str!("../opencode.ts");
const PLUGINS_BINARY: &str = "const BINARY = ";

pub enum Entry {
    JsonServer(Value),
    TomlServer(Table),
    /// Claude Code's hooks, which wake it.
    Hooks {
        binary: String,
    },
    /// opencode's plugin, a file of its own.
    Plugin {
        binary: String,
    },
}

impl Entry {
    /// The binary that an earlier entry of this form runs, if the text has one.
    pub fn binary_in(&self, text: &str) -> Result<Option<String>, String> {
        match self {
            Self::JsonServer(_) => json_file::servers_binary(text, NAME),
            Self::TomlServer(_) => toml_file::servers_binary(text, NAME),
            Self::Hooks { .. } => json_file::hooks_binary(text),
            Self::Plugin { .. } => Ok(text.lines().find_map(|line| {
                serde_json::from_str(line.strip_prefix(PLUGINS_BINARY)?.strip_suffix(';')?).ok()
            })),
        }
    }

    /// Returns the text with this entry added, or removed if `adds` is false. `None` means that the
    /// file should be deleted.
    pub fn put_into(self, text: &str, adds: bool) -> Result<Option<String>, String> {
        match self {
            Self::JsonServer(server) => {
                json_file::set_server(text, NAME, adds.then_some(server)).map(Some)
            }
            Self::TomlServer(server) => {
                toml_file::set_server(text, NAME, adds.then_some(server)).map(Some)
            }
            Self::Hooks { binary } => json_file::set_hooks(text, adds.then_some(&binary)).map(Some),
            Self::Plugin { binary } => {
                let line = |binary: &str| format!("{PLUGINS_BINARY}{}", json!(binary));
                Ok(adds.then(|| PLUGIN.replacen(&line(NAME), &line(&binary), 1)))
            }
        }
    }
}
