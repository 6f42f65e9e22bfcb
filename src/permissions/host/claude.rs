//! Claude Code as a host: the rules, the sandbox and the hooks that it has for `Bash`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::hook::{SHELL, hooks_in, strings};
use super::objection::written_rule;
use super::{Policy, Source, flags};
use crate::error::Result;
use crate::permissions::claude::MANAGED;
use crate::permissions::project::Project;
use crate::permissions::rules::{CallFilter, Rule, RuleVerdict, Rules};
use crate::permissions::{files_in, parse_jsonc, read_jsonc};
use crate::sys::files;

/// One source of its settings.
struct Layer {
    place: PathBuf,
    settings: Value,
    runs_hooks: bool,
}

pub(super) fn read(source: &Source, project: &Project) -> Result<Policy> {
    let layers = layers(source, project)?;
    let strongest =
        |pointer| layers.iter().rev().find_map(|it| it.settings.pointer(pointer)?.as_bool());
    let mut rules = Vec::new();
    // A job runs outside the sandbox, which Claude Code itself leaves only if the person agrees.
    if strongest("/sandbox/enabled") == Some(true) {
        let may_leave = strongest("/sandbox/allowUnsandboxedCommands") != Some(false);
        let verdict = if may_leave { RuleVerdict::Ask } else { RuleVerdict::Deny };
        rules.push(Rule::new(
            &[SHELL],
            CallFilter::Any,
            verdict,
            "sandbox",
            "its settings".as_ref(),
        ));
    }
    for Layer { place, settings, .. } in &layers {
        for (key, verdict) in [("ask", RuleVerdict::Ask), ("deny", RuleVerdict::Deny)] {
            let written = strings(&settings["permissions"][key]);
            rules.extend(written.map(|text| written_rule(text, verdict, place)));
        }
    }
    let flags = ["--disallowedTools", "--disallowed-tools"].map(|flag| source.flags.tools(flag));
    let mut denied: Vec<_> = flags.into_iter().flatten().flatten().collect();
    if let Some(listed) = source.flags.tools("--tools").filter(|it| !it.contains(&"default".into()))
    {
        denied.extend(
            [SHELL, "Edit"].map(String::from).into_iter().filter(|it| !listed.contains(it)),
        );
    }
    rules.extend(
        denied.iter().map(|text| written_rule(text, RuleVerdict::Deny, flags::PLACE.as_ref())),
    );

    let mut hooks = Vec::new();
    if strongest("/disableAllHooks") != Some(true) && source.flags.values("--bare").is_none() {
        let running = layers.iter().filter(|layer| layer.runs_hooks);
        hooks.extend(running.flat_map(|layer| hooks_in(&layer.settings, &source.dir)));
    }
    // No rule makes an exception to another, so each is a list of its own.
    let rules = Rules(rules.into_iter().map(|rule| vec![rule]).collect());
    Ok(Policy { tools: [SHELL, "Edit"], rules, hooks, ..Policy::default() })
}

/// From the weakest to the strongest.
fn layers(source: &Source, project: &Project) -> Result<Vec<Layer>> {
    let load = |place: PathBuf, runs_hooks| -> Result<Layer> {
        Ok(Layer { settings: read_jsonc(&place)?, place, runs_hooks })
    };
    let chosen = source.flags.tools("--setting-sources");
    let uses = |kind: &str| chosen.as_ref().is_none_or(|all| all.iter().any(|it| it == kind));
    let mut layers = Vec::new();
    if uses("user") {
        let dir = files::dir_from("CLAUDE_CONFIG_DIR", "~/.claude");
        layers.push(load(dir.join("settings.json"), true)?);
    }
    for (kind, name) in
        [("project", ".claude/settings.json"), ("local", ".claude/settings.local.json")]
    {
        if !uses(kind) {
            continue;
        }
        for file in project.find_rules(&[name]) {
            // Nobody has been asked whether to trust the project of a worker.
            let runs_hooks = file == project.dir.join(name) && !source.is_for_worker;
            layers.push(load(file, runs_hooks)?);
        }
    }
    match source.flags.values("--settings").and_then(<[_]>::first) {
        Some(text) if text.starts_with('{') => {
            let place = PathBuf::from(flags::PLACE);
            layers.push(Layer { settings: parse_jsonc(&place, text)?, place, runs_hooks: true });
        }
        Some(file) => layers.push(load(source.dir.join(file), true)?),
        None => {}
    }
    for dir in MANAGED.map(Path::new) {
        layers.push(load(dir.join("managed-settings.json"), true)?);
        for file in files_in(&dir.join("managed-settings.d"), "json")? {
            layers.push(load(file, true)?);
        }
    }
    Ok(layers)
}
