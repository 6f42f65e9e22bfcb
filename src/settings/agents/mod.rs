//! Agent files: Markdown with YAML front matter, read afresh each time.

mod dialects;
mod fields;
mod markdown;
mod narrowing;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

pub use self::fields::{Choices, are_harmless};
use super::values::Owner;
use super::{Settings, trust};
use crate::error::{Error, Result};
use crate::job::Profile;
use crate::job::agent::PI;
use crate::sys::files;
use crate::text::keys;

const BUNDLED: [(&str, &str); 7] = [
    ("general", include_str!("bundled/general.md")),
    ("explore", include_str!("bundled/explore.md")),
    ("plan", include_str!("bundled/plan.md")),
    ("review", include_str!("bundled/review.md")),
    ("verifier", include_str!("bundled/verifier.md")),
    ("worker", include_str!("bundled/worker.md")),
    ("sidekick", include_str!("bundled/sidekick.md")),
];

#[derive(Clone)]
pub struct Agent {
    pub name: String,
    /// `None` for a bundled one.
    pub file: Option<PathBuf>,
    /// A broken file keeps its name, so that another agent does not silently take its place.
    pub choices: Result<Choices>,
    /// Whether its file is in a project that the person has not trusted.
    is_untrusted: bool,
    /// The person's own or bundled agent that such a file overrides, and whose limits it may not
    /// exceed.
    bound: Option<Box<Agent>>,
}

struct Folder {
    path: PathBuf,
    owner: Owner,
    /// The project that it is in, if that is not trusted.
    untrusted: Option<PathBuf>,
}

/// Every agent, the first of each name: the project's, the user's, and the bundled ones.
pub fn all(agent_dir: &Path, project: Option<&Path>) -> Vec<Agent> {
    let nearest = |name: &str| {
        let dir = project?.ancestors().find(|dir| dir.join(name).is_dir())?;
        let is_home = Some(dir) == std::env::home_dir().as_deref();
        let owner = if is_home { Owner::User } else { Owner::Project };
        Some(Folder {
            path: dir.join(name),
            owner,
            untrusted: trust::untrusted_project(agent_dir, dir),
        })
    };
    let own = Folder { path: agent_dir.join("agents"), owner: Owner::User, untrusted: None };
    let mut found = Vec::new();
    let mut unreadable = None;
    for folder in [nearest(".pi/agents"), nearest(".agents/agents"), Some(own)].iter().flatten() {
        match folder.agents() {
            Ok(agents) => found.extend(agents),
            Err(error) => unreadable = Some(error),
        }
    }
    found.extend(BUNDLED.iter().map(|(name, text)| {
        // The folder may have a narrower agent of this name.
        let choices = unreadable
            .clone()
            .map_or_else(|| markdown::parse(text, Path::new(""), Owner::User), Err);
        Agent { name: name.to_string(), file: None, choices, is_untrusted: false, bound: None }
    }));
    let mut agents: Vec<Agent> = Vec::new();
    for agent in found {
        match agents.iter_mut().find(|earlier| earlier.name.eq_ignore_ascii_case(&agent.name)) {
            None => agents.push(agent),
            Some(earlier) if earlier.is_untrusted && !agent.is_untrusted => {
                earlier.bound.get_or_insert(agent.into());
            }
            Some(_) => {}
        }
    }
    agents
}

impl Folder {
    fn agents(&self) -> Result<Vec<Agent>> {
        let mut names = files::names_in(&self.path).map_err(|cause| {
            Error::refused(format!("cannot read {}", self.path.display()))
                .because(cause)
                .hint("check that it is a folder, and its permissions")
        })?;
        names.retain(|name| name.ends_with(".md") && !name.starts_with('.') && name != "README.md");
        names.sort();
        Ok(names.iter().map(|name| self.agent(name)).collect())
    }

