//! Reading each host's rules.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::objection::written_rule;
use super::{Flags, Policy, Source, claude, flags};
use crate::error::{Context, Error, Result};
use crate::job::{Capability, Task};
use crate::permissions::project::Project;
use crate::permissions::rules::{Call, CallFilter, Rule, RuleVerdict, Rules, wildcards};
use crate::permissions::{Worker, files_in, gemini, read_text};
use crate::sys::files;

impl Source {
    /// What cannot be read is an error, so that a limit fails closed. It may block.
    pub fn read(&self, agent_dir: &Path) -> Result<Policy> {
        let project = Project { is_trusted: true, ..Project::at(agent_dir, &self.dir) };
        let mut policy = match self.host.as_str() {
            "claude" => claude::read(self, &project)?,
            "codex" => of_codex(&project)?,
            "copilot" => of_copilot(&self.flags),
            "gemini" => of_gemini(&self.flags, project)?,
            "opencode" => of_opencode(self.sent.as_ref())?,
            _ => Policy::default(),
        };
        // By default gemini asks about a call of pi-bg's tools as it does about a command.
        if self.is_for_worker || self.host == "gemini" {
            for rule in policy.rules.0.iter_mut().flatten() {
                let is_blanket = matches!(rule.subject, CallFilter::Any | CallFilter::Changes);
                if is_blanket && rule.verdict == RuleVerdict::Ask {
                    rule.verdict = RuleVerdict::Allow;
                }
            }
        }
        Ok(policy)
    }
}

/// Its denials are flags, each of which names a command whatever its arguments.
fn of_copilot(flags: &Flags) -> Policy {
    let mut denied = flags.tools("--deny-tool").unwrap_or_default();
    let has_bash = |flag| flags.tools(flag).map(|tools| tools.iter().any(|tool| tool == "bash"));
    if has_bash("--excluded-tools") == Some(true) || has_bash("--available-tools") == Some(false) {
        denied.push("shell".into());
    }
    let rule = |text: &String| match text.strip_suffix(')') {
        Some(start) if !start.ends_with(['*', '(']) => {
            written_rule(&format!("{start}:*)"), RuleVerdict::Deny, flags::PLACE.as_ref())
        }
        _ => written_rule(text, RuleVerdict::Deny, flags::PLACE.as_ref()),
    };
    let rules = Rules(vec![denied.iter().map(rule).collect()]);
    Policy { tools: ["shell", "write"], rules, ..Policy::default() }
}

fn of_gemini(flags: &Flags, project: Project) -> Result<Policy> {
    let task = Task::default();
    let worker =
        Worker { task: &task, capability: Capability::All, project, scratch: Path::new("") };
    let mut rules = gemini::read(&worker)?.rules;
    for path in ["--policy", "--admin-policy"].iter().filter_map(|it| flags.tools(it)).flatten() {
        rules.0.push(gemini::in_order(gemini::from_policies(path.as_ref(), 0)?));
    }
    Ok(Policy { tools: ["run_shell_command", "write_file"], rules, ..Policy::default() })
}

/// The plugin sends the calling agent's rules as opencode has merged them, since a person can switch
/// agents at any time.
fn of_opencode(sent: Option<&Value>) -> Result<Policy> {
    #[derive(Deserialize)]
    struct Sent {
        /// The name by which opencode knows the tool that was called.
        tool: String,
        rules: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        permission: String,
        pattern: String,
        action: RuleVerdict,
    }
    let sent = sent.ok_or_else(|| {
        Error::refused("pi-bg's plugin has not sent opencode's rules for the shell")
            .hint("the person must run `pi-bg install --for opencode`, and start opencode again")
    })?;
    let sent = Sent::deserialize(sent).cannot("read opencode's rules")?;
    let rule = |Entry { permission, pattern, action }: &Entry| {
        let subject =
            if pattern == "*" { CallFilter::Any } else { CallFilter::Text(wildcards(pattern)) };
        let words = format!("{permission}: {pattern}");
        Rule::new(&[permission], subject, *action, &words, "opencode's settings".as_ref())
    };
    let mut rules = Rules(vec![sent.rules.iter().map(rule).collect()]);
    // If opencode has asked about this tool call, the person has already approved it.
    if rules.against(&Call { tool: &sent.tool, target: Some("*"), ..Call::default() }).is_some() {
        for rule in rules.0[0].iter_mut().filter(|rule| rule.verdict == RuleVerdict::Ask) {
            rule.verdict = RuleVerdict::Allow;
        }
    }
    Ok(Policy { tools: ["bash", "edit"], rules, ..Policy::default() })
}

fn of_codex(project: &Project) -> Result<Policy> {
    let mut dirs = vec![files::codex_dir().join("rules"), "/etc/codex/rules".into()];
    dirs.extend(project.find_rules(&[".codex/rules"]));
    let mut rule_files = Vec::new();
    for dir in dirs {
        for file in files_in(&dir, "rules")? {
            // Most files have only the commands that the person has allowed for good.
            let text = read_text(&file)?.unwrap_or_default();
            if text.contains("forbidden") || text.contains("prompt") {
                rule_files.push(file);
            }
        }
    }
    Ok(Policy { rule_files, ..Policy::default() })
}
