//! copilot keeps a person's rules in hooks and flags, which it enforces itself. If a hook says to
//! ask about a call, copilot declines the call.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::hook::Hook;
use super::project::Project;
use super::{Permissions, Worker, files_in, needs_trust, read_jsonc};
use crate::error::Result;
use crate::sys::files;

const SETTINGS: [&str; 2] =
    [".github/copilot/settings.json", ".github/copilot/settings.local.json"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    trusted_folders: Vec<PathBuf>,
    denied_urls: Vec<String>,
    disabled_mcp_servers: Vec<String>,
}

pub(super) fn read(worker: &Worker) -> Result<Permissions> {
    let project = &worker.project;
    let own_dir = files::dir_from("COPILOT_HOME", "~/.copilot");
    let state: Settings = read_jsonc(&own_dir.join("config.json"))?;
    let own: Settings = read_jsonc(&own_dir.join("settings.json"))?;
    for file in files_in(&own_dir.join("hooks"), "json")? {
        read_jsonc::<Value>(&file)?;
    }
    let mut trusted = state.trusted_folders.iter().chain(&own.trusted_folders);
    if !project.is_trusted && !trusted.any(|folder| project.is_within(folder)) {
        check_hooks(project)?;
    }
    // "true" would also trust the project.
    let mut permissions =
        Permissions { env: vec![("COPILOT_ALLOW_ALL", "false".into())], ..Permissions::default() };
    // copilot reads these only in a folder that it trusts itself.
    for file in project.find_rules(&SETTINGS) {
        let Settings { denied_urls, disabled_mcp_servers, .. } = read_jsonc(&file)?;
        permissions.args.extend(denied_urls.iter().map(|url| format!("--deny-url={url}")));
        permissions
            .args
            .extend(disabled_mcp_servers.iter().map(|it| format!("--disable-mcp-server={it}")));
    }
    // A refusal ends its turn, so it is not even offered the tools for editing.
    if !worker.capability.edits() {
        permissions.args.push("--excluded-tools=create,edit,apply_patch".into());
    }
    // It does not ask for a command that one of the person's hooks allows.
    let has_hooks = !files_in(&own_dir.join("hooks"), "json")?.is_empty()
        || !read_jsonc::<Value>(&own_dir.join("settings.json"))?["hooks"].is_null()
        || !project.find(&[".github/hooks"]).is_empty();
    if has_hooks && !worker.capability.executes() {
        let command = Hook { capability: worker.capability, checker: Vec::new() }.command()?;
        let hooks =
            json!({"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": command}]}});
        let plugin = worker.scratch.join("plugin");
        permissions.args.push(format!("--plugin-dir={}", plugin.display()));
        permissions.files = vec![
            (
                plugin.join("plugin.json"),
                json!({"name": "pi-bg", "hooks": "hooks.json"}).to_string(),
            ),
            (plugin.join("hooks.json"), hooks.to_string()),
        ];
    }
    Ok(permissions)
}

/// As a worker, copilot loads none of an untrusted project's code except its hooks, so those are
/// checked here.
fn check_hooks(project: &Project) -> Result<()> {
    for dir in project.find(&[".github/hooks"]) {
        let names = files::names_in(&dir).unwrap_or_default();
        let mut paths = names.iter().map(|name| dir.join(name));
        if let Some(file) =
            paths.find(|it| it.is_dir() || it.extension().is_some_and(|it| it == "json"))
        {
            return Err(needs_trust("copilot", &file));
        }
    }
    Ok(())
}
