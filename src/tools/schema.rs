//! A tool's arguments: the few that are advertised, and holding a call to all of them.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::job::agent::Surface;

/// The one declared argument that holds the rest, since some providers allow no undeclared one.
const OPTIONS: &str = "options";

/// What other agents' tools call our arguments.
const SYNONYMS: [(&str, &str); 9] = [
    ("isolation", "worktree"),
    ("subagent_type", "agent"),
    ("description", "name"),
    ("cmd", "command"),
    ("task", "prompt"),
    ("prompt", "task"),
    ("id", "name"),
    ("job", "name"),
    ("workdir", "cwd"),
];

pub struct Schema {
    pub description: String,
    properties: Map<String, Value>,
    required: Value,
}

impl Schema {
    pub fn of<T: JsonSchema>() -> Self {
        let settings = SchemaSettings::draft07()
            .with(|settings| {
                settings.meta_schema = None;
                settings.inline_subschemas = true;
            })
            .with_transform(RecursiveTransform(trim));
        let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
        Self {
            description: schema["description"].as_str().unwrap_or_default().into(),
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: schema["required"].take(),
        }
    }

    /// `common` has each argument's name, and after a colon whatever it needs to have said of it.
    pub fn advertised(&self, common: &[&str]) -> Value {
        let mut properties = Map::new();
        for (key, words) in common.iter().map(|entry| entry.split_once(": ").unwrap_or((entry, "")))
        {
            let mut property = self.properties[key].as_object().cloned().unwrap_or_default();
            property.remove("description");
            property.extend((!words.is_empty()).then(|| ("description".into(), words.into())));
            properties.insert(key.into(), property.into());
        }
        if properties.len() < self.properties.len() {
            properties.insert(OPTIONS.into(), json!({"type": "object"}));
        }
        let mut schema = json!({"type": "object", "properties": properties});
        if !self.required.is_null() {
            schema["required"] = self.required.clone();
        }
        schema
    }

    #[cfg(test)]
    pub fn has(&self, key: &str) -> bool {
        self.properties.contains_key(key)
    }

    /// A line for each of the other arguments.
    pub fn described_but(&self, common: &[&str]) -> Vec<String> {
        let is_common = |key: &str| common.iter().any(|entry| entry.split(':').next() == Some(key));
        let line = |(key, property): (&String, &Value)| {
            let words = property["description"].as_str().unwrap_or_default();
            format!("- `{key}` ({}): {words}", expected(property))
        };
        self.properties.iter().filter(|(key, _)| !is_common(key)).map(line).collect()
    }

    /// The call's arguments on one level, each of its type, and without those that say nothing.
    pub fn checked(&self, mut args: Value) -> Result<Value> {
        let options =
            args.as_object_mut().and_then(|args| args.remove(OPTIONS)).unwrap_or_default();
        let options = match coerced(options, "object") {
            Value::Object(options) => options,
            nothing if nothing.is_null() || nothing == "" => Map::new(),
            _ => return Err(Error::refused("`options` must be an object").hint("nothing was run")),
        };
        let given = options.into_iter().chain(args.as_object().cloned().unwrap_or_default());
        let check = |(key, value): (String, Value)| {
            let property = self.properties.get(&key).ok_or_else(|| self.unknown(&key))?;
            let kind = property["type"].as_str().unwrap_or_default();
            let is_own =
                self.properties.contains_key("prompt") && Surface::Call.option(&key).is_some();
            // An agent's options take more forms than these, and have their own errors.
            let value = if is_own
                && kind == "array"
                && !value.as_str().is_some_and(|text| text.starts_with('['))
            {
                value
            } else {
                coerced(value, kind)
            };
            let is_listed = property["enum"].as_array().is_none_or(|all| {
                all.contains(&value)
                    || all.contains(&value.as_str().unwrap_or_default().replace('_', "-").into())
            });
            let fits = is_of(&value, kind) && is_listed;
            if !is_own && !fits {
                return Err(Error::refused(format!(
                    "`{key}` must be of type {}",
                    expected(property)
                ))
                .hint("nothing was run"));
            }
            let is_required = self.required.as_array().is_some_and(|all| all.contains(&json!(key)));
            let is_meant = is_own || is_required || !is_placeholder(&value);
            Ok(is_meant.then_some((key, value)))
        };
        let checked = given.filter(|(_, value)| !value.is_null()).map(check);
        checked.filter_map(Result::transpose).collect::<Result<Map<_, _>>>().map(Value::Object)
    }

    fn unknown(&self, key: &str) -> Error {
        let known: Vec<_> = self.properties.keys().map(String::as_str).collect();
        let likeness =
            |other: &&str| (strsim::jaro_winkler(&key.to_lowercase(), other) * 100.0) as u32;
        let synonym = SYNONYMS.iter().find(|(theirs, ours)| *theirs == key && known.contains(ours));
        let nearest =
            known.iter().copied().max_by_key(likeness).filter(|best| likeness(best) >= 85);
        let advice = match synonym.map(|pair| pair.1).or(nearest) {
            Some(meant) => {
                format!("did you mean `{meant}` ({})?", expected(&self.properties[meant]))
            }
            None if key == "dry_run" => {
                "only the shell's `bg_task --dry-run` checks a call without running it".into()
            }
            None => format!("there are: {}", known.join(", ")),
        };
        Error::refused(format!("there is no argument `{key}`, so nothing was run")).hint(advice)
    }
}

/// Some hosts show a model neither the skill nor the server's instructions.
pub fn asks_for_help(args: &Value) -> bool {
    let options = coerced(args[OPTIONS].clone(), "object");
    [&options, args].iter().any(|given| coerced(given["help"].clone(), "boolean") == true)
}

/// A zero or something empty is how many models leave an option out.
fn is_placeholder(value: &Value) -> bool {
    value.as_f64() == Some(0.0) || *value == "" || value.as_array().is_some_and(Vec::is_empty)
}

/// Models give a number or a list as text, or a list's one item in its place.
fn coerced(value: Value, kind: &str) -> Value {
    let parsed = value.as_str().and_then(|text| serde_json::from_str(text).ok());
    match (kind, &value) {
        _ if is_of(&value, kind) => value,
        _ if parsed.as_ref().is_some_and(|parsed| is_of(parsed, kind)) => {
            parsed.unwrap_or_default()
        }
        ("array", Value::String(_)) => json!([value]),
        ("string", Value::Number(_)) => value.to_string().into(),
        _ => value,
    }
}

fn is_of(value: &Value, kind: &str) -> bool {
    match kind {
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_u64(),
        "number" => value.is_number(),
        "array" => value.is_array(),
        _ => value.is_object(),
    }
}

fn expected(property: &Value) -> String {
    match property["enum"].as_array() {
        Some(values) => values.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" or "),
        None => property["type"].as_str().unwrap_or_default().into(),
    }
}

/// Drops what costs tokens and tells a model nothing, or what some providers reject.
fn trim(schema: &mut schemars::Schema) {
    for key in ["title", "format", "default", "minimum", "additionalProperties"] {
        schema.remove(key);
    }
    if let Some(Value::Array(types)) = schema.get("type").cloned() {
        schema.insert("type".into(), types[0].clone());
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}
