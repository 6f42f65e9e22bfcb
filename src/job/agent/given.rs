//! An agent's options as a launch gives them: as flags, or as the fields of a tool's call or of a
//! group's member. The flags and the schema are made from the options' declarations.

use std::borrow::Cow;

use clap::builder::{EnumValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::capability::Capability;
use super::declaration::{Declaration, Shape};
use super::options::{OPTIONS, Profile};
use super::read::{Files, Reader, Surface};
use crate::error::Result;

#[derive(Clone, Default, Deserialize)]
pub struct AgentOptions {
    /// By their options' keys. Other fields may be among them.
    #[serde(flatten)]
    fields: Map<String, Value>,
    #[serde(skip)]
    are_flags: bool,
}

impl AgentOptions {
    pub fn are_flags(&self) -> bool {
        self.are_flags
    }

    /// Also returns warnings. `is_persons` says whether a person wrote the fields.
    pub fn read(&self, files: &dyn Files, is_persons: bool) -> Result<(Profile, Vec<String>)> {
        if self.are_flags {
            let flag = |key: &str| Surface::Flag.option(key).map(Declaration::long_flag);
            let place = |key: &str| format!("--{}", flag(key).unwrap_or_default());
            let profile = Reader::new(Surface::Flag, files).read_placed(&self.fields, place)?;
            return Ok((profile, Vec::new()));
        }
        let mut reader = Reader::new(Surface::Call, files);
        reader.is_persons = is_persons;
        Ok((reader.read(&self.fields)?, reader.warnings))
    }
}

/// The launch has a `timeout` of its own.
fn id(option: &Declaration) -> String {
    format!("agent {}", option.key)
}

fn flag(option: &Declaration) -> Arg {
    let flag = Arg::new(id(option))
        .long(option.long_flag())
        .help(option.help.trim())
        .help_heading("The agent");
    match option.shape {
        Shape::Switch => flag.action(ArgAction::SetTrue),
        Shape::Text(name) | Shape::Number(name) => flag.value_name(name),
        Shape::Prose => flag.value_name("TEXT").allow_hyphen_values(true),
        Shape::List(name) => {
            flag.value_name(name).allow_hyphen_values(true).action(ArgAction::Append)
        }
        Shape::Count => flag.value_name("N"),
        Shape::Capability => flag
            .value_name("CAPABILITY")
            .value_parser(EnumValueParser::<Capability>::new().map(|it| it.to_string())),
        Shape::Json => flag.value_name("FILE").value_hint(ValueHint::FilePath),
    }
}

fn value(option: &Declaration, matches: &ArgMatches) -> Option<Value> {
    let text =
        || Some(matches.get_many::<String>(&id(option))?.cloned().collect::<Vec<_>>().join(","));
    match option.shape {
        Shape::Switch => matches.get_flag(&id(option)).then_some(true.into()),
        Shape::Json => text().map(|file| format!("@{file}").into()),
        _ => text().map(Value::from),
    }
}

impl Args for AgentOptions {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for AgentOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |option: &Declaration| Some((option.key.into(), value(option, matches)?));
        Ok(Self { fields: OPTIONS.iter().filter_map(given).collect(), are_flags: true })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl JsonSchema for AgentOptions {
    fn schema_name() -> Cow<'static, str> {
        "AgentOptions".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let property = |option: &Declaration| {
            let mut schema = match option.shape {
                Shape::Switch => json_schema!({"type": "boolean"}),
                Shape::Text(_) | Shape::Prose => json_schema!({"type": "string"}),
                Shape::List(_) => json_schema!({"type": "array", "items": {"type": "string"}}),
                Shape::Count => json_schema!({"type": "integer"}),
                Shape::Number(_) => json_schema!({"type": "number"}),
                Shape::Capability => Capability::json_schema(generator),
                Shape::Json => json_schema!({"type": "object"}),
            };
            schema.insert("description".into(), option.help.trim().into());
            (option.key.to_owned(), schema.to_value())
        };
        json_schema!({"type": "object", "properties": OPTIONS.iter().map(property).collect::<Map<_, _>>()})
    }
}
