//! Sleeping until a parent's outbox may have changed.
//!
//! A file watch sees new notices. A killed wrapper writes no file, so the feed also listens at
//! the doorbell of each of the parent's jobs, and posts the notice itself when one goes dead.

use std::collections::HashSet;
use std::fs::File;
use std::rc::Rc;

use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::wait;
use crate::error::{OrLog, Result};
use crate::job::{Name, Notice, NoticeId};
use crate::store::{Store, WRITE_RETRY};
use crate::sys::file_watch::FileWatch;

pub struct Feed<'a> {
    store: &'a Store,
    parent: &'a str,
    files: FileWatch,
    /// The live jobs, of any parent, that have already been examined.
    known: HashSet<Name>,
    followers: JoinSet<()>,
    some_job_ended: Rc<Notify>,
    _presence: Option<File>,
}

impl<'a> Feed<'a> {
    pub fn new(store: &'a Store, parent: &'a str) -> Self {
        let files = FileWatch::new(vec![store.outbox_dir(parent), store.live_dir()]);
        let _presence = store.listen_for(parent).or_log("take a lock");
        Self {
            store,
            parent,
            files,
            known: HashSet::new(),
            followers: JoinSet::default(),
            some_job_ended: Rc::default(),
            _presence,
        }
    }

    /// The pending notices that are not in `seen`, oldest first. `seen` forgets those that have
    /// been acknowledged, so it stays small.
    pub fn unseen(&self, seen: &mut HashSet<NoticeId>) -> Result<Vec<Notice>> {
        let pending: HashSet<_> = self.store.pending_ids(self.parent)?.into_iter().collect();
        seen.retain(|id| pending.contains(id));
        Ok(self.store.notices(self.parent, pending.difference(seen).cloned()))
    }

    pub async fn changed(&mut self) -> Result<()> {
        while self.followers.try_join_next().is_some() {}
        self.follow_new_jobs()?;
        tokio::select! {
            () = self.files.changed() => {}
            () = self.some_job_ended.notified() => {}
        }
        Ok(())
    }

    fn follow_new_jobs(&mut self) -> Result<()> {
        let live: HashSet<_> = self.store.live_names()?.into_iter().collect();
        for name in live.difference(&self.known) {
            if self.store.entry(name).is_some_and(|e| e.parent.as_deref() == Some(self.parent)) {
                let ended = Rc::clone(&self.some_job_ended);
                self.followers.spawn_local(follow(self.store.clone(), name.clone(), ended));
            }
        }
        self.known = live;
        Ok(())
    }
}

/// Goes on until the job has left the index, since a repair can fail, and a wrapper can still die
/// after it has announced the end.
async fn follow(store: Store, name: Name, ended: Rc<Notify>) {
    while store.has_entry(&name) {
        wait::ended(&store, &name).await.or_log("follow a job");
        ended.notify_one();
        tokio::time::sleep(WRITE_RETRY).await;
    }
}
