//! Which program does an agent's work, and what it cannot be asked for.

use crate::error::{Error, Result};
use crate::job::agent::{CODEX, PI};
use crate::job::{Capability, Profile, Task};
use crate::settings::Settings;

/// A name, its command, and where that comes from. All but codex speak the Agent Client Protocol.
const PRESETS: [(&str, &str, &str); 6] = [
    ("claude", "claude-agent-acp", "npm install -g @agentclientprotocol/claude-agent-acp"),
    ("gemini", "gemini --acp", "npm install -g @google/gemini-cli"),
    ("cursor", "cursor-agent acp", "install Cursor's command line agent"),
    ("copilot", "copilot --acp --stdio", "npm install -g @github/copilot"),
    ("agy", "agy_acp_server.par --uid=", "install Antigravity's ACP server"),
    (CODEX, "codex app-server", "npm install -g @openai/codex"),
];

pub fn names(settings: &Settings) -> Vec<&str> {
    let presets =
        PRESETS.iter().map(|preset| preset.0).filter(|name| !settings.backends.contains_key(*name));
    [PI].into_iter().chain(presets).chain(settings.backends.keys().map(String::as_str)).collect()
}

/// The command of a backend other than pi.
pub fn program(task: &Task, settings: &Settings) -> Result<Vec<String>> {
    let name = task.profile.backend();
    let preset = PRESETS.iter().find(|(preset, ..)| *preset == name);
    let command = settings
        .backends
        .get(name)
        .cloned()
        .or(preset.map(|p| p.1.split(' ').map(String::from).collect()));
    let Some(command) = command else {
        return Err(Error::refused(format!("no backend named {name:?}")).hint(format!(
            "there are {}; the setting `backends` adds others",
            names(settings).join(", ")
        )));
    };
    check_enforceable(task)?;
    locate(command.clone()).ok_or_else(|| {
        let get = preset.map_or("install it", |preset| preset.2);
        Error::refused(format!("cannot find the program {}", command[0]))
            .hint(format!("{get}, or give its path in the setting `backends`"))
    })
}

/// An ACP agent is held to a capability only where it asks first.
pub fn caveat(profile: &Profile) -> Option<String> {
    let capability = profile
        .capability
        .filter(|&capability| capability != Capability::All && profile.speaks_acp())?;
    Some(format!("{} is held to {capability} only where it asks for permission", profile.backend()))
}

pub fn locate(mut command: Vec<String>) -> Option<Vec<String>> {
    command[0] = which::which(command.first()?).ok()?.to_str()?.to_owned();
    Some(command)
}

fn check_enforceable(task: &Task) -> Result<()> {
    match task.profile.needs_pi().or(task.fork.as_ref().map(|_| "a fork of pi's conversation")) {
        Some(what) => Err(Error::refused(format!(
            "the backend {} cannot honour {what}",
            task.profile.backend()
        ))
        .hint("leave that out, or use pi; a timeout works with every backend")),
        None => Ok(()),
    }
}
