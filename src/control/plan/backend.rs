//! Finds the program for an agent's backend, and checks what that backend cannot do.

use std::path::Path;

use crate::error::{Error, Result};
use crate::job::agent::PI;
use crate::job::agent::tools;
use crate::job::agent::vendors::PRESETS;
use crate::job::{Budget, Capability, Plan, Profile, Task};
use crate::permissions::Permissions;
use crate::settings::Settings;
use crate::store::Store;
use crate::sys::blocking;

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
        if command != ["agent", "acp"] {
            return None;
        }
        locate(vec!["cursor-agent".into(), "acp".into()])
    };
    older().or_else(|| locate(command.clone())).ok_or_else(|| {
        let get = task.profile.vendor().install;
        Error::refused(format!("cannot find the program {}", command[0]))
            .hint(format!("{get}, or give its path in the setting `backends`"))
    })
}

/// Warnings about options that the backend may not honour.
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
    unheld.into_iter().chain(doubts).collect()
}

/// Refuses a plan whose agents cannot be held to the person's rules. Returns warnings.
pub async fn check_permissions(store: &Store, plan: &Plan) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (task, dir) in local_tasks(plan) {
        let task = task.clone();
        let dir = dir.to_owned();
        let agent_dir = store.agent_dir().to_owned();
        let check = move || -> Result<_> {
            let permissions = Permissions::read(&task, &agent_dir, &dir, Path::new(""))?;
            Ok(permissions.warning(task.profile.backend()))
        };
        let warning = blocking::run(check).await?;
        warnings.extend(warning.filter(|warning| !warnings.contains(warning)));
    }
    Ok(warnings)
}

/// Other vendors' agents that will run on this machine, with their directories.
fn local_tasks(plan: &Plan) -> Vec<(&Task, &Path)> {
    if plan.is_mirrored() {
        return Vec::new();
    }
    let members = plan.kind.members();
    if !members.is_empty() {
        return members.iter().flat_map(|member| local_tasks(&member.plan)).collect();
    }
    let foreign = plan.kind.tasks().into_iter().filter(|task| task.profile.backend() != PI);
    foreign.map(|task| (task, plan.dir.as_path())).collect()
}

pub fn locate(mut command: Vec<String>) -> Option<Vec<String>> {
    command[0] = which::which(command.first()?).ok()?.to_str()?.to_owned();
    Some(command)
}

/// A backend that does not say what it uses could spend without limit.
pub fn check_budget(profile: &Profile, budget: Budget) -> Result<()> {
    let backend = profile.backend();
    let vendor = profile.vendor();
    let refuse = |kind: &str, instead: &str| {
        Err(Error::refused(format!("the backend {backend} cannot honour a limit on {kind}"))
            .hint(format!("it does not report its {kind}; limit it with {instead} instead")))
    };
    if backend == PI {
        Ok(())
    } else if budget.max_cost.is_some() && !vendor.reports_cost {
        refuse("cost", if vendor.reports_tokens { "max_tokens" } else { "a timeout" })
    } else if budget.max_tokens.is_some() && !vendor.reports_tokens {
        refuse("tokens", "a timeout")
    } else {
        Ok(())
    }
}

fn check_enforceable(task: &Task) -> Result<()> {
    check_budget(&task.profile, task.profile.budget())?;
    match task.profile.needs_pi().or(task.fork.as_ref().map(|_| "a fork of pi's conversation")) {
        Some(what) => Err(Error::refused(format!(
            "the backend {} cannot honour {what}",
            task.profile.backend()
        ))
        .hint("leave that out, or use pi; a timeout works with every backend")),
        None => Ok(()),
    }
}
