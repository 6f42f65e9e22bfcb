//! How each kind of option is read from a value.

use serde_json::{Map, Value};

use super::capability::{self, Capability};
use super::{schema, tools};
use crate::error::{Error, Result};
use crate::text::one_line;
use crate::text::value::{duration, invalid, names, plain, switch, text, whole};

const THINKING_LEVELS: [&str; 7] = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

/// Where options are given.
#[derive(Clone, Copy, PartialEq)]
pub enum Surface {
    Flag,
    /// A tool's arguments, or a task of a batch. Models write these, and often give a zero or
    /// something empty for an option that they do not mean.
    Call,
    /// An agent file, which may have been written for another tool.
    File,
}

/// The files that options can name.
pub trait Files {
    fn read(&self, path: &str) -> Result<String>;

    /// The path of the file with this name, or else the name, for pi to make sense of.
    fn locate(&self, name: &str) -> String;
}

pub struct Reader<'a> {
    pub(super) surface: Surface,
    files: &'a dyn Files,
    /// Whether the person wrote the options, and not a model or a project.
    pub is_persons: bool,
    pub warnings: Vec<String>,
    /// What an option adds to the system prompt.
    pub(super) instructions: Vec<String>,
}

/// `None` is an option that is not set.
type Read<T> = Result<Option<T>>;

impl<'a> Reader<'a> {
    pub fn new(surface: Surface, files: &'a dyn Files) -> Self {
        Self { surface, files, is_persons: true, warnings: Vec::new(), instructions: Vec::new() }
    }

    fn is_placeholder(&self, value: &Value) -> bool {
        let is_empty = match value {
            Value::Number(number) => number.as_f64() == Some(0.0),
            Value::Array(_) => names(value).is_ok_and(|names| names.is_empty()),
            Value::Object(fields) => fields.is_empty(),
            _ => false,
        };
        is_empty && self.surface == Surface::Call
    }

    fn persons_only<T>(&mut self, key: &str, value: T) -> Option<T> {
        if !self.is_persons {
            let who =
                if self.surface == Surface::File { "your own agent files" } else { "a person" };
            self.warnings.push(format!("{key}: ignored; only {who} may do this"));
        }
        self.is_persons.then_some(value)
    }

    pub(super) fn text(&mut self, value: &Value) -> Read<String> {
        Ok(Some(text(value)))
    }

    pub(super) fn switch(&mut self, value: &Value) -> Read<bool> {
        switch(value).map(Some)
    }

    pub(super) fn count<T: std::str::FromStr>(&mut self, value: &Value) -> Read<T> {
        whole(value).map(Some)
    }

    pub(super) fn model(&mut self, value: &Value) -> Read<String> {
        Ok(Some(id(text(value))?).filter(|model| model != "inherit"))
    }

    pub(super) fn models(&mut self, value: &Value) -> Read<Vec<String>> {
        let models = self.selection(value)?;
        models.map(|models| models.into_iter().map(id).collect()).transpose()
    }

    pub(super) fn thinking(&mut self, value: &Value) -> Read<String> {
        // YAML reads a bare `off` as false.
        let level = if *value == false { "off".into() } else { text(value) };
        if !THINKING_LEVELS.contains(&level.as_str()) {
            let hint = format!("give one of {}", THINKING_LEVELS.join(", "));
            return Err(invalid(value, "a thinking level", &hint));
        }
        Ok(Some(level))
    }

    pub(super) fn capability(&mut self, value: &Value) -> Read<Capability> {
        Ok(Some(match plain(&text(value)).as_str() {
            "readonly" | "explore" | "review" => Capability::ReadOnly,
            "readwrite" => Capability::ReadWrite,
            "execute" => Capability::Execute,
            "all" | "general" => Capability::All,
            _ => {
                return Err(invalid(
                    value,
                    "a capability",
                    "give read-only, read-write, execute or all",
                ));
            }
        }))
    }

    /// Reads a selection of names. `None` means all of them, and `false` means none.
    fn selection(&self, value: &Value) -> Read<Vec<String>> {
        match switch(value) {
            _ if self.is_placeholder(value) => Ok(None),
            Ok(all) => Ok((!all).then(Vec::new)),
            Err(_) if *value == "*" || *value == "all" => Ok(None),
            Err(_) if *value == "none" => Ok(Some(Vec::new())),
            Err(_) => names(value).map(Some),
        }
    }

    pub(super) fn tools(&mut self, value: &Value) -> Read<Vec<String>> {
        let tools = match value {
            Value::Object(tools) if !self.is_placeholder(value) => Some(toggles(tools)?),
            _ => self.selection(value)?,
        };
        let mut removed = tools.iter().flatten().filter_map(|name| name.strip_prefix('-'));
        removed.try_for_each(tools::check_denial)?;
        tools
            .map(|names| {
                tools::separated(&names).iter().map(|name| id(tools::allowed(name))).collect()
            })
            .transpose()
    }

    pub(super) fn denials(&mut self, value: &Value) -> Read<Vec<String>> {
        let denied = tools::separated(&names(value)?)
            .iter()
            .flat_map(|name| tools::denied(name))
            .map(id)
            .collect::<Result<Vec<_>>>()?;
        denied.iter().try_for_each(|name| tools::check_denial(name))?;
        Ok(Some(denied).filter(|denied| !denied.is_empty()))
    }

