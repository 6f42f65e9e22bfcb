//! Where a job is in its lifecycle, and how it ended.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Unix milliseconds.
pub type Millis = i64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Status {
    Queued,
    #[default]
    Running,
    Done,
    Failed,
    Partial,
    Timeout,
    Killed,
    Lost,
    Skipped,
}

impl Status {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// How a job ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub exit_code: Option<i32>,
    pub error: Option<String>,
}

impl Outcome {
    pub fn exited(code: i32) -> Self {
        let status = if code == 0 { Status::Done } else { Status::Failed };
        let error = (code != 0).then(|| format!("exit code {code}"));
        Self { status, exit_code: Some(code), error }
    }

    pub fn signalled(signal: i32) -> Self {
        let code = 128 + signal;
        Self::exited(code).because(format!("signal {signal}, exit code {code}"))
    }

    pub fn failed(why: impl Into<String>) -> Self {
        Self::exited(1).because(why)
    }

    pub fn partial(why: impl Into<String>) -> Self {
        Self { status: Status::Partial, ..Self::failed(why) }
    }

    /// A loop that is green, and whose manifest wants a person to look.
    pub fn awaiting_review() -> Self {
        Self { exit_code: Some(3), ..Self::partial("green, and awaiting a person's review") }
    }

    pub fn killed(why: impl Into<String>) -> Self {
        Self { exit_code: Some(-1), ..Self::without_code(Status::Killed, why) }
    }

    pub fn without_code(status: Status, why: impl Into<String>) -> Self {
        Self { status, exit_code: None, error: Some(why.into()) }
    }

    pub fn because(self, why: impl Into<String>) -> Self {
        Self { error: Some(why.into()), ..self }
    }

    /// Whether the job was cut short, which also ends the jobs that it started.
    pub fn was_stopped(&self) -> bool {
        matches!(self.status, Status::Killed | Status::Timeout)
    }
}
