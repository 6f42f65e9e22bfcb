//! opencode's `permission`, in which the last rule that matches decides. An agent's own rules come
//! after the global ones, so ours go at the end of the agent's, and repeat the person's denials.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::project::Project;
use super::rules::{CallFilter, Rule, RuleVerdict, Rules, fits, wildcards};
use super::{Permissions, Worker, files_in, merge, needs_trust};
use super::{parse_jsonc, read_jsonc, read_text, unreadable};
use crate::error::Result;
use crate::sys::{self, files};

const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";
const NAMES: [&str; 2] = ["opencode.json", "opencode.jsonc"];
const MANAGED: [&str; 2] = ["/etc/opencode", "/Library/Application Support/opencode"];
/// A suffix for each of our keys. With it they still match the same tools, but never replace one of
/// the person's keys.
const MARK: &str = "**";
/// What a restricted worker asks for. By itself opencode asks for almost nothing.
const ASKED: [&str; 4] = ["bash", "edit", "external_directory", "doom_loop"];
const OTHERS: [&str; 6] = ["read", "glob", "grep", "webfetch", "websearch", "skill"];

/// One of opencode's sources of settings.
struct Layer {
    source: PathBuf,
    config: Value,
}

/// A rule as opencode has it.
struct Entry<'a> {
    tool: String,
    pattern: String,
    verdict: RuleVerdict,
    source: &'a Path,
}

pub(super) fn read(worker: &Worker) -> Result<Permissions> {
    let project = &worker.project;
    let projects = project_layers(project)?;
    let mut permissions = Permissions::default();
    let mut config = match sys::env(CONTENT) {
        Some(text) => Value::Object(parse_jsonc(CONTENT.as_ref(), &text)?),
        None => json!({}),
    };
    let mut ours = json!({});
    if !project.is_trusted {
        check_plugins(project, &projects)?;
        permissions.left_out = project.find(&[NAMES[0], NAMES[1], ".opencode"]).into_iter().next();
    }
    if permissions.left_out.is_some() {
        permissions.env.push(("OPENCODE_DISABLE_PROJECT_CONFIG", "1".into()));
        let own = config["instructions"].as_array().cloned().unwrap_or_default();
        let all =
            own.into_iter().chain(instructions(project, &projects).into_iter().map(|it| json!(it)));
        ours["instructions"] = all.collect::<Vec<_>>().into();
    }
    let (loaded, unloaded) =
        if project.is_trusted { (projects, Vec::new()) } else { (Vec::new(), projects) };
    let layers = all_layers(loaded, &config)?;
    let agent = default_agent(&layers);
    let own = entries(&layers, &agent)?;
    let mut narrowing = entries(&unloaded, &agent)?;
    if !unloaded.is_empty() && default_agent(&unloaded) != agent {
        narrowing = entries(&unloaded, &default_agent(&unloaded))?;
    }

    let last = last_rules(worker.is_restricted(), &own, &narrowing);
    if !last.is_empty() {
        // An agent's older name, whose rules would come later still.
        let has_mode = layers.iter().any(|layer| !layer.config["mode"][&agent].is_null());
        ours[if has_mode { "mode" } else { "agent" }][&agent]["permission"] = last.into();
        ours["default_agent"] = agent.into();
    }
    let rules = Rules([own, narrowing].map(|it| rules(&it, project)).into());
    if rules.0.iter().flatten().any(|rule| rule.verdict == RuleVerdict::Ask) || ours != json!({}) {
        ours["experimental"]["continue_loop_on_deny"] = true.into();
        merge(&mut config, &ours);
        permissions.env.push((CONTENT, config.to_string()));
    }
    Ok(Permissions { rules, ..permissions })
}

/// Rules that make opencode ask about every call that we must judge, and still deny what the person
/// denies.
fn last_rules(is_restricted: bool, own: &[Entry], narrowing: &[Entry]) -> Map<String, Value> {
    let mut asked = if is_restricted { ASKED.to_vec() } else { Vec::new() };
    for entry in narrowing.iter().filter(|entry| entry.verdict != RuleVerdict::Allow) {
        asked.extend(ASKED.into_iter().chain(OTHERS).filter(|tool| fits(&entry.tool, tool)));
        // The tools of MCP servers are named `SERVER_TOOL`.
        if !is_restricted && (entry.tool.contains('_') || entry.tool == "*") {
            asked.insert(0, if entry.tool == "*" { "*_*" } else { &entry.tool });
        }
    }
    let mut last = Map::new();
    if is_restricted {
        last.insert(format!("*_{MARK}"), "deny".into());
    }
    for tool in asked {
        let mut patterns = Map::from_iter([("*".into(), "ask".into())]);
        for entry in own.iter().filter(|entry| fits(&entry.tool, tool)) {
            patterns.shift_remove(&entry.pattern);
            patterns.insert(entry.pattern.clone(), json!(entry.verdict.max(RuleVerdict::Ask)));
        }
        last.insert(format!("{tool}{MARK}"), patterns.into());
    }
    // A subagent has rules of its own.
    if !last.is_empty()
        || narrowing.iter().any(|it| it.tool == "task" && it.verdict != RuleVerdict::Allow)
    {
        last.insert(format!("task{MARK}"), "deny".into());
    }
    last
}

