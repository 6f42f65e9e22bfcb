//! Notices: what a parent is told about its jobs.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Delivery, Millis, Name, Record, Status, Usage};

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Notice {
    pub id: NoticeId,
    pub job: Name,
    pub kind: NoticeKind,
    pub status: Status,
    pub text: String,
    /// The output line that a `matched` notice is about.
    pub line: Option<String>,
    /// For a repeating pattern, how many lines have matched since the last notice.
    pub count: Option<u64>,
    pub posted_at: Millis,
    /// The host that has first claim on it.
    pub host: Option<String>,
    pub delivery: Option<Delivery>,
    pub spent: Option<Spent>,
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
            count: None,
            posted_at: now,
            host: record.host.clone(),
            delivery: record.delivery,
            spent: Spent::by(record),
        }
    }
}

/// All that an ended job used, for its host's own totals.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Spent {
    pub job: Name,
    pub model: String,
    pub usage: Usage,
}

impl Spent {
    pub fn by(record: &Record) -> Option<Self> {
        let usage = record.progress.usage.filter(|usage| !record.is_live() && usage.turns > 0)?;
        let usage = usage + record.progress.delegated.unwrap_or_default();
        Some(Self { job: record.name.clone(), model: record.model().unwrap_or("").into(), usage })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum NoticeKind {
    Finished,
    Matched,
    Quiet,
    Message,
    Question,
}

/// `<job>.<kind>`. It is deterministic, so posting a notice twice does no harm.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct NoticeId(String);

impl NoticeId {
    pub fn new(job: &Name, kind: NoticeKind) -> Self {
        Self(format!("{job}.{}", format!("{kind:?}").to_lowercase()))
    }

    /// That the job listens on a port, though its pattern has not matched. Silences count from 1.
    pub fn listening(job: &Name) -> Self {
        Self::new(job, NoticeKind::Quiet).numbered(0)
    }

    /// For a kind of which a job may post several.
    pub fn numbered(self, number: u32) -> Self {
        Self(format!("{self}-{number}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (job, kind) = text.split_once('.')?;
        Name::parse(job).and(Name::parse(kind)).map(|_| Self(text.to_owned()))
    }

    /// Whether it is the job's notice of this kind, or one of the numbered ones.
    pub fn is_of(&self, job: &Name, kind: NoticeKind) -> bool {
        self.0.starts_with(Self::new(job, kind).as_str())
    }

    pub fn is_question(&self) -> bool {
        self.0.contains(".question")
    }

    pub fn job(&self) -> Option<Name> {
        Name::parse(self.0.split_once('.')?.0)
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
