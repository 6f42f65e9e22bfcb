//! Agent files: Markdown with YAML front matter, read afresh each time.

mod dialects;
mod fields;
mod markdown;

use std::path::{Path, PathBuf};

pub use self::fields::{Choices, are_harmless};
use super::Settings;
use super::values::Owner;
use crate::error::{Error, Result};
use crate::job::Profile;
use crate::sys::files;

const BUNDLED: [(&str, &str); 7] = [
    ("general", include_str!("bundled/general.md")),
    ("explore", include_str!("bundled/explore.md")),
    ("plan", include_str!("bundled/plan.md")),
    ("review", include_str!("bundled/review.md")),
    ("verifier", include_str!("bundled/verifier.md")),
    ("worker", include_str!("bundled/worker.md")),
    ("sidekick", include_str!("bundled/sidekick.md")),
];

pub struct Agent {
    pub name: String,
    /// `None` for a bundled one.
    pub file: Option<PathBuf>,
    /// A broken file keeps its name, so that another agent does not stand in for it unnoticed.
    pub choices: Result<Choices>,
}

/// Every agent, the first of each name: the project's, the user's, and the bundled ones.
pub fn all(agent_dir: &Path, project: Option<&Path>) -> Vec<Agent> {
    let home = std::env::home_dir();
    let nearest = |folder: &str| {
        let dir = project?.ancestors().find(|dir| dir.join(folder).is_dir())?;
        Some((
            dir.join(folder),
            if Some(dir) == home.as_deref() { Owner::User } else { Owner::Project },
        ))
    };
    let folders = [
        nearest(".pi/agents"),
        nearest(".agents/agents"),
        Some((agent_dir.join("agents"), Owner::User)),
    ];
    let written = folders.into_iter().flatten().flat_map(|(folder, owner)| {
        let mut names = files::names_in(&folder).unwrap_or_default();
        names.retain(|name| name.ends_with(".md") && !name.starts_with('.') && name != "README.md");
        names.sort();
        names.into_iter().map(move |name| read(folder.join(name), owner))
    });
    let bundled = BUNDLED.iter().map(|(name, text)| {
        let choices = markdown::parse(text, Path::new(""), Owner::User);
        Agent { name: name.to_string(), file: None, choices }
    });
    let mut agents: Vec<Agent> = Vec::new();
    for agent in written.chain(bundled) {
        if !agents.iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&agent.name)) {
            agents.push(agent);
        }
    }
    agents
}

fn read(file: PathBuf, owner: Owner) -> Agent {
    let parse = |text: String| {
        markdown::parse(&text, file.parent().unwrap_or(&file), owner)
            .map_err(|error| error.at(file.display()))
    };
    let mut choices = files::read_text(&file).and_then(parse);
    let mut name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    if let Ok(choices) = &mut choices {
        name = choices.name.take().unwrap_or(name);
        choices
            .warnings
            .iter_mut()
            .for_each(|warning| *warning = format!("{}: {warning}", file.display()));
    }
    Agent { name, file: Some(file), choices }
}

/// The named agent's choices over its defaults in the settings, with tiers made into models.
pub fn resolve(agents: Vec<Agent>, name: &str, settings: &Settings) -> Result<Choices> {
    let known = agents.iter().map(|agent| agent.name.as_str()).collect::<Vec<_>>().join(", ");
    let Some(agent) = agents.into_iter().find(|agent| agent.name.eq_ignore_ascii_case(name)) else {
        return Err(
            Error::refused(format!("no agent named {name:?}")).hint(format!("there are: {known}"))
        );
    };
    let file = agent.choices?;
    let defaults = settings.agents.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    let defaults = defaults.and_then(|(_, fields)| fields.as_object().cloned());
    let defaults =
        fields::read(&defaults.unwrap_or_default(), &[], &files::Folder::default(), Owner::User)
            .map_err(|error| error.at(format!("the setting agents.{name}")))?;
    // A tier's model is one of pi's, and means nothing to another backend.
    let is_pi =
        file.profile.clone().over(defaults.profile.clone()).backend() == crate::job::agent::PI;
    let tier = |choices: &Choices| {
        choices
            .tier
            .as_ref()
            .and_then(|tier| settings.tiers.get(tier))
            .filter(|_| is_pi)
            .cloned()
            .unwrap_or_default()
    };
    let (own_tier, set) = (tier(&file), defaults.profile.clone().over(tier(&defaults)));
    // Nobody chose a bundled agent's tier, so the settings for that agent come first.
    let below = if agent.file.is_some() { own_tier.over(set) } else { set.over(own_tier) };
    Ok(Choices {
        profile: Profile { agent: Some(agent.name), ..file.profile.over(below) },
        worktree: file.worktree.or(defaults.worktree),
        warnings: [file.warnings, defaults.warnings].concat(),
        ..file
    })
}
