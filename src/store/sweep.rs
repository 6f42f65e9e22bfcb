//! Removing the small files that outlive their use, and what killed processes left half-made.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Store;
use crate::error::OrLog;
use crate::job::Name;
use crate::sys::files;
use crate::sys::lock::{self, Lock};

impl Store {
    /// Whether `interval` has passed since this last returned `true`.
    pub fn take_sweep_turn(&self, interval: Duration) -> bool {
        let stamp = self.root.join("retention/last-run");
        age(&stamp).is_none_or(|age| age >= interval) && files::replace(&stamp, b"").is_ok()
    }

    /// Removes the stray files that nothing has touched for `min_age`, since a newer one may belong
    /// to a launch or a write in progress. Returns whether any were left for that reason.
    pub fn sweep_strays(&self, min_age: Duration) -> bool {
        let is_old = |path: &PathBuf| age(path).is_none_or(|age| age >= min_age);
        let (old, new): (Vec<_>, Vec<_>) = self.strays().into_iter().partition(is_old);
        for path in old {
            if path.starts_with(self.locks_dir()) {
                if let Ok(Some(_held)) = Lock::try_acquire(&path) {
                    files::discard(&path);
                }
            } else if path.parent() == Some(&self.outboxes_dir()) {
                // This fails, as it should, if a notice has come.
                _ = fs::remove_dir(path);
            } else if path.is_dir() {
                fs::remove_dir_all(&path).or_log("remove a stray folder");
            } else {
                files::discard(&path);
            }
        }
        !new.is_empty()
    }

    fn strays(&self) -> Vec<PathBuf> {
        let job_of = |path: &Path| Name::parse(path.file_name()?.to_str()?.split('.').next()?);
        let is_unknown = |job: &Name| !self.has_entry(job) && !self.record_path(job).exists();

        let mut logs = paths_in(&self.root);
        logs.retain(|path| {
            path.extension().is_some_and(|it| it == "log")
                && job_of(path)
                    .is_some_and(|job| job.as_str().starts_with("pi-bg-") && is_unknown(&job))
        });
        let launching: Vec<_> = logs
            .extract_if(.., |log| lock::is_in_use(log))
            .filter_map(|log| job_of(&log))
            .collect();
        let is_over = |path: &PathBuf| {
            job_of(path).is_some_and(|job| !self.has_entry(&job) && !launching.contains(&job))
                && !launching.iter().any(|job| self.handover_path(job) == *path)
        };
        let mut strays = logs;
        strays.extend(
            [self.sockets_dir(), self.acked_dir()]
                .iter()
                .flat_map(|dir| paths_in(dir))
                .filter(is_over),
        );
        strays.extend(paths_in(&self.newest_dir()).into_iter().filter(|link| !link.exists()));
        let (orphaned, job_dirs): (Vec<_>, Vec<_>) = paths_in(&self.root.join("jobs"))
            .into_iter()
            .partition(|dir| job_of(dir).is_some_and(|job| is_unknown(&job)));
        strays.extend(orphaned);
        // The note about a refused call is never picked up.
        strays.extend(
            paths_in(&self.root.join("hosts"))
                .into_iter()
                .filter(|path| path.extension().is_some()),
        );

        let folders = paths_in(&self.root).into_iter().filter(|path| path.extension().is_none());
        let folders = folders
            .chain([self.root.clone()])
            .chain(paths_in(&self.outboxes_dir()))
            .chain(job_dirs);
        let is_draft = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(files::TEMP_PREFIX))
        };
        strays.extend(
            folders
                .flat_map(|dir| paths_in(&dir))
                .filter(|path| is_draft(path) && !lock::is_in_use(path)),
        );
        strays
            .extend(paths_in(&self.locks_dir()).into_iter().filter(|path| !lock::is_in_use(path)));
        let is_empty = |outbox: &PathBuf| paths_in(outbox).iter().all(is_draft);
        strays.extend(paths_in(&self.outboxes_dir()).into_iter().filter(is_empty));
        strays
    }
}

fn paths_in(dir: &Path) -> Vec<PathBuf> {
    files::names_in(dir).unwrap_or_default().iter().map(|name| dir.join(name)).collect()
}

fn age(path: &Path) -> Option<Duration> {
    Some(fs::symlink_metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}
