//! The keys with which other tools' agent files say the same things: Claude Code's, opencode's, and
//! those of pi's subagent packages. A restriction is translated or refused, and never passed over.

use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::job::agent::{Surface, tools};
use crate::text::keys;
use crate::text::value::{invalid, names, plain, switch, text, whole};

/// Those that restrict an agent, as `plain` spells them.
pub const LIMITS: [&str; 16] = [
    "permission",
    "permissionmode",
    "readonly",
    "denytools",
    "excludetools",
    "allowedtools",
    "isolation",
    "isolated",
    "spawning",
    "steps",
    "maxsteps",
    "hooks",
    "maxsubagentdepth",
    "inheritskills",
    "inheritprojectcontext",
    "excludeextensions",
];

/// The same fields with our keys added. Where a file has both, ours wins.
pub fn translated(fields: &Map<String, Value>) -> Result<Map<String, Value>> {
    let mut added = Map::new();
    let mut denied = Vec::new();
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let mut add = |key: &str, value: Value| _ = added.insert(key.into(), value);
        check_readable(&plain(key), value).map_err(|error| error.at(key))?;
        match (plain(key).as_str(), switch(value).ok()) {
            ("disable" | "disabled", Some(true)) | ("enabled", Some(false)) => {
                return Err(Error::refused(format!("{key}: the agent is switched off"))
                    .hint("remove that line to use it"));
            }
            ("hooks", _) if value.get("PreToolUse").is_some() => {
                return Err(Error::refused("hooks: pi cannot run a PreToolUse hook, which may be there to restrict the agent")
                    .hint("replace it with `capability` or `disallowed_tools`"));
            }
            ("permission", _) if value["external_directory"].to_string().contains("\"deny\"") => {
                return Err(Error::refused(
                    "permission: pi cannot be kept out of an external_directory",
                )
                .hint("remove that rule to use the agent without it"));
            }
            ("excludeextensions", _) if names(value).is_ok_and(|names| !names.is_empty()) => {
                return Err(Error::refused(format!(
                    "{key}: pi cannot leave out single extensions"
                ))
                .hint("list the ones that it should have as `extensions`"));
            }
            ("disallowedtools" | "denytools" | "excludetools", _) if *value != "" => {
                denied.extend(names(value).map_err(|error| error.at(key))?)
            }
            ("permissionmode", _) if plain(&text(value)) == "plan" => {
                denied.extend(["write", "edit", "bash"].map(String::from))
            }
            ("readonly", Some(true)) => denied.extend(["write", "edit", "bash"].map(String::from)),
            ("permission", _) => match permitted(value, &mut denied) {
                // Its own list of tools would win over this one.
                Some(only) if fields.contains_key("tools") => {
                    let all =
                        ["read", "grep", "find", "ls", "edit", "write", "bash"].map(String::from);
                    denied.extend(all.into_iter().filter(|tool| !only.contains(tool)))
                }
                Some(only) => add("tools", only.into()),
                None => continue,
            },
            ("allowedtools", _) => add("tools", value.clone()),
            ("isolation", _) if plain(&text(value)) == "worktree" => add("worktree", true.into()),
            ("isolated", Some(true)) => add("minimal", true.into()),
            ("spawning" | "maxsubagentdepth", Some(false)) => add("spawns", "none".into()),
            ("inheritskills", Some(false)) => add("skills", "none".into()),
            ("inheritprojectcontext", Some(false)) => add("context_files", false.into()),
            ("steps" | "maxsteps", _) => add("max_turns", value.clone()),
            ("effort", _)
                if ["low", "medium", "high", "xhigh", "max"].iter().any(|level| value == level) =>
            {
                add("thinking", value.clone())
            }
            _ => {}
        }
    }
    let mut all = fields.clone();
    all.retain(|key, _| plain(key) != "disallowedtools");
    let has = |key: &str| {
        fields
            .keys()
            .any(|own| Surface::File.option(own).map_or(own == key, |option| option.key == key))
    };
    all.extend(added.into_iter().filter(|(key, _)| !has(key)));
    all.extend((!denied.is_empty()).then(|| ("disallowed_tools".into(), denied.into())));
    Ok(all)
}

/// Refuses a restriction with an invalid value, which would otherwise restrict nothing.
fn check_readable(key: &str, value: &Value) -> Result<()> {
    let one_of = |words: &[&str]| match keys::find(&text(value), words) {
        Some(_) => Ok(()),
        None => {
            Err(invalid(value, "one of its values", &format!("give one of {}", words.join(", "))))
        }
    };
    match key {
        _ if *value == "" => Ok(()),
        "readonly"
        | "isolated"
        | "spawning"
        | "inheritskills"
        | "inheritprojectcontext"
        | "disable"
        | "disabled"
        | "enabled" => switch(value).map(drop),
        "maxsubagentdepth" => whole::<u32>(value).map(drop),
        "isolation" => one_of(&["worktree", "none", "off", "false"]),
        "permissionmode" => one_of(&[
            "plan",
            "default",
            "manual",
            "auto",
            "acceptEdits",
            "dontAsk",
            "bypassPermissions",
            "delegate",
            "ignore",
        ]),
        _ => Ok(()),
    }
}

/// Translates opencode's rules. Nobody is there to ask, so anything that is not explicitly allowed
/// is denied. If the catch-all rule denies, returns the only tools that are left.
fn permitted(rules: &Value, denied: &mut Vec<String>) -> Option<Vec<String>> {
    let allows = |rule: &Value| {
        *rule == "allow"
            || rule.as_object().is_some_and(|uses| uses.values().all(|rule| rule == "allow"))
    };
    let Some(rules) = rules.as_object() else { return (!allows(rules)).then(Vec::new) };
    // Its `edit` is every way of changing a file.
    let covered = |tool: &String| {
        if tool == "edit" {
            vec!["edit".into(), "write".into()]
        } else {
            vec![tools::allowed(tool)]
        }
    };
    let named = || rules.iter().filter(|(tool, _)| *tool != "*");
    denied.extend(named().filter(|(_, rule)| !allows(rule)).flat_map(|(tool, _)| covered(tool)));
    rules.get("*").filter(|rest| !allows(rest))?;
    Some(named().filter(|(_, rule)| *rule == "allow").flat_map(|(tool, _)| covered(tool)).collect())
}