    fn agent(&self, file_name: &str) -> Agent {
        let file = self.path.join(file_name);
        let text = self.read(&file);
        let mut choices = text
            .clone()
            .and_then(|text| self.parse(&text).map_err(|error| error.at(file.display())));
        let name = match &mut choices {
            Ok(choices) => {
                choices
                    .warnings
                    .iter_mut()
                    .for_each(|it| *it = format!("{}: {it}", file.display()));
                choices.name.take()
            }
            Err(_) => text.ok().and_then(|text| markdown::name_in(&text)),
        };
        let name = name
            .unwrap_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into_owned());
        Agent {
            name,
            file: Some(file),
            choices,
            is_untrusted: self.untrusted.is_some(),
            bound: None,
        }
    }

    fn read(&self, file: &Path) -> Result<String> {
        if let Some(project) = &self.untrusted
            && !(trust::is_inside(project, &self.path) && trust::is_inside(project, file))
        {
            return Err(trust::refusal(
                project,
                &format!("{} leads out of the project", file.display()),
            ));
        }
        files::read_text(file)
    }

    fn parse(&self, text: &str) -> Result<Choices> {
        let choices = markdown::parse(text, &self.path, self.owner)?;
        if let Some(project) = &self.untrusted {
            choices.check_inside(project)?;
        }
        Ok(choices)
    }
}

/// The named agent's choices over its defaults in the settings, with tiers made into models.
pub fn resolve(
    agents: Vec<Agent>,
    name: &str,
    call: &Profile,
    settings: &Settings,
) -> Result<Choices> {
    let known: Vec<_> = agents.iter().map(|agent| agent.name.as_str()).collect();
    let Some(agent) = agents.iter().find(|agent| agent.name.eq_ignore_ascii_case(name)) else {
        return Err(Error::refused(format!("no agent named {name:?}"))
            .hint(format!("there are: {}", known.join(", "))));
    };
    check_spelling(name, &known, settings)?;
    agent.resolve(call, settings)
}

/// The defaults for a task that names no agent, which are those for its capability.
pub fn unnamed(call: &Profile, settings: &Settings) -> Result<Choices> {
    let choices = Ok(Choices::default());
    let agent =
        Agent { name: String::new(), file: None, choices, is_untrusted: false, bound: None };
    let mut choices = agent.resolve(call, settings)?;
    choices.profile.agent = None;
    Ok(choices)
}

/// Refuses if the settings give limits under a misspelling of this agent's name, since they would
/// be ignored.
fn check_spelling(name: &str, known: &[&str], settings: &Settings) -> Result<()> {
    for (key, fields) in &settings.agents {
        let has_limits =
            fields.as_object().is_some_and(|all| all.keys().any(|key| fields::is_a_limit(key)));
        if has_limits && keys::find(key, known).is_none() && keys::is_typo(key, name) {
            return Err(Error::refused(format!("the setting agents.{key} is for no agent"))
                .hint(format!("did you mean {name}?")));
        }
    }
    Ok(())
}

impl Agent {
    /// Its choices with the settings', and within the person's own where a project is not trusted.
    /// The `call`'s own options only decide which defaults apply.
    pub fn resolve(&self, call: &Profile, settings: &Settings) -> Result<Choices> {
        let displaced = settings.displaced_agents.as_ref();
        let defaults =
            self.defaults(call, &settings.agents, displaced.map(|it| it.by.as_path()))?;
        let mut choices = self.over(defaults, call, settings)?;
        if !self.is_untrusted && displaced.is_none() {
            return Ok(choices);
        }
        let own = if self.is_untrusted { self.bound.as_deref() } else { Some(self) };
        let own_setting = displaced.map_or(&settings.agents, |it| &it.agents);
        let own_defaults = own.unwrap_or(self).defaults(call, own_setting, None)?;
        let bound = match own {
            Some(own) => {
                let mut bound = own.over(own_defaults, call, settings)?;
                // Bound the grace turns too, or a large number of them would defeat a limit on
                // turns.
                if choices.profile.grace_turns.is_some() {
                    bound.profile.grace_turns.get_or_insert(settings.grace_turns);
                }
                bound
            }
            // The project's own agent may choose all but its backend.
            None => {
                let Profile { backend, .. } = own_defaults.profile;
                Choices { profile: Profile { backend, ..Profile::default() }, ..Choices::default() }
            }
        };
        let source = match &self.file {
            Some(file) if self.is_untrusted => file.display().to_string(),
            _ => format!("the project's setting agents.{}", self.name).trim_end_matches('.').into(),
        };
        choices.narrow(&bound, &source);
        Ok(choices)
    }

