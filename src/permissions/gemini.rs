//! gemini's policies and `tools` settings. Only an admin rule can make it ask, and that outranks the
//! person's denials too, so we enforce those.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fancy_regex::{Regex, escape};
use serde::Deserialize;
use serde_json::{Value, json};
use serde_with::{OneOrMany, serde_as};

use super::project::Project;
use super::rules::{CallFilter, Rule, RuleVerdict, Rules, wildcards};
use super::{Permissions, Worker, files_in, needs_trust, read_jsonc, read_toml, unreadable};
use crate::error::{Error, Result};
use crate::sys::{self, files};

const SHELL: &str = "run_shell_command";
const CHANGING: [&str; 3] = [SHELL, "write_file", "replace"];
const SYSTEM: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli"
} else {
    "/etc/gemini-cli"
};
/// Added to the priority of an admin's rule, which is otherwise below 1,000.
const ADMIN: i64 = 1000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    tools: Tools,
    policy_paths: Vec<PathBuf>,
    admin_policy_paths: Vec<PathBuf>,
    general: Value,
    security: Value,
    context: Value,
    hooks: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tools {
    core: Option<Vec<String>>,
    allowed: Vec<String>,
    confirmation_required: Vec<String>,
    exclude: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    rule: Vec<PolicyRule>,
}

#[serde_as]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PolicyRule {
    #[serde_as(as = "OneOrMany<_>")]
    tool_name: Vec<String>,
    mcp_name: Option<String>,
    #[serde_as(as = "OneOrMany<_>")]
    #[serde(default)]
    command_prefix: Vec<String>,
    command_regex: Option<String>,
    args_pattern: Option<String>,
    decision: RuleVerdict,
    priority: i64,
    #[serde(default)]
    modes: Vec<String>,
    interactive: Option<bool>,
    subagent: Option<String>,
}

/// Rules with their priorities.
type Ranked = Vec<(i64, Rule)>;

pub(super) fn read(worker: &Worker) -> Result<Permissions> {
    let project = &worker.project;
    let own_dir = files::dir_from("GEMINI_CLI_HOME", "~").join(".gemini");
    let own_file = own_dir.join("settings.json");
    let own: Settings = read_jsonc(&own_file)?;
    let system_file = sys::env("GEMINI_CLI_SYSTEM_SETTINGS_PATH")
        .map_or(Path::new(SYSTEM).join("settings.json"), PathBuf::from);
    let mut own_rules = from_settings(&own, &own_file)?;
    own_rules.extend(from_settings(&read_jsonc(&system_file)?, &system_file)?);
    own_rules.extend(from_policies(&own_dir.join("policies"), 0)?);
    let system_policies = Path::new(SYSTEM).join("policies");
    own_rules.extend(from_policies(&system_policies, ADMIN)?);
    let mut project_rules = Vec::new();
    for file in project.find_rules(&[".gemini/settings.json"]) {
        let settings: Settings = read_jsonc(&file)?;
        // The policies that it names could be anywhere.
        project_rules.extend(from_tools(&settings, &file));
    }
    for dir in project.find_rules(&[".gemini/policies"]) {
        project_rules.extend(from_policies(&dir, 0)?);
    }

    let mut permissions = Permissions::default();
    let is_trusted = own_answer(project, &own_dir).unwrap_or(project.is_trusted);
    if is_trusted {
        permissions.env.push(("GEMINI_CLI_TRUST_WORKSPACE", "true".into()));
    } else if let Some(file) = project.find(&[".gemini", ".env"]).into_iter().next() {
        // In a folder that it does not trust, gemini runs no hooks at all, and the person may rely
        // on theirs.
        if own.security["folderTrust"]["enabled"] == false && !own.hooks["BeforeTool"].is_null() {
            return Err(needs_trust("gemini", &file));
        }
        permissions.env.push(("GEMINI_CLI_TRUST_WORKSPACE", "false".into()));
        permissions.instructions = instructions(project, &own);
        permissions.left_out = Some(file).filter(|file| file.ends_with(".gemini"));
    }

    let mut asked = Vec::new();
    if worker.is_restricted() {
        asked.extend(CHANGING.iter().map(|tool| tool.to_string()));
    }
    let restrictions = project_rules.iter().filter(|(_, rule)| rule.verdict != RuleVerdict::Allow);
    asked.extend(restrictions.flat_map(|(_, rule)| rule.tools.clone()));
    if !asked.is_empty() {
        let allows = own_rules.iter().any(|(_, rule)| rule.verdict == RuleVerdict::Allow);
        if allows && !files_in(&system_policies, "toml")?.is_empty() {
            let dir = system_policies.display();
            return Err(Error::refused(format!(
                "gemini cannot be made to ask, since it has rules that allow and policies in {dir}"
            ))
            .hint("use another backend"));
        }
        let file = worker.scratch.join("policy.toml");
        // The flag replaces the setting.
        for path in own.admin_policy_paths.iter().chain([&file]) {
            permissions.args.push(format!("--admin-policy={}", path.display()));
        }
        permissions.files.push((file, policy(&asked, worker.is_restricted())));
    }
    permissions.rules = Rules(vec![in_order(own_rules), in_order(project_rules)]);
    Ok(permissions)
}

