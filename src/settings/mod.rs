//! Settings: the environment, over the project's `.pi/bg.json`, over the user's `bg.json`.

pub mod agents;
pub mod trust;
mod values;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::values::Switched;
use self::values::*;
use crate::error::{Error, Result};
use crate::job::Profile;
use crate::job::machine::Machine;
use crate::job::pool::Pool;
use crate::sys::{self, files};
use crate::text::keys;
use crate::text::value::{duration, names, switch, whole};

/// What follows `PI_BG_` in the variables that are no setting's.
const OWN_VARIABLES: &str = "job mark host log guard call call_command script holders server awaited briefing checkout crash self untrusted parent_pi";

/// The settings that restrict a job, besides those that begin with `max_`. Ignoring one would let a
/// job do more.
const LIMITS: [&str; 7] =
    ["grace_turns", "model_silence", "local_providers", "local_tools", "pools", "tiers", "agents"];

const NOT_FOR_PROJECTS: &str = "ignored; only your own settings may do this";
const NEEDS_TRUST: &str = "ignored until you have read it and run `pi-bg trust`";

/// Declares each setting as `name: type = default, how it is read, what a project may do to it`.
macro_rules! settings {
    ($($key:ident: $type:ty = $default:expr, $read:expr, $project_may:expr;)*) => {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Settings {
            $(pub $key: $type,)*
            /// What was found in a file and not applied.
            #[serde(skip)]
            pub warnings: Vec<String>,
            /// Set where `agents` is an untrusted project's.
            #[serde(skip)]
            pub displaced_agents: Option<Displaced>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($key: $default,)* warnings: Vec::new(), displaced_agents: None }
            }
        }

        impl Settings {
            const KEYS: &[&str] = &[$(stringify!($key)),*];

            /// Returns why the value is ignored, if it is.
            fn set(&mut self, key: &str, value: &Value, owner: Owner) -> Result<Option<&'static str>> {
                match key {
                    $(stringify!($key) => {
                        let new: $type = $read(value)?;
                        if owner != Owner::User && !$project_may(&self.$key, &new) {
                            return Ok(Some(NOT_FOR_PROJECTS));
                        }
                        self.$key = new;
                    })*
                    _ => unreachable!("only known keys are set"),
                }
                Ok(None)
            }
        }
    };
}

/// The person's own `agents` setting, and the project whose setting has taken its place.
#[derive(Debug, Clone, PartialEq)]
pub struct Displaced {
    agents: Map<String, Value>,
    by: PathBuf,
}