/// opencode loads a project's plugins even when it is told to leave out the project's settings.
fn check_plugins(project: &Project, layers: &[Layer]) -> Result<()> {
    let names_some = |layer: &&Layer| {
        let mut lists =
            ["plugin", "plugins"].into_iter().filter_map(|key| layer.config[key].as_array());
        lists.any(|list| !list.is_empty())
    };
    let mut found: Vec<_> = layers.iter().filter(names_some).map(|it| it.source.clone()).collect();
    for dir in project.find(&[".opencode/plugin", ".opencode/plugins"]) {
        found.extend([files_in(&dir, "js")?, files_in(&dir, "ts")?].concat());
    }
    found.first().map_or(Ok(()), |file| Err(needs_trust("opencode", file)))
}

/// The project's instructions, which opencode leaves out together with its settings.
fn instructions(project: &Project, layers: &[Layer]) -> Vec<PathBuf> {
    let mut usual =
        ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"].into_iter().map(|it| project.find(&[it]));
    let mut all = usual.find(|found| !found.is_empty()).unwrap_or_default();
    let named = layers.iter().filter_map(|layer| layer.config["instructions"].as_array()).flatten();
    for pattern in named.filter_map(Value::as_str) {
        let tracked = sys::git::Git::at(project.top())
            .call(["ls-files", "-z", "--", &format!(":(glob){pattern}")])
            .paths();
        all.extend(tracked.unwrap_or_default().iter().map(|file| project.top().join(file)));
        all.extend(project.find(&[pattern]));
    }
    all.retain(|file| project.holds(file));
    all
}

fn project_layers(project: &Project) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    for file in project.find_rules(&NAMES) {
        layers.push(load(file)?);
    }
    for dir in project.find_rules(&[".opencode"]).iter().rev() {
        layers.extend(load_folder(dir)?);
    }
    Ok(layers)
}

/// In the order in which opencode merges them.
fn all_layers(projects: Vec<Layer>, content: &Value) -> Result<Vec<Layer>> {
    let own_dir = files::dir_from("XDG_CONFIG_HOME", "~/.config").join("opencode");
    let mut layers = vec![load(own_dir.join("config.json"))?];
    layers.extend(load_folder(&own_dir)?);
    layers.extend(sys::env("OPENCODE_CONFIG").map(|file| load(file.into())).transpose()?);
    layers.extend(projects);
    layers.extend(load_folder(&files::expand_tilde("~/.opencode".as_ref()))?);
    if let Some(dir) = sys::env("OPENCODE_CONFIG_DIR") {
        layers.extend(load_folder(dir.as_ref())?);
    }
    layers.push(Layer { source: CONTENT.into(), config: content.clone() });
    for dir in MANAGED {
        layers.extend(load_folder(dir.as_ref())?);
    }
    if let Some(text) = sys::env("OPENCODE_PERMISSION") {
        let source = PathBuf::from("OPENCODE_PERMISSION");
        let permission: Value = parse_jsonc(&source, &text)?;
        layers.push(Layer { source, config: json!({"permission": permission}) });
    }
    Ok(layers)
}

fn load(source: PathBuf) -> Result<Layer> {
    Ok(Layer { config: Value::Object(read_jsonc(&source)?), source })
}

/// Its settings, and the headers of its agent files.
fn load_folder(dir: &Path) -> Result<Vec<Layer>> {
    let mut layers = vec![load(dir.join(NAMES[0]))?, load(dir.join(NAMES[1]))?];
    for folder in ["agent", "agents", "mode", "modes"] {
        for source in files_in(&dir.join(folder), "md")? {
            let text = read_text(&source)?.unwrap_or_default();
            let header = text.strip_prefix("---").and_then(|rest| rest.split("\n---").next());
            // opencode forgives a description that is not valid YAML.
            let lines =
                header.unwrap_or_default().lines().filter(|it| !it.starts_with("description:"));
            let header: Vec<_> = lines.collect();
            if !header.iter().any(|it| it.starts_with("permission") || it.starts_with("tools")) {
                continue;
            }
            let header: Value =
                serde_saphyr::from_str(&header.join("\n")).map_err(|it| unreadable(&source, it))?;
            let name = source.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            layers.push(Layer { source, config: json!({"agent": {name: header}}) });
        }
    }
    Ok(layers)
}

fn default_agent(layers: &[Layer]) -> String {
    let last = |pointer| layers.iter().rev().find_map(|layer| layer.config.pointer(pointer));
    let usual = if last("/agent/build/disable") == Some(&true.into()) { "plan" } else { "build" };
    last("/default_agent").and_then(Value::as_str).unwrap_or(usual).to_owned()
}

