//! Which agents a job has started, directly or not. Unlike the live index, it keeps the ended ones.

use std::path::PathBuf;

use super::Store;
use crate::error::OrLog;
use crate::job::{Name, Record};
use crate::sys::files;

impl Store {
    fn workers_dir(&self, job: &Name) -> PathBuf {
        self.job_dir(job).join("workers")
    }

    /// Enters an agent with each live job above it.
    pub fn enter_worker(&self, worker: &Record) {
        for job in worker.ancestors.iter().filter(|job| self.has_entry(job)) {
            files::append(&self.workers_dir(job).join(worker.name.as_str()), b"")
                .or_log("enter a worker");
        }
    }

    pub fn workers(&self, job: &Name) -> impl Iterator<Item = Record> {
        let names = files::names_in(&self.workers_dir(job)).unwrap_or_default();
        names.into_iter().filter_map(|name| self.read(&Name::parse(&name)?).ok()?)
    }
}
