//! Reading one value, as a file gives it or as text from the environment.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::Result;
use crate::job::agent::{Reader, Surface};
use crate::job::machine::Machine;
use crate::job::pool::Pool;
use crate::job::{Name, Profile};
use crate::sys::files;
use crate::text::value::{duration, invalid, text, whole};
use crate::text::{Pattern, keys};

pub const DEFAULT_PARALLEL: usize = 4;
const MAX_PARALLEL: usize = 64;

/// A duration between repeats, which must not be nothing.
pub fn period(value: &Value) -> Result<Duration> {
    Some(duration(value)?)
        .filter(|period| *period >= Duration::from_millis(10))
        .ok_or_else(|| invalid(value, "long enough", "give a time such as 90s"))
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Switched {
    Off,
    After(Duration),
}

pub fn duration_or_off(value: &Value) -> Result<Option<Switched>> {
    Ok(Some(match text(value).to_lowercase().as_str() {
        "off" | "false" | "never" | "0" => Switched::Off,
        _ => Switched::After(duration(value)?),
    }))
}

pub fn positive(value: &Value) -> Result<usize> {
    Some(whole(value)?)
        .filter(|&number| number > 0)
        .ok_or_else(|| invalid(value, "a usable cap", "give 1 or more"))
}

pub fn parallel(value: &Value) -> Result<usize> {
    let number = text(value).parse::<f64>().ok().filter(|number| number.is_finite());
    let number = number.ok_or_else(|| invalid(value, "a number", "give one from 1 to 64"))?;
    Ok((number as usize).clamp(1, MAX_PARALLEL))
}

/// An object, or its JSON as text.
pub fn object(value: &Value) -> Result<Map<String, Value>> {
    let mut fields: Map<String, Value> = serde_json::from_str(&text(value))
        .map_err(|_| invalid(value, "an object", r#"give {"name": …}"#))?;
    fields.retain(|name, value| !keys::is_comment(name) || value.is_object());
    Ok(fields)
}

fn respelt(value: Value, known: &[&str]) -> Result<Value> {
    match value {
        Value::Object(fields) => keys::respell(fields, known).map(Value::Object),
        other => Ok(other),
    }
}

pub fn pools(value: &Value) -> Result<BTreeMap<String, Pool>> {
    let pool = |(name, given): (String, Value)| {
        let given = respelt(given, &["size", "values", "env", "match"])?;
        let bad = || {
            invalid(
                &given,
                "a pool",
                r#"give {"size": 2}, or {"values": ["0", "1"]}; either may have "match", and the second "env""#,
            )
        };
        let values: Vec<_> = given["values"].as_array().into_iter().flatten().map(text).collect();
        let size = if values.is_empty() {
            positive(&given["size"]).map_err(|_| bad())?
        } else {
            values.len()
        };
        let [env, pattern] = ["env", "match"].map(|key| given[key].as_str().map(String::from));
        pattern.as_deref().map(Pattern::new).transpose()?;
        let is_known = given.as_object().is_some_and(|all| {
            all.keys().all(|key| ["size", "values", "env", "match"].contains(&&**key))
        });
        let has_one_size = given["size"].is_null() || given["size"] == size || values.is_empty();
        let is_sound = is_known && has_one_size && Name::parse(&name).is_some();
        is_sound.then_some((name, Pool { size, values, env, pattern })).ok_or_else(bad)
    };
    object(value)?.into_iter().map(pool).collect()
}

pub fn machines(value: &Value) -> Result<BTreeMap<String, Machine>> {
    let machine = |(name, given): (String, Value)| {
        let given = respelt(given, &["ssh", "slurm"])?;
        let machine = serde_json::from_value(given.clone())
            .ok()
            .filter(|machine| *machine != Machine::default());
        let hint = r#"give {"ssh": "me@box"}, {"slurm": ["--partition=gpu"]}, or both"#;
        machine.map(|machine| (name, machine)).ok_or_else(|| invalid(&given, "a machine", hint))
    };
    object(value)?.into_iter().map(machine).collect()
}

/// Names, each with a model, or with a model and a thinking level.
pub fn tiers(value: &Value) -> Result<BTreeMap<String, Profile>> {
    let tier = |(name, tier): (String, Value)| {
        let fields = match tier {
            Value::Object(fields) => fields,
            model => Map::from_iter([("model".into(), model)]),
        };
        const KEYS: &[&str] = &["model", "thinking"];
        let mut fields = keys::respell(fields, KEYS)?;
        let mut unknown = fields.keys().filter(|key| !KEYS.contains(&key.as_str()));
        unknown.try_for_each(|key| keys::check_is_no_limit(key, KEYS))?;
        fields.retain(|key, _| KEYS.contains(&key.as_str()));
        Reader::new(Surface::Call, &files::Folder::default())
            .read(&fields)
            .map(|profile| (name, profile))
    };
    object(value)?.into_iter().map(tier).collect()
}

/// Names, each with a program and its arguments: a list, or a line as for a shell.
pub fn commands(value: &Value) -> Result<BTreeMap<String, Vec<String>>> {
    let command = |(name, line): (String, Value)| {
        let words =
            line.as_str().map_or_else(|| serde_json::from_value(line.clone()).ok(), shlex::split);
        let mut words: Vec<String> = words.filter(|words| !words.is_empty()).ok_or_else(|| {
            invalid(&line, "a command", r#"give "program --flag", or ["program", "--flag"]"#)
        })?;
        words[0] = files::expand_tilde(words[0].as_ref()).display().to_string();
        Ok((name, words))
    };
    object(value)?.into_iter().map(command).collect()
}

pub fn log_size(value: &Value) -> Result<u64> {
    let size = text(value).parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|&size| size >= 1000).ok_or_else(|| {
        invalid(value, "a size of 1 KB or more", "give bytes or units, such as 1000000 or \"50MB\"")
    })
}

pub fn program(value: &Value) -> Result<Option<String>> {
    Ok(Some(files::expand_tilde(text(value).as_ref()).display().to_string()))
}

pub fn folder(value: &Value) -> Result<Option<String>> {
    let path = value
        .as_str()
        .ok_or_else(|| invalid(value, "a folder", r#"give a path, such as "../worktrees""#))?;
    Ok(Some(path.to_owned()).filter(|path| !path.is_empty()))
}

pub fn script(value: &Value) -> Result<Option<String>> {
    let script = value.as_str().ok_or_else(|| invalid(value, "a command", "give a bash script"))?;
    Ok(Some(script.to_owned()).filter(|script| !script.trim().is_empty()))
}

pub fn socket_name(value: &Value) -> Result<String> {
    let name = text(value);
    if name.is_empty() || name.contains(['/', '\0']) || name.starts_with('.') {
        let hint = "give a name as for `tmux -L`, or \"default\" for your own server";
        return Err(invalid(value, "a socket name", hint));
    }
    Ok(name)
}

/// Who wrote a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    User,
    Project,
    /// A project whose file the person has trusted.
    TrustedProject,
}
