//! An agent's fields, as front matter or the settings give them.

use serde_json::{Map, Value};

use super::dialects;
use crate::error::Result;
use crate::job::Profile;
use crate::job::agent::{Files, OPTIONS, Reader, Surface};
use crate::settings::values::Owner;
use crate::sys::files::Folder;
use crate::text::value::plain;
use crate::text::value::{switch, text};

#[derive(Default)]
pub struct Choices {
    pub name: Option<String>,
    pub description: String,
    pub tier: Option<String>,
    pub worktree: Option<bool>,
    pub profile: Profile,
    pub warnings: Vec<String>,
}

/// The keys whose loss would let an agent do more than its file means it to.
fn limits() -> impl Iterator<Item = &'static str> {
    let own = OPTIONS.iter().filter(|option| option.is_limit).map(|option| option.key);
    own.chain(["worktree"]).chain(dialects::LIMITS)
}

pub fn is_a_limit(key: &str) -> bool {
    limits().any(|limit| plain(limit) == plain(key))
}

/// Whether a project may give these as the `agents` setting: it must not matter who wrote them.
pub fn are_harmless(_: &Map<String, Value>, agents: &Map<String, Value>) -> bool {
    agents.values().filter_map(Value::as_object).all(|fields| {
        let by = |owner| read(fields, &[], &Folder::default(), owner).ok().map(|read| read.profile);
        by(Owner::Project) == by(Owner::User)
    })
}

/// Unknown keys are other tools', and pass. `source` is their YAML, if any.
pub fn read(
    fields: &Map<String, Value>,
    source: &[&str],
    files: &dyn Files,
    owner: Owner,
) -> Result<Choices> {
    let place = |key: &str| {
        let line = source.iter().position(|line| line.split(':').next() == Some(key));
        line.map_or(key.to_owned(), |at| format!("line {}: {key}", at + 1))
    };
    let fields = &dialects::translated(fields)?;
    let mut reader = Reader::new(Surface::File, files);
    reader.is_persons = owner == Owner::User;
    let profile = reader.read_placed(fields, place)?;
    let mut choices = Choices { profile, warnings: reader.warnings, ..Choices::default() };
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
        if Surface::File.option(key).is_none() {
            choices.set(&plain(key), value).map_err(|error| error.at(place(key)))?;
        }
    }
    if choices.profile.delegates() && !choices.profile.capability.unwrap_or_default().executes() {
        choices.warnings.push("spawns: ignored; it needs the capability execute or all".into());
    }
    Ok(choices)
}

impl Choices {
    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        match key {
            "name" => self.name = Some(text(value)),
            "description" => self.description = text(value),
            "tier" | "role" => self.tier = Some(text(value)),
            "worktree" => self.worktree = Some(switch(value)?),
            _ => {
                let is_near = |limit: &&str| strsim::damerau_levenshtein(&plain(limit), key) == 1;
                let doubt = |limit| format!("{key}: ignored; did you mean {limit}?");
                self.warnings.extend(limits().find(is_near).map(doubt));
            }
        }
        Ok(())
    }
}
