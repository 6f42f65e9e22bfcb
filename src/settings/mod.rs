//! Settings: the environment, over the project's `.pi/bg.json`, over the user's `bg.json`.

pub mod agents;
pub mod trust;
mod values;

use std::collections::BTreeMap;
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
use crate::text::value::{duration, names, switch, whole};

/// What follows `PI_BG_` in the variables that are no setting's.
const OWN_VARIABLES: &str = "job mark host log guard call call_command script holders server awaited briefing checkout crash self untrusted parent_pi";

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
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($key: $default,)* warnings: Vec::new() }
            }
        }

        impl Settings {
            const KEYS: &[&str] = &[$(stringify!($key)),*];

            /// Returns why the value is ignored, if it is.
            fn set(&mut self, key: &str, value: &Value, owner: Owner) -> Result<Option<&str>> {
                match key {
                    $(stringify!($key) => {
                        let new: $type = $read(value)?;
                        if owner != Owner::User && !$project_may(&self.$key, &new) {
                            return Ok(Some("ignored; only your own settings may do this"));
                        }
                        self.$key = new;
                    })*
                    _ => return Ok(Some("no such setting")),
                }
                Ok(None)
            }
        }
    };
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
    max_depth: u32 = 1, whole, lower;
    max_resumes: u32 = 2, whole, lower;
    retry_backoff: Duration = seconds(30), duration, change;
    grace_turns: u64 = 2, whole, lower;
    stall_after: Duration = seconds(90), period, change;
    model_silence: Duration = seconds(600), period, change;
    local_providers: Vec<String> = Vec::new(), names, change;
    local_tools: Vec<String> = list(&["read", "bash", "edit", "write"]), names, change;
    ask_timeout: Duration = seconds(600), period, change;
    fusion: bool = false, switch, change;
    tiers: BTreeMap<String, Profile> = BTreeMap::new(), tiers, change;
    agents: Map<String, Value> = Map::new(), object, agents::are_harmless;
    backends: BTreeMap<String, Vec<String>> = BTreeMap::new(), commands, keep;
    read_only_tools: Vec<String> = Vec::new(), names, keep;
    on_finish: Option<String> = None, script, keep;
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
        if let Some(file) = project.and_then(trust::project_file) {
            let text = files::read_text(&file)?;
            let owner = if trust::is_pinned(agent_dir, &file, &text) {
                Owner::TrustedProject
            } else {
                Owner::Project
            };
            settings.apply(&text, &file.display().to_string(), owner)?;
        }
        // A model can set a variable, so none lifts the git guard or changes the pools or the machines.
        let keys =
            Self::KEYS.iter().filter(|key| !["allow_git", "pools", "machines"].contains(key));
        let ours = keys.map(|&key| (format!("PI_BG_{}", key.to_uppercase()), key));
        for (variable, key) in
            [("PI_TASK_MAX_PARALLEL".into(), "max_parallel")].into_iter().chain(ours)
        {
            if let Some(value) = sys::env(&variable) {
                settings.set(key, &value.into(), Owner::User).map_err(|e| e.at(&variable))?;
            }
        }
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

    /// Where the person has moved the state. Another setting's mistake must not hide their jobs.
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

    /// How long to keep what others have left. No variable can shorten that.
    pub fn shared_retention(&self, agent_dir: &Path) -> Result<Duration> {
        let mut saved = Self::default();
        saved.read(&agent_dir.join("bg.json"), Owner::User)?;
        Ok(saved.retention.max(self.retention))
    }

    /// The program to run as pi, where there is no parent's pi to run.
    pub fn pi(&self) -> &str {
        self.pi_bin.as_deref().unwrap_or("pi")
    }

    fn read(&mut self, file: &Path, owner: Owner) -> Result<()> {
        if !file.exists() {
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
        for (key, value) in values.iter().filter(|(_, value)| !value.is_null()) {
            let line = text.lines().position(|line| line.contains(&format!("\"{key}\"")));
            let place = format!("{file}:{}: {key}", line.unwrap_or(0) + 1);
            let is_trustable = key == trust::PINNED_KEY;
            let owner =
                if is_trustable && owner == Owner::TrustedProject { Owner::User } else { owner };
            if let Some(why) = self.set(key, value, owner).map_err(|error| error.at(&place))? {
                let why = if is_trustable {
                    "ignored until you have read it and run `pi-bg trust`"
                } else {
                    why
                };
                let warning = format!("{place}: {why}");
                self.warnings.push(warning);
            }
        }
        Ok(())
    }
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
    fn a_project_may_lower_a_cap_but_not_raise_one_or_name_a_command() {
        let greedy = r#"{"max_log_bytes": "9GB", "pi_bin": "./evil", "retention": 0, "lnger": 1,
                         "max_parallel": 5, "max_agents": 17, "max_depth": 2}"#;
        let settings = from(greedy, Owner::Project).unwrap();
        assert_eq!(settings.warnings.len(), 7);
        assert_eq!(Settings { warnings: Vec::new(), ..settings }, Settings::default());
        assert_eq!(from(r#"{"max_log_bytes": 5000}"#, Owner::Project).unwrap().max_log_bytes, 5000);
    }

    #[test]
    fn any_value_gives_a_usable_max_parallel() {
        for (value, cap) in [("2", 2), ("\"many\"", 4), ("1000", 64), ("0", 1), ("\"NaN\"", 4)] {
            let settings = from(&format!(r#"{{"max_parallel": {value}}}"#), Owner::User).unwrap();
            assert_eq!(settings.max_parallel, cap, "{value}");
        }
    }
}
