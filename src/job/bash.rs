//! What a bash job is asked to run.

use serde::{Deserialize, Serialize};

use super::Name;

#[derive(Debug, Clone, Default)]
pub struct Bash {
    /// A bash script, or `argv` quoted for reading.
    pub command: String,
    /// A program to run with no shell in between.
    pub argv: Vec<String>,
    /// The script that runs in place of either, if the host's shell tool would run it differently.
    pub rewritten: Option<String>,
    pub io: Io,
    pub alerts: Alerts,
    /// How often it is run again after a failure.
    pub retries: u32,
    /// The job whose pool values it gets, for `--in`.
    pub within: Option<Name>,
}

impl Bash {
    /// The script to run, unless `argv` is run.
    pub fn script(&self) -> Option<&str> {
        self.rewritten.as_deref().or(self.argv.is_empty().then_some(self.command.as_str()))
    }
}

/// The events that the job's parent is told about while it runs.
#[derive(Debug, Clone, Default)]
pub struct Alerts {
    pub notify_on: Option<String>,
    /// Whether every match is reported, and not only the first.
    pub repeat: bool,
    /// How long the job may be silent before a notice is sent: in general, and after output that
    /// looks like a prompt.
    pub quiet_after_ms: Option<u64>,
    pub prompt_after_ms: Option<u64>,
}

/// What a bash job's standard streams are connected to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Io {
    /// Output is a terminal; there is no input and no controlling terminal.
    #[default]
    Terminal,
    /// A full terminal that the pane and `steer` type into.
    Interactive,
    /// Output is a pipe; there is no input.
    Pipe,
}

impl Alerts {
    pub fn has_any(&self) -> bool {
        self.notify_on.is_some() || self.quiet_after_ms.or(self.prompt_after_ms).is_some()
    }
}