    pub(super) fn resources(&mut self, value: &Value) -> Read<Vec<String>> {
        let locate =
            |names: Vec<String>| names.iter().map(|name| self.files.locate(name)).collect();
        Ok(self.selection(value)?.map(locate))
    }

    /// An extension is code that runs unasked.
    pub(super) fn extensions(&mut self, value: &Value) -> Read<Vec<String>> {
        Ok(match self.resources(value)? {
            Some(some) if !some.is_empty() => self.persons_only("extensions", some),
            none => none,
        })
    }

    pub(super) fn allow_git(&mut self, value: &Value) -> Read<bool> {
        Ok(if switch(value)? { self.persons_only("allow_git", true) } else { Some(false) })
    }

    pub(super) fn spawns(&mut self, value: &Value) -> Read<Vec<String>> {
        let all = (!self.is_placeholder(value)).then(|| vec!["*".into()]);
        Ok(self.selection(value)?.or(all))
    }

    pub(super) fn context_files(&mut self, value: &Value) -> Read<bool> {
        match switch(value).map_err(|_| names(value)) {
            _ if self.is_placeholder(value) => Ok(None),
            Ok(on) => Ok(Some(on)),
            Err(Ok(files)) if files.is_empty() => Ok(Some(false)),
            Err(files) => {
                self.instructions.push(format!("Before you begin, read: {}", files?.join(", ")));
                Ok(None)
            }
        }
    }

    pub(super) fn turns(&mut self, value: &Value) -> Read<u64> {
        match whole(value)? {
            _ if self.is_placeholder(value) => Ok(None),
            0 => Err(Error::refused("a limit of 0 turns allows nothing")
                .hint("leave it out for no limit")),
            turns => Ok(Some(turns)),
        }
    }

    pub(super) fn tokens(&mut self, value: &Value) -> Read<u64> {
        match whole(value)? {
            _ if self.is_placeholder(value) => Ok(None),
            0 => Err(Error::refused("a limit of 0 tokens allows nothing")
                .hint("leave it out for no limit")),
            tokens => Ok(Some(tokens)),
        }
    }

    pub(super) fn dollars(&mut self, value: &Value) -> Read<f64> {
        match text(value).trim_start_matches('$').parse::<f64>() {
            _ if self.is_placeholder(value) => Ok(None),
            Ok(cost) if cost.is_finite() && cost > 0.0 => Ok(Some(cost)),
            _ => Err(invalid(value, "a cost limit", "give US dollars, such as 0.50")),
        }
    }

    /// In the agent files of other tools, a bare number is milliseconds.
    pub(super) fn milliseconds(&mut self, value: &Value) -> Read<u64> {
        let bare_number =
            if self.surface == Surface::File { text(value).parse::<f64>().ok() } else { None };
        match bare_number {
            _ if self.is_placeholder(value) => Ok(None),
            Some(ms) if ms >= 1000.0 => Ok(Some(ms.min(1e12) as u64)),
            Some(ms) => Err(Error::refused(format!("{ms} would be milliseconds"))
                .hint(format!("give a unit, as in {ms}s"))),
            None => Ok(Some(duration(value)?.as_millis() as u64)),
        }
    }

    /// A schema, its JSON as text, or `@file`.
    pub(super) fn schema(&mut self, value: &Value) -> Read<Value> {
        let parse = |what: &str, json: &str| {
            serde_json::from_str(json).map_err(|cause| {
                Error::refused(format!("{what} is not valid JSON"))
                    .because(cause)
                    .hint(r#"give a JSON Schema, such as {"type": "object"}"#)
            })
        };
        let schema = match value.as_str() {
            _ if self.is_placeholder(value) => return Ok(None),
            Some(text) if let Some(path) = text.strip_prefix('@') => {
                parse(path, &self.files.read(path)?)?
            }
            Some(json) => parse("it", json)?,
            None => value.clone(),
        };
        schema::check(&schema).map(|()| Some(schema))
    }
}

fn id(name: String) -> Result<String> {
    if name.len() > 500 || name.contains(char::is_control) {
        return Err(Error::refused(format!("{:?} is not a name", one_line(&name, 60)))
            .hint("give a model or a tool by its id"));
    }
    Ok(name)
}

/// Each tool on or off, as changes to pi's usual ones.
fn toggles(given: &Map<String, Value>) -> Result<Vec<String>> {
    let mut tools = Map::new();
    for (name, on) in given {
        tools.insert(name.clone(), switch(on).map_err(|error| error.at(name))?.into());
    }
    if tools.get("*") == Some(&false.into()) {
        return Ok(tools
            .iter()
            .filter(|(_, on)| **on == true)
            .map(|(name, _)| name.clone())
            .collect());
    }
    let signed = |(name, on): (&String, &Value)| {
        format!("{}{}", if *on == false { '-' } else { '+' }, tools::allowed(name))
    };
    let mut changes: Vec<_> = tools.iter().filter(|(name, _)| *name != "*").map(signed).collect();
    let off = changes.iter().filter_map(|change| change.strip_prefix('-'));
    for implied in off.flat_map(capability::when_off).collect::<Vec<_>>() {
        if !changes.iter().any(|change| change[1..] == implied[1..]) {
            changes.push(implied.to_string());
        }
    }
    Ok(changes)
}
