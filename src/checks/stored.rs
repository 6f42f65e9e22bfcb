//! The readings that a job or a group has taken, so that no tree is checked twice without need.

use std::path::PathBuf;

use super::Reading;
use crate::error::OrLog;
use crate::job::Record;
use crate::job::check_loop::Suite;
use crate::job::check_loop::manifest::Check;
use crate::store::Store;
use crate::sys::files;

pub struct StoredReadings {
    dir: PathBuf,
}

impl StoredReadings {
    /// A job that is part of a loop or a group shares the readings of that job.
    pub fn of(store: &Store, job: &Record) -> Self {
        Self { dir: store.job_dir(&store.whole_of(job).name).join("readings") }
    }

    fn path(&self, tree: &str, suite: &Suite, check: &Check) -> PathBuf {
        let what = (suite.script_of(check), &suite.subdir, &check.junit, &check.metric);
        self.dir.join(format!("{tree}-{:.16}.json", files::key(&format!("{what:?}"))))
    }

    pub fn get(&self, tree: &str, suite: &Suite, check: &Check) -> Option<Reading> {
        let stored: Reading = files::read_json(&self.path(tree, suite, check)).ok()?;
        Some(Reading { check: check.clone(), ..stored })
    }

    /// Marks the reading as flaky if the tree has ever had the other result.
    pub fn put(&self, tree: &str, suite: &Suite, reading: &mut Reading) {
        if let Some(earlier) = self.get(tree, suite, &reading.check)
            && earlier.packages == reading.packages
        {
            reading.is_confirmed = true;
            reading.is_flaky = earlier.is_flaky || earlier.status != reading.status;
        }
        let json = serde_json::to_vec(reading).expect("a reading is plain data");
        files::replace(&self.path(tree, suite, &reading.check), &json).or_log("store a reading");
    }
}
