//! What an agent job is asked to be.

pub mod capability;
mod ceiling;
mod declaration;
mod given;
mod options;
mod read;
pub mod schema;
pub mod tools;
pub mod vendors;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::budget::Budget;
use super::name::Name;

pub use self::ceiling::Ceiling;
pub use self::given::AgentOptions;
pub use self::options::{OPTIONS, Profile};
pub use self::read::{Files, Reader, Surface};
pub use self::vendors::CODEX;
use self::vendors::Vendor;

pub const PI: &str = "pi";

#[derive(Debug, Clone)]
pub struct Agent {
    pub prompt: String,
    pub task: Task,
}

/// Everything that defines an agent, except its prompt.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    #[serde(flatten)]
    pub profile: Profile,
    /// The agent's program, with any arguments that are part of calling it.
    pub program: Vec<String>,
    /// The flags with which the parent's pi chose its extensions, skills and the like.
    pub inherited: Vec<String>,
    /// The parent's decision about the project, where it covers the job's directory.
    pub trusted: Option<bool>,
    /// Whether it is minimal, and loads extensions all the same, since one of them provides its model.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_extensions: bool,
    /// Whether it works for a loop, which it can end by giving up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_give_up: bool,
    pub ceiling: Option<Ceiling>,
    pub fork: Option<Fork>,
    /// The job whose session this one continues.
    pub resumes: Option<Name>,
    /// Whether its time limit is the default one. A resume then applies its own default.
    pub has_default_timeout: bool,
}

/// A conversation to start from.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fork {
    pub session: PathBuf,
    /// Only this many of the last user turns, with their final answers.
    pub turns: Option<usize>,
}

impl Profile {
    pub fn is_minimal(&self) -> bool {
        self.minimal == Some(true)
    }

    pub fn backend(&self) -> &str {
        self.backend.as_deref().unwrap_or(PI)
    }

    pub fn vendor(&self) -> &'static Vendor {
        vendors::named(self.backend())
    }

    /// Whether what its capability forbids is stopped before it happens.
    pub fn is_held_to_capability(&self) -> bool {
        self.backend() == PI || self.vendor().is_held
    }

    /// The tools that its capability allows, unless that is all of them.
    pub fn allowed_tools(&self, harmless: &[String]) -> Option<Vec<String>> {
        self.capability.unwrap_or_default().tools(harmless, self.delegates())
    }

    /// Whether it has been told which agents it may start, and there are some.
    pub fn delegates(&self) -> bool {
        self.spawns.as_ref().is_some_and(|agents| !agents.is_empty())
    }

    pub fn budget(&self) -> Budget {
        Budget { max_cost: self.max_cost, max_tokens: self.max_tokens }
    }

    pub fn guards_git(&self) -> bool {
        self.allow_git != Some(true)
    }

    pub fn run_timeout(&self) -> Option<Duration> {
        self.run_timeout_ms.map(Duration::from_millis)
    }

    /// The model after this many resumes: each moves one along the fallbacks, and the last stays.
    pub fn model_after(&self, resumes: u32) -> Option<&str> {
        let reached = self.fallback_models.iter().flatten().take(resumes as usize);
        reached.last().or(self.model.as_ref()).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resumes_move_along_the_fallbacks_and_stay_on_the_last() {
        let profile =
            Profile { fallback_models: Some(vec!["b".into(), "c".into()]), ..Profile::default() };
        let models = [0, 1, 2, 3].map(|resumes| profile.model_after(resumes));
        assert_eq!(models, [None, Some("b"), Some("c"), Some("c")]);
    }
}
