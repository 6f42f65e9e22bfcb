//! What is kept of a launch only so that it can be repeated: its environment, and its place among
//! all launches.

use std::io::{self, Seek, Write};
use std::path::PathBuf;

use super::Store;
use crate::error::{Context, OrLog, Result};
use crate::job::{Name, Record, Role};
use crate::sys::environment::Environment;
use crate::sys::files;

impl Store {
    fn environment_path(&self, job: &Name) -> PathBuf {
        self.job_dir(job).join("environment.json")
    }

    pub(super) fn sequence_path(&self) -> PathBuf {
        self.root.join("history/launches")
    }

    pub fn note_environment(&self, job: &Name, environment: &Environment) -> Result<()> {
        let json = serde_json::to_vec(environment).cannot("encode the environment")?;
        files::append(&self.environment_path(job), &json)
            .map_err(self.cannot("note the environment"))
    }

    /// A part uses the environment of its loop or group. A job of the first format version may have
    /// none.
    pub fn environment(&self, job: &Record) -> Option<Environment> {
        if job.plan.role == Role::Part {
            return self.environment(&self.read(job.ancestors.first()?).ok()??);
        }
        files::read_json(&self.environment_path(&job.name)).ok()
    }

    /// A number that grows with each launch, whatever the clock does. It is the size of a file that
    /// each launch adds a byte to, which needs no lock.
    pub fn next_sequence(&self) -> Option<u64> {
        let path = self.sequence_path();
        let add = || -> io::Result<u64> {
            let mut counter = files::private().create(true).append(true).open(&path)?;
            counter.write_all(b".")?;
            counter.stream_position()
        };
        files::with_dir(&path, add).or_log("count the launch")
    }
}
