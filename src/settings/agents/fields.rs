//! An agent's fields, as front matter or the settings give them.

use std::path::Path;

use serde_json::{Map, Value};

use super::markdown::included;
use crate::error::{Error, Result};
use crate::job::{Capability, Profile, capability};
use crate::settings::Owner;
use crate::settings::values::{duration, invalid, names, switch, text, whole};
use crate::sys::files;

#[derive(Default)]
pub struct Choices {
    pub name: Option<String>,
    pub description: String,
    pub tier: Option<String>,
    pub worktree: Option<bool>,
    pub profile: Profile,
    pub warnings: Vec<String>,
}

/// `max_turns`, `maxTurns` and `max-turns` are one key.
fn plain(key: &str) -> String {
    key.to_lowercase().replace(['_', '-'], "")
}

/// The fields whose loss would let an agent do more than its file means it to.
const LIMITS: [&str; 7] =
    ["capability", "tools", "spawns", "worktree", "timeout", "max_turns", "max_cost"];

pub fn is_a_limit(key: &str) -> bool {
    LIMITS.iter().any(|limit| plain(limit) == plain(key))
}

/// Whether a field would run the project's code unasked, or lift the git guard.
fn is_the_persons(key: &str, value: &Value) -> bool {
    match plain(key).as_str() {
        "allowgit" => switch(value).unwrap_or(true),
        "extensions" => {
            selection(value).is_ok_and(|only| only.is_some_and(|only| !only.is_empty()))
        }
        _ => false,
    }
}

/// Whether a project may give these as the `agents` setting.
pub fn are_harmless(_: &Map<String, Value>, agents: &Map<String, Value>) -> bool {
    !agents
        .values()
        .filter_map(Value::as_object)
        .flatten()
        .any(|(key, value)| is_the_persons(key, value))
}

/// Unknown keys are other tools', and pass. `source` is their YAML, if any.
pub fn read(
    fields: Map<String, Value>,
    source: &[&str],
    folder: &Path,
    owner: Owner,
) -> Result<Choices> {
    let place = |key: &str| {
        let line = source.iter().position(|line| line.split(':').next() == Some(key));
        line.map_or(key.to_owned(), |at| format!("line {}: {key}", at + 1))
    };
    let mut choices = Choices::default();
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
        if owner == Owner::Project && is_the_persons(key, value) {
            choices.warnings.push(format!("{key}: ignored; only your own agent files may do this"));
        } else {
            choices.set(&plain(key), value, folder).map_err(|error| error.at(place(key)))?;
        }
    }
    if choices.profile.delegates() && !choices.profile.capability.unwrap_or_default().executes() {
        choices.warnings.push("spawns: ignored; it needs the capability execute or all".into());
    }
    choices.profile.check().map(|()| choices)
}

