//! Adding pi-bg to another agent's own settings, and taking just that out again. Their comments, their
//! order and their layout stay as they are.

use std::fs;
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};

use super::host::Host;
use super::wake;
use crate::error::{Context, Error, Result};
use crate::sys::{self, files};

const NAME: &str = "pi-bg";
const TOOLS: &str = "mcp__pi-bg__.*";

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
    let home = |variable: &str, default: &str| {
        sys::env(variable).map_or_else(|| files::expand_tilde(default.as_ref()), PathBuf::from)
    };
    let (binary, args) = (sys::own_binary()?, ["mcp".into(), "--for".into(), host.name()]);
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let keys: Vec<_> = names
        .filter(|name| name.ends_with("_API_KEY") && !matches!(host, Host::Claude | Host::Opencode))
        .collect();
    let variables = || VARIABLES.into_iter().map(String::from).chain(keys.clone());
    // A variable that is named so and not set would arrive empty.
    let env: Value = variables()
        .filter(|name| sys::env(name).is_some())
        .map(|name| (name.clone(), format!("${{{name}}}")))
        .collect();
    let server = |file: PathBuf, entry: Value| {
        edit_json(file, |root| set(root, "mcpServers", adds.then_some(entry)))
    };
    let edits = match host {
        Host::Pi => Vec::new(),
        Host::Claude => vec![
            server(
                home("CLAUDE_CONFIG_DIR", "~").join(".claude.json"),
                json!({"type": "stdio", "command": binary, "args": args}),
            )?,
            edit_json(home("CLAUDE_CONFIG_DIR", "~/.claude").join("settings.json"), |root| {
                set_hooks(root, adds.then_some(binary))
            })?,
        ],
        Host::Gemini => vec![server(
            home("GEMINI_CLI_HOME", "~").join(".gemini/settings.json"),
            json!({"command": binary, "args": args, "env": env}),
        )?],
        Host::Copilot => vec![server(
            home("COPILOT_HOME", "~/.copilot").join("mcp-config.json"),
            json!({"type": "local", "command": binary, "args": args, "env": env, "tools": ["*"]}),
        )?],
        Host::Codex => {
            let mut entry = Table::new();
            entry.extend([
                ("command", value(binary)),
                ("args", value(Array::from_iter(&args))),
                ("env_vars", value(Array::from_iter(variables()))),
            ]);
            vec![edit_toml(
                home("CODEX_HOME", "~/.codex").join("config.toml"),
                adds.then_some(entry),
            )?]
        }
        Host::Opencode => {
            let plugin = include_str!("opencode.ts").replacen(
                r#"BINARY = "pi-bg""#,
                &format!("BINARY = {}", json!(binary)),
                1,
            );
            vec![(
                home("XDG_CONFIG_HOME", "~/.config").join("opencode/plugins/pi-bg.ts"),
                adds.then_some(plugin),
            )]
        }
    };
    let has_ours = |file: &Path| read(file).is_ok_and(|text| text.contains(NAME));
    let edits: Vec<_> = edits.into_iter().filter(|(file, _)| adds || has_ours(file)).collect();
    edits.iter().try_for_each(|(file, text)| {
        write(file, text.as_deref()).cannot(format!("write {}", file.display()))
    })?;
    Ok(Installed { files: edits.into_iter().map(|(file, _)| file).collect(), keys })
}

/// A file and its new text, or nothing to remove it.
type Edit = (PathBuf, Option<String>);

fn write(file: &Path, text: Option<&str>) -> std::io::Result<()> {
    let Some(text) = text else { return fs::remove_file(file) };
    // It may be a link into the person's dotfiles.
    let target =
        file.read_link().map_or(file.into(), |target| file.with_file_name("").join(target));
    let (real, before) = (file.canonicalize().unwrap_or(target), file.metadata());
    files::replace(&real, text.as_bytes())?;
    before.map_or(Ok(()), |before| fs::set_permissions(real, before.permissions()))
}

fn read(file: &Path) -> Result<String> {
    let text =
        files::optional(fs::read_to_string(file)).cannot(format!("read {}", file.display()))?;
    Ok(text.unwrap_or_default().trim_start_matches('\u{feff}').into())
}

fn invalid(file: &Path, cause: impl ToString) -> Error {
    Error::refused(format!("{} is not valid", file.display()))
        .because(cause.to_string())
        .hint("nothing was changed; fix it, and try again")
}

fn edit_json(file: PathBuf, change: impl FnOnce(&CstObject) -> Option<()>) -> Result<Edit> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let root =
        CstRootNode::parse(&read(&file)?, &options).map_err(|cause| invalid(&file, cause))?;
    root.object_value_or_create()
        .and_then(|top| change(&top))
        .ok_or_else(|| invalid(&file, "a value in it has the wrong type"))?;
    Ok((file, Some(root.to_string())))
}

