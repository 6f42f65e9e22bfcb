//! Sleeping until a file appears in, or leaves, one of a few folders.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::files;
use crate::error::OrLog;

/// How often to poll if no watch is available, as when the user's inotify instances are used up.
const POLL: Duration = Duration::from_millis(500);

pub struct FileWatch {
    dirs: Vec<PathBuf>,
    watcher: Option<RecommendedWatcher>,
    news: Arc<News>,
}

#[derive(Default)]
struct News {
    changed: Notify,
    /// A watched folder was itself removed, which ends its watch.
    broken: AtomicBool,
}

impl FileWatch {
    pub fn new(dirs: Vec<PathBuf>) -> Self {
        let mut watch = Self { dirs, watcher: None, news: Arc::default() };
        watch.watcher = watch.start().or_log("watch files");
        watch
    }

    /// Returns when something may have changed since the last call.
    pub async fn changed(&mut self) {
        match self.watcher {
            Some(_) => self.news.changed.notified().await,
            None => tokio::time::sleep(POLL).await,
        }
        if self.news.broken.swap(false, Ordering::SeqCst) || self.watcher.is_none() {
            self.watcher = self.start().ok();
        }
    }

    fn start(&self) -> notify::Result<RecommendedWatcher> {
        let news = Arc::clone(&self.news);
        let dirs = self.dirs.clone();
        let on_event = move |event: notify::Result<Event>| {
            if !event.is_ok_and(|event| event.paths.iter().all(|path| !dirs.contains(path))) {
                news.broken.store(true, Ordering::SeqCst);
            }
            news.changed.notify_one();
        };
        let kinds = EventKindMask::CREATE | EventKindMask::MODIFY_NAME | EventKindMask::REMOVE;
        let mut watcher =
            RecommendedWatcher::new(on_event, Config::default().with_event_kinds(kinds))?;
        for dir in &self.dirs {
            files::create_dir(dir)?;
            watcher.watch(dir, RecursiveMode::NonRecursive)?;
        }
        Ok(watcher)
    }
}
