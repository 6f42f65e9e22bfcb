//! An agent's fields, as front matter or the settings give them.

use std::path::Path;

use serde_json::{Map, Value};

use super::dialects;
use crate::error::Result;
use crate::job::Profile;
use crate::job::agent::{Files, OPTIONS, Reader, Surface};
use crate::settings::trust;
use crate::settings::values::Owner;
use crate::sys::files::Folder;
use crate::text::keys;
use crate::text::value::{names, plain, switch, text};

#[derive(Clone, Default)]
pub struct Choices {
    pub name: Option<String>,
    pub description: String,
    pub tier: Option<String>,
    pub worktree: Option<bool>,
    pub profile: Profile,
    pub warnings: Vec<String>,
    /// The files that it tells the agent to read first.
    pub context_files: Vec<String>,
}

/// The keys that restrict an agent, so that ignoring one would let it do more than its file
/// intends.
fn limits() -> impl Iterator<Item = &'static str> {
    let own = OPTIONS.iter().filter(|option| option.is_limit).map(|option| option.key);
    own.chain(["worktree", "profile", "extensions", "disabled"]).chain(dialects::LIMITS)
}

/// Whether it is one of those, or a misspelling of one.
pub fn is_a_limit(key: &str) -> bool {
    keys::meant(key, &limits().collect::<Vec<_>>()).is_some()
}

/// Whether a project may set these as the `agents` setting, because they are harmless whoever wrote
/// them.
pub fn are_harmless(_: &Map<String, Value>, agents: &Map<String, Value>) -> bool {
    agents.values().filter_map(Value::as_object).all(|fields| {
        let by = |owner| read(fields, &[], &Folder::default(), owner).ok().map(|read| read.profile);
        by(Owner::Project) == by(Owner::User)
    })
}

/// Unknown keys are ignored, since they belong to other tools. `source` is the fields' YAML, if
/// any.
pub fn read(
    fields: &Map<String, Value>,
    source: &[&str],
    files: &dyn Files,
    owner: Owner,
) -> Result<Choices> {
    let place = |key: &str| {
        let line = source
            .iter()
            .position(|line| line.split_once(':').is_some_and(|(own, _)| plain(own) == plain(key)));
        line.map_or(key.to_owned(), |at| format!("line {}: {key}", at + 1))
    };
    let known: Vec<_> = OPTIONS.iter().map(|option| option.key).chain(["worktree"]).collect();
    let fields = &dialects::translated(&keys::respell(fields.clone(), &known)?)?;
    let mut reader = Reader::new(Surface::File, files);
    reader.is_persons = owner == Owner::User;
    let profile = reader.read_placed(fields, place)?;
    let mut choices = Choices { profile, warnings: reader.warnings, ..Choices::default() };
    if choices.profile.context_files.is_none() {
        choices.context_files =
            fields.get("context_files").and_then(|it| names(it).ok()).unwrap_or_default();
    }
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
        if Surface::File.option(key).is_none() {
            choices.set(key, value).map_err(|error| error.at(place(key)))?;
        }
    }
    if choices.profile.delegates() && !choices.profile.capability.unwrap_or_default().executes() {
        choices.warnings.push("spawns: ignored; it needs the capability execute or all".into());
    }
    Ok(choices)
}

impl Choices {
    /// Refuses a path outside the project, which is not trusted.
    pub fn check_inside(&self, project: &Path) -> Result<()> {
        let mut paths = self.profile.skills.iter().flatten().chain(&self.context_files);
        paths.try_for_each(|path| trust::check_inside(project, project, path))
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        match plain(key).as_str() {
            "name" => self.name = Some(text(value)),
            "description" => self.description = text(value),
            "tier" | "role" => self.tier = Some(text(value)),
            "worktree" => self.worktree = Some(switch(value)?),
            "disable" => {}
            _ if limits().any(|limit| plain(limit) == plain(key)) || !is_a_limit(key) => {}
            _ => return Err(keys::unknown(key, &limits().collect::<Vec<_>>())),
        }
        Ok(())
    }
}
