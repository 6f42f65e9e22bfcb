//! Turns the reason why a loop has stopped into its outcome.

use super::{CheckLoop, LoopEnd};
use crate::checks::{Reading, failed_tests};
use crate::error::Result;
use crate::job::check_loop::Fate;
use crate::job::{Colour, Outcome};

impl CheckLoop<'_> {
    pub(super) async fn end(&mut self, stop: LoopEnd) -> Result<Outcome> {
        let doubted =
            Outcome::awaiting_review().because(self.now.verdict.why.clone().unwrap_or_default());
        let when = match stop {
            _ if self.plan.manifest.goal().is_some() => return Ok(self.end_of_tuning(stop)),
            LoopEnd::Green => return self.green().await,
            LoopEnd::Flaky => return Ok(doubted),
            LoopEnd::GaveUp => return Ok(self.given_up()),
            LoopEnd::Limit(when) => format!(" {when}"),
            LoopEnd::Refused(why) => format!(", and its agent cannot work: {why}"),
        };
        if self.now.verdict.colour == Colour::Bent {
            return Ok(doubted);
        }
        // If the checks passed at the start, going back to the last checkpoint would drop all of
        // the work.
        if !self.state.started_green || self.run.worktree().is_none() {
            self.retreat().await?;
        }
        let state = if self.now.verdict.is_green() { "unfinished" } else { "red" };
        Ok(Outcome::failed(format!("still {state}{when}")))
    }

    fn given_up(&self) -> Outcome {
        let reason = self.state.gave_up.as_deref().unwrap_or_default();
        Outcome::failed(format!("its agent gave up: {reason}"))
    }

    async fn green(&mut self) -> Result<Outcome> {
        let tally = |reading: &Reading| reading.evidence.tally().unwrap_or_default();
        let pairs = self.start.iter().zip(&self.now.readings);
        let uncounted = pairs.filter(|(start, _)| !start.is_green() && tally(start).passed == 0);
        let skips: u64 = uncounted
            .map(|(start, now)| tally(now).skipped.saturating_sub(tally(start).skipped))
            .sum();
        self.state.unexplained_skips = (skips > 0).then_some(skips);
        if self.checker.suite.allow_old_failures {
            // These still fail on the branch. If the loop goes on from there, they must not be
            // excused as old failures.
            self.state.fixed.extend(&failed_tests(&self.start) - &failed_tests(&self.now.readings));
        }
        self.state.changed_nothing = self.state.started_green && self.is_unchanged().await?;
        self.publish();
        if self.state.changed_nothing {
            return Ok(Outcome::awaiting_review().because("the agent changed nothing"));
        }
        Ok(self.success())
    }

    fn success(&self) -> Outcome {
        if self.plan.manifest.human_gate == Some(true) {
            return Outcome::awaiting_review();
        }
        Outcome::exited(0)
    }

    fn end_of_tuning(&self, stop: LoopEnd) -> Outcome {
        match stop {
            _ if self.state.history.iter().any(|it| it.fate == Fate::Kept) => self.success(),
            LoopEnd::GaveUp => self.given_up(),
            LoopEnd::Limit(when) => Outcome::failed(format!("no gain {when}")),
            LoopEnd::Refused(why) => Outcome::failed(format!("its agent cannot work: {why}")),
            LoopEnd::Green | LoopEnd::Flaky => Outcome::failed("no gain"),
        }
    }
}
