//! Following a submission until all of its tasks have ended.
//!
//! Slurm tells nobody of an end, and no file watch works across machines, so this polls. It looks at
//! the job's files often, and asks Slurm when they have changed.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use super::tasks::Tasks;
use super::{ending, listing};
use crate::error::{Error, OrLog, Result};
use crate::job::group::Totals;
use crate::job::{Condition, Millis, Outcome, Record, Status};
use crate::sys;
use crate::sys::slurm::{self, JobId, Row};
use crate::worker::machine::contact;

/// How often an idle job asks Slurm.
const IDLE_INTERVAL: Millis = 30_000;

/// How often a job that is ending asks. An epilog or a grace time can make that last.
const MIN_ENDING_INTERVAL: Millis = 1000;
const MAX_ENDING_INTERVAL: Millis = 10_000;

/// How often it looks at its files, which slows down while nothing happens.
const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// How long NFS may take to show a file that a node has written.
const NFS_DELAY: Millis = 10_000;

struct Follower<'a> {
    tasks: &'a Tasks<'a>,
    id: JobId,
    /// The tasks that have not ended, as pairs of array index and task number.
    open: Vec<(usize, usize)>,
    /// For each of the tasks that were the last to end and were all cancelled, whether it had begun.
    cancelled: Vec<bool>,
    /// Since when Slurm has known of an end whose exit file is not here.
    unseen_since: Option<Millis>,
}

/// Returns an outcome if someone has cancelled the whole array, and so does not want the next.
pub async fn follow(tasks: &Tasks<'_>) -> Option<Outcome> {
    let run = tasks.run;
    let id = tasks.spool.id()?;
    let mut this =
        Follower { tasks, id, open: tasks.open(), cancelled: Vec::new(), unseen_since: None };
    let mut signs = HashSet::new();
    let mut pause = MIN_PAUSE;
    let mut stop_requests = run.stop_requests.subscribe();
    // When something last happened, when Slurm was last asked, and when it is to be asked next.
    let mut news_at = sys::now();
    let mut asked_at = 0;
    let mut due_at = 0;
    let mut is_cancelled = false;
    let mut cancel_at = 0;
    while !this.open.is_empty() {
        let mut has_news = std::mem::replace(&mut signs, tasks.spool.signs_of_life()) != signs;
        let has_printed = tasks.parallel.is_none() && tasks.copy_output().await;
        if tasks.stop().is_some() && !is_cancelled && sys::now() >= cancel_at {
            match slurm::cancel(&this.id).await {
                Ok(()) => {
                    is_cancelled = true;
                    has_news = true;
                }
                Err(error) => contact::note_silence(run, &error),
            }
            cancel_at = sys::now() + 2 * MIN_ENDING_INTERVAL;
        }
        if has_news {
            news_at = sys::now();
            due_at = 0;
        }
        if sys::now() >= due_at {
            let since = news_at.max(asked_at + 1);
            let (at, rows) = listing::since(&run.store, this.id.cluster.as_deref(), since).await;
            let is_ending = match this.own_rows(rows).await {
                Ok(rows) => this.take(&rows, at).await || is_cancelled,
                Err(error) => {
                    contact::note_silence(run, &error);
                    is_cancelled
                }
            };
            let soon = (at - news_at).clamp(MIN_ENDING_INTERVAL, MAX_ENDING_INTERVAL);
            asked_at = at;
            due_at = at + if is_ending { soon } else { IDLE_INTERVAL };
        }
        pause = if has_news || has_printed { MIN_PAUSE } else { (pause * 5 / 4).min(MAX_PAUSE) };
        if !this.open.is_empty() {
            _ = tokio::time::timeout(pause, stop_requests.changed()).await;
        }
    }
    ending::is_whole_array(&this.cancelled, tasks.spool.round().len()).then(ending::cancelled)
}

