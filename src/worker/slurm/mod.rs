//! The worker of a command or a list that runs on Slurm. A list goes as one array after another.
//!
//! Slurm tells nobody of an end, and no file watch works across machines, so this is the one worker
//! that polls.

mod ending;
mod listing;
mod spool;

use std::time::Duration;

use self::spool::Spool;
use super::group::{self, states};
use super::{Run, away, command};
use crate::error::{Context, Error, OrLog, Result};
use crate::job::group::Totals;
use crate::job::{Bash, Condition, Group, MemberState, Members, Millis, Outcome, Record, Status};
use crate::store::log::LogReader;
use crate::sys::slurm::{self, Row};
use crate::sys::{self, files};
use crate::text::Lines;

/// How often an idle job asks Slurm.
const IDLE_INTERVAL: Millis = 30_000;

/// How often it looks at its files, which slows down while nothing happens.
const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// How long NFS may take to show a file that a node has written.
const NFS_DELAY: Millis = 10_000;

struct Submitter<'a> {
    run: &'a Run,
    bash: &'a Bash,
    /// How many of a list's items run at once.
    parallel: Option<usize>,
    spool: Spool,
}

pub async fn work(run: &Run) -> Result<Outcome> {
    let parallel = match run.plan.kind.group() {
        Some(Group { members: Members::Each { parallel, .. }, .. }) => Some(*parallel),
        _ => None,
    };
    let bash =
        run.plan.single().kind.command().ok_or(Error::refused("Slurm runs only commands"))?;
    let id = run.store.id().map_err(run.store.cannot("read the id"))?;
    let spool = Spool(files::cache_dir().join("slurm").join(format!("{}-{id:.6}", run.name)));
    let this = Submitter { run, bash, parallel, spool };
    let outcome = match run.far(|far| far.outcome.clone()) {
        Some(outcome) => outcome,
        None => this.all_rounds().await?,
    };
    run.far(|far| (far.outcome, far.reason) = (Some(outcome.clone()), None));
    if run.update(|_| {}).is_ok() {
        files::optional(std::fs::remove_dir_all(&this.spool.0)).or_log("remove the job's folder");
    }
    Ok(outcome)
}

