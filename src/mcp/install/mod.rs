//! Adds pi-bg to another agent's settings, and removes only those additions again.

mod entry;
mod json_file;
mod toml_file;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toml_edit::{Array, Table, value};

use self::entry::Entry;
use super::host::Host;
use crate::error::{Context, Error, Result};
use crate::sys::{self, files};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Some hosts give a server few variables. Jobs need these to run as they would from the person's shell.
const VARIABLES: [&str; 16] = [
    "PI_CODING_AGENT_DIR",
    "PI_BG_JOB",
    "PI_BG_HOLDERS",
    "PI_BG_STATE_DIR",
    "TMUX_TMPDIR",
    "SSH_AUTH_SOCK",
    "XDG_RUNTIME_DIR",
    "XDG_CONFIG_HOME",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "VIRTUAL_ENV",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "JAVA_HOME",
    "GOPATH",
    "CODEX_HOME",
];

pub struct Installed {
    pub files: Vec<PathBuf>,
    /// The names of the providers' keys that the host is told to pass on, for the sake of agents.
    pub keys: Vec<String>,
}

/// Adds pi-bg, or with `adds` false removes it. Every file is checked before any is written.
pub fn change(host: Host, adds: bool) -> Result<Installed> {
    let mut edits = Vec::new();
    for (file, entry) in entries(host, sys::own_binary()?) {
        let (mark, text) = read(&file)?;
        if adds || entry.binary_in(&text).map_err(invalid(&file))?.is_some() {
            let text = entry.put_into(&text, adds).map_err(invalid(&file))?;
            edits.push((file, text.map(|text| format!("{mark}{text}"))));
        }
    }
    edits.iter().try_for_each(|(file, text)| {
        write(file, text.as_deref()).cannot(format!("write {}", file.display()))
    })?;
    Ok(Installed { files: edits.into_iter().map(|(file, _)| file).collect(), keys: keys(host) })
}

/// The binary that each of the host's files runs, where pi-bg is in it.
pub fn binaries(host: Host) -> Vec<Option<String>> {
    let binary = |(file, entry): (PathBuf, Entry)| entry.binary_in(&read(&file).ok()?.1).ok()?;
    entries(host, "").into_iter().map(binary).collect()
}

fn keys(host: Host) -> Vec<String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter(|name| name.ends_with("_API_KEY") && !matches!(host, Host::Claude | Host::Opencode))
        .collect()
}

/// What goes into which of the host's files.
fn entries(host: Host, binary: &str) -> Vec<(PathBuf, Entry)> {
    let args = ["mcp".into(), "--for".into(), host.name()];
    let variables = || VARIABLES.into_iter().map(String::from).chain(keys(host));
    // Name only the variables that are set, since an unset one would arrive as an empty string.
    let env: Value = variables()
        .filter(|name| sys::env(name).is_some())
        .map(|name| (name.clone(), format!("${{{name}}}")))
        .collect();
    match host {
        Host::Pi => Vec::new(),
        Host::Claude => vec![
            (
                files::dir_from("CLAUDE_CONFIG_DIR", "~").join(".claude.json"),
                Entry::JsonServer(json!({"type": "stdio", "command": binary, "args": args})),
            ),
            (
                files::dir_from("CLAUDE_CONFIG_DIR", "~/.claude").join("settings.json"),
                Entry::Hooks { binary: binary.into() },
            ),
        ],
        Host::Gemini => vec![(
            files::dir_from("GEMINI_CLI_HOME", "~").join(".gemini/settings.json"),
            Entry::JsonServer(json!({"command": binary, "args": args, "env": env})),
        )],
        Host::Copilot => vec![(
            files::dir_from("COPILOT_HOME", "~/.copilot").join("mcp-config.json"),
            Entry::JsonServer(
                json!({"type": "local", "command": binary, "args": args, "env": env, "tools": ["*"]}),
            ),
        )],
        Host::Codex => {
            let mut server = Table::new();
            server.extend([
                ("command", value(binary)),
                ("args", value(Array::from_iter(&args))),
                ("env_vars", value(Array::from_iter(variables()))),
            ]);
            vec![(files::codex_dir().join("config.toml"), Entry::TomlServer(server))]
        }
        Host::Opencode => vec![(
            files::dir_from("XDG_CONFIG_HOME", "~/.config").join("opencode/plugins/pi-bg.ts"),
            Entry::Plugin { binary: binary.into() },
        )],
    }
}

/// With no text, it removes the file.
fn write(file: &Path, text: Option<&str>) -> std::io::Result<()> {
    let Some(text) = text else { return fs::remove_file(file) };
    // It may be a link into the person's dotfiles.
    let target =
        file.read_link().map_or(file.into(), |target| file.with_file_name("").join(target));
    let real = file.canonicalize().unwrap_or(target);
    let before = file.metadata();
    files::replace(&real, text.as_bytes())?;
    before.map_or(Ok(()), |before| fs::set_permissions(real, before.permissions()))
}

/// Its byte-order mark, if it has one, and its text. A missing file is empty.
fn read(file: &Path) -> Result<(&'static str, String)> {
    let text =
        files::optional(fs::read_to_string(file)).cannot(format!("read {}", file.display()))?;
    let text = text.unwrap_or_default();
    Ok(match text.strip_prefix(BYTE_ORDER_MARK) {
        Some(rest) => (BYTE_ORDER_MARK, rest.into()),
        None => ("", text),
    })
}

fn invalid(file: &Path) -> impl Fn(String) -> Error {
    move |cause| {
        Error::refused(format!("{} is not valid", file.display()))
            .because(cause)
            .hint("nothing was changed; fix it, and try again")
    }
}
