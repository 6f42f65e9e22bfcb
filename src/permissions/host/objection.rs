//! Parses the rules that hosts use, and describes a rule's objection to a command.

use std::path::Path;

use serde_json::json;

use crate::error::Error;
use crate::permissions::rules::{Call, CallFilter, Rule, RuleVerdict, wildcards};

/// Why a command is denied, or needs the person's approval.
pub struct Objection {
    pub verdict: RuleVerdict,
    /// The rule, as the person knows it.
    pub source: String,
}

impl Objection {
    /// The error for a command that is denied, or that needs approval when nobody can be asked.
    pub fn refusal(&self) -> Error {
        let source = &self.source;
        if self.verdict == RuleVerdict::Deny {
            return Error::refused(format!("the person's rule {source} denies this command"));
        }
        Error::refused(format!(
            "the person's rule {source} wants them asked, which pi-bg cannot do"
        ))
        .hint("the agent that they talk to can run the command with its own shell tool")
    }
}

pub fn shell_call<'a>(tool: &'a str, script: &'a str) -> Call<'a> {
    let arguments = json!({"command": script}).to_string();
    Call { tool, command: Some(script), arguments, ..Call::default() }
}

/// `Tool` or `Tool(pattern)`. In a pattern, a last `:*` is any arguments.
pub fn written_rule(text: &str, verdict: RuleVerdict, place: &Path) -> Rule {
    let parts = text.trim().strip_suffix(')').and_then(|text| text.split_once('('));
    let (tool, pattern) = parts.unwrap_or((text.trim(), "*"));
    let subject = match pattern.strip_suffix(":*") {
        Some(prefix) => CallFilter::Text(wildcards(&format!("{prefix} *"))),
        None if pattern.is_empty() || pattern == "*" => CallFilter::Any,
        None => CallFilter::Text(wildcards(pattern)),
    };
    Rule::new(&[tool], subject, verdict, text, place)
}