settings! {
    tmux_socket: String = crate::sys::tmux::OWN.into(), socket_name, change;
    linger: Duration = seconds(30), duration, change;
    kill_grace: Duration = seconds(3), duration, change;
    notify: bool = true, switch, change;
    panel: bool = true, switch, change;
    max_log_bytes: u64 = 1 << 30, log_size, lower;
    retention: Duration = seconds(7 * 24 * 3600), duration, keep;
    repeat_interval: Duration = seconds(15), period, raise;
    background_after: Option<Switched> = None, duration_or_off, change;
    mcp_wait: Duration = seconds(50), period, change;
    print_wait: Duration = seconds(300), duration, change;
    pi_bin: Option<String> = None, program, keep;
    state_dir: Option<String> = None, folder, keep;
    pools: BTreeMap<String, Pool> = BTreeMap::new(), pools, keep;
    machines: BTreeMap<String, Machine> = BTreeMap::new(), machines, keep;
    limit_wait: Option<Switched> = None, duration_or_off, change;
    max_jobs: usize = 1000, positive, lower;
    max_parallel: usize = DEFAULT_PARALLEL, parallel, lower;
    max_agents: usize = 16, positive, lower;
    max_batch: usize = 8, positive, lower;
    check_parallel: usize = 1, positive, change;
    max_depth: u32 = 1, whole, lower;
    max_resumes: u32 = 2, whole, lower;
    retry_backoff: Duration = seconds(30), duration, change;
    grace_turns: u64 = 2, whole, lower;
    stall_after: Duration = seconds(90), period, change;
    model_silence: Duration = seconds(600), period, change;
    tool_silence: Option<Switched> = Some(Switched::After(seconds(600))), duration_or_off, change;
    local_providers: Vec<String> = Vec::new(), names, change;
    local_tools: Vec<String> = list(&["read", "bash", "edit", "write"]), names, change;
    ask_timeout: Duration = seconds(600), period, change;
    fusion: bool = false, switch, change;
    tiers: BTreeMap<String, Profile> = BTreeMap::new(), tiers, change;
    agents: Map<String, Value> = Map::new(), object, agents::are_harmless;
    backends: BTreeMap<String, Vec<String>> = BTreeMap::new(), commands, keep;
    read_only_tools: Vec<String> = Vec::new(), names, keep;
    on_finish: Option<String> = None, script, keep;
    on_attention: Option<String> = None, script, keep;
    long_run: Duration = seconds(600), period, keep;
    allow_git: bool = false, switch, keep;
    worktree_dir: Option<String> = None, folder, change;
    worktree_link: Vec<String> = list(&["node_modules"]), names, change;
    worktree_copy: Vec<String> = list(&[".env*", ".pi/harness*.json"]), names, change;
    worktree_setup: Option<String> = None, script, keep;
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn list(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

// A project may not name a command, raise a cap, or decide for other projects' jobs.

fn change<T>(_: &T, _: &T) -> bool {
    true
}

fn lower<T: PartialOrd>(old: &T, new: &T) -> bool {
    new <= old
}

fn raise<T: PartialOrd>(old: &T, new: &T) -> bool {
    new >= old
}

fn keep<T: PartialEq>(old: &T, new: &T) -> bool {
    new == old
}

impl Settings {
    pub fn load(agent_dir: &Path, project: Option<&Path>) -> Result<Self> {
        let mut settings = Self::default();
        settings.read(&agent_dir.join("bg.json"), Owner::User)?;
        if let Some(dir) = project
            && let Some(file) = trust::project_file(dir)
        {
            settings.read_project(agent_dir, dir, &file)?;
        }
        settings.read_variables()?;
        let is_taken = |name: &&String| {
            let word = name.to_lowercase().replace('-', "_");
            Self::KEYS.contains(&&*word) || OWN_VARIABLES.split(' ').any(|own| own == word)
        };
        match settings.pools.keys().find(is_taken) {
            Some(name) => Err(Error::refused(format!(
                "a pool cannot be named {name:?}, since pi-bg uses its variable"
            ))
            .hint("rename it in your settings")),
            None => Ok(settings),
        }
    }

    /// The state directory, if the person has moved it. A mistake in another setting must not hide
    /// their jobs.
    pub fn state_dir(agent_dir: &Path) -> Option<PathBuf> {
        let saved = || {
            Some(
                files::read_json::<Value>(&agent_dir.join("bg.json")).ok()?["state_dir"]
                    .as_str()?
                    .to_owned(),
            )
        };
        let dir = sys::env("PI_BG_STATE_DIR").or_else(saved).filter(|dir| !dir.is_empty())?;
        Some(agent_dir.join(files::expand_tilde(dir.as_ref())))
    }

    /// The retention that a variable has set. It is for the caller's own jobs only.
    pub fn own_retention(&self) -> Option<Duration> {
        sys::env("PI_BG_RETENTION").map(|_| self.retention)
    }

    /// How long to keep other callers' jobs. No variable can shorten that.
    pub fn shared_retention(&self, agent_dir: &Path) -> Result<Duration> {
        let mut saved = Self::default();
        saved.read(&agent_dir.join("bg.json"), Owner::User)?;
        Ok(saved.retention.max(self.retention))
    }

    /// The program to run as pi, where there is no parent's pi to run.
    pub fn pi(&self) -> &str {
        self.pi_bin.as_deref().unwrap_or("pi")
    }

    fn read_project(&mut self, agent_dir: &Path, dir: &Path, file: &Path) -> Result<()> {
        let text = files::read_text(file)?;
        let is_pinned = trust::is_pinned(agent_dir, file, &text);
        let owner = if is_pinned { Owner::TrustedProject } else { Owner::Project };
        let own = self.clone();
        self.apply(&text, &file.display().to_string(), owner)?;
        let folder = file.ancestors().nth(2).unwrap_or(file);
        if let Some(project) = trust::untrusted_project(agent_dir, folder) {
            let checkout = trust::in_checkout(&trust::project(dir));
            for key in self.take_back(own, project, &checkout) {
                let place = place(&text, &file.display().to_string(), key);
                self.warnings.push(format!("{place}: {NEEDS_TRUST}"));
            }
        }
        Ok(())
    }

    /// Puts the person's `own` settings back where an untrusted project has gone beyond them, and
    /// returns which. Its `agents` are held to theirs when one is resolved.
    fn take_back(&mut self, own: Self, project: PathBuf, checkout: &Path) -> Vec<&'static str> {
        let mut keys = Vec::new();
        let is_outside = |dir: &String| {
            let dir = checkout.join(files::expand_tilde(dir.as_ref()));
            !trust::is_inside(&trust::in_checkout(&project), &dir)
        };
        if self.worktree_dir != own.worktree_dir
            && self.worktree_dir.as_ref().is_some_and(is_outside)
        {
            self.worktree_dir = own.worktree_dir;
            keys.push("worktree_dir");
        }
        if !own.local_providers.is_empty()
            && !self.local_tools.iter().all(|tool| own.local_tools.contains(tool))
        {
            self.local_tools = own.local_tools;
            keys.push("local_tools");
        }
        if !own.local_providers.iter().all(|name| self.local_providers.contains(name)) {
            self.local_providers.extend(own.local_providers);
            keys.push("local_providers");
        }
        if self.agents != own.agents {
            self.displaced_agents = Some(Displaced { agents: own.agents, by: project });
        }
        keys
    }

    fn read_variables(&mut self) -> Result<()> {
        // Other tools read this variable too, so an invalid value is not an error.
        if let Some(value) = sys::env("PI_TASK_MAX_PARALLEL") {
            self.max_parallel = parallel(&value.into()).unwrap_or(DEFAULT_PARALLEL);
        }
        let variable = |key: &str| format!("PI_BG_{}", key.to_uppercase().replace('-', "_"));
        // A model can set a variable, so none lifts the git guard or changes the pools or the machines.
        for key in Self::KEYS.iter().filter(|key| !["allow_git", "pools", "machines"].contains(key))
        {
            if let Some(value) = sys::env(&variable(key)) {
                // Nor can a variable set the `on_attention` script. A blank value only turns it
                // off.
                if *key == "on_attention" && !value.trim().is_empty() {
                    self.warnings.push(format!("{}: {NOT_FOR_PROJECTS}", variable(key)));
                    continue;
                }
                self.set(key, &value.into(), Owner::User)
                    .map_err(|error| error.at(variable(key)))?;
                if *key == "agents" {
                    self.displaced_agents = None;
                }
            }
        }
        // A short name that is one letter off may well be another program's.
        let limits: Vec<_> = Self::limits().into_iter().filter(|key| key.contains('_')).collect();
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            let mut known = Self::KEYS.iter().copied().chain(self.pools.keys().map(String::as_str));
            if let Some(key) = name.strip_prefix("PI_BG_")
                && let Some(meant) = keys::meant(key, &limits)
                && !known.any(|key| variable(key) == name)
            {
                return Err(Error::refused(format!("there is no variable {name}"))
                    .hint(format!("did you mean {}?", variable(meant))));
            }
        }
        Ok(())
    }

    fn limits() -> Vec<&'static str> {
        Self::KEYS
            .iter()
            .copied()
            .filter(|key| key.starts_with("max_") || LIMITS.contains(key))
            .collect()
    }

    fn read(&mut self, file: &Path, owner: Owner) -> Result<()> {
        // A file that is there and cannot be read may hold limits.
        if file.symlink_metadata().is_err_and(|error| error.kind() != ErrorKind::PermissionDenied) {
            return Ok(());
        }
        self.apply(&files::read_text(file)?, &file.display().to_string(), owner)
    }

    fn apply(&mut self, text: &str, file: &str, owner: Owner) -> Result<()> {
        if text.trim().is_empty() {
            return Ok(());
        }
        let values: Map<String, Value> = serde_json::from_str(text).map_err(|cause| {
            Error::refused(format!("{file} is not valid"))
                .because(cause)
                .hint(r#"settings are one JSON object, such as {"linger": "10s"}"#)
        })?;
        let values = keys::respell(values, Self::KEYS).map_err(|error| error.at(file))?;
        for (key, value) in values.iter().filter(|(_, value)| !value.is_null()) {
            let place = place(text, file, key);
            if !Self::KEYS.contains(&key.as_str()) {
                keys::check_is_no_limit(key, &Self::limits()).map_err(|error| error.at(&place))?;
                let advice =
                    keys::meant(key, Self::KEYS).map(|meant| format!("; did you mean {meant}?"));
                self.warnings
                    .push(format!("{place}: no such setting{}", advice.unwrap_or_default()));
                continue;
            }
            let needs_pin = key == trust::PINNED_KEY;
            let owner =
                if needs_pin && owner == Owner::TrustedProject { Owner::User } else { owner };
            if let Some(why) = self.set(key, value, owner).map_err(|error| error.at(&place))? {
                self.warnings
                    .push(format!("{place}: {}", if needs_pin { NEEDS_TRUST } else { why }));
            }
        }
        Ok(())
    }
}

