//! Claude Code as a host: the rules, the sandbox and the hooks that it has for `Bash`.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use fancy_regex::Regex;
use serde_json::{Value, json};

use super::{Objection, Policy, Source, flags, shell_call, written_rule};
use crate::error::{Context, Result};
use crate::permissions::claude::MANAGED;
use crate::permissions::project::Project;
use crate::permissions::rules::{Rule, Rules, Subject, Verdict};
use crate::permissions::{files_in, parse_jsonc, read_jsonc};
use crate::sys::{blocking, files};

const SHELL: &str = "Bash";

/// One source of its settings.
struct Layer {
    place: PathBuf,
    settings: Value,
    runs_hooks: bool,
}

/// A `PreToolUse` hook that would see a call of `Bash`.
pub struct Hook {
    argv: Vec<String>,
    dir: PathBuf,
    /// It runs only for the commands that these are against.
    condition: Rules,
}

pub(super) fn read(source: &Source, project: &Project) -> Result<Policy> {
    let layers = layers(source, project)?;
    let strongest =
        |pointer| layers.iter().rev().find_map(|it| it.settings.pointer(pointer)?.as_bool());
    let mut rules = Vec::new();
    // A job runs outside the sandbox, which Claude Code itself leaves only if the person agrees.
    if strongest("/sandbox/enabled") == Some(true) {
        let may_leave = strongest("/sandbox/allowUnsandboxedCommands") != Some(false);
        let verdict = if may_leave { Verdict::Ask } else { Verdict::Deny };
        rules.push(Rule::new(&[SHELL], Subject::Any, verdict, "sandbox", "its settings".as_ref()));
    }
    for Layer { place, settings, .. } in &layers {
        for (key, verdict) in [("ask", Verdict::Ask), ("deny", Verdict::Deny)] {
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
    rules
        .extend(denied.iter().map(|text| written_rule(text, Verdict::Deny, flags::PLACE.as_ref())));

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
        for file in project.find_rules(&[name]).into_iter().filter(|_| uses(kind)) {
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

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn hooks_in(settings: &Value, dir: &Path) -> Vec<Hook> {
    let is_for_shell = |group: &&Value| match group["matcher"].as_str().unwrap_or_default() {
        "" | "*" => true,
        matcher => Regex::new(&format!("^({})$", matcher.replace(',', "|")))
            .is_ok_and(|regex| regex.is_match(SHELL).unwrap_or(true)),
    };
    let hook = |hook: &Value| {
        let command = hook["command"].as_str()?;
        let argv = match &hook["args"] {
            Value::Null => vec!["sh", "-c", command],
            args => [command].into_iter().chain(strings(args)).collect(),
        };
        let condition = written_rule(hook["if"].as_str().unwrap_or(SHELL), Verdict::Ask, dir);
        Some(Hook {
            argv: argv.into_iter().map(String::from).collect(),
            dir: dir.into(),
            condition: Rules(vec![vec![condition]]),
        })
    };
    let groups = settings["hooks"]["PreToolUse"].as_array().into_iter().flatten();
    let hooks = groups.filter(is_for_shell).filter_map(|group| group["hooks"].as_array()).flatten();
    // One that runs in the background cannot stop a call.
    hooks.filter(|it| it["async"] != true && it["asyncRewake"] != true).filter_map(hook).collect()
}

impl Hook {
    /// It may change the command.
    pub fn run(&self, command: &mut String) -> Result<Option<Objection>> {
        if self.condition.against(&shell_call(SHELL, command)).is_none() {
            return Ok(None);
        }
        let output = self.output(command).cannot(format!("run the hook {:?}", self.argv))?;
        let said: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let own = &said["hookSpecificOutput"];
        if let Some(changed) = own["updatedInput"]["command"].as_str() {
            *command = changed.into();
        }
        let blocks = output.status.code() == Some(2)
            || said["decision"] == "block"
            || said["continue"] == false;
        let verdict = match own["permissionDecision"].as_str() {
            _ if blocks => Verdict::Deny,
            Some("deny") => Verdict::Deny,
            Some("ask") => Verdict::Ask,
            _ => return Ok(None),
        };
        let complaint = String::from_utf8_lossy(&output.stderr);
        let reason = own["permissionDecisionReason"].as_str().or(said["reason"].as_str());
        let source = format!("in a hook ({})", reason.unwrap_or(&complaint).trim());
        Ok(Some(Objection { verdict, source }))
    }

    fn output(&self, command: &str) -> std::io::Result<Output> {
        let call = json!({"hook_event_name": "PreToolUse", "cwd": self.dir.to_string_lossy(),
                          "tool_name": SHELL, "tool_input": {"command": command}});
        let mut input = tempfile::tempfile()?;
        input.write_all(call.to_string().as_bytes())?;
        input.rewind()?;
        let mut hook = Command::new(&self.argv[0]);
        hook.args(&self.argv[1..]).current_dir(&self.dir).env("CLAUDE_PROJECT_DIR", &self.dir);
        blocking::output(hook.stdin(input))
    }
}
