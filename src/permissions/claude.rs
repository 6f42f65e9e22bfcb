//! Claude Code's `permissions`. It enforces denials itself, and a rule to ask wins over any that allows.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fancy_regex::Regex;
use globset::GlobBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::project::Project;
use super::rules::{CallFilter, Rule, RuleVerdict, Rules, wildcards};
use super::{Permissions, Worker, files_in, read_text, unreadable};
use crate::error::Result;
use crate::sys::files;
use crate::sys::git::Git;

const SHELLS: [&str; 3] = ["Bash", "PowerShell", "Monitor"];
const EDITORS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];
pub(super) const MANAGED: [&str; 2] =
    ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    permissions: Lists,
    sandbox: Sandbox,
    #[serde(skip)]
    file: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lists {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    default_mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sandbox {
    enabled: Option<bool>,
}

pub(super) fn read(worker: &Worker) -> Result<Permissions> {
    let project = &worker.project;
    let own_dir = files::dir_from("CLAUDE_CONFIG_DIR", "~/.claude");
    let own = load(own_dir.join("settings.json"), &own_dir)?;
    let mut projects = Vec::new();
    for file in project.find_rules(&[".claude/settings.json", ".claude/settings.local.json"]) {
        let at = |folders: &[PathBuf]| {
            folders.iter().position(|folder| file.parent() == Some(&folder.join(".claude")))
        };
        let at = at(&project.folders).or(at(&project.in_checkout)).unwrap_or_default();
        projects.push(load(file, &project.folders[at])?);
    }
    let managed = managed()?;
    let is_trusted = project.is_trusted || has_own_trust(project);
    let groups: Vec<Vec<&Settings>> = if is_trusted {
        vec![[&own].into_iter().chain(&projects).chain(&managed).collect()]
    } else {
        vec![[&own].into_iter().chain(&managed).collect(), projects.iter().collect()]
    };

    // The project's restrictions are passed on, since claude may not load its files.
    let mut ask: Vec<&str> =
        projects.iter().flat_map(|it| &it.permissions.ask).map(|it| &**it).collect();
    let deny: Vec<_> = projects.iter().flat_map(|it| &it.permissions.deny).collect();
    let mut settings = json!({});
    if worker.is_restricted() || groups.iter().any(|group| strict_mode(group).is_some()) {
        ask.extend(SHELLS.into_iter().chain(EDITORS).chain(["mcp__*"]));
        // It would otherwise run a command in its sandbox unasked, despite that rule.
        settings["sandbox"]["autoAllowBashIfSandboxed"] = false.into();
    } else if project.in_checkout != project.folders {
        // So that an edit outside its worktree can be refused.
        ask.extend(EDITORS);
    }
    if !is_trusted && projects.iter().any(|it| it.sandbox.enabled == Some(true)) {
        settings["sandbox"]["enabled"] = true.into();
    }
    settings["permissions"] = json!({"ask": ask, "deny": deny});
    let mut options = json!({"settings": settings, "includeHookEvents": true});
    let left_out = if is_trusted { None } else { own_files(project) };
    if left_out.is_some() {
        // claude then looks there for all project files except instructions. A claude that lacks
        // this flag fails to start.
        options["extraArgs"] = json!({"project-config-root": worker.scratch});
    }
    // These show when one of the person's hooks wants a call asked.
    let raw = json!([{"type": "system", "subtype": "hook_response"}]);
    let lists = groups.iter().map(|group| rules(group, &project.dir));
    Ok(Permissions {
        meta: json!({"claudeCode": {"options": options, "emitRawSDKMessages": raw}}),
        rules: Rules(lists.collect::<Result<_>>()?),
        left_out,
        ..Permissions::default()
    })
}

/// claude passes over a whole file that is not strict JSON. A rule's `/path` starts from `root`.
fn load(file: PathBuf, root: &Path) -> Result<Settings> {
    let mut settings: Settings = match read_text(&file)? {
        Some(text) => serde_json::from_str(&text).map_err(|cause| unreadable(&file, cause))?,
        None => Settings::default(),
    };
    let Lists { allow, ask, deny, .. } = &mut settings.permissions;
    for rule in ask.iter().chain(deny.iter()) {
        if rule.contains('(') != rule.trim().ends_with(')') {
            return Err(unreadable(&file, format!("the parentheses in {rule:?} do not match")));
        }
    }
    for rule in allow.iter_mut().chain(ask).chain(deny) {
        if let (tool, Some(path)) = split(rule)
            && takes_paths(tool)
            && path.starts_with('/')
            && !path.starts_with("//")
        {
            *rule = format!("{tool}(/{}{path})", root.display());
        }
    }
    Ok(Settings { file, ..settings })
}

fn managed() -> Result<Vec<Settings>> {
    let mut all = Vec::new();
    for dir in MANAGED.map(Path::new) {
        all.push(load(dir.join("managed-settings.json"), dir)?);
        for file in files_in(&dir.join("managed-settings.d"), "json")? {
            all.push(load(file, dir)?);
        }
    }
    Ok(all)
}

fn has_own_trust(project: &Project) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct State {
        projects: HashMap<PathBuf, Value>,
    }
    let file = files::dir_from("CLAUDE_CONFIG_DIR", "~").join(".claude.json");
    // It can be far larger than a file that a person wrote.
    let text = std::fs::read(file).unwrap_or_default();
    let state: State = serde_json::from_slice(&text).unwrap_or_default();
    let mut answers =
        project.folders.iter().chain(&project.in_checkout).filter_map(|it| state.projects.get(it));
    answers.any(|answer| answer["hasTrustDialogAccepted"] == true)
}

