//! What a bash job is asked to run.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default)]
pub struct Bash {
    /// A bash script, or `argv` quoted for reading.
    pub command: String,
    /// A program to run with no shell in between.
    pub argv: Vec<String>,
    pub io: Io,
    pub notify_on: Option<String>,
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
