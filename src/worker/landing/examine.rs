//! Whether the result of a landing passes its checks.

use std::collections::BTreeSet;
use std::path::Path;

use super::failure::LandingFailure;
use crate::checks::verdict::forgive;
use crate::checks::{Reading, failed_tests, red};
use crate::control::landing::has_ended_green;
use crate::error::Result;
use crate::job::check_loop::Suite;
use crate::job::check_loop::manifest::Check;
use crate::job::landing::{Landing, Report};
use crate::job::{Colour, Plan, Record, Verdict, Worktree};
use crate::sys::blocking::Offloaded;
use crate::sys::git::Git;
use crate::text::listed;
use crate::worker::Run;
use crate::worker::checking::{Checker, Judgement, Place, Rerun, Subject};
use crate::worktree::{Lander, PreparedLanding};

pub struct Checks {
    /// The job's own, and what they last said of its work.
    own: Vec<Suite>,
    verdict: Option<Verdict>,
    was_green: bool,
    /// Those of `--check`.
    more: Option<Suite>,
}

/// The trees that a landing is about.
struct Trees {
    checkout: Git,
    result: Subject,
    tip: Subject,
    /// The work by itself, and what it began on.
    work: Subject,
    start: Subject,
}

impl Checks {
    /// `job` is the one that has checks of its own, if there is any.
    pub fn new(run: &Run, job: Option<&Record>, landing: &Landing, tree: &Worktree) -> Self {
        let more = Suite {
            checks: landing.checks.iter().map(|command| Check::of_command(command)).collect(),
            subdir: tree.subdir.clone(),
            rewritten: landing.rewritten.clone(),
            // Only a loop's agent was told to leave the tests alone.
            allow_test_changes: true,
            ..Suite::default()
        };
        Self {
            own: job.map(|job| suites(run, job, &tree.checkout)).unwrap_or_default(),
            verdict: job.and_then(Record::verdict).cloned(),
            was_green: job.is_some_and(has_ended_green),
            more: (!more.checks.is_empty()).then_some(more),
        }
    }

    /// For a loop that has just found its work green.
    pub fn of_loop(suite: Suite, verdict: Verdict) -> Self {
        Self { own: vec![suite], verdict: Some(verdict), was_green: true, more: None }
    }

    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.more.is_none()
    }

    /// Notes in the report what was flaky, and what failed before too.
    pub async fn examine(
        &self,
        run: &Run,
        lander: &Offloaded<Lander>,
        prepared: &PreparedLanding,
        report: &mut Report,
    ) -> Result<(), LandingFailure> {
        let prepared = prepared.clone();
        let trees = lander.with(move |lander| Trees::of(lander, &prepared)).await?;
        let holds = self.verdict.as_ref().is_some_and(|it| it.tree == trees.work.tree);
        let own = self.own.iter().map(|suite| (suite, holds, self.was_green));
        report.still_failing.clear();
        if !self.is_empty() {
            let branch = report.branch.as_deref().unwrap_or("HEAD");
            run.say(&format!("checking the work of {} on {branch}", report.job));
        }
        for (suite, is_trusted, forgives) in own.chain(self.more.iter().map(|it| (it, true, true)))
        {
            let allow_old_failures = suite.allow_old_failures || forgives;
            let suite_here = Suite { allow_old_failures, ..suite.clone() };
            let examination = Examination {
                run,
                checker: Checker::new(run, suite_here, trees.checkout.clone()),
                trees: &trees,
                branch: report.branch.clone().unwrap_or("HEAD".into()),
                is_trusted,
                expects_red_tip: suite.allow_old_failures,
            };
            let readings = examination.readings().await?;
            let flaky = readings.iter().filter(|it| it.is_flaky).map(|it| it.check.name.clone());
            let flaky: BTreeSet<_> = flaky.chain(report.flaky.drain(..)).collect();
            report.flaky = flaky.into_iter().collect();
            report.still_failing.extend(failed_tests(&Vec::from_iter(red(&readings).cloned())));
        }
        Ok(())
    }
}

/// A loop's checks, or those of each loop in a graph.
fn suites(run: &Run, job: &Record, checkout: &Path) -> Vec<Suite> {
    let members = job.progress.members.iter().filter_map(|member| run.store.job_of(member));
    let states = members.chain([job.clone()]).filter_map(|job| job.progress.loop_state);
    let tolerated: Vec<_> = states.flat_map(|state| state.tolerated).collect();
    let suite = |plan: &Plan| {
        let subdir = plan.dir.strip_prefix(checkout).unwrap_or("".as_ref());
        Some(Suite { tolerated: tolerated.clone(), ..plan.kind.check_loop()?.suite(subdir) })
    };
    let mut suites: Vec<_> = job.plan.with_members().into_iter().filter_map(suite).collect();
    // A later loop that may change the tests may change an earlier one's too.
    let allows_test_changes = suites.iter().any(|suite| suite.allow_test_changes);
    suites.iter_mut().for_each(|suite| suite.allow_test_changes = allows_test_changes);
    suites
}

