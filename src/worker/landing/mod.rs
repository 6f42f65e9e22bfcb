//! Landing work from within a job: take the branch's turn, prepare, get a verdict, and advance.
//!
//! `own` does this for a loop's own work, and `jobs.rs` for that of ended jobs.

mod examine;
mod failure;
pub mod jobs;

use std::time::Duration;

use tokio::time::{Instant, sleep};

pub use self::examine::Checks;
pub use self::failure::LandingFailure;
use super::Run;
use crate::control::{landing, prepare};
use crate::error::{Context, Error, OrLog, Result};
use crate::job::attention::{Attention, Reason};
use crate::job::check_loop::Loop;
use crate::job::landing::{Landing, Report};
use crate::job::{Condition, Notice, NoticeKind, Record, report};
use crate::store::WRITE_RETRY;
use crate::sys::blocking::{self, Offloaded};
use crate::sys::git::Git;
use crate::sys::lock::Lock;
use crate::sys::{self, crash};
use crate::text::defuse;
use crate::worktree::{self, Discarded, Landed, Lander, Setback, ticks};

/// A blocked landing looks for a change this often, and tries again now and then without one.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(5);
const RETRY_ANYWAY: Duration = Duration::from_secs(300);

/// One job's work on its way to the branch. What becomes of it is in the running job's record.
struct Passage<'a> {
    run: &'a Run,
    landing: &'a Landing,
    job: &'a Record,
    lander: Offloaded<Lander>,
    report: Report,
}

impl<'a> Passage<'a> {
    fn new(run: &'a Run, landing: &'a Landing, job: &'a Record, lander: Lander) -> Self {
        let mut report = Report::new(job.name.clone(), lander.work.changes.clone());
        report.branch = landing.onto.branch.clone();
        Self { run, landing, job, lander: Offloaded::new(lander), report }
    }

    /// Waits for as long as the person's changes are in the way. `Ok` means that the branch has the
    /// work.
    async fn land(&mut self, checks: &Checks) -> Result<(), LandingFailure> {
        store(self.run, &self.report).await;
        let mut surroundings = None;
        let landed = loop {
            match self.attempt(checks).await {
                Err(LandingFailure::Setback(Setback::Moved)) => {
                    let branch = self.landing.onto.name();
                    self.run.say(&format!("{branch} has moved; starting again from its new tip"));
                }
                Err(LandingFailure::Setback(Setback::Blocked(why))) => {
                    self.announce(why).await;
                    surroundings = Some(self.changed_from(surroundings).await);
                }
                ended => {
                    self.unblock();
                    break ended?;
                }
            }
        };
        crash::point();
        let mut report = self.report.clone();
        let finish = move |lander: &mut Lander| {
            landing::describe(lander, landed.as_ref(), &mut report);
            (report, landed)
        };
        let landed;
        (self.report, landed) = self.lander.with(finish).await;
        store(self.run, &self.report).await;
        if let Some(landed) = landed {
            self.lander.with(move |lander| lander.run_after_hooks(&landed)).await;
        }
        self.clear_up().await;
        Ok(())
    }

    async fn attempt(&mut self, checks: &Checks) -> Result<Option<Landed>, LandingFailure> {
        let _turn = self.take_turn().await?;
        if !self.job.is_live() {
            // It may have been resumed while this landing waited.
            prepare::idle_worktree(&self.run.store, self.job).await?;
        } else if self.is_ticked().await {
            let error =
                Error::failed("its item has been ticked meanwhile, so it may have landed already");
            return Err(error.into());
        }
        let are_checked = !checks.is_empty();
        let prepare = move |lander: &mut Lander| {
            lander.commits.are_checked = are_checked;
            lander.refresh()?;
            lander.prepare()
        };
        let prepared = self.lander.with(prepare).await?;
        if prepared.from != prepared.to {
            self.unblock();
            checks.examine(self.run, &self.lander, &prepared, &mut self.report).await?;
            self.report.prepared = Some(prepared.to.clone());
            store(self.run, &self.report).await;
        }
        crash::point();
        let landed = self.lander.with(move |lander| lander.advance(&prepared)).await;
        if landed.is_err() {
            self.report.prepared = None;
        } else {
            // Tick it while holding the branch's lock, so that another run of the same backlog sees
            // it.
            landing::tick(
                self.job,
                &self.landing.onto,
                &mut Report::new(self.job.name.clone(), Vec::new()),
            )
            .await;
        }
        Ok(landed?)
    }

    async fn is_ticked(&self) -> bool {
        let Some(tick) = self.job.own_loop().and_then(Loop::tick) else { return false };
        let read = move |it: &mut Lander| {
            ticks::reader(&Git::at(&it.worktree.checkout), &tick.file, &it.onto)(&tick.item)
        };
        self.lander.with(read).await
    }

    async fn take_turn(&self) -> Result<Lock> {
        let file = self.lander.with(|lander| lander.turn_file()).await?;
        if let Some(turn) = Lock::try_acquire(&file).cannot("lock the branch")? {
            return Ok(turn);
        }
        self.run.say(&format!("waiting for another landing on {}", self.landing.onto.name()));
        Lock::acquire(file).await.cannot("lock the branch")
    }

