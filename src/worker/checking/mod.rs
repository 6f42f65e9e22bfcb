//! Getting a verdict on a tree, for a loop, a graph or a landing.

mod bench;
mod subject;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use self::bench::Bench;
pub use self::subject::{Place, Subject};
use super::Run;
use crate::checks::definitions::{self, PutBack, Sources};
use crate::checks::measure::{self, Next};
use crate::checks::stored::StoredReadings;
use crate::checks::verdict::{self, CheckDecision, Runs};
use crate::checks::{CheckStatus, Reading, red};
use crate::error::{OrLog, Result};
use crate::job::Verdict;
use crate::job::check_loop::manifest::Check;
use crate::job::check_loop::{Goal, Samples, Suite};
use crate::sys::blocking;
use crate::sys::git::Git;
use crate::text::{Excerpt, Limit};
use crate::worktree::{CheckTree, Contents};

const TEST_DIFF: Limit = Limit { lines: 60, bytes: 3000 };

pub struct Checker<'a> {
    run: &'a Run,
    pub suite: Suite,
    /// The checkout whose dependencies the clean tree gets.
    checkout: Git,
    stored: StoredReadings,
    pub observer: Box<dyn Fn(CheckEvent) + 'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rerun {
    No,
    /// To confirm a red, or to look for flakiness.
    Yes,
}