fn set(root: &CstObject, section: &str, entry: Option<Value>) -> Option<()> {
    let servers = root.object_value_or_create(section)?;
    match entry {
        Some(entry) => merge(&servers, NAME, entry),
        None => servers.get(NAME).into_iter().for_each(|old| old.remove()),
    }
    remove_if_empty(root, section);
    Some(())
}

/// What the person has added to an earlier entry stays, and so does their choice of `tools`.
fn merge(object: &CstObject, key: &str, value: Value) {
    match (object.get(key), object.object_value(key), value) {
        (_, Some(old), Value::Object(fields)) => {
            fields.into_iter().for_each(|(key, value)| merge(&old, &key, value))
        }
        (Some(_), ..) if key == "tools" => {}
        (Some(old), _, value) => old.set_value(input(value)),
        (None, _, value) => drop(object.append(key, input(value))),
    }
}

fn set_hooks(root: &CstObject, binary: Option<&str>) -> Option<()> {
    let (events, ending) =
        (root.object_value_or_create("hooks")?, format!(" {} claude", wake::VERB));
    for (event, matcher, waits) in [
        ("SessionStart", "", true),
        ("PreToolUse", TOOLS, false),
        ("PostToolUse", TOOLS, true),
        ("Stop", "", true),
        ("SessionEnd", "", false),
    ] {
        let groups = events.array_value_or_create(event)?;
        for group in groups.elements() {
            let Some(hooks) = group.as_object().and_then(|group| group.array_value("hooks")) else {
                continue;
            };
            let is_ours = |hook: &Value| {
                hook["command"].as_str().is_some_and(|command| command.ends_with(&ending))
            };
            let ours: Vec<_> = hooks
                .elements()
                .into_iter()
                .filter(|hook| hook.to_serde_value().as_ref().is_some_and(is_ours))
                .collect();
            match ours.len() {
                count @ 1.. if count == hooks.elements().len() => group.remove(),
                _ => ours.into_iter().for_each(|hook| hook.remove()),
            }
        }
        if let Some(binary) = binary {
            let mut hook = json!({"type": "command", "command": format!("{}{ending}", shlex::try_quote(binary).ok()?)});
            if waits {
                (hook["asyncRewake"], hook["timeout"]) = (true.into(), (14 * 24 * 3600).into());
            }
            groups.append(input(json!({"matcher": matcher, "hooks": [hook]})));
        }
        remove_if_empty(&events, event);
    }
    remove_if_empty(root, "hooks");
    Some(())
}

fn remove_if_empty(object: &CstObject, key: &str) {
    // By its text, since a comment is something too.
    let is_empty =
        |text: String| matches!(&*text.split_whitespace().collect::<String>(), "{}" | "[]");
    object
        .get(key)
        .filter(|field| field.value().is_some_and(|value| is_empty(value.to_string())))
        .into_iter()
        .for_each(|field| field.remove());
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(on) => on.into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.into_iter().map(|(key, value)| (key, input(value))).collect(),
        ),
    }
}

fn edit_toml(file: PathBuf, entry: Option<Table>) -> Result<Edit> {
    let before = read(&file)?;
    let mut document: DocumentMut = before.parse().map_err(|cause| invalid(&file, cause))?;
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let servers = document
        .entry("mcp_servers")
        .or_insert(implicit.into())
        .as_table_like_mut()
        .ok_or_else(|| invalid(&file, "mcp_servers is no table"))?;
    match (servers.get_mut(NAME).and_then(Item::as_table_like_mut), entry) {
        (Some(old), Some(entry)) => merge_toml(old, entry),
        (None, Some(entry)) => drop(servers.insert(NAME, Item::Table(entry))),
        (_, None) => {
            // The comments above a table go with it, but they may be about what comes before.
            let removed = servers.remove(NAME).and_then(|old| old.into_table().ok());
            let above = removed.as_ref().and_then(|old| old.decor().prefix()?.as_str());
            if let Some(comments) = above.filter(|text| text.contains('#')) {
                let last = document.trailing().as_str().unwrap_or_default();
                document.set_trailing(format!("{}\n{last}", comments.trim_end()));
            }
        }
    }
    let text = document.to_string();
    let as_before = || text.replace("\r\n", "\n").replace('\n', "\r\n");
    Ok((file, Some(if before.contains("\r\n") { as_before() } else { text })))
}

/// What the person has added to an earlier entry stays, their own `env_vars` included.
fn merge_toml(old: &mut dyn TableLike, entry: Table) {
    for (key, item) in entry {
        match (old.get_mut(&key).and_then(Item::as_array_mut), item.as_array()) {
            (Some(names), Some(ours)) if &*key == "env_vars" => {
                let is_new = |name: &&str| names.iter().all(|known| known.as_str() != Some(name));
                let new: Vec<_> =
                    ours.iter().filter_map(|name| name.as_str()).filter(is_new).collect();
                names.extend(new);
            }
            _ => drop(old.insert(&key, item)),
        }
    }
}
