//! The start of a loop: takes over from an earlier job, and reads the checks before any agent runs.

use super::{CheckLoop, judge};
use crate::checks::Reading;
use crate::error::Result;
use crate::job::check_loop::LoopState;
use crate::job::{Colour, Workspace};
use crate::worker::checking::{Judgement, Rerun, Subject};
use crate::worker::inbox;

impl CheckLoop<'_> {
    /// Takes over from an earlier job, and reads the checks. Returns why the loop must not begin.
    pub(super) async fn begin(&mut self) -> Result<Option<String>> {
        let is_going_on = self.take_over().await?;
        let given = self.plan.base.clone();
        if (self.state.base.is_none() || given.is_some()) && self.run.worktree().is_none() {
            self.state.base = Some(self.checkpoints.with(|all| all.commit_first(given)).await?);
        }
        self.checker.suite.tolerated = self.state.tolerated.clone();
        self.checker.suite.fixed = self.state.fixed.clone();
        let subject = self.subject().await?.0;
        if !is_going_on {
            let first = self.checker.read_all(&subject).await?;
            if self.plan.manifest.baseline == Some(true) {
                self.state.tolerated = judge::tolerated(&first);
                self.checker.suite.tolerated = self.state.tolerated.clone();
            }
            if let Some(objection) = judge::objection(&first, &self.state.tolerated) {
                return Ok(Some(objection));
            }
            if self.run.record().workspace.restarts.is_none() {
                self.start = first;
                self.start.retain(|reading| self.checker.suite.counts(&reading.check));
            }
        }
        self.read_start(&subject).await?;
        if self.checker.suite.allow_old_failures
            && !is_going_on
            && let Some(objection) = judge::objection_to_red_start(&self.start)
        {
            return Ok(Some(objection));
        }
        if let Some(objection) = self.measure_start(&subject).await? {
            return Ok(Some(objection));
        }
        let is_green = self.now.verdict.is_green();
        let is_spared =
            self.plan.manifest.if_red == Some(true) && self.start.iter().all(Reading::is_green);
        let wants_agent = self.follow_up.is_some() || !is_going_on && !is_spared;
        self.state.started_green |= is_green && wants_agent;
        self.state.has_begun = true;
        self.publish();
        Ok(None)
    }

    /// Judges the files as they are against the commit that the work is based on.
    pub(super) async fn read_start(&mut self, subject: &Subject) -> Result<()> {
        let base = subject.with_tree(&self.base_tree(subject).await?);
        if self.checker.suite.allow_old_failures {
            // A red that is only flaky must not excuse that test for the whole loop.
            self.start = self.checker.read_sure(&base).await?;
        } else if self.start.is_empty() {
            self.start = self.checker.read(&base, Rerun::No).await?;
        }
        let judgement = if subject.tree == base.tree {
            self.checker.judge_start(subject, &self.start)
        } else {
            self.checker.judge(subject, &self.start).await?
        };
        self.now = self.unless_flaky(judgement);
        self.proven = self.now.clone();
        Ok(())
    }

    /// A lucky run does not clear a tree that an earlier job has found flaky.
    pub(super) fn unless_flaky(&self, mut judgement: Judgement) -> Judgement {
        if let Some(flaky) = &self.found_flaky
            && flaky.tree == judgement.verdict.tree
            && judgement.verdict.is_green()
        {
            judgement.verdict = flaky.clone();
        }
        judgement
    }

    async fn measure_start(&mut self, subject: &Subject) -> Result<Option<String>> {
        if self.plan.manifest.goal().is_none() {
            return Ok(None);
        }
        if !self.now.verdict.is_green()
            && let Some(why) = &self.now.verdict.why
        {
            return Ok(Some(format!(
                "a number can only be improved while the checks pass, and {why}"
            )));
        }
        let measured = self.checker.measure(&subject.with_tree(&self.now.put_back)).await?;
        self.state.first_measure = self.state.first_measure.or(measured.clone().ok());
        Ok(measured.err())
    }

    /// True if it goes on from where an earlier job was.
    async fn take_over(&mut self) -> Result<bool> {
        let run = self.run;
        let Workspace { restarts, recovers, .. } = run.record().workspace.clone();
        if let Some(old) = recovers.clone()
            && let Some(note) = self.checkpoints.with(move |all| all.recover(&old)).await?
        {
            run.say(&note);
        }
        if let Some(old) = restarts
            && let Some(note) = self.checkpoints.with(move |all| all.catch_up(&old)).await?
        {
            run.say(&note);
        }
        let state_of = |name| run.store.read(name).ok()??.progress.loop_state;
        let recovered = recovers.as_ref().and_then(state_of).filter(LoopState::can_go_on);
        let resumed = self.plan.resumes.as_ref().and_then(state_of).filter(LoopState::can_go_on);
        let earlier = recovers.as_ref().or(self.plan.resumes.as_ref());
        let verdict = earlier.and_then(|name| run.store.read(name).ok()??.progress.verdict);
        self.found_flaky = verdict.filter(|verdict| verdict.colour == Colour::Flaky);
        let is_going_on = recovered.is_some() || resumed.is_some();
        if let Some(state) = recovered {
            self.state = state;
        } else if let Some(state) = resumed {
            let earlier_iterations = state.history.len() as u32;
            self.state = LoopState { earlier_iterations, ..state };
        }
        // The stored state lacks those that came during the interrupted iteration.
        for old in run.store.recovered_runs(&run.record()) {
            for steer in inbox::accepted(&run.store, &old.name) {
                if !self.state.steers.contains(&steer) {
                    self.state.steers.push(steer);
                }
            }
        }
        if let Some(message) = &self.plan.message
            && self.own_iterations() == 0
        {
            self.follow_up = Some(message.clone());
            if !self.state.steers.contains(message) {
                self.state.steers.push(message.clone());
            }
        }
        self.state.iteration = self.state.history.len() as u32;
        self.state.phase = None;
        self.state.gave_up = None;
        self.state.changed_nothing = false;
        run.note(|progress| progress.loop_state = Some(self.state.clone()));
        Ok(is_going_on)
    }
}
