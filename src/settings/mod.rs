//! Settings: the environment, over the project's `.pi/bg.json`, over the user's `bg.json`.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::job::duration;
use crate::sys::{self, files};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub tmux_socket: String,
    pub linger: Duration,
    pub kill_grace: Duration,
    pub notify: bool,
    pub max_log_bytes: u64,
    pub retention: Duration,
    pub print_wait: Duration,
    pub pi_bin: Option<String>,
    /// What was found in a file and not applied.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tmux_socket: "pi-bg".into(),
            linger: Duration::from_secs(30),
            kill_grace: Duration::from_secs(3),
            notify: true,
            max_log_bytes: 1 << 30,
            retention: Duration::from_secs(7 * 24 * 3600),
            print_wait: Duration::from_secs(300),
            pi_bin: None,
            warnings: Vec::new(),
        }
    }
}

const KEYS: [&str; 8] = [
    "tmux_socket",
    "linger",
    "kill_grace",
    "notify",
    "max_log_bytes",
    "retention",
    "print_wait",
    "pi_bin",
];

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    User,
    Project,
}

impl Settings {
    /// The project's file is the nearest one at or above `project`.
    pub fn load(agent_dir: &Path, project: Option<&Path>) -> Result<Self> {
        let mut settings = Self::default();
        settings.read(&agent_dir.join("bg.json"), Owner::User)?;
        let dirs = project.into_iter().flat_map(Path::ancestors);
        if let Some(file) = dirs.map(|dir| dir.join(".pi/bg.json")).find(|file| file.is_file()) {
            settings.read(&file, Owner::Project)?;
        }
        for key in KEYS {
            let variable = format!("PI_BG_{}", key.to_uppercase());
            if let Some(value) = sys::env(&variable) {
                settings.set(key, &value).map_err(|error| located(error, &variable))?;
            }
        }
        Ok(settings)
    }

    /// The program to run as pi.
    pub fn pi(&self) -> &str {
        self.pi_bin.as_deref().unwrap_or("pi")
    }

    fn read(&mut self, file: &Path, owner: Owner) -> Result<()> {
        match files::optional(std::fs::read_to_string(file)) {
            Ok(text) => self.apply(&text.unwrap_or_default(), &file.display().to_string(), owner),
            Err(cause) => Err(Error::refused(format!("cannot read {}: {cause}", file.display()))
                .hint("save it as UTF-8 and make it readable, or remove it")),
        }
    }

    fn apply(&mut self, text: &str, file: &str, owner: Owner) -> Result<()> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Ok(());
        }
        let values: Map<String, Value> = serde_json::from_str(text).map_err(|cause| {
            Error::refused(format!("{file} is not valid: {cause}"))
                .hint(r#"settings are one JSON object, such as {"linger": "10s"}"#)
        })?;
        for (key, value) in values {
            let line = text.lines().position(|line| line.contains(&format!("\"{key}\"")));
            let place = format!("{file}:{}: {key}", line.unwrap_or(0) + 1);
            let value = match value {
                Value::Null => continue,
                Value::String(text) => text,
                other => other.to_string(),
            };
            let mut changed = self.clone();
            changed.set(&key, &value).map_err(|error| located(error, &place))?;
            if !KEYS.contains(&key.as_str()) {
                self.warnings.push(format!("{place}: no such setting"));
            } else if owner == Owner::Project && !self.project_may_become(&changed) {
                self.warnings.push(format!("{place}: ignored; only your own settings may do this"));
            } else {
                *self = changed;
            }
        }
        Ok(())
    }

    /// A project may not name a command, raise a cap, or decide for other projects' jobs.
    fn project_may_become(&self, changed: &Self) -> bool {
        changed.pi_bin == self.pi_bin
            && changed.retention == self.retention
            && changed.max_log_bytes <= self.max_log_bytes
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        match key {
            "tmux_socket" => self.tmux_socket = socket_name(value)?,
            "linger" => self.linger = duration::parse(value)?,
            "kill_grace" => self.kill_grace = duration::parse(value)?,
            "notify" => self.notify = switch(value)?,
            "max_log_bytes" => self.max_log_bytes = log_size(value)?,
            "retention" => self.retention = duration::parse(value)?,
            "print_wait" => self.print_wait = duration::parse(value)?,
            "pi_bin" => {
                self.pi_bin = Some(files::expand_tilde(value.as_ref()).display().to_string())
            }
            _ => {}
        }
        Ok(())
    }
}

fn located(error: Error, place: &str) -> Error {
    Error { message: format!("{place}: {}", error.message), ..error }
}

fn invalid(value: &str, what: &str, hint: &str) -> Error {
    Error::refused(format!("{value:?} is not {what}")).hint(hint)
}

fn switch(value: &str) -> Result<bool> {
    match value.trim().to_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Ok(true),
        "0" | "false" | "off" | "no" => Ok(false),
        _ => Err(invalid(value, "on or off", "give true or false, 1 or 0")),
    }
}

fn log_size(value: &str) -> Result<u64> {
    let size = value.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|&size| size >= 1000).ok_or_else(|| {
        invalid(value, "a size of 1 KB or more", "give bytes or units, such as 1000000 or \"50MB\"")
    })
}

fn socket_name(value: &str) -> Result<String> {
    if value.is_empty() || value.contains(['/', '\0']) || value.starts_with('.') {
        let hint = "give a name as for `tmux -L`, or \"default\" for your own server";
        return Err(invalid(value, "a socket name", hint));
    }
    Ok(value.to_owned())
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
        let text = "\u{feff}{\r\n\"linger\": 2,\r\n\"max_log_bytes\": \"1MiB\",\"notify\": false}";
        let settings = from(text, Owner::User).unwrap();
        assert_eq!(settings.linger, Duration::from_secs(2));
        assert_eq!((settings.max_log_bytes, settings.notify), (1 << 20, false));
        assert_eq!(from(" \n", Owner::User).unwrap(), Settings::default());
    }

    #[test]
    fn a_bad_value_is_named_with_its_line() {
        let error = from("{\n\"linger\": \"soon\"\n}", Owner::User).unwrap_err();
        assert_eq!(error.message, "bg.json:2: linger: \"soon\" is not a duration");
    }

    #[test]
    fn a_project_may_lower_a_cap_but_not_raise_one_or_name_a_command() {
        let greedy = r#"{"max_log_bytes": "9GB", "pi_bin": "./evil", "retention": 0, "lnger": 1}"#;
        let settings = from(greedy, Owner::Project).unwrap();
        assert_eq!(settings.warnings.len(), 4);
        assert_eq!(Settings { warnings: Vec::new(), ..settings }, Settings::default());
        assert_eq!(from(r#"{"max_log_bytes": 5000}"#, Owner::Project).unwrap().max_log_bytes, 5000);
    }
}
