//! A job's tasks, which are its command or its list's items: which are due, and what they leave.

use super::spool::Spool;
use crate::error::OrLog;
use crate::job::{Bash, Outcome, Status};
use crate::store::log::LogReader;
use crate::sys::{self, files};
use crate::text::Lines;
use crate::worker::Run;
use crate::worker::group::states;

pub struct Tasks<'a> {
    pub run: &'a Run,
    pub bash: &'a Bash,
    /// How many of a list's items run at once. `None` for a single command.
    pub parallel: Option<usize>,
    pub spool: Spool,
}

impl Tasks<'_> {
    /// The outcome that a kill or a timeout has asked for.
    pub fn stop(&self) -> Option<Outcome> {
        self.run.remote(|remote| remote.stop.clone())
    }

    /// The attempt that a task is running or waiting for. `None` once it has ended.
    pub fn attempt(&self, task: usize) -> Option<u32> {
        if task == 0 {
            let has_ended = self.run.remote(|remote| remote.outcome.is_some());
            return (!has_ended).then(|| self.run.record().progress.attempts.unwrap_or(1));
        }
        let item = &self.run.members.borrow()[task - 1];
        item.status.is_live().then(|| item.attempts.unwrap_or(1))
    }

    /// The tasks that wait for this attempt or an earlier one, with their items.
    pub fn due(&self, attempt: u32) -> Vec<(usize, Option<String>)> {
        let items = self.run.members.borrow();
        let mut tasks: Vec<_> = items.iter().map(|it| (it.number, Some(it.text.clone()))).collect();
        if self.parallel.is_none() {
            tasks = vec![(0, None)];
        }
        tasks.retain(|(task, _)| self.attempt(*task).is_some_and(|own| own <= attempt));
        tasks
    }

    /// The last submission's tasks whose end has not been noted, as pairs of array index and task
    /// number.
    pub fn open(&self) -> Vec<(usize, usize)> {
        let is_open = |&(_, task): &(usize, usize)| {
            let ran = self.spool.exit(task).map(|exit| exit.attempt);
            self.attempt(task).is_some_and(|own| ran.is_none_or(|ran| ran >= own))
        };
        self.spool.round().into_iter().enumerate().filter(is_open).collect()
    }

    pub fn set_status(&self, task: usize, status: Status) {
        if task > 0 && states::get(self.run, task - 1).status != status {
            states::try_set(self.run, task - 1, |item| item.status = status).or_log("note an item");
        }
    }

    /// Notes how a task has ended, or queues it again if its command has failed and has retries.
    pub async fn end(&self, task: usize, outcome: Outcome, has_begun: bool) {
        let run = self.run;
        let exit = self.spool.exit(task);
        let attempt = exit.map(|exit| exit.attempt).or(self.attempt(task)).unwrap_or(1);
        let has_failed = outcome.status == Status::Failed && outcome.exit_code.is_some();
        if has_failed && attempt <= self.bash.retries && self.stop().is_none() {
            return self.queue_again(task, &outcome, attempt + 1);
        }
        let attempts = (attempt > 1).then_some(attempt);
        if task == 0 {
            self.copy_output().await;
            run.note(|progress| {
                progress.attempts = attempts;
                progress.flaky = attempts.is_some() && outcome.status == Status::Done;
            });
            // A stop that came too late changes nothing.
            let stop = if outcome.status == Status::Killed { self.stop() } else { None };
            return run.remote(|remote| remote.outcome = Some(stop.unwrap_or(outcome)));
        }
        self.copy_item_output(task).await;
        let is_skipped = outcome.status == Status::Killed && !has_begun && attempt == 1;
        let status = if is_skipped { Status::Skipped } else { outcome.status };
        states::try_set(run, task - 1, |item| {
            item.end(Outcome { status, ..outcome });
            item.attempts = attempts;
            item.dismissed = status == Status::Killed;
        })
        .or_log("note an item");
    }

    fn queue_again(&self, task: usize, failure: &Outcome, attempt: u32) {
        let line = format!("[pi-bg] {}; trying again\n", failure.error.as_deref().unwrap_or(""));
        files::append(&self.spool.file(task, "log"), line.as_bytes()).or_log("note a retry");
        let stored = match task {
            0 => self.run.update(|record| record.progress.attempts = Some(attempt)),
            _ => states::try_set(self.run, task - 1, |item| {
                item.status = Status::Queued;
                item.attempts = Some(attempt);
            }),
        };
        stored.or_log("note a retry");
    }

    /// Copies what a command has printed since the last call. Returns whether there was any.
    pub async fn copy_output(&self) -> bool {
        let output = &self.run.output;
        let before = self.run.output.log.output_bytes();
        let Ok(mut log) = LogReader::open(self.spool.file(0, "log")) else { return false };
        log.seek(before);
        while let Ok(chunk @ [_, ..]) = log.read() {
            output.pour(chunk).await;
            tokio::task::yield_now().await;
        }
        output.log.output_bytes() > before
    }

    /// Copies all that an item has printed, to its own log and to the job's.
    pub async fn copy_item_output(&self, task: usize) {
        let run = self.run;
        let theirs = self.spool.file(task, "log");
        let ours = run.store.item_log_path(&run.name, task);
        if !theirs.exists() {
            return;
        }
        let copy = move || files::with_dir(&ours, || std::fs::copy(&theirs, &ours)).map(|_| ours);
        let Ok(mut log) = sys::blocking::run(copy).await.and_then(LogReader::open) else { return };
        let mut lines = Lines::default();
        while let Ok(chunk @ [_, ..]) = log.read() {
            let text: String =
                lines.push(chunk).iter().map(|line| format!("[{task}] {line}\n")).collect();
            run.output.pour(text.as_bytes()).await;
        }
        if let Some(line) = lines.unfinished() {
            run.print(format!("[{task}] {line}\n").as_bytes());
        }
    }
}
