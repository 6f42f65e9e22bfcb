//! codex's sandbox, approval policy and `.rules` files. codex runs whatever a rule allows without
//! asking, and never asks inside a sandbox, so there a hook enforces the agent's capability.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use super::hook::Hook;
use super::{Permissions, Worker, files_in, read_toml, unreadable};
use crate::error::Result;
use crate::job::Capability;
use crate::sys::{blocking, files};

const READ_ONLY: &str = "read-only";
const WORKSPACE: &str = "workspace-write";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    projects: HashMap<PathBuf, Value>,
}

pub(super) fn read(worker: &Worker) -> Result<Permissions> {
    let project = &worker.project;
    let own: Config = read_toml(&files::codex_dir().join("config.toml"))?;
    for file in project.find(&[".codex/config.toml"]) {
        read_toml::<Value>(&file)?;
    }
    let mut answers = project.folders.iter().rev().chain(project.in_checkout.iter().rev());
    let answer = answers.find_map(|folder| own.projects.get(folder)?["trust_level"].as_str());
    let is_trusted = answer.map_or(project.is_trusted, |answer| answer == "trusted");
    let mut permissions = Permissions::default();
    if !is_trusted {
        permissions.left_out = project.find(&[".codex"]).into_iter().next();
    } else if answer.is_none() {
        let trust = format!("projects={{{}={{trust_level='trusted'}}}}", json!(project.top()));
        permissions.args.extend(["-c".into(), trust]);
    }

    let mut loaded = files_in(&files::codex_dir().join("rules"), "rules")?;
    loaded.extend(files_in("/etc/codex/rules".as_ref(), "rules")?);
    let mut unloaded = Vec::new();
    for dir in project.find_rules(&[".codex/rules"]) {
        let is_loaded = is_trusted && dir.starts_with(project.top());
        if is_loaded { &mut loaded } else { &mut unloaded }.extend(files_in(&dir, "rules")?);
    }
    // If one of them is malformed, codex goes on without any.
    for file in loaded.iter().chain(&unloaded) {
        let words = checker(worker, std::slice::from_ref(file));
        blocking::succeed(Command::new(&words[0]).args(&words[1..]).arg("true"))
            .map_err(|cause| unreadable(file, cause))?;
    }
    permissions.needs_hook =
        !unloaded.is_empty() || !(loaded.is_empty() || worker.capability.executes());
    if worker.is_restricted() || permissions.needs_hook {
        // codex does not run it unless the thread's options approve of it.
        let checker = if unloaded.is_empty() { Vec::new() } else { checker(worker, &unloaded) };
        let command = json!(Hook { capability: worker.capability, checker }.command()?);
        let hook = format!("hooks.PreToolUse=[{{hooks=[{{type='command',command={command}}}]}}]");
        permissions.args.extend(["-c".into(), hook]);
    }
    Ok(permissions)
}

fn checker(worker: &Worker, rules: &[impl AsRef<Path>]) -> Vec<String> {
    let program = worker.task.program.iter().take_while(|word| *word != "app-server").cloned();
    let rules = rules.iter().map(|file| format!("--rules={}", file.as_ref().display()));
    program.chain(["execpolicy".into(), "check".into()]).chain(rules).collect()
}

/// The sandbox and the approval policy of a worker's thread.
#[derive(Debug, Default, PartialEq)]
pub struct Confinement {
    /// `None` leaves the person's own profile in force.
    pub sandbox: Option<&'static str>,
    pub approval_policy: Value,
    /// Whether the person or the project has chosen them. Each request is then one to leave that sandbox.
    pub is_chosen: bool,
}

impl Confinement {
    /// `settings` is codex's answer to `config/read`, whose layers include those of an untrusted project.
    pub fn choose(capability: Capability, settings: &Value) -> Self {
        let own = &settings["config"];
        let layers = settings["layers"].as_array().into_iter().flatten();
        let unloaded = layers.filter(|it| it["disabledReason"].is_string()).map(|it| &it["config"]);
        let all: Vec<&Value> = unloaded.chain([own]).collect();
        let any = |key: &str, value: &str| all.iter().any(|config| config[key] == value);
        let is_read_only =
            any("sandbox_mode", READ_ONLY) || any("default_permissions", ":read-only");
        let is_open = |config: &Value| {
            config["sandbox_mode"] == "danger-full-access"
                || config["default_permissions"] == ":danger-full-access"
        };
        let has_profile = own["default_permissions"].is_string() && !is_open(own);
        let never_asks = all.iter().any(|it| it["approval_policy"] == "never" && !is_open(it));
        let is_granular = own["approval_policy"].is_object();

        if !(is_read_only
            || any("sandbox_mode", WORKSPACE)
            || has_profile
            || never_asks
            || is_granular)
        {
            // With `untrusted` it asks for every command, and what we accept may leave the sandbox.
            let (sandbox, policy) = match capability {
                Capability::All => (WORKSPACE, "on-request"),
                Capability::Execute => (WORKSPACE, "untrusted"),
                _ => (READ_ONLY, "untrusted"),
            };
            return Self {
                sandbox: Some(sandbox),
                approval_policy: policy.into(),
                is_chosen: false,
            };
        }
        let sandbox = if has_profile && !is_read_only {
            None
        } else if is_read_only || capability == Capability::ReadOnly {
            Some(READ_ONLY)
        } else {
            Some(WORKSPACE)
        };
        let approval_policy = if never_asks {
            "never".into()
        } else if is_granular {
            own["approval_policy"].clone()
        } else {
            "on-request".into()
        };
        Self { sandbox, approval_policy, is_chosen: true }
    }
}

/// Whether the person's settings for an MCP server want any of its calls asked.
pub fn asks_for_server(server: &Value) -> bool {
    let tools = server["tools"].as_object().into_iter().flat_map(|tools| tools.values());
    let mut modes =
        tools.map(|tool| &tool["approval_mode"]).chain([&server["default_tools_approval_mode"]]);
    modes.any(|mode| mode == "prompt" || mode == "writes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_untrusted_project_narrows_the_sandbox_and_never_widens_it() {
        let choose = |own: Value, project: Value| {
            let settings =
                json!({"config": own, "layers": [{"disabledReason": "", "config": project}]});
            let chosen = Confinement::choose(Capability::All, &settings);
            (chosen.sandbox.unwrap(), chosen.approval_policy, chosen.is_chosen)
        };
        let open = json!({"sandbox_mode": "danger-full-access", "approval_policy": "never"});
        let closed = json!({"sandbox_mode": READ_ONLY, "approval_policy": "never"});
        assert_eq!(choose(open.clone(), json!({})), (WORKSPACE, "on-request".into(), false));
        assert_eq!(choose(open.clone(), closed.clone()), (READ_ONLY, "never".into(), true));
        assert_eq!(choose(closed, open), (READ_ONLY, "never".into(), true));
    }
}