impl Trees {
    fn of(lander: &Lander, prepared: &PreparedLanding) -> Result<Self> {
        let Lander { worktree, work, .. } = lander;
        let git = Git::at(&worktree.checkout);
        // The worktree has the packages that the work needs.
        let place = Place::Clean(Some(worktree.path.clone()));
        let subject =
            |tree: String, base: &str| Subject { tree, base: base.into(), place: place.clone() };
        Ok(Self {
            result: subject(git.tree_of(&prepared.to)?, &prepared.from),
            tip: subject(git.tree_of(&prepared.from)?, &prepared.from),
            work: subject(work.tree.clone(), &worktree.base),
            start: subject(git.tree_of(&worktree.base)?, &worktree.base),
            checkout: git,
        })
    }
}

struct Examination<'a> {
    run: &'a Run,
    checker: Checker<'a>,
    trees: &'a Trees,
    branch: String,
    /// Whether the work is known not to have weakened these checks, or is allowed to change them.
    is_trusted: bool,
    /// Whether the tip was known to be red when the work began.
    expects_red_tip: bool,
}

impl Examination<'_> {
    /// Returns the result's readings, if it may land. A green result takes one run.
    async fn readings(&self) -> Result<Vec<Reading>, LandingFailure> {
        let Self { checker, trees, branch, .. } = self;
        let mut readings = checker.read(&trees.result, Rerun::No).await?;
        if readings.iter().all(Reading::is_green) && self.is_trusted {
            let judgement = checker.judge_readings(&trees.result, &[], readings.clone()).await?;
            if judgement.verdict.is_green() {
                return Ok(readings);
            }
        }
        // Run a red check again before blaming the work, unless the tip is known to have the same
        // failures.
        let mut tip = Vec::new();
        if self.expects_red_tip {
            tip = self.read_tip().await?;
        }
        if red(&forgive(&checker.suite, &readings, &tip)).any(|it| !it.is_confirmed) {
            self.run.say("running the checks once more, to be sure");
            readings = checker.read(&trees.result, Rerun::Yes).await?;
        }
        if tip.is_empty() {
            tip = self.read_tip().await?;
        }
        let Judgement { verdict, readings: judged, .. } =
            checker.judge_readings(&trees.result, &tip, readings.clone()).await?;
        if verdict.is_green() || verdict.colour == Colour::Flaky && self.is_trusted {
            return self.check_fixes(readings).await;
        }
        let mut why = format!("merged with {branch}, {}", verdict.why.unwrap_or_default());
        let is_red_there = |now: &&Reading| red(&tip).any(|it| it.check.name == now.check.name);
        if verdict.colour == Colour::Red && red(&judged).all(|now| is_red_there(&now)) {
            why += &format!("; they fail on {branch} too, but the work may add a failure to that");
        }
        Err(LandingFailure::Red { why, readings: judged })
    }

    /// Reads the tip. A failure there is confirmed by a second run, since it would excuse the same
    /// failure in the work.
    async fn read_tip(&self) -> Result<Vec<Reading>> {
        self.run.say(&format!("checking {} without the work", self.branch));
        let tip = self.checker.read(&self.trees.tip, Rerun::No).await?;
        let could_excuse = |it: &Reading| !it.is_confirmed && it.evidence.failed_tests().is_some();
        if !self.expects_red_tip && red(&tip).any(could_excuse) {
            return self.checker.read(&self.trees.tip, Rerun::Yes).await;
        }
        Ok(tip)
    }

    /// The tests that the work has fixed must pass, even though they fail on the tip too.
    async fn check_fixes(&self, readings: Vec<Reading>) -> Result<Vec<Reading>, LandingFailure> {
        let Self { checker, trees, branch, .. } = self;
        let mut undone = failed_tests(&readings);
        if !undone.is_empty() {
            undone = &undone & &failed_tests(&checker.read(&trees.start, Rerun::No).await?);
        }
        if !undone.is_empty() {
            undone = &undone - &failed_tests(&checker.read(&trees.work, Rerun::No).await?);
        }
        if undone.is_empty() {
            return Ok(readings);
        }
        let tests = listed(&Vec::from_iter(undone));
        let why =
            format!("merged with {branch}, tests that the work had fixed fail again: {tests}");
        Err(LandingFailure::Red { why, readings })
    }
}
