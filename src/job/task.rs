//! What an agent job is to be, beyond its prompt.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{Capability, Name, schema};
use crate::error::{Error, Result};

pub const PI: &str = "pi";
pub const CODEX: &str = "codex";

const THINKING_LEVELS: [&str; 7] = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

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
    /// The file that holds the worker's conversation. It is chosen at the launch.
    #[serde(skip_serializing_if = "is_empty")]
    pub session: PathBuf,
    /// The length of that file at the launch. What follows is this job's.
    pub session_start: u64,
    pub fork: Option<Fork>,
    /// The job whose session this one continues.
    pub resumes: Option<Name>,
    /// Whether nobody chose the limit on its run, so that a resume takes its own default.
    pub has_default_timeout: bool,
}

fn is_empty(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

/// A conversation to start from.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fork {
    pub session: PathBuf,
    /// Only this many of the last user turns, with their final answers.
    pub turns: Option<usize>,
}

macro_rules! profile {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)*) => {
        /// The choices that shape a worker. Several sources each make some of them.
        #[skip_serializing_none]
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        pub struct Profile {
            $($(#[$doc])* pub $field: Option<$type>,)*
        }

        impl Profile {
            /// These choices, and `weaker`'s where these make none.
            pub fn over(self, weaker: Self) -> Self {
                Self { $($field: self.$field.or(weaker.$field),)* }
            }
        }
    };
}

profile! {
    /// The agent file that it was made from.
    agent: String,
    /// The program that does the work, if not pi.
    backend: String,
    model: String,
    fallback_models: Vec<String>,
    thinking: String,
    tools: Vec<String>,
    capability: Capability,
    /// No extensions, skills or prompt templates.
    minimal: bool,
    /// Only these, by name or path.
    skills: Vec<String>,
    extensions: Vec<String>,
    /// Whether it reads `AGENTS.md` and the like.
    context_files: bool,
    /// The agents that it may start; `*` is all.
    spawns: Vec<String>,
    /// Added to the system prompt.
    system_prompt: String,
    output_schema: Value,
    max_turns: u64,
    max_cost: f64,
    grace_turns: u64,
    max_resumes: u32,
    /// The limit on the run, time in the queue not counted.
    run_timeout_ms: u64,
    /// Lifts the git guard.
    allow_git: bool,
}

impl Profile {
    pub fn is_minimal(&self) -> bool {
        self.minimal == Some(true)
    }

    pub fn backend(&self) -> &str {
        self.backend.as_deref().unwrap_or(PI)
    }

    pub fn speaks_acp(&self) -> bool {
        ![PI, CODEX].contains(&self.backend())
    }

    /// The tools that its capability allows, unless that is all of them.
    pub fn allowed_tools(&self, harmless: &[String]) -> Option<Vec<String>> {
        self.capability.unwrap_or_default().tools(harmless, self.delegates())
    }

    /// Whether it has been told which agents it may start, and there are some.
    pub fn delegates(&self) -> bool {
        self.spawns.as_ref().is_some_and(|agents| !agents.is_empty())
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

    pub fn check(&self) -> Result<()> {
        let refuse = |message: String, hint: &str| Err(Error::refused(message).hint(hint));
        let lists = [&self.fallback_models, &self.tools].into_iter().flatten().flatten();
        let is_odd = |name: &&String| name.len() > 500 || name.contains(char::is_control);
        if let Some(name) = self.model.iter().chain(lists).find(is_odd) {
            let name = super::text::one_line(name, 60);
            return refuse(format!("{name:?} is not a name"), "give a model or a tool by its id");
        }
        if let Some(level) = self.thinking.as_deref().filter(|l| !THINKING_LEVELS.contains(l)) {
            let hint = format!("give one of {}", THINKING_LEVELS.join(", "));
            return refuse(format!("{level:?} is not a thinking level"), &hint);
        }
        if self.max_turns == Some(0) {
            return refuse("a limit of 0 turns allows nothing".into(), "leave it out for no limit");
        }
        if let Some(cost) = self.max_cost.filter(|cost| !(cost.is_finite() && *cost > 0.0)) {
            return refuse(format!("{cost} is not a cost limit"), "give US dollars, such as 0.50");
        }
        self.output_schema.iter().try_for_each(schema::check)
    }
}

/// Names given one by one, or with commas between them.
pub fn names(given: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let split = |text: &str| text.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>();
    given.into_iter().flat_map(|text| split(text.as_ref())).filter(|n| !n.is_empty()).collect()
}

/// Models often send an empty string for an option that they do not mean.
pub fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// Undoes the second JSON encoding that some models give a text. Only a text that is one whole
/// JSON string with an escape in it is beyond doubt: a bare `\n` may be meant as it stands.
pub fn decoded(text: String) -> String {
    serde_json::from_str(&text).ok().filter(|_| text.contains('\\')).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resumes_move_along_the_fallbacks_and_stay_on_the_last() {
        let profile = Profile { fallback_models: Some(names(["b, c"])), ..Profile::default() };
        let models = [0, 1, 2, 3].map(|resumes| profile.model_after(resumes));
        assert_eq!(models, [None, Some("b"), Some("c"), Some("c")]);
    }

    #[test]
    fn only_a_text_that_is_clearly_encoded_twice_is_decoded() {
        assert_eq!(decoded(r#""say \"hi\"\nnow""#.into()), "say \"hi\"\nnow");
        for text in [r"open C:\new\table", r#""a quotation""#, r#"print "a\n" and "b""#] {
            assert_eq!(decoded(text.into()), text);
        }
    }
}
