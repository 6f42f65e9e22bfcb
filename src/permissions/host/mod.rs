//! The person's rules for the shell of a host, that is, of an agent that calls pi-bg's tools. No host
//! applies them to a server's tools, or lets a server ask about a command, so we apply them ourselves.

mod claude;
mod flags;
mod hook;
mod objection;
mod read;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::flags::Flags;
use self::hook::Hook;
pub use self::objection::Objection;
use self::objection::shell_call;
use super::rules::{Call, RuleVerdict, Rules};
use super::script;
use crate::error::{Context, Error, Result};
use crate::sys::{self, blocking};

/// Where a host's rules are. A pi worker that the host starts is given this, and held to them too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub host: String,
    pub dir: PathBuf,
    pub flags: Flags,
    /// What pi-bg's plugin has sent with the call, which only opencode has.
    pub sent: Option<Value>,
    /// Whether the command is a worker's. The person has then already answered any rule that asks
    /// about every command.
    pub is_for_worker: bool,
}

#[derive(Default)]
pub struct Policy {
    /// The host's names for its shell and its editor.
    tools: [&'static str; 2],
    rules: Rules,
    /// codex's rules, which are programs that only codex can evaluate.
    rule_files: Vec<PathBuf>,
    hooks: Vec<Hook>,
}

impl Source {
    /// The source of an extension that holds a pi worker to these rules.
    pub fn extension(&self) -> Result<String> {
        let rules = json!(Self { is_for_worker: true, ..self.clone() }).to_string();
        Ok(include_str!("worker.ts")
            .replacen(r#"RULES = """#, &format!("RULES = {}", json!(rules)), 1)
            .replacen(r#"BINARY = """#, &format!("BINARY = {}", json!(sys::own_binary()?)), 1))
    }
}

impl Policy {
    /// The command as the person's hooks leave it, and the strictest objection to it. A list's
    /// command is judged as each of its `scripts`. It may block.
    pub fn judge(&self, command: &str, scripts: &[String]) -> Result<(String, Option<Objection>)> {
        let mut objections = Vec::new();
        for script in scripts {
            let rule = self.rules.against(&shell_call(self.tools[0], script));
            objections.extend(
                rule.map(|it| Objection { verdict: it.verdict, source: it.source.clone() }),
            );
        }
        objections.extend(ask_codex(&self.rule_files, scripts)?);
        let mut command = command.to_owned();
        for hook in &self.hooks {
            objections.extend(hook.run(&mut command)?);
        }
        Ok((command, objections.into_iter().max_by_key(|objection| objection.verdict)))
    }

    pub fn is_empty(&self) -> bool {
        let mut rules = self.rules.0.iter().flatten();
        rules.all(|rule| rule.verdict == RuleVerdict::Allow)
            && self.rule_files.is_empty()
            && self.hooks.is_empty()
    }

    pub fn denies_edits(&self) -> bool {
        let edit = Call { tool: self.tools[1], target: Some("file"), ..Call::default() };
        self.rules.against(&edit).is_some_and(|rule| rule.verdict == RuleVerdict::Deny)
    }
}

fn ask_codex(rule_files: &[PathBuf], scripts: &[String]) -> Result<Vec<Objection>> {
    let mut objections = Vec::new();
    if rule_files.is_empty() {
        return Ok(objections);
    }
    let commands =
        scripts.iter().flat_map(|it| script::commands(it)).filter(|it| !it.starts_with('#'));
    for command in commands.flat_map(|it| script::readings(&it)).collect::<BTreeSet<_>>() {
        let mut check = Command::new("codex");
        check.args(["execpolicy", "check"]).stdin(Stdio::null());
        check.args(rule_files.iter().map(|file| format!("--rules={}", file.display())));
        let output = blocking::output(check.arg("--").args(script::words(&command)))
            .cannot("run `codex execpolicy`")?;
        let Ok(answer) = serde_json::from_slice::<Value>(&output.stdout) else {
            let cause = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            return Err(Error::refused("codex cannot read its rules").because(cause));
        };
        let verdict = match answer["decision"].as_str() {
            Some("forbidden") => RuleVerdict::Deny,
            Some("prompt") => RuleVerdict::Ask,
            _ => continue,
        };
        objections.push(Objection { verdict, source: format!("for `{command}` in codex's rules") });
    }
    Ok(objections)
}