impl Submitter<'_> {
    async fn all_rounds(&self) -> Result<Outcome> {
        let (run, mut last) = (self.run, None);
        if run.record().is_away() && !self.spool.round().is_empty() {
            last = self.follow().await;
        }
        let due = |most| -> Vec<MemberState> {
            run.members
                .borrow()
                .iter()
                .filter(|item| item.status.is_live())
                .take(most)
                .cloned()
                .collect()
        };
        while if self.parallel.is_some() { !due(1).is_empty() } else { last.is_none() } {
            // Whoever has cancelled one array does not want the next.
            if let Some(stop) = run
                .far(|far| far.stop.clone())
                .or(last.filter(|last| last.status == Status::Killed))
            {
                return Ok(stop);
            }
            self.submit(&if self.parallel.is_some() {
                due(slurm::max_array().await?)
            } else {
                Vec::new()
            })
            .await?;
            last = self.follow().await;
        }
        let outcome = last
            .filter(|last| self.parallel.is_none() || last.status == Status::Killed)
            .unwrap_or_else(|| group::outcome(run, run.plan.kind.group().expect("it is a list")));
        // A stop that came too late changes nothing.
        Ok(run
            .far(|far| far.stop.clone())
            .filter(|_| {
                outcome.status == Status::Killed
                    || self.parallel.is_some() && outcome.status != Status::Done
            })
            .unwrap_or(outcome))
    }

    /// Slurm's name for the submission. It finds the job even if sbatch's answer was never heard.
    fn name(&self) -> String {
        let folder = self.spool.0.file_name().unwrap_or_default().to_string_lossy();
        format!("{folder}-{}", self.spool.round().first().unwrap_or(&0))
    }

    async fn submit(&self, items: &[MemberState]) -> Result<()> {
        let (run, spool) = (self.run, &self.spool);
        let round = spool
            .lay_out(self.bash, &run.cwd, items)
            .cannot(format!("write to {}", spool.0.display()))?;
        let mut sbatch = run.command("sbatch");
        sbatch.args(run.plan.on.iter().flat_map(|on| on.slurm.iter().flatten()));
        let said = spool.0.display().to_string().replace('%', "%%")
            + &format!("/{}-{}.said", round[0], if self.parallel.is_some() { "%a" } else { "0" });
        sbatch.args([
            "--parsable",
            "--open-mode=append",
            &format!("--job-name={}", self.name()),
            &format!("--output={said}"),
            &format!("--error={said}"),
        ]);
        sbatch.args(self.parallel.map(|most| {
            format!("--array=0-{}%{}", round.len() - 1, if most == 0 { round.len() } else { most })
        }));
        let deadline = run
            .plan
            .timeout
            .map_or(0, |limit| (run.record().started_at + limit.as_millis() as Millis) / 1000 + 1);
        let numbers =
            [self.bash.retries.into(), deadline, command::retry_pause(run, 1).as_secs() as i64];
        sbatch.args([&spool.script(), &spool.0]).args(numbers.map(|number| number.to_string()));
        // Its processes are not this wrapper's to stop, even where the node is this machine.
        sbatch.env_remove(sys::process::MARK);
        away::note_sent(run).await?;
        match slurm::call(sbatch).await {
            Ok(id) => files::replace(
                &spool.0.join("id"),
                id.trim().split(';').next().unwrap_or_default().as_bytes(),
            )
            .cannot("note Slurm's id"),
            // The controller may have taken it all the same.
            Err(error)
                if ["timed out", "cannot hear", "Unable to contact", "Zero Bytes"]
                    .iter()
                    .any(|sign| error.to_string().contains(sign)) =>
            {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// Follows the last submission until all of its tasks have ended, and returns the last one's
    /// outcome. Nothing if Slurm never got it.
    async fn follow(&self) -> Option<Outcome> {
        let (run, name, began) = (self.run, self.name(), sys::now());
        let is_open = |task: usize| task == 0 || run.members.borrow()[task - 1].status.is_live();
        let mut open: Vec<_> =
            self.spool.round().into_iter().enumerate().filter(|&(_, task)| is_open(task)).collect();
        let (mut stop_requests, mut signs, mut pause) =
            (run.stop_requests.subscribe(), Default::default(), MIN_PAUSE);
        // The time of the last news that Slurm has not confirmed, and of its last answer.
        let (mut news_at, mut heard_at, mut last, mut is_cancelled, mut unseen_since) =
            (Some(began), 0, None, false, None);
        while !open.is_empty() {
            let has_news = std::mem::replace(&mut signs, self.spool.signs_of_life()) != signs;
            let has_printed = self.parallel.is_none() && self.copy_output().await;
            if run.far(|far| far.stop.is_some()) && !is_cancelled {
                is_cancelled = slurm::cancel(&name)
                    .await
                    .inspect_err(|error| away::note_silence(run, error))
                    .is_ok();
                news_at = news_at.or(is_cancelled.then(sys::now));
            }
            news_at = if has_news { Some(sys::now()) } else { news_at };
            if let Some(since) =
                news_at.take().or((sys::now() >= heard_at + IDLE_INTERVAL)
                    .then(|| sys::now() - IDLE_INTERVAL + 1))
            {
                let (at, rows) = listing::since(&run.store, since).await;
                heard_at = at;
                match self.rows(rows, &name, open.len()).await {
                    Ok(None) => return None,
                    Err(error) => away::note_silence(run, &error),
                    Ok(Some(rows)) => {
                        let mut is_ending = false;
                        for (index, task) in std::mem::take(&mut open) {
                            let [has_begun, has_exit] =
                                ["log", "exit"].map(|kind| self.spool.file(task, kind).exists());
                            let state = ending::state_of(index, &rows, has_begun);
                            let is_unseen = matches!(state, Some("COMPLETED" | "FAILED"))
                                && !has_exit
                                && at < *unseen_since.get_or_insert(at) + NFS_DELAY;
                            if state.is_none_or(ending::is_final) && !is_unseen {
                                last = Some(self.end(index, task, state).await);
                            } else {
                                is_ending |= is_unseen
                                    || is_cancelled
                                    || state == Some("COMPLETING")
                                    || has_exit && state == Some("RUNNING");
                                self.note_state(task, state);
                                open.push((index, task));
                            }
                        }
                        self.note_place(&rows);
                        news_at = is_ending.then(sys::now);
                    }
                }
            }
            pause =
                if has_news || has_printed { MIN_PAUSE } else { (pause * 5 / 4).min(MAX_PAUSE) };
            if !open.is_empty() && news_at.is_none() {
                _ = tokio::time::timeout(pause, stop_requests.changed()).await;
            }
        }
        last
    }

    /// What Slurm knows of the submission. A task with no row has been forgotten. Nothing if there is
    /// no trace of it at all.
    async fn rows(
        &self,
        listing: Result<Vec<Row>>,
        name: &str,
        open: usize,
    ) -> Result<Option<Vec<Row>>> {
        let mut rows = listing?;
        rows.retain(|row| row.name == name);
        if let Some(row) = rows.first().filter(|_| self.spool.read("id").is_none()) {
            files::replace(&self.spool.0.join("id"), row.id.as_bytes()).or_log("note Slurm's id");
        }
        let has_run =
            || self.spool.round().iter().any(|&task| self.spool.file(task, "log").exists());
        match self.spool.read("id") {
            None => return Ok(has_run().then_some(rows)),
            Some(id) if rows.is_empty() && !slurm::has_forgotten(&id).await => {
                return Err(Error::failed("squeue does not list the job"));
            }
            Some(id) if rows.len() < open => rows.extend(
                slurm::accounted(&id).await.into_iter().filter(|row| ending::is_final(&row.state)),
            ),
            Some(_) => {}
        }
        Ok(Some(rows))
    }

    /// Returns whether there was any.
    async fn copy_output(&self) -> bool {
        let (output, before) = (&self.run.output, self.run.output.log.output_bytes());
        let Ok(mut log) = LogReader::open(self.spool.file(0, "log")) else { return false };
        log.seek(before);
        while let Ok(chunk @ [_, ..]) = log.read() {
            output.pour(chunk).await;
            tokio::task::yield_now().await;
        }
        output.log.output_bytes() > before
    }

    fn note_state(&self, task: usize, state: Option<&str>) {
        let status = if matches!(state, Some("RUNNING" | "COMPLETING" | "SUSPENDED")) {
            Status::Running
        } else {
            Status::Queued
        };
        if task > 0 && self.run.members.borrow()[task - 1].status != status {
            states::try_set(self.run, task - 1, |item| item.status = status).or_log("note an item");
        }
    }

    fn note_place(&self, rows: &[Row]) {
        let (run, live) = (self.run, || rows.iter().filter(|row| !ending::is_final(&row.state)));
        let waiting = live().next().filter(|_| {
            live().all(|row| ["PENDING", "REQUEUED", "CONFIGURING"].contains(&&*row.state))
        });
        let node = live()
            .chain(rows)
            .map(|row| row.node.clone())
            .find(|node| !node.is_empty())
            .filter(|_| waiting.is_none());
        let has_run = !self.spool.signs_of_life().is_empty();
        run.far(|far| {
            (far.slurm_id, far.node, far.reason) = (
                self.spool.read("id"),
                node,
                waiting.map(|row| row.reason.clone()).filter(|why| why != "None"),
            )
        });
        let totals = self.parallel.map(|_| Totals::of(&run.members.borrow()));
        let note = |record: &mut Record| {
            (record.progress.items, _) =
                (totals, record.progress.condition.take_if(|it| *it == Condition::Unreachable));
            record.running_at = record
                .running_at
                .or((has_run || waiting.is_none() && live().next().is_some()).then(sys::now));
            record.status = if waiting.is_some() || record.running_at.is_none() {
                Status::Queued
            } else {
                Status::Running
            };
        };
        run.update(note).or_log("store the record");
    }

    async fn end(&self, index: usize, task: usize, state: Option<&str>) -> Outcome {
        let (run, spool) = (self.run, &self.spool);
        let said = spool.read(&format!("{}-{index}.said", spool.round()[0])).unwrap_or_default();
        let exit = spool.read(&format!("{task}.exit")).unwrap_or_default();
        let (code, attempts) = exit.trim().split_once(' ').unzip();
        let attempts = attempts.and_then(|count| count.parse().ok()).filter(|&count| count > 1);
        let outcome = ending::outcome(state.or(ending::state_from(&said)), &said, code);
        if task == 0 {
            self.copy_output().await;
            run.note(|progress| {
                (progress.attempts, progress.flaky) =
                    (attempts, attempts.is_some() && outcome.status == Status::Done)
            });
            return outcome;
        }
        let (theirs, ours, mut lines) =
            (spool.file(task, "log"), run.store.item_log_path(&run.name, task), Lines::default());
        let Outcome { status, exit_code, error } = outcome.clone();
        let status =
            if status == Status::Killed && !theirs.exists() { Status::Skipped } else { status };
        let copied = sys::blocking::run(move || {
            files::with_dir(&ours, || std::fs::copy(&theirs, &ours)).map(|_| ours)
        })
        .await;
        if let Ok(mut log) = copied.and_then(LogReader::open) {
            while let Ok(chunk @ [_, ..]) = log.read() {
                let text: String =
                    lines.push(chunk).iter().map(|line| format!("[{task}] {line}\n")).collect();
                run.output.pour(text.as_bytes()).await;
            }
            lines.unfinished().inspect(|line| run.print(format!("[{task}] {line}\n").as_bytes()));
        }
        states::try_set(run, task - 1, |item| {
            item.end(Outcome { status, exit_code, error });
            item.attempts = attempts;
            item.dismissed = status == Status::Killed;
        })
        .or_log("note an item");
        outcome
    }
}