    /// Says once what it waits for.
    async fn announce(&mut self, why: Error) {
        let run = self.run;
        let text = report::waits_to_land(&why);
        let attention =
            Attention { reason: Reason::Blocked, at: sys::now(), text: why.to_string() };
        if self.report.error.replace(why).is_some_and(|old| report::waits_to_land(&old) == text) {
            return;
        }
        run.note(|progress| {
            progress.condition = Some(Condition::Blocked);
            progress.attention = Some(attention);
        });
        store(run, &self.report).await;
        run.say(&text);
        // The parent's own edits may be what is in the way, while it waits for the result.
        let record = run.store.whole_of(&run.record());
        if !record.quiet
            && let Some(parent) = &record.parent
        {
            let text = defuse(&format!("{}: {text}", run.name));
            let notice = Notice::new(&record, NoticeKind::Quiet, text, sys::now());
            run.store.post(parent, &notice).or_log("tell of a blocked landing");
        }
    }

    fn unblock(&mut self) {
        if self.report.error.take().is_some() {
            self.run.note(|progress| {
                progress.condition = None;
                progress.attention = None;
            });
            note(self.run, &self.report);
            self.run.save();
        }
    }

    /// Waits without holding the branch's lock, so that other work can land meanwhile.
    async fn changed_from(&self, before: Option<String>) -> String {
        let deadline = Instant::now() + RETRY_ANYWAY;
        let mut pause = FIRST_PAUSE;
        loop {
            sleep(pause).await;
            let now = self.lander.with(|lander| lander.surroundings()).await;
            if Some(&now) != before.as_ref() || Instant::now() > deadline {
                return now;
            }
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    async fn clear_up(&mut self) {
        let Self { run, landing, job, lander, report } = self;
        match landing::clear_up(&run.store, job, lander, landing.discard, report).await {
            Ok(tree) if job.name == run.name => {
                run.note(|progress| progress.changes = Some(report.changes.clone()));
                run.update(|own| own.workspace.worktree = Some(tree)).or_log("store the record");
            }
            Ok(_) => {}
            Err(error) => report.say(format!("Its worktree was not cleared up: {error}.")),
        }
        report.prepared = None;
        store(run, report).await;
    }
}

/// Lands the running job's own work. Without an error, the branch has it and the worktree is gone.
pub async fn own(run: &Run, landing: &Landing, checks: &Checks) -> Result<(), LandingFailure> {
    let job = run.record().clone();
    let tree = run.worktree().ok_or(Error::failed("it has no worktree to land from"))?;
    let lander = landing::lander(std::slice::from_ref(&job), tree, landing).await?;
    Passage::new(run, landing, &job, lander).land(checks).await
}

/// Stores why the running job's own work has not landed.
pub async fn note_failure(run: &Run, landing: &Landing, error: Error) {
    store(run, &Report::failed(run.name.clone(), landing, error)).await;
}

/// In a recovery: whether the interrupted job has landed this work. If so, it finishes that.
pub async fn finish_earlier(run: &Run, landing: &Landing, job: &Record) -> bool {
    let Some(mut report) = earlier(run, landing, job) else { return false };
    let Some(tree) = job.workspace.worktree.clone() else { return false };
    if let (None, Some(commit)) = (&report.commit, report.prepared.clone()) {
        let git = Git::at(&tree.checkout);
        let onto = landing.onto.clone();
        let own = commit.clone();
        if !blocking::run(move || worktree::is_on_branch(&git, &onto, &own)).await {
            return false;
        }
        let branch = landing.onto.name();
        report.say(format!("Committed to {branch} as {commit:.10}, before the interruption."));
        report.commit = Some(commit);
    }
    // What it said of the worktree may no longer be true.
    report.text = report.text.lines().next().unwrap_or_default().to_owned();
    report.prepared = None;
    landing::tick(job, &landing.onto, &mut report).await;
    store(run, &report).await;
    let tree = blocking::run(move || (worktree::removed(&tree), worktree::current(&tree))).await;
    match tree {
        (Ok(Some(Discarded { saved, .. })), _) => prepare::note(&run.store, job, |tree| {
            tree.landed = true;
            tree.removed = true;
            tree.saved = saved.clone();
        }),
        (_, tree) => {
            if let Ok(lander) = landing::lander(std::slice::from_ref(job), tree, landing).await {
                let mut passage = Passage { report, ..Passage::new(run, landing, job, lander) };
                if passage.lander.with(|lander| lander.has_only_landed_work()).await {
                    passage.clear_up().await;
                }
            }
        }
    }
    true
}

/// The last report of the interrupted runs about this work, if it has landed or was about to.
fn earlier(run: &Run, landing: &Landing, job: &Record) -> Option<Report> {
    let runs = run.store.recovered_runs(&run.record());
    let mut reports = runs.flat_map(|run| run.progress.landings);
    let report = reports.find(|it| landing.jobs.is_empty() || it.job == job.name)?;
    let has_come_far = report.commit.is_some() || report.prepared.is_some();
    has_come_far.then(|| Report { job: job.name.clone(), error: None, ..report })
}

fn note(run: &Run, report: &Report) {
    run.note(|progress| {
        progress.landings.retain(|other| other.job != report.job);
        progress.landings.push(report.clone());
    });
}

/// Waits for room on the disk if it must, or a recovery could land the work twice.
async fn store(run: &Run, report: &Report) {
    note(run, report);
    while run.update(|_| {}).or_log("store the record").is_none() {
        sleep(WRITE_RETRY).await;
    }
}
