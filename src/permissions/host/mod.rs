//! The person's rules for the shell of a host, that is, of an agent that calls pi-bg's tools. No host
//! applies them to a server's tools, or lets a server ask about a command, so we apply them ourselves.

mod claude;
mod flags;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::flags::Flags;
use super::project::Project;
use super::rules::{Call, Rule, Rules, Subject, Verdict, wildcards};
use super::{Worker, files_in, gemini, read_text, script};
use crate::error::{Context, Error, Result};
use crate::job::{Capability, Task};
use crate::sys::{self, blocking, files};

/// Where a host's rules are. A pi worker that the host starts is given this, and held to them too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub host: String,
    pub dir: PathBuf,
    pub flags: Flags,
    /// What pi-bg's plugin has sent with the call, which only opencode has.
    pub sent: Option<Value>,
    /// Whether the command is a worker's. A rule to ask about everything was then answered for it.
    pub is_for_worker: bool,
}

#[derive(Default)]
pub struct Policy {
    /// The host's names for its shell and its editor.
    tools: [&'static str; 2],
    rules: Rules,
    /// codex's rules, which are programs that only codex can evaluate.
    rule_files: Vec<PathBuf>,
    hooks: Vec<claude::Hook>,
}

/// Why a command is not simply run.
pub struct Objection {
    pub verdict: Verdict,
    /// The rule, as the person knows it.
    pub source: String,
}

impl Objection {
    /// For where the command is denied, or where nobody can be asked.
    pub fn refusal(&self) -> Error {
        let source = &self.source;
        if self.verdict == Verdict::Deny {
            return Error::refused(format!("the person's rule {source} denies this command"));
        }
        Error::refused(format!(
            "the person's rule {source} wants them asked, which pi-bg cannot do"
        ))
        .hint("the agent that they talk to can run the command with its own shell tool")
    }
}

impl Source {
    /// The source of an extension that holds a pi worker to these rules.
    pub fn extension(&self) -> Result<String> {
        let rules = json!(Self { is_for_worker: true, ..self.clone() }).to_string();
        Ok(include_str!("worker.ts")
            .replacen(r#"RULES = """#, &format!("RULES = {}", json!(rules)), 1)
            .replacen(r#"BINARY = """#, &format!("BINARY = {}", json!(sys::own_binary()?)), 1))
    }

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
                let is_blanket = matches!(rule.subject, Subject::Any | Subject::Changes);
                if is_blanket && rule.verdict == Verdict::Ask {
                    rule.verdict = Verdict::Allow;
                }
            }
        }
        Ok(policy)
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
        rules.all(|rule| rule.verdict == Verdict::Allow)
            && self.rule_files.is_empty()
            && self.hooks.is_empty()
    }

    pub fn denies_edits(&self) -> bool {
        let edit = Call { tool: self.tools[1], target: Some("file"), ..Call::default() };
        self.rules.against(&edit).is_some_and(|rule| rule.verdict == Verdict::Deny)
    }
}

fn shell_call<'a>(tool: &'a str, script: &'a str) -> Call<'a> {
    let arguments = json!({"command": script}).to_string();
    Call { tool, command: Some(script), arguments, ..Call::default() }
}

/// `Tool` or `Tool(pattern)`. In a pattern, a last `:*` is any arguments.
fn written_rule(text: &str, verdict: Verdict, place: &Path) -> Rule {
    let parts = text.trim().strip_suffix(')').and_then(|text| text.split_once('('));
    let (tool, pattern) = parts.unwrap_or((text.trim(), "*"));
    let subject = match pattern.strip_suffix(":*") {
        Some(prefix) => Subject::Text(wildcards(&format!("{prefix} *"))),
        None if pattern.is_empty() || pattern == "*" => Subject::Any,
        None => Subject::Text(wildcards(pattern)),
    };
    Rule::new(&[tool], subject, verdict, text, place)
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
            written_rule(&format!("{start}:*)"), Verdict::Deny, flags::PLACE.as_ref())
        }
        _ => written_rule(text, Verdict::Deny, flags::PLACE.as_ref()),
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
        action: Verdict,
    }
    let sent = sent.ok_or_else(|| {
        Error::refused("pi-bg's plugin has not sent opencode's rules for the shell")
            .hint("the person must run `pi-bg install --for opencode`, and start opencode again")
    })?;
    let sent = Sent::deserialize(sent).cannot("read opencode's rules")?;
    let rule = |Entry { permission, pattern, action }: &Entry| {
        let subject = if pattern == "*" { Subject::Any } else { Subject::Text(wildcards(pattern)) };
        let words = format!("{permission}: {pattern}");
        Rule::new(&[permission], subject, *action, &words, "opencode's settings".as_ref())
    };
    let mut rules = Rules(vec![sent.rules.iter().map(rule).collect()]);
    // If opencode has asked about this very call, the person has answered.
    if rules.against(&Call { tool: &sent.tool, target: Some("*"), ..Call::default() }).is_some() {
        for rule in rules.0[0].iter_mut().filter(|rule| rule.verdict == Verdict::Ask) {
            rule.verdict = Verdict::Allow;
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
            Some("forbidden") => Verdict::Deny,
            Some("prompt") => Verdict::Ask,
            _ => continue,
        };
        objections.push(Objection { verdict, source: format!("for `{command}` in codex's rules") });
    }
    Ok(objections)
}