/// The rules that hold for `agent`, in their order.
fn entries<'a>(layers: &'a [Layer], agent: &str) -> Result<Vec<Entry<'a>>> {
    let mut all = Vec::new();
    if agent == "plan" {
        let source = Path::new("its agent `plan`");
        all.push(Entry {
            tool: "edit".into(),
            pattern: "*".into(),
            verdict: RuleVerdict::Deny,
            source,
        });
    }
    let of_agent = ["agent", "mode"].map(|key| format!("/{key}/{agent}"));
    for places in [&[String::new()][..], &of_agent] {
        let mut merged = json!({});
        let mut parts = Vec::new();
        for (place, key) in places.iter().flat_map(|it| [(it, "tools"), (it, "permission")]) {
            for layer in layers {
                let Some(written) = layer.config.pointer(&format!("{place}/{key}")) else {
                    continue;
                };
                let part = normalised(written).map_err(|it| unreadable(&layer.source, it))?;
                merge(&mut merged, &part);
                parts.push((part, layer.source.as_path()));
            }
        }
        for (tool, pattern, verdict) in flattened(&merged).unwrap_or_default() {
            let last = parts.iter().rfind(|(part, _)| part.get(&tool).is_some());
            let source = last.map_or(Path::new(""), |(_, source)| source);
            // A nested worker inherits our rules. Leave those out, since the person did not write
            // them.
            let is_ours = tool.ends_with(MARK) && verdict == RuleVerdict::Ask;
            if !is_ours {
                all.push(Entry { tool, pattern, verdict, source });
            }
        }
    }
    Ok(all)
}

/// A `permission`, or the older `tools`, as an object with a key for each tool.
fn normalised(written: &Value) -> serde_json::Result<Value> {
    if written.is_string() {
        return normalised(&json!({"*": written}));
    }
    let convert = |(tool, rule): (String, Value)| match rule {
        Value::Bool(is_on) => {
            let tool = if tool == "write" || tool == "patch" { "edit".into() } else { tool };
            (tool, json!(if is_on { RuleVerdict::Allow } else { RuleVerdict::Deny }))
        }
        rule => (tool, rule),
    };
    let permission = Map::deserialize(written)?.into_iter().map(convert).collect();
    flattened(&permission).map(|_| permission)
}

/// Each tool, pattern and verdict.
fn flattened(permission: &Value) -> serde_json::Result<Vec<(String, String, RuleVerdict)>> {
    let mut all = Vec::new();
    for (tool, rule) in permission.as_object().into_iter().flatten() {
        let patterns =
            rule.as_object().cloned().unwrap_or(Map::from_iter([("*".into(), rule.clone())]));
        for (pattern, verdict) in patterns {
            all.push((tool.clone(), pattern, RuleVerdict::deserialize(verdict)?));
        }
    }
    Ok(all)
}

fn rules(entries: &[Entry], project: &Project) -> Vec<Rule> {
    let home = files::expand_tilde("~".as_ref()).components().collect::<PathBuf>();
    let rule = |Entry { tool, pattern, verdict, source }: &Entry| {
        let subject = match pattern.strip_prefix('~').or(pattern.strip_prefix("$HOME")) {
            Some(rest) => CallFilter::Text(wildcards(&format!("{}{rest}", home.display()))),
            None if pattern == "*" => CallFilter::Any,
            // Files are named from the top of the project.
            None if (tool == "read" || tool == "edit") && !pattern.starts_with(['*', '/']) => {
                CallFilter::Text(wildcards(&format!("{}/{pattern}", project.top().display())))
            }
            None => CallFilter::Text(wildcards(pattern)),
        };
        Rule::new(&[tool], subject, *verdict, &format!("{tool}: {pattern}"), source)
    };
    // opencode matches no rule against `cd`.
    let cd = Rule::new(
        &["bash"],
        CallFilter::Text(wildcards("cd *")),
        RuleVerdict::Allow,
        "",
        "".as_ref(),
    );
    entries.iter().map(rule).chain([cd]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_rules_ask_where_the_persons_allow_and_keep_their_denials_in_order() {
        let layers = [
            json!({"permission": {"bash": {"rm *": "deny", "rm x": "allow"}}, "tools": {"write": false}}),
            json!({"agent": {"build": {"permission": {"b*": {"touch *": "deny"}}}, "other": {"permission": "allow"}}}),
        ]
        .map(|config| Layer { source: "f".into(), config });
        let last = last_rules(true, &entries(&layers, "build").unwrap(), &[]);
        let bash = r#"{"*":"ask","rm *":"deny","rm x":"ask","touch *":"deny"}"#;
        assert_eq!(
            (last["bash**"].to_string(), &last["edit**"]),
            (bash.into(), &json!({"*": "deny"}))
        );
    }
}
