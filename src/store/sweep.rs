//! Removing the small files that outlive their use, and what killed processes left half-made.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Store;
use crate::job::Name;
use crate::sys::files;
use crate::sys::lock::Lock;

/// No launch or write takes this long, so a stray file of this age has no owner.
const ABANDONED: Duration = Duration::from_secs(3600);

impl Store {
    /// Whether `interval` has passed since this last returned `true`.
    pub fn take_sweep_turn(&self, interval: Duration) -> bool {
        let stamp = self.root.join("retention/last-run");
        age(&stamp).is_none_or(|age| age >= interval) && files::replace(&stamp, b"").is_ok()
    }

    pub fn sweep_strays(&self) {
        let outboxes = paths_in(&self.outboxes_dir());
        for dir in [&self.root, &self.live_dir()].into_iter().chain(&outboxes) {
            remove_abandoned(dir, |name, _| name.starts_with(files::TEMP_PREFIX));
        }
        remove_abandoned(&self.root, |name, path| {
            name.ends_with(".log")
                && !path.with_extension("json").exists()
                && fs::metadata(path).is_ok_and(|log| log.len() == 0)
        });
        for dir in [self.sockets_dir(), self.acked_dir()] {
            remove_abandoned(&dir, |name, _| {
                let job = name.split('.').next().and_then(Name::parse);
                job.is_some_and(|job| !self.has_entry(&job))
            });
        }
        remove_abandoned(&self.newest_dir(), |_, link| !link.exists());
        for path in paths_in(&self.locks_dir()).iter().filter(|path| is_abandoned(path)) {
            if let Ok(Some(_held)) = Lock::try_acquire(path) {
                fs::remove_file(path).ok();
            }
        }
        for outbox in outboxes.iter().filter(|dir| is_abandoned(dir)) {
            // This fails, as it should, while a notice is in it.
            fs::remove_dir(outbox).ok();
        }
    }
}

fn remove_abandoned(dir: &Path, is_stray: impl Fn(&str, &Path) -> bool) {
    for name in files::names_in(dir).unwrap_or_default() {
        let path = dir.join(&name);
        if is_stray(&name, &path) && is_abandoned(&path) {
            fs::remove_file(path).ok();
        }
    }
}

fn paths_in(dir: &Path) -> Vec<PathBuf> {
    files::names_in(dir).unwrap_or_default().iter().map(|name| dir.join(name)).collect()
}

fn is_abandoned(path: &Path) -> bool {
    age(path).is_some_and(|age| age >= ABANDONED)
}

fn age(path: &Path) -> Option<Duration> {
    fs::symlink_metadata(path).ok()?.modified().ok()?.elapsed().ok()
}
