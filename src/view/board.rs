//! A board of jobs that keeps itself current, for the views. It sleeps until something changes.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::overview;
use crate::control::Caller;
use crate::control::observe::observe_all;
use crate::control::wait::Subscription;
use crate::error::{Error, Result};
use crate::job::{Name, Record};
use crate::store::Store;
use crate::sys;
use crate::sys::file_watch::FileWatch;

/// The least time between two updates from one job, however fast it prints.
const PACE: Duration = Duration::from_millis(100);

/// With no parent, how many of the newest jobs it has beside the live and the unsettled ones.
const MAX_ENDED: usize = 100;

pub struct Board {
    store: Store,
    parent: Option<String>,
    pub jobs: HashMap<Name, Record>,
    /// Why some records are not among `jobs`.
    pub unreadable: Vec<Error>,
    /// Whether there are older jobs, which it takes in only once it is told to.
    pub has_older: bool,
    pub takes_older: bool,
    /// Jobs that have been looked at, other parents' too.
    seen: HashSet<Name>,
    files: FileWatch,
    followers: JoinSet<()>,
    stirred: (UnboundedSender<Name>, UnboundedReceiver<Name>),
}

impl Board {
    /// With a parent, that parent's jobs that are live, or have a notice waiting or work to land,
    /// and all of its later ones. With none, everyone's recent jobs.
    pub async fn open(caller: &Caller) -> Result<Self> {
        let store = caller.store.clone();
        let parent = caller.parent.clone();
        // A job's entry comes just before its record, which only the top folder shows arriving.
        let dirs = [store.live_dir(), store.root().to_owned()].into_iter();
        let files = FileWatch::new(
            dirs.chain(parent.iter().map(|parent| store.outbox_dir(parent))).collect(),
        );
        let stirred = unbounded_channel();
        let mut board = Self {
            store,
            parent,
            jobs: HashMap::new(),
            unreadable: Vec::new(),
            has_older: false,
            takes_older: false,
            seen: HashSet::new(),
            files,
            followers: JoinSet::default(),
            stirred,
        };
        if board.parent.is_some() {
            let is_wanted = |job: &Record| job.parent == board.parent && job.to_land().is_some();
            let waiting = board.store.unsettled()?.into_iter().filter(is_wanted);
            board.jobs = waiting.map(|job| (job.name.clone(), job)).collect();
        }
        board.look_around().await.map(|_| board)
    }

    /// Sleeps until `refresh` may have something to do. It is safe to cancel.
    pub async fn stirred(&mut self) {
        tokio::select! {
            () = self.files.changed() => {}
            // Put the name back in the channel, for `refresh` to read.
            Some(name) = self.stirred.1.recv() => drop(self.stirred.0.send(name)),
        }
    }

    /// Brings `jobs` up to date. Returns those that are new or gone, or whose record or output has
    /// changed.
    pub async fn refresh(&mut self) -> Result<HashSet<Name>> {
        let mut changed: HashSet<_> =
            std::iter::from_fn(|| self.stirred.1.try_recv().ok()).collect();
        changed.extend(self.discarded());
        self.reread(changed.iter().cloned().collect()).await;
        changed.extend(self.look_around().await?);
        while self.followers.try_join_next().is_some() {}
        Ok(changed)
    }

    /// For records that change after their job's end, as when a worktree is discarded.
    pub async fn reread(&mut self, names: Vec<Name>) {
        let (records, _unreadable) = observe_all(&self.store, names).await;
        self.jobs.extend(records.into_iter().map(|record| (record.name.clone(), record)));
    }

    /// Ended jobs have no doorbell to tell that they have been landed, discarded, dismissed or run
    /// again. An old failure is no longer put first, and so is not read again.
    fn discarded(&self) -> impl Iterator<Item = Name> {
        let now = sys::now();
        let has_changed = move |job: &&Record| {
            let state = |job: &Record| {
                let landed = job.kept_worktree().map(|tree| tree.landed);
                (landed, !job.is_live() && overview::needs_person(job, now))
            };
            state(job) != (None, false)
                && self.store.read(&job.name).iter().flatten().any(|new| state(new) != state(job))
        };
        self.jobs.values().filter(has_changed).map(|job| job.name.clone())
    }

    async fn look_around(&mut self) -> Result<Vec<Name>> {
        let store = &self.store;
        let present: HashSet<_> = match &self.parent {
            // A job can come and go between two looks, but then it leaves a notice.
            Some(parent) => {
                let told = store.pending_ids(parent)?.into_iter().filter_map(|id| id.job());
                store.live_names()?.into_iter().chain(told).collect()
            }
            None if self.takes_older => {
                self.has_older = false;
                store.names()?.into_iter().collect()
            }
            None => {
                let unsettled = store.unsettled()?.into_iter().map(|job| job.name);
                let recent = store.recent(None, Some(MAX_ENDED))?.into_iter();
                self.has_older = recent.len() >= MAX_ENDED;
                let names = recent.chain(unsettled).chain(store.live_names()?);
                names.filter(|name| store.record_path(name).exists()).collect()
            }
        };
        let new = present.difference(&self.seen).cloned().collect();
        let mut changed = Vec::new();
        if self.parent.is_none() {
            changed.extend(
                self.jobs.extract_if(|name, _| !present.contains(name)).map(|(name, _)| name),
            );
        }
        self.seen.retain(|name| present.contains(name));
        let (records, unreadable) = observe_all(store, new).await;
        self.unreadable = unreadable;
        for record in records {
            self.seen.insert(record.name.clone());
            if self.parent.is_none() || record.parent == self.parent {
                if record.is_live() {
                    self.followers.spawn_local(follow(
                        store.clone(),
                        record.name.clone(),
                        self.stirred.0.clone(),
                    ));
                }
                changed.push(record.name.clone());
                self.jobs.insert(record.name.clone(), record);
            }
        }
        Ok(changed)
    }
}

async fn follow(store: Store, name: Name, stirred: UnboundedSender<Name>) {
    let mut changes = Subscription::new(&store, &name, true).await;
    loop {
        let is_live = matches!(changes.next().await, Ok(None));
        if stirred.send(name.clone()).is_err() || !is_live {
            return;
        }
        tokio::time::sleep(PACE).await;
    }
}
