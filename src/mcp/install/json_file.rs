//! Editing settings in JSON, so that their comments, their order and their layout stay as they are.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Value, json};

use crate::mcp::wake;

const SERVERS: &str = "mcpServers";
const TOOLS: &str = "mcp__pi-bg__.*";

pub fn servers_binary(text: &str, name: &str) -> Result<Option<String>, String> {
    let settings = parse(text)?.to_serde_value().unwrap_or_default();
    Ok(settings[SERVERS].get(name).map(|it| it["command"].as_str().unwrap_or_default().into()))
}

pub fn hooks_binary(text: &str) -> Result<Option<String>, String> {
    let settings = parse(text)?.to_serde_value().unwrap_or_default();
    let events = settings["hooks"].as_object().into_iter().flat_map(|events| events.values());
    let groups = events.filter_map(Value::as_array).flatten();
    Ok(groups.filter_map(|group| group["hooks"].as_array()).flatten().find_map(binary_of))
}

fn hook_command(binary: &str) -> Option<String> {
    shlex::try_join([binary, wake::VERB, "claude"]).ok()
}

/// Returns `None` if the hook is not ours.
fn binary_of(hook: &Value) -> Option<String> {
    match &shlex::split(hook["command"].as_str()?)?[..] {
        [.., binary, verb, host] if verb == wake::VERB && host == "claude" => Some(binary.clone()),
        _ => None,
    }
}

pub fn set_server(text: &str, name: &str, server: Option<Value>) -> Result<String, String> {
    edit(text, |root| {
        let servers = root.object_value_or_create(SERVERS)?;
        match server {
            Some(server) => merge(&servers, name, server),
            None => servers.get(name)?.remove(),
        }
        remove_if_empty(root, SERVERS);
        Some(())
    })
}

pub fn set_hooks(text: &str, binary: Option<&str>) -> Result<String, String> {
    edit(text, |root| replace_hooks(root, binary))
}

fn parse(text: &str) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|cause| cause.to_string())
}

fn edit(text: &str, change: impl FnOnce(&CstObject) -> Option<()>) -> Result<String, String> {
    let root = parse(text)?;
    root.object_value_or_create()
        .and_then(|top| change(&top))
        .ok_or("a value in it has the wrong type")?;
    Ok(root.to_string())
}

/// What the person has added to an earlier entry stays, and so does their choice of `tools`.
fn merge(object: &CstObject, key: &str, value: Value) {
    match (object.get(key), object.object_value(key), value) {
        (_, Some(old), Value::Object(fields)) => {
            fields.into_iter().for_each(|(key, value)| merge(&old, &key, value))
        }
        (Some(_), ..) if key == "tools" => {}
        (Some(old), _, value) => old.set_value(input(value)),
        (None, _, value) => drop(object.append(key, input(value))),
    }
}

fn replace_hooks(root: &CstObject, binary: Option<&str>) -> Option<()> {
    let events = root.object_value_or_create("hooks")?;
    for (event, matcher, waits) in [
        ("SessionStart", "", true),
        ("PreToolUse", TOOLS, false),
        ("PostToolUse", TOOLS, true),
        ("Stop", "", true),
        ("SessionEnd", "", false),
    ] {
        let groups = events.array_value_or_create(event)?;
        for group in groups.elements() {
            let Some(hooks) = group.as_object().and_then(|group| group.array_value("hooks")) else {
                continue;
            };
            let ours: Vec<_> = hooks
                .elements()
                .into_iter()
                .filter(|hook| hook.to_serde_value().as_ref().and_then(binary_of).is_some())
                .collect();
            match ours.len() {
                count @ 1.. if count == hooks.elements().len() => group.remove(),
                _ => ours.into_iter().for_each(|hook| hook.remove()),
            }
        }
        if let Some(binary) = binary {
            let mut hook = json!({"type": "command", "command": hook_command(binary)?});
            if waits {
                hook["asyncRewake"] = true.into();
                hook["timeout"] = (14 * 24 * 3600).into();
            }
            groups.append(input(json!({"matcher": matcher, "hooks": [hook]})));
        }
        remove_if_empty(&events, event);
    }
    remove_if_empty(root, "hooks");
    Some(())
}

fn remove_if_empty(object: &CstObject, key: &str) {
    // Judge by the text, so that an object with only a comment in it does not count as empty.
    let is_empty =
        |text: String| matches!(&*text.split_whitespace().collect::<String>(), "{}" | "[]");
    object
        .get(key)
        .filter(|field| field.value().is_some_and(|value| is_empty(value.to_string())))
        .into_iter()
        .for_each(|field| field.remove());
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(on) => on.into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.into_iter().map(|(key, value)| (key, input(value))).collect(),
        ),
    }
}