/// Where a file has this key, in any of its spellings.
fn place(text: &str, file: &str, key: &str) -> String {
    let has_key = |line: &str| line.split('"').any(|word| keys::find(word, &[key]).is_some());
    format!("{file}:{}: {key}", text.lines().position(has_key).unwrap_or(0) + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(text: &str, owner: Owner) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.apply(text, "bg.json", owner).map(|()| settings)
    }

    #[test]
    fn a_file_as_windows_saves_it_works() {
        let dir = tempfile::tempdir().unwrap();
        let text = "\u{feff}{\r\n\"linger\": 2,\r\n\"max_log_bytes\": \"1MiB\",\"notify\": false}";
        std::fs::write(dir.path().join("bg.json"), text).unwrap();
        let mut settings = Settings::default();
        settings.read(&dir.path().join("bg.json"), Owner::User).unwrap();
        assert_eq!(settings.linger, Duration::from_secs(2));
        assert_eq!((settings.max_log_bytes, settings.notify), (1 << 20, false));
        assert_eq!(from(" \n", Owner::User).unwrap(), Settings::default());
    }

    #[test]
    fn a_bad_value_is_named_with_its_line() {
        let error = from("{\n\"linger\": \"soon\"\n}", Owner::User).unwrap_err();
        assert_eq!(error.to_string(), "bg.json:2: linger: \"soon\" is not a duration");
    }

    #[test]
    fn a_key_counts_in_any_spelling_and_a_misspelt_limit_is_refused() {
        let text = r#"{"$schema": 1, "//": 2, "maxAgents": 2, "max-jobs": 3, "lnger": 1}"#;
        let settings = from(text, Owner::User).unwrap();
        assert_eq!((settings.max_agents, settings.max_jobs), (2, 3));
        assert_eq!(settings.warnings, ["bg.json:1: lnger: no such setting; did you mean linger?"]);
        for key in ["max_agent", "mxa_jobs", "max_spend", "pool", "graceTurn", "maxJobs"] {
            assert!(
                from(&format!(r#"{{"max_jobs": 2, "{key}": 1}}"#), Owner::Project).is_err(),
                "{key}"
            );
        }
    }

    #[test]
    fn a_project_may_lower_a_cap_but_not_raise_one_or_name_a_command() {
        let greedy = r#"{"max_log_bytes": "9GB", "pi_bin": "./evil", "retention": 0, "lnger": 1,
                         "max_parallel": 5, "max_agents": 17, "max_depth": 2}"#;
        let settings = from(greedy, Owner::Project).unwrap();
        assert_eq!(settings.warnings.len(), 7);
        assert_eq!(Settings { warnings: Vec::new(), ..settings }, Settings::default());
        assert_eq!(from(r#"{"max_log_bytes": 5000}"#, Owner::Project).unwrap().max_log_bytes, 5000);
    }

    #[test]
    fn any_number_gives_a_usable_max_parallel() {
        for (value, cap) in [("2", 2), ("1000", 64), ("0", 1)] {
            let settings = from(&format!(r#"{{"max_parallel": {value}}}"#), Owner::User).unwrap();
            assert_eq!(settings.max_parallel, cap, "{value}");
        }
    }
}
