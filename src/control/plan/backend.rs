//! Which program does an agent's work, and what it cannot be asked for.

use crate::error::{Error, Result};
use crate::job::agent::PI;
use crate::job::agent::tools;
use crate::job::agent::vendors::{CODEX, PRESETS};
use crate::job::{Capability, Profile, Task};
use crate::settings::Settings;
use crate::sys::files;

pub fn names(settings: &Settings) -> Vec<&str> {
    let presets = PRESETS
        .iter()
        .map(|preset| preset.name)
        .filter(|name| !settings.backends.contains_key(*name));
    [PI].into_iter().chain(presets).chain(settings.backends.keys().map(String::as_str)).collect()
}

/// The command of a backend other than pi.
pub fn program(task: &Task, settings: &Settings) -> Result<Vec<String>> {
    let name = task.profile.backend();
    let preset = PRESETS.iter().find(|preset| preset.name == name);
    let command = settings
        .backends
        .get(name)
        .cloned()
        .or(preset.map(|p| p.command.split(' ').map(String::from).collect()));
    let Some(command) = command else {
        return Err(Error::refused(format!("no backend named {name:?}")).hint(format!(
            "there are {}; the setting `backends` adds others",
            names(settings).join(", ")
        )));
    };
    check_enforceable(task)?;
    // Cursor's older name, which no other program has.
    let older = || {
        locate(vec!["cursor-agent".into(), "acp".into()]).filter(|_| command == ["agent", "acp"])
    };
    older().or_else(|| locate(command.clone())).ok_or_else(|| {
        let get = task.profile.vendor().install;
        Error::refused(format!("cannot find the program {}", command[0]))
            .hint(format!("{get}, or give its path in the setting `backends`"))
    })
}

/// What it is asked for and may not get.
pub fn caveats(profile: &Profile, settings: &Settings) -> Vec<String> {
    let unheld = profile
        .capability
        .filter(|&capability| capability != Capability::All && !profile.is_held_to_capability());
    let unheld = unheld.map(|capability| {
        format!("{} is held to {capability} only where it asks for permission", profile.backend())
    });
    let [wanted, denied] =
        [&profile.tools, &profile.disallowed_tools].map(|it| it.as_deref().unwrap_or_default());
    let doubts = tools::doubts(wanted, denied, &settings.read_only_tools);
    unheld.into_iter().chain(codex_rules(profile)).chain(doubts).collect()
}

/// codex's app server has no way to leave them out.
fn codex_rules(profile: &Profile) -> Option<String> {
    if profile.backend() != CODEX || profile.capability?.executes() {
        return None;
    }
    let dir = files::codex_dir().join("rules");
    let has_rules = files::names_in(&dir).ok()?.iter().any(|name| name.ends_with(".rules"));
    has_rules.then(|| {
        let dir = dir.display();
        format!("codex runs what your rules in {dir} allow without asking; if such a command is beyond its capability, the job fails after it has run")
    })
}

pub fn locate(mut command: Vec<String>) -> Option<Vec<String>> {
    command[0] = which::which(command.first()?).ok()?.to_str()?.to_owned();
    Some(command)
}

fn check_enforceable(task: &Task) -> Result<()> {
    let cost = task
        .profile
        .max_cost
        .filter(|_| task.profile.vendor().at_cost_limit.is_none())
        .map(|_| "a limit on cost");
    match task
        .profile
        .needs_pi()
        .or(cost)
        .or(task.fork.as_ref().map(|_| "a fork of pi's conversation"))
    {
        Some(what) => Err(Error::refused(format!(
            "the backend {} cannot honour {what}",
            task.profile.backend()
        ))
        .hint("leave that out, or use pi; a timeout works with every backend")),
        None => Ok(()),
    }
}
