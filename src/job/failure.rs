//! Why an agent's attempt failed, and whether another could succeed.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::Millis;

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub class: FailureClass,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "class", rename_all = "snake_case")]
pub enum FailureClass {
    /// It may go away after a back-off.
    Transient,
    /// The provider serves no more until its limit resets.
    UsageLimit { resets_at: Option<Millis> },
    /// pi found no key, which it also says while another pi holds the lock on its credentials.
    NoKey,
    /// Waiting does not help, but another model may work.
    NoCredit,
    #[serde(other)]
    Permanent,
}

impl Failure {
    pub fn transient(message: impl Into<String>) -> Self {
        Self { class: FailureClass::Transient, message: message.into() }
    }

    pub fn permanent(message: impl Into<String>) -> Self {
        Self { class: FailureClass::Permanent, message: message.into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// In `events.jsonl`, a failure is its message.
impl Serialize for Failure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.message.serialize(serializer)
    }
}
