//! Reading and writing records, and reserving their names.

use std::fs::{self, File};
use std::io::ErrorKind;

use super::Store;
use crate::error::{Context, Error, OrLog, Result};
use crate::job::{Name, NoticeId, NoticeKind, Record, Role};
use crate::sys::files;

/// A name that no other launch can take. It is given back on drop, unless it has a record.
pub struct Reservation<'a> {
    store: &'a Store,
    name: Name,
    /// Locked, so that a sweep leaves the launch alone.
    _log: File,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if !self.store.record_path(&self.name).exists() {
            files::discard(&self.store.log_path(&self.name));
        }
    }
}

impl Store {
    /// The job that this one is a part of, at any depth, or else itself.
    pub fn whole_of(&self, job: &Record) -> Record {
        let mut whole = job.clone();
        while whole.plan.role == Role::Part
            && let Some(above) = whole.ancestors.first().and_then(|name| self.read(name).ok()?)
        {
            whole = above;
        }
        whole
    }

    /// The interrupted jobs that this one goes on from, newest first.
    pub fn recovered_runs<'a>(&'a self, job: &Record) -> impl Iterator<Item = Record> + use<'a> {
        let recovered = |job: &Record| self.read(job.workspace.recovers.as_ref()?).ok()?;
        std::iter::successors(recovered(job), recovered)
    }

    /// Creates the job's empty log, unless the name is taken.
    pub fn reserve(&self, name: &Name) -> Result<Option<Reservation<'_>>> {
        if self.record_path(name).exists()
            // If a wrapper died before writing its record, its repair would mistake the new job for
            // it.
            || self.has_entry(name)
            // After `clean`, a reused name would give a new notice the id of a delivered one.
            || self.was_acked(&NoticeId::new(name, NoticeKind::Finished))
        {
            return Ok(None);
        }
        let log = self.log_path(name);
        let create = || files::private().write(true).create_new(true).open(&log);
        match files::with_dir(&log, create).and_then(|log| log.lock_shared().map(|()| log)) {
            Ok(_log) => Ok(Some(Reservation { store: self, name: name.clone(), _log })),
            Err(error) if error.kind() == ErrorKind::AlreadyExists && log.exists() => Ok(None),
            Err(error) => Err(self.cannot("create a log")(error)),
        }
    }

    /// The record as stored. `control::observe` says whether it is still true.
    pub fn read(&self, name: &Name) -> Result<Option<Record>> {
        let path = self.record_path(name);
        let unreadable = |cause: Box<dyn std::error::Error + Send + Sync>| {
            Error::failed(format!("cannot read the record {}", path.display()))
                .because(cause)
                .hint("pi-bg leaves the file alone; fix or remove it")
        };
        let Some(json) = files::optional(fs::read(&path)).map_err(|e| unreadable(e.into()))? else {
            return Ok(None);
        };
        match serde_json::from_slice::<Record>(&json).map_err(|e| unreadable(e.into()))? {
            record if record.name == *name => Ok(Some(record)),
            record => Err(unreadable(format!("it belongs to {}", record.name).into())),
        }
    }

    /// The record of a job that is known to have had one.
    pub fn require(&self, name: &Name) -> Result<Record> {
        self.read(name)?
            .ok_or_else(|| Error::failed(format!("the record of {name} has been removed")))
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        let mut json = serde_json::to_vec_pretty(record).cannot("encode the record")?;
        json.push(b'\n');
        self.note_if_unsettled(record);
        files::replace(&self.record_path(&record.name), &json)
            .map_err(self.cannot("write a record"))
    }

    /// The names of all records. Its cost grows with history, so no hot path may call it.
    pub fn names(&self) -> Result<Vec<Name>> {
        let files = files::names_in(&self.root).map_err(self.cannot("list the records"))?;
        Ok(files.iter().filter_map(|file| Name::parse(file.strip_suffix(".json")?)).collect())
    }

    /// Puts an ended job on the disk for good. What is already gone needs no syncing.
    pub fn sync(&self, record: &Record) {
        let notice = record.parent.as_ref().map(|parent| {
            self.notice_path(parent, &NoticeId::new(&record.name, NoticeKind::Finished))
        });
        for path in [self.record_path(&record.name)].iter().chain(&notice) {
            files::optional(files::sync(path)).or_log("sync to the disk");
        }
    }

    /// Removes a job's files, the record last so that an interrupted removal is tried again.
    pub fn remove(&self, name: &Name) -> Result<()> {
        files::optional(fs::remove_dir_all(self.job_dir(name)))
            .and_then(|_| files::optional(fs::remove_file(self.log_path(name))))
            .and_then(|_| files::optional(fs::remove_file(self.record_path(name))))
            .map(drop)
            .map_err(self.cannot("remove a job"))
    }
}
