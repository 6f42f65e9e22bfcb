//! The one error type: what went wrong and why, whose fault it is, and what to do next.

use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = dyn StdError + Send + Sync;

/// It displays as its message followed by its causes.
#[derive(Debug, Clone, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
    pub hint: Option<String>,
    #[serde(skip)]
    cause: Option<Arc<Cause>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The call was malformed or not allowed; nothing was done.
    Refused,
    /// The call was fine, but carrying it out went wrong.
    Failed,
}

impl Error {
    pub fn refused(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Refused, message: message.into(), hint: None, cause: None }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Failed, ..Self::refused(message) }
    }

    pub fn into_refusal(self) -> Self {
        Self { kind: ErrorKind::Refused, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn because(self, cause: impl Into<Box<Cause>>) -> Self {
        Self { cause: Some(cause.into().into()), ..self }
    }

    /// Whether one of its causes is a full disk or a used-up quota.
    pub fn is_disk_full(&self) -> bool {
        use std::io::{self, ErrorKind::*};
        let causes = std::iter::successors(self.source(), |&cause| cause.source());
        let mut of_io = causes.filter_map(|cause| cause.downcast_ref::<io::Error>());
        of_io.any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded))
    }

    /// Says where the fault is, as in a file or a list.
    pub fn at(self, place: impl Display) -> Self {
        self.after(format!("{place}:"))
    }

    pub fn after(self, words: impl Display) -> Self {
        Self { message: format!("{words} {}", self.message), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.message.clone();
        for cause in std::iter::successors(self.source(), |&cause| cause.source()) {
            // Many errors repeat their cause in their own words.
            let cause = cause.to_string();
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        f.write_str(&text)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

/// For another process, the causes are included in the message.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({"kind": self.kind, "message": self.to_string(), "hint": self.hint})
            .serialize(serializer)
    }
}

pub trait Context<T> {
    /// Turns a low-level error into "cannot `action`: cause".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<Box<Cause>>> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("cannot {action}")).because(cause))
    }
}

pub trait OrLog<T> {
    /// For a failure that changes nothing here, but might explain a fault later. It goes to the
    /// diagnostic log as "cannot `action`: cause".
    fn or_log(self, action: &str) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    #[track_caller]
    fn or_log(self, action: &str) -> Option<T> {
        let at = Location::caller();
        self.inspect_err(|cause| tracing::warn!(%at, "cannot {action}: {cause}")).ok()
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn an_error_keeps_its_causes_and_says_each_once() {
        let inner = Err::<(), _>(io::Error::other("disk full")).cannot("write");
        let error = inner.cannot("launch").unwrap_err().at("task 1");
        assert_eq!(error.to_string(), "task 1: cannot launch: cannot write: disk full");
        assert!(error.source().unwrap().source().unwrap().is::<io::Error>());
        let sent: Error = serde_json::from_value(serde_json::json!(error)).unwrap();
        assert_eq!(sent.to_string(), error.to_string());
    }
}