impl Follower<'_> {
    /// What Slurm knows of the submission. A task with no row has been forgotten.
    async fn own_rows(&self, listing: Result<Vec<Row>>) -> Result<Vec<Row>> {
        let (mut rows, others): (Vec<_>, _) =
            listing?.into_iter().partition(|row| row.id == self.id.number);
        self.cancel_withdrawn(others).await;
        if rows.is_empty() && !slurm::has_forgotten(&self.id).await {
            return Err(Error::failed("squeue does not list the job"));
        }
        if rows.len() < self.open.len() {
            let accounted = slurm::accounted(&self.id).await;
            rows.extend(accounted.into_iter().filter(|row| ending::is_final(&row.state)));
        }
        Ok(rows)
    }

    /// A submission that Slurm took after it was withdrawn would only wait for a node, and exit.
    async fn cancel_withdrawn(&self, others: Vec<Row>) {
        let spool = &self.tasks.spool;
        let current = self.tasks.spool.script();
        let is_withdrawn = |row: &Row| {
            let script = Path::new(&row.script);
            row.state == "PENDING" && script.starts_with(&spool.0) && script != current
        };
        let numbers: HashSet<_> =
            others.into_iter().filter(is_withdrawn).map(|row| row.id).collect();
        for number in numbers {
            let id = JobId { number, ..self.id.clone() };
            slurm::cancel(&id).await.or_log("cancel a withdrawn submission");
        }
    }

    /// Notes what Slurm said at that time. Returns whether a task is about to end.
    async fn take(&mut self, rows: &[Row], at: Millis) -> bool {
        let tasks = self.tasks;
        let mut is_ending = false;
        for (index, task) in std::mem::take(&mut self.open) {
            let has_begun = tasks.spool.has_begun(index, task);
            let exit = tasks.spool.exit(task);
            let was_stopped = tasks.spool.file(task, "stop").exists();
            let state = ending::state_of(index, rows, has_begun);
            let is_unseen = matches!(state, Some("COMPLETED" | "FAILED"))
                && exit.is_none()
                && at < *self.unseen_since.get_or_insert(at) + NFS_DELAY;
            if let Some(state) = state.filter(|state| is_unseen || !ending::is_final(state)) {
                is_ending |= is_unseen
                    || state == "COMPLETING"
                    || state == "RUNNING" && (exit.is_some() || was_stopped);
                let is_waiting = ending::is_waiting(state);
                tasks.set_status(task, if is_waiting { Status::Queued } else { Status::Running });
                self.open.push((index, task));
                continue;
            }
            let said = tasks.spool.said(index).unwrap_or_default();
            let state = state.or(ending::state_from(&said, was_stopped));
            let outcome = ending::outcome(state, &said, exit.as_ref().map(|exit| &*exit.code));
            match state {
                Some("CANCELLED") => self.cancelled.push(has_begun),
                _ => self.cancelled.clear(),
            }
            tasks.end(task, outcome, has_begun).await;
        }
        self.note_place(rows);
        is_ending
    }

    fn note_place(&self, rows: &[Row]) {
        let run = self.tasks.run;
        let live: Vec<_> = rows.iter().filter(|row| !ending::is_final(&row.state)).collect();
        let is_waiting = !live.is_empty() && live.iter().all(|row| ending::is_waiting(&row.state));
        let node = live.iter().copied().chain(rows).map(|row| &row.node).find(|it| !it.is_empty());
        let reason = live.first().map(|row| &row.reason).filter(|why| *why != "None");
        run.remote(|remote| {
            remote.slurm_id = Some(self.id.number.clone());
            remote.cluster = self.id.cluster.clone();
            remote.node = if is_waiting { None } else { node.cloned() };
            remote.reason = if is_waiting { reason.cloned() } else { None };
        });
        let has_run =
            !self.tasks.spool.signs_of_life().is_empty() || !live.is_empty() && !is_waiting;
        let totals = self.tasks.parallel.map(|_| Totals::of(&run.members.borrow()));
        let note = |record: &mut Record| {
            record.progress.items = totals;
            record.progress.condition.take_if(|it| *it == Condition::Unreachable);
            record.running_at = record.running_at.or(has_run.then(sys::now));
            let is_queued = is_waiting || record.running_at.is_none();
            record.status = if is_queued { Status::Queued } else { Status::Running };
        };
        run.update(note).or_log("store the record");
    }
}