impl Choices {
    fn set(&mut self, key: &str, value: &Value, folder: &Path) -> Result<()> {
        let profile = &mut self.profile;
        let located =
            |sources: Vec<String>| sources.iter().map(|source| locate(source, folder)).collect();
        match key {
            "name" => self.name = Some(text(value)),
            "description" => self.description = text(value),
            "tier" | "role" => self.tier = Some(text(value)),
            "worktree" => self.worktree = Some(switch(value)?),
            "backend" => profile.backend = Some(text(value)),
            "model" => profile.model = Some(text(value)).filter(|model| model != "inherit"),
            "fallbackmodels" => profile.fallback_models = Some(names(value)?),
            // YAML reads a bare `off` as false.
            "thinking" => {
                profile.thinking = Some(if *value == false { "off".into() } else { text(value) })
            }
            "capability" | "profile" => profile.capability = Some(capability(value)?),
            "tools" if let Some(tools) = value.as_object() => profile.tools = Some(toggles(tools)),
            "tools" => {
                profile.tools = selection(value)?.map(|tools| tools.into_iter().map(tool).collect())
            }
            "skills" => profile.skills = selection(value)?.map(located),
            "extensions" => profile.extensions = selection(value)?.map(located),
            "spawns" => profile.spawns = selection(value)?.or(Some(vec!["*".into()])),
            "contextfiles" => match switch(value) {
                Ok(on) => profile.context_files = Some(on),
                Err(_) if names(value)?.is_empty() => profile.context_files = Some(false),
                Err(_) => {
                    profile.system_prompt =
                        Some(format!("Before you begin, read: {}", names(value)?.join(", ")))
                }
            },
            "maxturns" => profile.max_turns = Some(whole(value)?),
            "maxcost" => profile.max_cost = Some(dollars(value)?),
            "outputschema" => profile.output_schema = Some(schema(value, folder)?),
            "allowgit" => profile.allow_git = Some(switch(value)?),
            "timeout" | "timeoutms" => match text(value).parse::<f64>() {
                Ok(ms) if ms >= 1000.0 => profile.run_timeout_ms = Some(ms.min(1e12) as u64),
                Ok(ms) => self.warnings.push(format!(
                    "timeout: {ms} would be milliseconds, and is ignored; write {ms}s"
                )),
                Err(_) => profile.run_timeout_ms = Some(duration(value)?.as_millis() as u64),
            },
            _ => {
                let is_near = |limit: &&&str| strsim::damerau_levenshtein(&plain(limit), key) == 1;
                let doubt = |limit| format!("{key}: ignored; did you mean {limit}?");
                self.warnings.extend(LIMITS.iter().find(is_near).map(doubt));
            }
        }
        Ok(())
    }
}

/// `None` for all, and otherwise which: `false` is none.
fn selection(value: &Value) -> Result<Option<Vec<String>>> {
    match switch(value) {
        Ok(all) => Ok((!all).then(Vec::new)),
        Err(_) if *value == "*" || *value == "all" => Ok(None),
        Err(_) if *value == "none" => Ok(Some(Vec::new())),
        Err(_) => names(value).map(Some),
    }
}

/// Each tool on or off, as changes to pi's usual ones.
fn toggles(tools: &Map<String, Value>) -> Vec<String> {
    let signed = |(name, on): (&String, &Value)| {
        format!("{}{}", if *on == false { '-' } else { '+' }, tool(name.clone()))
    };
    let mut changes: Vec<_> = tools.iter().map(signed).collect();
    let off = changes.iter().filter_map(|change| change.strip_prefix('-'));
    for implied in off.flat_map(capability::when_off).collect::<Vec<_>>() {
        if !changes.iter().any(|change| change[1..] == implied[1..]) {
            changes.push(implied.to_string());
        }
    }
    changes
}

/// Other agents' names for pi's tools.
fn tool(name: String) -> String {
    match name.to_lowercase().as_str() {
        "glob" => "find".into(),
        same @ ("read" | "write" | "edit" | "bash" | "grep" | "ls") => same.into(),
        _ => name,
    }
}

/// A file beside the agent's, or else a name for pi to make sense of.
fn locate(source: &str, folder: &Path) -> String {
    let file = folder.join(files::expand_tilde(source.as_ref()));
    if file.is_absolute() && file.exists() { file.display().to_string() } else { source.to_owned() }
}

fn capability(value: &Value) -> Result<Capability> {
    match plain(&text(value)).as_str() {
        "readonly" | "explore" | "review" => Ok(Capability::ReadOnly),
        "readwrite" => Ok(Capability::ReadWrite),
        "execute" => Ok(Capability::Execute),
        "all" | "general" => Ok(Capability::All),
        _ => Err(invalid(value, "a capability", "give read-only, read-write, execute or all")),
    }
}

fn dollars(value: &Value) -> Result<f64> {
    text(value)
        .trim_start_matches('$')
        .parse()
        .map_err(|_| invalid(value, "a cost", "give US dollars, such as 0.50"))
}

fn schema(value: &Value, folder: &Path) -> Result<Value> {
    let Some(text) = value.as_str() else { return Ok(value.clone()) };
    let json = text.strip_prefix('@').map_or(Ok(text.to_owned()), |path| included(folder, path))?;
    serde_json::from_str(&json).map_err(|cause| {
        Error::refused(format!("it is not JSON: {cause}")).hint("give a schema, or @file")
    })
}