/// One of the project's files that can have claude run something. Skills in any folder can.
fn own_files(project: &Project) -> Option<PathBuf> {
    let below = || {
        let listed = Git::at(&project.dir).call(["ls-files", "-z", "--", "*/.claude/*"]).paths();
        listed.ok()?.first().map(|file| project.dir.join(file))
    };
    project.find(&[".claude", ".mcp.json"]).into_iter().next().or_else(below)
}

/// The `defaultMode` of these settings if it is stricter than ours, and its file.
fn strict_mode<'a>(group: &[&'a Settings]) -> Option<(&'a str, &'a Path)> {
    let last = group.iter().rfind(|settings| settings.permissions.default_mode.is_some())?;
    let mode = last.permissions.default_mode.as_deref()?;
    ["plan", "dontAsk"].contains(&mode).then_some((mode, &last.file))
}

fn rules(group: &[&Settings], dir: &Path) -> Result<Vec<Rule>> {
    let mode = strict_mode(group);
    let never_asks = mode.is_some_and(|(mode, _)| mode == "dontAsk");
    let ask = if never_asks { RuleVerdict::Deny } else { RuleVerdict::Ask };
    let mut rules = Vec::new();
    if let Some((mode, file)) = mode {
        let words = format!("defaultMode: {mode}");
        let tools = if never_asks { vec!["*"] } else { [SHELLS, EDITORS].concat() };
        rules.push(Rule::new(&tools, CallFilter::Changes, ask, &words, file));
    }
    if never_asks {
        for settings in group.iter() {
            for text in &settings.permissions.allow {
                rules.extend(rule(text, RuleVerdict::Allow, &settings.file, dir).ok());
            }
        }
    }
    for settings in group {
        for text in &settings.permissions.ask {
            rules.push(rule(text, ask, &settings.file, dir)?);
        }
        if settings.sandbox.enabled == Some(true) {
            let leaves = CallFilter::Arguments(wildcards(r#"*"dangerouslyDisableSandbox":true*"#));
            rules.push(Rule::new(&SHELLS, leaves, ask, "sandbox", &settings.file));
        }
    }
    Ok(rules)
}

/// `Tool(pattern)` as its two parts.
fn split(rule: &str) -> (&str, Option<&str>) {
    match rule.trim().strip_suffix(')').and_then(|rule| rule.split_once('(')) {
        Some((tool, "" | "*")) => (tool, None),
        Some((tool, pattern)) => (tool, Some(pattern)),
        None => (rule.trim(), None),
    }
}

fn takes_paths(tool: &str) -> bool {
    tool == "Read" || EDITORS.contains(&tool)
}

fn rule(text: &str, verdict: RuleVerdict, file: &Path, dir: &Path) -> Result<Rule> {
    let (tool, pattern) = split(text);
    let of_server = format!("{tool}__*");
    let tools = match tool {
        "Bash" => &SHELLS[..],
        "Edit" => &EDITORS,
        "Read" => &["Read", "Grep", "Glob"],
        "Agent" | "Task" => &["Agent", "Task"],
        _ if tool.starts_with("mcp__") => &[tool, &of_server],
        _ => &[tool],
    };
    let subject = match pattern {
        None => CallFilter::Any,
        Some(pattern) if SHELLS.contains(&tool) => {
            CallFilter::Text(match pattern.strip_suffix(":*") {
                Some(prefix) => wildcards(&format!("{prefix} *")),
                None => wildcards(pattern),
            })
        }
        Some(pattern) if takes_paths(tool) => {
            let glob = GlobBuilder::new(&absolute(pattern, dir)).literal_separator(true).build();
            CallFilter::Path(glob.map_err(|cause| unreadable(file, cause))?.compile_matcher())
        }
        Some(pattern) if let Some(host) = pattern.strip_prefix("domain:") => {
            let host = fancy_regex::escape(host).replace(r"\*", "[^/]*");
            let url = Regex::new(&format!(r"(?i)^\w+://([^/]*@)?{host}\.?([:/?#]|$)"));
            CallFilter::Text(url.map_err(|cause| unreadable(file, cause))?)
        }
        Some(pattern) => {
            CallFilter::Arguments(wildcards(&format!("*{}*", pattern.replace(':', "*"))))
        }
    };
    Ok(Rule::new(tools, subject, verdict, text, file))
}

/// Path patterns are as in `.gitignore`, except that `//` is the root.
fn absolute(pattern: &str, dir: &Path) -> String {
    let under =
        |dir: &Path, rest: &str| format!("{}/{rest}", globset::escape(&dir.to_string_lossy()));
    let pattern = pattern.trim_end_matches('/');
    match (pattern.strip_prefix("//"), pattern.strip_prefix("~/")) {
        (Some(rest), _) => format!("/{rest}"),
        (_, Some(rest)) => under(&files::expand_tilde("~".as_ref()), rest),
        _ => under(dir, &format!("**/{}", pattern.trim_start_matches("./"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::permissions::Call;

    #[test]
    fn each_form_of_rule_matches_its_own_calls() {
        let shell = |command| Call { tool: "Bash", command: Some(command), ..Call::default() };
        let write =
            |path: &str| Call { tool: "Write", paths: vec![path.into()], ..Call::default() };
        let fetch = |url| Call { tool: "WebFetch", target: Some(url), ..Call::default() };
        let tool = |tool| Call { tool, ..Call::default() };
        for (text, asked, unasked) in [
            ("Bash(git push:*)", shell("ls && git push"), shell("git pushy")),
            ("Bash(git * main)", shell("git merge main"), shell("git merge other")),
            ("Edit(*.lock)", write("/p/a/b.lock"), write("/p/lock")),
            ("Edit(./docs/**)", write("/p/docs/a/b"), write("/q/docs/a")),
            ("Edit(//etc/)", write("/etc/hosts"), write("/p/etc/hosts")),
            ("WebFetch(domain:a.test)", fetch("https://a.test/x"), fetch("https://b.test/a.test")),
            ("mcp__db", tool("mcp__db__drop"), tool("mcp__dbx__drop")),
        ] {
            let rule = rule(text, RuleVerdict::Ask, "f".as_ref(), "/p".as_ref()).unwrap();
            let rules = Rules(vec![vec![rule]]);
            assert!(rules.against(&asked).is_some() && rules.against(&unasked).is_none(), "{text}");
        }
    }
}
