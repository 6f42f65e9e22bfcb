//! The flags for an agent's options, made from their declarations.

use clap::builder::{EnumValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint};
use serde_json::{Map, Value};

use crate::error::Result;
use crate::job::agent::{Declaration, OPTIONS, Reader, Shape, Surface};
use crate::job::{Capability, Profile};
use crate::sys::files::Folder;

/// The flags that were given, by their options' keys.
pub struct AgentFlags(Map<String, Value>);

impl AgentFlags {
    pub fn read(&self, dir: &Folder) -> Result<Profile> {
        let flag =
            |key: &str| Surface::Flag.option(key).map(Declaration::long_flag).unwrap_or_default();
        Reader::new(Surface::Flag, dir).read_placed(&self.0, |key| format!("--{}", flag(key)))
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

impl Args for AgentFlags {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for AgentFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |option: &Declaration| Some((option.key.into(), value(option, matches)?));
        Ok(Self(OPTIONS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