fn policy(asked: &[String], denies_servers: bool) -> String {
    let asks =
        format!("[[rule]]\ntoolName = {}\ndecision = 'ask_user'\npriority = 998\n", json!(asked));
    let servers = "[[rule]]\ntoolName = '*'\nmcpName = '*'\ndecision = 'deny'\npriority = 999\n";
    if denies_servers { asks + servers } else { asks }
}

/// The person's answer for the nearest folder that has one. A "no" counts only for the project itself.
fn own_answer(project: &Project, own_dir: &Path) -> Option<bool> {
    let file = sys::env("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        .map_or(own_dir.join("trustedFolders.json"), PathBuf::from);
    let answers: HashMap<PathBuf, String> = read_jsonc(&file).ok()?;
    let covers = |(folder, answer): &(&PathBuf, &String)| match answer.as_str() {
        "TRUST_PARENT" => project.is_within(folder.parent().unwrap_or(folder)),
        _ => project.is_within(folder),
    };
    let (folder, answer) =
        answers.iter().filter(covers).max_by_key(|(it, _)| it.as_os_str().len())?;
    match answer.as_str() {
        "TRUST_FOLDER" | "TRUST_PARENT" => Some(true),
        _ => project.in_checkout.contains(folder).then_some(false),
    }
}

/// The project's instructions, which gemini does not read in a folder that it does not trust.
fn instructions(project: &Project, own: &Settings) -> String {
    let in_project = project.find(&[".gemini/settings.json"]);
    let in_project: Vec<Settings> =
        in_project.iter().filter_map(|it| read_jsonc(it).ok()).collect();
    let mut names = vec!["GEMINI.md"];
    for chosen in in_project.iter().chain([own]).map(|settings| &settings.context["fileName"]) {
        names.extend(
            chosen.as_array().into_iter().flatten().chain([chosen]).filter_map(Value::as_str),
        );
    }
    names.sort_unstable();
    names.dedup();
    let found = project.find(&names).into_iter().filter(|file| project.holds(file));
    let section = |file: PathBuf| {
        Some(format!("\n\nThe project's {}:\n\n{}", file.display(), files::read_text(&file).ok()?))
    };
    found.filter_map(section).collect()
}

/// Among rules of one priority, the strictest comes last.
pub(super) fn in_order(mut rules: Ranked) -> Vec<Rule> {
    rules.sort_by_key(|(priority, rule)| (*priority, rule.verdict));
    rules.into_iter().map(|(_, rule)| rule).collect()
}

fn from_settings(settings: &Settings, file: &Path) -> Result<Ranked> {
    let mut rules = from_tools(settings, file);
    for (paths, tier) in [(&settings.policy_paths, 0), (&settings.admin_policy_paths, ADMIN)] {
        for path in paths {
            rules.extend(from_policies(&files::expand_tilde(path), tier)?);
        }
    }
    Ok(rules)
}

/// With the priorities that gemini gives these settings.
fn from_tools(Settings { tools, general, .. }: &Settings, file: &Path) -> Ranked {
    let whole =
        |tools: &[&str], verdict, key| Rule::new(tools, CallFilter::Any, verdict, key, file);
    let mut rules = Vec::new();
    if general["defaultApprovalMode"] == "plan" {
        let tools = [&CHANGING[..], &["exit_plan_mode"]].concat();
        let words = "defaultApprovalMode: plan";
        rules.push((-1, Rule::new(&tools, CallFilter::Changes, RuleVerdict::Ask, words, file)));
    }
    if tools.core.is_some() {
        rules.push((240, whole(&["*"], RuleVerdict::Deny, "tools.core")));
    }
    if tools
        .allowed
        .iter()
        .map(|entry| split(entry))
        .any(|(tool, it)| tool == SHELL && it.is_some())
    {
        rules.push((290, whole(&[SHELL], RuleVerdict::Deny, "tools.allowed")));
    }
    for (entries, priority, verdict) in [
        (tools.core.as_deref().unwrap_or_default(), 250, RuleVerdict::Allow),
        (&tools.allowed, 300, RuleVerdict::Allow),
        (&tools.confirmation_required, 350, RuleVerdict::Ask),
        (&tools.exclude, 400, RuleVerdict::Deny),
    ] {
        for entry in entries {
            let (tool, prefix) = split(entry);
            let subject = match prefix {
                Some(prefix) if tool == SHELL => {
                    CallFilter::Text(wildcards(&format!("{prefix} *")))
                }
                _ => CallFilter::Any,
            };
            rules.push((priority, Rule::new(&[tool], subject, verdict, entry, file)));
        }
    }
    rules
}

/// `tool(prefix)` as its two parts.
fn split(entry: &str) -> (&str, Option<&str>) {
    let parts = entry.strip_suffix(')').and_then(|entry| entry.split_once('('));
    let (tool, prefix) = parts.map_or((entry, None), |(tool, prefix)| (tool, Some(prefix)));
    (if tool == "ShellTool" { SHELL } else { tool }, prefix)
}

/// `path` is a file, or a folder of them.
pub(super) fn from_policies(path: &Path, tier: i64) -> Result<Ranked> {
    let mut rules = Vec::new();
    for file in if path.is_file() { vec![path.to_owned()] } else { files_in(path, "toml")? } {
        for (at, written) in read_toml::<Policy>(&file)?.rule.into_iter().enumerate() {
            let is_for_mode =
                written.modes.is_empty() || written.modes.iter().any(|it| it == "default");
            let may_not_apply = written.interactive == Some(false) || written.subagent.is_some();
            if !is_for_mode || (may_not_apply && written.decision == RuleVerdict::Allow) {
                continue;
            }
            let subject = written.subject().map_err(|cause| unreadable(&file, cause))?;
            let rule =
                Rule::new(&[], subject, written.decision, &format!("rule {}", at + 1), &file);
            rules.push((tier + written.priority, Rule { tools: written.tools(), ..rule }));
        }
    }
    Ok(rules)
}

impl PolicyRule {
    fn tools(&self) -> Vec<String> {
        let full = |tool: &String| match self.mcp_name.as_deref() {
            Some("*") if tool == "*" => "mcp_*".into(),
            Some(server) => format!("mcp_{server}_{tool}"),
            None => tool.clone(),
        };
        self.tool_name.iter().map(full).collect()
    }

    fn subject(&self) -> Result<CallFilter, fancy_regex::Error> {
        if !self.command_prefix.is_empty() {
            let prefixes: Vec<_> = self.command_prefix.iter().map(|it| escape(it.trim())).collect();
            return Regex::new(&format!(r"^({})(\s|$)", prefixes.join("|"))).map(CallFilter::Text);
        }
        match (&self.command_regex, &self.args_pattern) {
            // gemini matches it in JSON, where a quote ends the command.
            (Some(regex), _) => {
                let regex = regex.strip_suffix('"').map_or(regex.clone(), |it| format!("{it}$"));
                Regex::new(&format!("^(?:{regex})")).map(CallFilter::Text)
            }
            // gemini puts that character between arguments, which we do not.
            (None, Some(regex)) => {
                Regex::new(&regex.replace(r"\x00", "")).map(CallFilter::Arguments)
            }
            (None, None) => Ok(CallFilter::Any),
        }
    }
}