pub enum CheckEvent<'a> {
    Began(&'a Check),
    Read(&'a Reading, Duration),
}

#[derive(Clone, Default)]
pub struct Judgement {
    pub verdict: Verdict,
    /// See `Decision::readings`.
    pub readings: Vec<Reading>,
    /// The tree with the original tests put back.
    pub put_back: String,
}

impl<'a> Checker<'a> {
    pub fn new(run: &'a Run, suite: Suite, checkout: Git) -> Self {
        let stored = StoredReadings::of(&run.store, &run.record());
        Self { run, suite, checkout, stored, observer: Box::new(|_| {}) }
    }

    /// The readings of the checks that count.
    pub async fn read(&self, subject: &Subject, rerun: Rerun) -> Result<Vec<Reading>> {
        let checks: Vec<_> = self.suite.checks.iter().filter(|it| !it.is_premise()).collect();
        let mut readings = self.read_these(&checks, subject, rerun).await?;
        readings.retain(|reading| self.suite.counts(&reading.check));
        Ok(readings)
    }

    /// With the premises, which are read only at the start of a loop.
    pub async fn read_all(&self, subject: &Subject) -> Result<Vec<Reading>> {
        self.read_these(&Vec::from_iter(&self.suite.checks), subject, Rerun::No).await
    }

    /// Like `read`, but runs nothing.
    pub fn known(&self, subject: &Subject) -> Option<Vec<Reading>> {
        let checks = self.suite.checks.iter().filter(|check| self.suite.counts(check));
        self.look_up(&Vec::from_iter(checks), subject)
    }

    /// Like `read`, but a red check is run again to confirm it.
    pub async fn read_sure(&self, subject: &Subject) -> Result<Vec<Reading>> {
        let readings = self.read(subject, Rerun::No).await?;
        if readings.iter().any(|it| it.status == CheckStatus::Red && !it.is_confirmed) {
            return self.read(subject, Rerun::Yes).await;
        }
        Ok(readings)
    }

    /// Like `read_sure`, but confirms only a failure that is new since `before`.
    pub async fn read_confirmed(
        &self,
        subject: &Subject,
        before: &[Reading],
    ) -> Result<Vec<Reading>> {
        let readings = self.read(subject, Rerun::No).await?;
        let forgiven = verdict::forgive(&self.suite, &readings, before);
        let is_new = |(now, before): (&Reading, &Reading)| {
            let was_fine = before.is_green() || self.suite.allow_old_failures;
            now.status == CheckStatus::Red && was_fine && !now.is_confirmed
        };
        if forgiven.iter().zip(before).any(is_new) {
            return self.read(subject, Rerun::Yes).await;
        }
        Ok(readings)
    }

    async fn read_these(
        &self,
        checks: &[&Check],
        subject: &Subject,
        rerun: Rerun,
    ) -> Result<Vec<Reading>> {
        let known = || {
            let readings =
                if rerun == Rerun::No { self.look_up(checks, subject)? } else { return None };
            readings.iter().for_each(|reading| self.tell(reading, Duration::ZERO, " (as before)"));
            Some(readings)
        };
        if let Some(readings) = known() {
            return Ok(readings);
        }
        let mut bench = Bench::take(self.run, &self.suite, &self.checkout).await?;
        // Another member of the group may have checked this tree while we waited for our turn.
        if let Some(readings) = known() {
            bench.end();
            return Ok(readings);
        }
        let readings = self.run_checks(&mut bench, checks, subject).await;
        bench.end();
        readings
    }

    /// Returns stored readings for all of the checks or for none, since a check may need what an
    /// earlier one builds.
    fn look_up(&self, checks: &[&Check], subject: &Subject) -> Option<Vec<Reading>> {
        let mut readings = Vec::new();
        for &check in checks {
            let stored = || self.stored.get(&subject.tree, &self.suite, check);
            readings.push(Reading::if_held_up(check, &readings).or_else(stored)?);
        }
        Some(readings)
    }

    async fn run_checks(
        &self,
        bench: &mut Bench<'_>,
        checks: &[&Check],
        subject: &Subject,
    ) -> Result<Vec<Reading>> {
        let mut readings = Vec::new();
        let obstacle = bench.prepare(subject).await?;
        for (at, &check) in checks.iter().enumerate() {
            let began = Instant::now();
            let mut reading = match (Reading::if_held_up(check, &readings), &obstacle) {
                (Some(skipped), _) => skipped,
                (None, Some(why)) => Reading::skipped(check.clone()).failed_with(why),
                (None, None) => {
                    (self.observer)(CheckEvent::Began(check));
                    bench.read(check).await?
                }
            };
            if at + 1 == checks.len()
                && let Some(why) = bench.unbuilt()
            {
                reading = reading.failed_with(&why);
            }
            if reading.status != CheckStatus::Skipped {
                self.stored.put(&subject.tree, &self.suite, &mut reading);
            }
            self.tell(&reading, began.elapsed(), "");
            if reading.status == CheckStatus::Red {
                self.run.print(format!("{}\n", reading.output).as_bytes());
            }
            readings.push(reading);
        }
        Ok(readings)
    }

    fn tell(&self, reading: &Reading, time: Duration, remark: &str) {
        self.run.say(&format!("check {}: {}{remark}", reading.check.name, reading.status));
        (self.observer)(CheckEvent::Read(reading, time));
    }

    /// For a tree with no work in it yet, whose readings these are.
    pub fn judge_start(&self, subject: &Subject, start: &[Reading]) -> Judgement {
        let runs = Runs { start, work: start, put_back: None };
        let CheckDecision { colour, why, readings } = verdict::decide(&self.suite, runs);
        let verdict = Verdict { tree: subject.tree.clone(), colour, why, ..Verdict::default() };
        Judgement { verdict, readings, put_back: subject.tree.clone() }
    }

    /// `start` has the readings from before the work, or is empty.
    pub async fn judge(&self, subject: &Subject, start: &[Reading]) -> Result<Judgement> {
        self.judge_readings(subject, start, self.read_confirmed(subject, start).await?).await
    }

    /// The same, where the subject has just been read.
    pub async fn judge_readings(
        &self,
        subject: &Subject,
        start: &[Reading],
        work: Vec<Reading>,
    ) -> Result<Judgement> {
        let PutBack { tree: original, edited } =
            self.put_back(subject, self.suite.commands()).await?;
        let passes = red(&verdict::forgive(&self.suite, &work, start)).next().is_none();
        let mut put_back = None;
        if passes && original != subject.tree && !self.suite.allow_test_changes {
            self.run.say("checking again, with the original tests put back");
            put_back = Some(self.read_original(subject, &original, start, &work).await?);
        }
        let runs = Runs { start, work: &work, put_back: put_back.as_deref() };
        let CheckDecision { colour, why, readings } = verdict::decide(&self.suite, runs);
        let verdict = Verdict {
            tree: subject.tree.clone(),
            colour,
            why,
            test_edits: edited.iter().take(100).map(|path| path.display().to_string()).collect(),
            test_diff: self.diff(subject, &original, edited).await?,
        };
        Ok(Judgement { verdict, readings, put_back: original })
    }

    /// The readings of the tree with the original tests put back. A check keeps its reading from
    /// `work` if nothing that defines it has changed: a linter may have asked for those very edits.
    async fn read_original(
        &self,
        subject: &Subject,
        tree: &str,
        start: &[Reading],
        work: &[Reading],
    ) -> Result<Vec<Reading>> {
        let original = subject.with_tree(tree);
        let mut readings = self.read_confirmed(&original, start).await?;
        if work.len() == 1 || red(&readings).next().is_none() {
            return Ok(readings);
        }
        let mut unbent = Vec::new();
        for Reading { check, .. } in work {
            if self.put_back(subject, [&*check.cmd]).await?.edited.is_empty() {
                unbent.push(&check.name);
            }
        }
        if readings.iter().any(|reading| reading.status == CheckStatus::Skipped) {
            let mut suite = self.suite.clone();
            suite.checks.iter_mut().for_each(|it| it.after.retain(|name| !unbent.contains(&name)));
            let checker = Checker::new(self.run, suite, self.checkout.clone());
            readings = checker.read_confirmed(&original, start).await?;
        }
        for (reading, work) in readings.iter_mut().zip(work) {
            if unbent.contains(&&work.check.name) {
                *reading = work.clone();
            }
        }
        Ok(readings)
    }

    async fn put_back(
        &self,
        subject: &Subject,
        commands: impl IntoIterator<Item = &str>,
    ) -> Result<PutBack> {
        let sources = Sources {
            subdir: self.suite.subdir.clone(),
            commands: commands.into_iter().map(String::from).collect(),
            paths: self.suite.protect.clone(),
        };
        let git = self.checkout.clone();
        let Subject { tree, base, .. } = subject.clone();
        blocking::run(move || definitions::put_back(&git, &git.tree_of(&base)?, &tree, &sources))
            .await
    }

    async fn diff(
        &self,
        subject: &Subject,
        original: &str,
        edited: Vec<PathBuf>,
    ) -> Result<Option<String>> {
        if edited.is_empty() {
            return Ok(None);
        }
        let diff = ["diff-tree", "-r", "--patch", "--unified=1", original, &subject.tree];
        let call = self.checkout.call(diff);
        let patch = blocking::run(move || call.text()).await?;
        let is_noise = |line: &&str| line.starts_with("diff --git ") || line.starts_with("index ");
        let patch = Vec::from_iter(patch.lines().filter(|line| !is_noise(line))).join("\n");
        Ok(Some(Excerpt::head(&patch, TEST_DIFF).text))
    }

    /// See `CheckTree::keep_packages`. With a set-up, each tree installs its own.
    pub async fn keep_packages(&self, subject: &Subject) -> Result<()> {
        let git = self.checkout.clone();
        let subject = subject.clone();
        let settings = self.run.settings.clone();
        let (Place::Clean(work), None) = (subject.place.clone(), &settings.worktree_setup) else {
            return Ok(());
        };
        let keep = move || match bench::contents(&git, subject, work)? {
            Contents { installed_in: None, .. } => Ok(None),
            contents => CheckTree::keep_packages(&git, &contents, &settings).map(Some),
        };
        if let Some(top) = blocking::run(keep).await? {
            self.run.store.note_check_tree(&top).or_log("note a check tree");
        }
        Ok(())
    }

    /// Runs the measuring command once. The inner error says why it gave no number.
    pub async fn measure(&self, subject: &Subject) -> Result<Result<f64, String>> {
        let mut bench = Bench::take(self.run, &self.suite, &self.checkout).await?;
        let number = bench.measure(&subject.in_clean_tree()).await;
        bench.end();
        number
    }

    /// Measures two trees in turns, in one folder, until it is clear whether the second is better.
    pub async fn compare(
        &self,
        goal: Goal,
        before: &Subject,
        after: &Subject,
    ) -> Result<Result<(Samples, bool), String>> {
        let mut bench = Bench::take(self.run, &self.suite, &self.checkout).await?;
        if let Some(check) = &self.suite.measure {
            (self.observer)(CheckEvent::Began(check));
        }
        let mut samples = Samples::default();
        let compared = loop {
            let (subject, numbers) = match measure::next(goal, &samples) {
                Next::MeasureBefore => (before, &mut samples.before),
                Next::MeasureAfter => (after, &mut samples.after),
                end => break Ok((samples, end == Next::Gain)),
            };
            match bench.measure(&subject.in_clean_tree()).await? {
                Ok(number) => numbers.push(number),
                Err(why) => break Err(why),
            }
        };
        bench.end();
        Ok(compared)
    }
}
