//! Notices: what a parent is told about its jobs.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::record::Millis;
use super::{Name, Record, Status};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notice {
    pub id: NoticeId,
    pub job: Name,
    pub kind: NoticeKind,
    pub status: Status,
    pub text: String,
    /// The output line that a `matched` notice is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    pub posted_at: Millis,
    /// The host that has first claim on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Notice {
    pub fn new(record: &Record, kind: NoticeKind, text: String, now: Millis) -> Self {
        Self {
            id: NoticeId::new(&record.name, kind),
            job: record.name.clone(),
            kind,
            status: record.status,
            text,
            line: None,
            posted_at: now,
            host: record.host.clone(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoticeKind {
    Finished,
    Matched,
}

impl NoticeKind {
    pub const ALL: [Self; 2] = [Self::Finished, Self::Matched];
}

/// `<job>.<kind>`. It is deterministic, so posting a notice twice does no harm.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NoticeId(String);

impl NoticeId {
    pub fn new(job: &Name, kind: NoticeKind) -> Self {
        Self(format!("{job}.{}", format!("{kind:?}").to_lowercase()))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (job, kind) = text.split_once('.')?;
        Name::parse(job).and(Name::parse(kind)).map(|_| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for NoticeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
