//! Every option of an agent, declared once. Its flag, its tool argument, its field in a batch and
//! its key in an agent file all follow from the table here.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::capability::Capability;
use super::declaration::{Declaration, Shape};
use super::read::{Reader, Surface};
use crate::error::Result;
use crate::text::value::plain;

/// Each line is `field: type = method of Reader, shape, methods of Declaration…;`. Its comment is
/// the flag's help.
macro_rules! options {
    ($($(#[doc = $help:literal])+ $field:ident: $type:ty = $read:ident, $shape:expr $(, $note:ident($($arg:expr),*))*;)*) => {
        /// The choices that shape a worker. Several sources each make some of them.
        #[skip_serializing_none]
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        pub struct Profile {
            $($(#[doc = $help])+ pub $field: Option<$type>,)*
        }

        pub const OPTIONS: &[Declaration] = &[
            $(Declaration::new(stringify!($field), concat!($($help),+), $shape)$(.$note($($arg),*))*),*
        ];

        impl Profile {
            /// Merges two profiles. Choices in `self` win over those in `weaker`, and denials add
            /// up.
            pub fn over(self, weaker: Self) -> Self {
                let denials = [&self.disallowed_tools, &weaker.disallowed_tools].into_iter().flatten().cloned();
                let disallowed_tools = denials.reduce(|own, more| BTreeSet::from_iter(own.into_iter().chain(more)).into_iter().collect());
                Self { disallowed_tools, ..Self { $($field: self.$field.or(weaker.$field),)* } }
            }

            fn set(&mut self, option: &Declaration, value: &Value, reader: &mut Reader) -> Result<()> {
                match option.field {
                    $(stringify!($field) => self.$field = reader.$read(value)?,)*
                    _ => unreachable!("declarations come from this table"),
                }
                Ok(())
            }
        }
    };
}

options! {
    /// An agent file to start from; `pi-bg agents` lists them
    agent: String = text, Shape::Text("A");
    /// The program that does the work: pi, codex, claude, gemini, copilot, opencode, cursor, agy,
    /// or one from the settings
    backend: String = text, Shape::Text("NAME");
    /// The model, as pi's --model takes it [default: the parent's, else pi's]
    model: String = model, Shape::Text("M");
    /// The model for the next attempt after a transient error; repeatable
    fallback_models: Vec<String> = models, Shape::List("M"), flag("fallback-model");
    /// off, minimal, low, medium, high, xhigh or max
    thinking: String = thinking, Shape::Text("T");
    /// Only these tools, with commas between them
    tools: Vec<String> = tools, Shape::List("LIST"),
        limit(), pi_only("a list of tools");
    /// Never these tools, with commas between them
    disallowed_tools: Vec<String> = denials, Shape::List("LIST"),
        limit(), pi_only("a list of denied tools");
    /// What it may do
    capability: Capability = capability, Shape::Capability,
        limit(), alias("profile");
    /// Load no extensions, skills or prompt templates
    minimal: bool = switch, Shape::Switch,
        pi_only("`minimal`");
    /// Only these skills, by name or path, or none
    skills: Vec<String> = resources, Shape::List("LIST"), pi_only("a choice of skills");
    /// Only these extensions, by name or path, or none
    extensions: Vec<String> = extensions, Shape::List("LIST"), pi_only("a choice of extensions");
    /// off to leave out AGENTS.md and the like, or files to read first
    context_files: bool = context_files, Shape::List("LIST"),
        on_by_default(), pi_only("leaving out context files");
    /// The agents that it may start: names, all or none
    spawns: Vec<String> = spawns, Shape::List("LIST"), limit();
    /// Add this to the system prompt
    system_prompt: String = text, Shape::Prose,
        flag("append-system-prompt");
    /// Hold its answer to this JSON Schema
    output_schema: Value = schema, Shape::Json;
    /// Tell it to wrap up after this many turns
    max_turns: u64 = turns, Shape::Count, limit();
    /// Tell it to wrap up once it and its own workers have cost this much
    max_cost: f64 = dollars, Shape::Number("USD"),
        limit();
    /// The same for tokens, cached ones included
    max_tokens: u64 = tokens, Shape::Count, limit();
    /// The turns that it then has left [default: the setting]
    grace_turns: u64 = count, Shape::Count;
    /// How often to resume it after a transient error [default: the setting]
    max_resumes: u32 = count, Shape::Count;
    /// Stop it after it has run this long, time in the queue not counted [default: 4h]
    run_timeout_ms: u64 = milliseconds, Shape::Number("DUR"), key("timeout"), alias("timeout_ms"),
        flag("run-timeout"), limit();
    /// Lift the git guard; only a person can
    allow_git: bool = allow_git, Shape::Switch;
}

impl Profile {
    /// What it asks for that no backend but pi can honour.
    pub fn needs_pi(&self) -> Option<&'static str> {
        let chosen = serde_json::json!(self);
        let is_asked = |option: &&Declaration| {
            chosen.get(option.field).is_some_and(|value| *value != option.is_on_by_default)
        };
        OPTIONS.iter().filter(is_asked).find_map(|option| option.pi_only)
    }
}

impl Surface {
    /// An agent file may spell a key as other tools do.
    pub fn option(self, key: &str) -> Option<&'static Declaration> {
        OPTIONS.iter().find(|option| match self {
            Self::Flag | Self::Call => option.key == key,
            Self::File => {
                [option.key].iter().chain(&option.alias).any(|own| plain(own) == plain(key))
            }
        })
    }
}

impl Reader<'_> {
    /// The options among these fields. Other fields are passed over.
    pub fn read(&mut self, fields: &Map<String, Value>) -> Result<Profile> {
        self.read_placed(fields, str::to_owned)
    }

    /// `place` says where a key is, for an error.
    pub fn read_placed(
        &mut self,
        fields: &Map<String, Value>,
        place: impl Fn(&str) -> String,
    ) -> Result<Profile> {
        let mut profile = Profile::default();
        for (key, value) in fields {
            let Some(option) = self.surface.option(key) else { continue };
            // `--tools ''` is how a shell says "none".
            let may_be_empty =
                self.surface == Surface::Flag && matches!(option.shape, Shape::List(_));
            if !value.is_null() && (*value != "" || may_be_empty) {
                profile.set(option, value, self).map_err(|error| error.at(place(key)))?;
            }
        }
        let prompts = profile.system_prompt.take().into_iter().chain(self.instructions.drain(..));
        profile.system_prompt = prompts.reduce(|earlier, added| format!("{earlier}\n\n{added}"));
        Ok(profile)
    }
}
