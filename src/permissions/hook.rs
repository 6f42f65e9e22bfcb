//! A hook that an agent runs before each tool call, for an agent that cannot be made to ask. It is
//! this program, and it declines a call beyond the worker's capability.

use std::process::{Command, ExitCode};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::script;
use crate::error::{Context, Result};
use crate::guard::reading::only_reads;
use crate::job::Capability;
use crate::sys;
use crate::text::one_line;

pub const VERB: &str = "__check-call";

#[derive(Serialize, Deserialize)]
pub(super) struct Hook {
    pub capability: Capability,
    /// The command that has codex check a command's words against rules that it has not loaded.
    pub checker: Vec<String>,
}

/// Reads the call from the standard input. Both codex and copilot take exit code 2 as a denial.
pub fn run(hook: &str) -> ExitCode {
    let judge = || -> serde_json::Result<Option<String>> {
        let call: Value = serde_json::from_reader(std::io::stdin())?;
        Ok(serde_json::from_str::<Hook>(hook)?.objection(&call))
    };
    let Some(why) = judge().unwrap_or_else(|error| Some(format!("refused: {error}"))) else {
        return ExitCode::SUCCESS;
    };
    println!("{}", json!({"permissionDecision": "deny", "permissionDecisionReason": why}));
    eprintln!("{why}");
    ExitCode::from(2)
}

impl Hook {
    /// For a shell.
    pub fn command(&self) -> Result<String> {
        shlex::try_join([sys::own_binary()?, VERB, &json!(self).to_string()]).cannot("name a hook")
    }

    fn objection(&self, call: &Value) -> Option<String> {
        // copilot's arguments may be JSON in a string.
        let in_text = call["toolArgs"].as_str().and_then(|text| serde_json::from_str(text).ok());
        let arguments: &Value =
            in_text.as_ref().or(call.get("toolArgs")).unwrap_or(&call["tool_input"]);
        let command = arguments["command"].as_str();
        let deed = one_line(command.unwrap_or_default(), 200);
        let beyond = || Some(format!("refused for the capability {}: {deed}", self.capability));
        match call["tool_name"].as_str().or(call["toolName"].as_str())? {
            "apply_patch" if !self.capability.edits() => beyond(),
            // codex turns this into a call of that tool, which comes here too.
            "Bash" if command.is_some_and(is_patch) => None,
            "Bash" | "bash" if self.capability.executes() || command.is_some_and(only_reads) => {
                self.broken_rule(command?)
            }
            "Bash" | "bash" => beyond(),
            _ => None,
        }
    }

    fn broken_rule(&self, script: &str) -> Option<String> {
        let (program, args) = self.checker.split_first()?;
        let is_free = |command: &String| {
            let output =
                Command::new(program).args(args).arg("--").args(script::words(command)).output();
            let answer =
                output.ok().and_then(|it| serde_json::from_slice::<Value>(&it.stdout).ok());
            answer.is_some_and(|it| it["decision"].is_null() || it["decision"] == "allow")
        };
        let mut readings: Vec<_> =
            script::commands(script).iter().flat_map(|it| script::readings(it)).collect();
        readings.dedup();
        let broken = readings.iter().find(|command| !is_free(command))?;
        Some(format!("refused by the project's rules: {broken}"))
    }
}

/// Whether the script is one call of `apply_patch` with a here-document, and no more.
fn is_patch(script: &str) -> bool {
    let mut lines = script.trim_end().lines();
    let start = lines.next().and_then(|line| line.strip_prefix("apply_patch <<"));
    let Some(end) = start.map(|it| it.trim().trim_matches(['\'', '"'])) else { return false };
    end.chars().all(|c| c.is_alphanumeric() || c == '_')
        && lines.any(|it| it == end)
        && lines.next().is_none()
}
