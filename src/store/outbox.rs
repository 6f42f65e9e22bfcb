//! A parent's outbox: one file a notice, kept until it is acknowledged.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::Store;
use crate::error::{Context, Result};
use crate::job::{Name, Notice, NoticeId, NoticeKind, Record};
use crate::sys::{files, lock};

impl Store {
    pub(super) fn notice_path(&self, parent: &str, id: &NoticeId) -> PathBuf {
        self.outbox_dir(parent).join(id.as_str())
    }

    /// Shows that this process waits for the parent's notices, until the file is dropped.
    pub fn listen_for(&self, parent: &str) -> io::Result<File> {
        lock::mark_in_use(&self.lock_path(&["listener", parent]))
    }

    pub fn has_listener(&self, parent: &str) -> bool {
        lock::is_in_use(&self.lock_path(&["listener", parent]))
    }

    pub fn was_acked(&self, id: &NoticeId) -> bool {
        self.acked_dir().join(id.as_str()).exists()
    }

    /// Does nothing if the notice was posted before, even if it has been acknowledged since.
    pub fn post(&self, parent: &str, notice: &Notice) -> Result<()> {
        let path = self.notice_path(parent, &notice.id);
        // In this order, because `ack` moves the file from the first place to the second.
        if path.exists() || self.was_acked(&notice.id) {
            return Ok(());
        }
        let json = serde_json::to_vec(notice).cannot("encode a notice")?;
        files::replace(&path, &json).map_err(self.cannot("post a notice"))
    }

    /// Acknowledging twice, or what was never posted, is no error.
    pub fn ack(&self, parent: &str, id: &NoticeId) -> Result<()> {
        let from = self.notice_path(parent, id);
        let to = self.acked_dir().join(id.as_str());
        files::optional(files::with_dir(&to, || fs::rename(&from, &to)))
            .map(drop)
            .map_err(self.cannot("acknowledge a notice"))
    }

    /// Takes back the job's questions. Nobody waits for their answers any more.
    pub fn withdraw_questions(&self, parent: &str, job: &Name) -> Result<()> {
        let ids = self.pending_ids(parent)?.into_iter();
        ids.filter(|id| id.is_question() && id.job().as_ref() == Some(job))
            .try_for_each(|id| self.ack(parent, &id))
    }

    pub fn pending_ids(&self, parent: &str) -> Result<Vec<NoticeId>> {
        let files =
            files::names_in(&self.outbox_dir(parent)).map_err(self.cannot("list notices"))?;
        Ok(files.iter().filter_map(|file| NoticeId::parse(file)).collect())
    }

    /// The notices that are still pending, oldest first.
    pub fn notices(&self, parent: &str, ids: impl IntoIterator<Item = NoticeId>) -> Vec<Notice> {
        let read = |id| serde_json::from_slice(&fs::read(self.notice_path(parent, &id)).ok()?).ok();
        let mut notices: Vec<Notice> = ids.into_iter().filter_map(read).collect();
        // Within one millisecond, a job's final notice comes last.
        notices.sort_by_key(|notice| (notice.posted_at, notice.kind == NoticeKind::Finished));
        notices
    }

    /// A notice that has been posted, whether or not it has been acknowledged since.
    pub fn posted(&self, parent: &str, id: &NoticeId) -> Option<Notice> {
        let places = [self.notice_path(parent, id), self.acked_dir().join(id.as_str())];
        places.iter().find_map(|file| serde_json::from_slice(&fs::read(file).ok()?).ok())
    }

    /// The pending notice of this kind about a job.
    pub fn notice_about(&self, record: &Record, kind: NoticeKind) -> Option<Notice> {
        self.notices(record.parent.as_ref()?, [NoticeId::new(&record.name, kind)]).pop()
    }
}
