//! The pi that this process runs under, as its environment describes it. pi's shell tool and the
//! extension set the same variables, so a command and a tool inherit alike.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::job::Profile;
use crate::job::agent::{Ceiling, capability};
use crate::sys::env;

/// Set by the extension: how its pi was started.
const VARIABLE: &str = "PI_BG_PARENT_PI";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Parent {
    /// Empty where pi is a library in another program.
    pub program: Vec<String>,
    /// The directory that its trust decision is about.
    pub project: Option<PathBuf>,
    /// The directory that its flags' paths are relative to.
    started_in: PathBuf,
    extensions: Vec<String>,
    skills: Vec<String>,
    prompt_templates: Vec<String>,
    no_extensions: bool,
    no_skills: bool,
    no_prompt_templates: bool,
    no_context_files: bool,
    no_mcp: bool,
    /// The flags that its extensions were given.
    extension_flags: Vec<String>,
    /// The tools that its model has now, and those that have been taken from it.
    tools: Option<Vec<String>>,
    withheld: Vec<String>,
    /// Whether the person has listed its tools, so that any other is withheld too.
    has_tool_list: bool,
}

impl Parent {
    pub fn from_env() -> Self {
        env(VARIABLE).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
    }

    /// Whether there is such a pi, and it has said which tools it has.
    pub fn is_known(&self) -> bool {
        self.tools.is_some()
    }

    /// What its model calls our tool `bg_wait`.
    pub fn wait_tool(&self) -> &'static str {
        let has_other = self.tools.iter().flatten().any(|tool| tool == capability::OTHER_WAIT);
        if has_other { capability::OTHER_WAIT } else { "bg_wait" }
    }

    /// False if its model has no tool that edits files.
    pub fn edits(&self) -> bool {
        let is_editing = |tool: &String| capability::EDITING.contains(&tool.as_str());
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(is_editing))
    }

    /// The limits for its workers. Its extensions under `except` are not passed on.
    pub fn ceiling(&self, except: &Path, trusts_project: bool) -> Ceiling {
        let mut project_extensions = Vec::new();
        if let Some(project) = &self.project
            && trusts_project
            && !self.no_extensions
        {
            project_extensions = super::extensions_in(project);
        }
        Ceiling {
            withheld: self.withheld.clone(),
            tools: self.tools.clone().unwrap_or_default(),
            is_listed: self.has_tool_list,
            extensions: self.located(&self.extensions, except),
            flags: self.extension_flags.clone(),
            project_extensions,
        }
    }

    /// A source that is no file is a package's name or address, and stays as it is.
    fn located(&self, sources: &[String], except: &Path) -> Vec<String> {
        let locate = |source: &String| match self.started_in.join(source) {
            file if file.exists() => file.display().to_string(),
            _ => source.clone(),
        };
        sources.iter().filter(|source| !Path::new(source).starts_with(except)).map(locate).collect()
    }

    /// The flags that give another pi the same resources, but for those under `except`. Where its
    /// profile has chosen for itself, it gets only the flags that take something away.
    pub fn resource_flags(&self, except: &Path, profile: &Profile) -> Vec<String> {
        let switches = [
            ("--no-extensions", self.no_extensions),
            ("--no-skills", self.no_skills),
            ("--no-prompt-templates", self.no_prompt_templates),
            ("--no-context-files", self.no_context_files),
            ("--no-mcp", self.no_mcp),
        ];
        let lists = [
            ("--extension", &self.extensions),
            ("--skill", &self.skills),
            ("--prompt-template", &self.prompt_templates),
        ];
        let is_inherited = |flag: &str| {
            !profile.is_minimal() && (flag != "--extension" || profile.extensions.is_none())
        };
        let mut flags: Vec<_> =
            switches.iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_string()).collect();
        for (flag, sources) in lists.into_iter().filter(|(flag, _)| is_inherited(flag)) {
            for source in self.located(sources, except) {
                flags.extend([flag.into(), source]);
            }
        }
        flags
    }
}

pub fn model() -> Option<String> {
    Some(format!("{}/{}", env("PI_PROVIDER")?, env("PI_MODEL")?))
}

pub fn thinking() -> Option<String> {
    env("PI_REASONING_LEVEL")
}

pub fn session_file() -> Option<PathBuf> {
    env("PI_SESSION_FILE").map(PathBuf::from)
}
