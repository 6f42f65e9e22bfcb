//! The hooks that Claude Code runs before a call of `Bash`.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use fancy_regex::Regex;
use serde_json::{Value, json};

use super::objection::{Objection, shell_call, written_rule};
use crate::error::{Context, Result};
use crate::permissions::rules::{RuleVerdict, Rules};
use crate::sys::blocking;

pub const SHELL: &str = "Bash";

/// A `PreToolUse` hook that would see a call of `Bash`.
pub struct Hook {
    argv: Vec<String>,
    dir: PathBuf,
    /// The hook runs only for the commands that match these rules.
    condition: Rules,
}

pub fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

pub fn hooks_in(settings: &Value, dir: &Path) -> Vec<Hook> {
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
        let condition = written_rule(hook["if"].as_str().unwrap_or(SHELL), RuleVerdict::Ask, dir);
        Some(Hook {
            argv: argv.into_iter().map(String::from).collect(),
            dir: dir.into(),
            condition: Rules(vec![vec![condition]]),
        })
    };
    let groups = settings["hooks"]["PreToolUse"].as_array().into_iter().flatten();
    let hooks = groups.filter(is_for_shell).filter_map(|group| group["hooks"].as_array()).flatten();
    // Skip hooks that run in the background, since they cannot stop a call.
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
            _ if blocks => RuleVerdict::Deny,
            Some("deny") => RuleVerdict::Deny,
            Some("ask") => RuleVerdict::Ask,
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
