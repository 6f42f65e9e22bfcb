//! An index of each parent's jobs, so that listing them costs the same whatever other parents have
//! run. It is only a short cut, and is made again from the records if it is missing.

use std::fs;
use std::path::PathBuf;

use super::Store;
use crate::error::{OrLog, Result};
use crate::job::{Name, Record};
use crate::sys::files;

impl Store {
    fn parents_dir(&self) -> PathBuf {
        self.root.join("history/parents")
    }

    /// It exists once every record has been looked at.
    fn parents_mark(&self) -> PathBuf {
        self.root.join("history/parents-are-whole")
    }

    pub(super) fn note_parent(&self, job: &Record) -> Result<()> {
        let Some(parent) = &job.parent else { return Ok(()) };
        let entry = self.parents_dir().join(files::key(parent)).join(job.name.as_str());
        let noted = files::append(&entry, b"").map_err(self.cannot("index a job"));
        noted.inspect_err(|_| files::discard(&self.parents_mark()))
    }

    /// Some of them may have been removed.
    pub fn names_of_parent(&self, parent: &str) -> Result<Vec<Name>> {
        if !self.parents_mark().exists() && self.reindex().or_log("index the jobs").is_none() {
            return self.names();
        }
        let names = files::names_in(&self.parents_dir().join(files::key(parent)));
        let names = names.map_err(self.cannot("list the jobs"))?;
        Ok(names.iter().filter_map(|name| Name::parse(name)).collect())
    }

    /// Once all records have been noted: drops the entries of the jobs that have been removed.
    pub(super) fn finish_parents(&self, has_jobs: bool) -> Result<()> {
        for key in files::names_in(&self.parents_dir()).unwrap_or_default() {
            let dir = self.parents_dir().join(key);
            for name in files::names_in(&dir).unwrap_or_default() {
                let is_known = |job: Name| self.has_entry(&job) || self.record_path(&job).exists();
                if !Name::parse(&name).is_some_and(is_known) {
                    files::discard(&dir.join(name));
                }
            }
            _ = fs::remove_dir(dir);
        }
        if !has_jobs {
            files::discard(&self.parents_mark());
            return Ok(());
        }
        files::append(&self.parents_mark(), b"").map_err(self.cannot("index the jobs"))
    }
}