    /// Its entry in an `agents` setting, over the entry for its capability. The setting may be that
    /// of an `untrusted` project.
    fn defaults(
        &self,
        call: &Profile,
        setting: &Map<String, Value>,
        untrusted: Option<&Path>,
    ) -> Result<Choices> {
        let named = entry(&self.name, setting, untrusted)?;
        let own = self.choices.as_ref().ok().and_then(|file| file.profile.capability);
        let capability = call.capability.or(own).or(named.profile.capability).unwrap_or_default();
        let general = entry(&capability.to_string(), setting, untrusted)?;
        Ok(Choices {
            profile: named.profile.over(general.profile),
            tier: named.tier.or(general.tier),
            worktree: named.worktree.or(general.worktree),
            warnings: [named.warnings, general.warnings].concat(),
            ..named
        })
    }

    fn over(&self, defaults: Choices, call: &Profile, settings: &Settings) -> Result<Choices> {
        let mut file = self.choices.clone()?;
        // A tier's model is one of pi's, and means nothing to another backend.
        let is_pi = file.profile.clone().over(defaults.profile.clone()).backend() == PI;
        let tier = |choices: &Choices| match &choices.tier {
            Some(tier) if is_pi => settings.tiers.get(tier).cloned().unwrap_or_default(),
            _ => Profile::default(),
        };
        let own_tier = tier(&file);
        let set = defaults.profile.clone().over(tier(&defaults));
        let below = if self.file.is_some() {
            own_tier.over(set)
        } else {
            // Nobody chose a bundled agent's tier or skills, so the settings come first, and a
            // backend that cannot leave skills out is not refused for that.
            let mut skills = file.profile.skills.take();
            if !call.backend.as_ref().map_or(is_pi, |backend| backend == PI) {
                skills = None;
            }
            set.over(Profile { skills, ..own_tier })
        };
        Ok(Choices {
            profile: Profile { agent: Some(self.name.clone()), ..file.profile.over(below) },
            worktree: file.worktree.or(defaults.worktree),
            warnings: [file.warnings, defaults.warnings].concat(),
            ..file
        })
    }
}

fn entry(name: &str, setting: &Map<String, Value>, untrusted: Option<&Path>) -> Result<Choices> {
    let exact = setting.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    let entry =
        exact.or_else(|| setting.iter().find(|(key, _)| keys::find(key, &[name]).is_some()));
    let read = |entry: &Value| {
        let fields = super::values::object(entry)?;
        if let Some(project) = untrusted {
            check_schema_file(&fields, project)?;
        }
        let choices = fields::read(&fields, &[], &files::Folder::default(), Owner::User)?;
        if let Some(project) = untrusted {
            choices.check_inside(project)?;
        }
        Result::<_>::Ok(choices)
    };
    match entry {
        Some((key, entry)) if !entry.is_null() && !name.is_empty() => {
            read(entry).map_err(|error| error.at(format!("the setting agents.{key}")))
        }
        _ => Ok(Choices::default()),
    }
}

/// In the settings, `@file` is read from the working directory.
fn check_schema_file(fields: &Map<String, Value>, project: &Path) -> Result<()> {
    let schemas = fields.iter().filter(|(key, _)| keys::find(key, &["output_schema"]).is_some());
    let mut paths = schemas.filter_map(|(_, schema)| schema.as_str()?.strip_prefix('@'));
    let dir = std::env::current_dir().unwrap_or_default();
    paths.try_for_each(|path| trust::check_inside(project, &dir, path))
}
