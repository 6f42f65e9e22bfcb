//! `--land`: lands a loop's green work, and hands any failure back to the agent that wrote it.

use super::{CheckLoop, checkpoints};
use crate::control::prepare;
use crate::error::{Error, Result};
use crate::job::check_loop::Loop;
use crate::job::landing::Landing;
use crate::job::{Outcome, Status};
use crate::sys::blocking::{self, Offloaded};
use crate::text::{listed, one_line, quote};
use crate::worker::Run;
use crate::worker::agent::limits;
use crate::worker::landing::{self, Checks, LandingFailure};
use crate::worktree::{self, Setback};

/// A loop's tries to land, and what each leaves for the next.
pub(super) struct Attempts<'a> {
    run: &'a Run,
    plan: &'a Loop,
    /// Its message becomes the agent's own once a hook has rejected ours.
    landing: Landing,
    awaits_message: bool,
    /// The work's tree and the message, at the last failure.
    last: Option<(String, Option<String>)>,
}

/// A loop's work that has passed its checks.
pub(super) struct GreenWork {
    pub tree: String,
    pub checks: Checks,
    /// See `LoopState::reply`.
    pub reply: Option<String>,
    /// Whether the loop's limits leave room for another iteration.
    pub can_iterate: bool,
}

pub(super) enum AfterAttempt {
    Landed,
    GiveUp(Outcome),
    Mend(Remedy),
}

/// What an agent is asked to do about a failure.
pub(super) struct Remedy {
    /// Whether the branch is brought into the worktree first.
    pub needs_update: bool,
    pub message: String,
}

impl<'a> Attempts<'a> {
    pub fn new(run: &'a Run, plan: &'a Loop, landing: &Landing) -> Self {
        Self { run, plan, landing: landing.clone(), awaits_message: false, last: None }
    }

    pub async fn land(&mut self, work: GreenWork) -> Result<AfterAttempt> {
        if std::mem::take(&mut self.awaits_message) {
            self.landing.message = work.reply.map(unfenced).or(self.landing.message.take());
        }
        let Err(failure) = landing::own(self.run, &self.landing, &work.checks).await else {
            return Ok(AfterAttempt::Landed);
        };
        let outcome = not_landed(self.run, self.plan, &self.landing, &failure).await;

        let attempt = (work.tree, self.landing.message.clone());
        let is_stuck = self.last.as_ref() == Some(&attempt);
        self.last = Some(attempt);
        // Other jobs may have used the budget up while this one waited for its turn to land.
        let can_iterate = work.can_iterate && limits::exhausted(self.run).is_none();
        let can_go_on = can_iterate && !is_stuck && self.plan.manifest.goal().is_none();
        let remedy = if can_go_on { remedy(&failure, self.landing.onto.name()) } else { None };
        let Some(remedy) = remedy else { return Ok(AfterAttempt::GiveUp(outcome)) };
        if remedy.needs_update {
            update_worktree(self.run, &self.landing).await?;
        }
        self.awaits_message = matches!(failure, LandingFailure::Setback(Setback::Message(_)));
        Ok(AfterAttempt::Mend(remedy))
    }
}

impl CheckLoop<'_> {
    /// Iterates to an end and, with `--land`, again for as long as the work needs mending.
    pub(super) async fn finish(&mut self) -> Result<Outcome> {
        let run = self.run;
        let mut attempts = run.plan.landing.as_ref().map(|it| Attempts::new(run, self.plan, it));
        loop {
            let stop = self.iterate().await?;
            let outcome = self.end(stop).await?;
            let Some(attempts) = &mut attempts else { return Ok(outcome) };
            if outcome.status != Status::Done || self.is_unchanged().await? {
                return Ok(outcome);
            }
            let work = GreenWork {
                tree: self.now.verdict.tree.clone(),
                checks: Checks::of_loop(self.checker.suite.clone(), self.now.verdict.clone()),
                reply: self.state.reply.clone(),
                can_iterate: self.limit_reached().is_none(),
            };
            match Box::pin(attempts.land(work)).await? {
                AfterAttempt::Landed => return Ok(outcome),
                AfterAttempt::GiveUp(outcome) => return Ok(outcome),
                AfterAttempt::Mend(remedy) => self.hand_back(remedy).await?,
            }
        }
    }

    async fn hand_back(&mut self, remedy: Remedy) -> Result<()> {
        if remedy.needs_update {
            // The checkpoints and the judging start again from the updated worktree.
            self.checkpoints = Offloaded::new(checkpoints(self.run, self.plan).await?);
            let subject = self.subject().await?.0;
            self.checker.suite.fixed = self.state.fixed.clone();
            self.start.clear();
            self.read_start(&subject).await?;
        }
        self.follow_up = Some(remedy.message);
        // The checks may well pass now, so only the agent can say when it is done.
        self.state.started_green = true;
        self.publish();
        Ok(())
    }
}

/// Notes the failure, and returns the loop's outcome if it cannot be mended.
async fn not_landed(run: &Run, plan: &Loop, lands: &Landing, failure: &LandingFailure) -> Outcome {
    let name = &run.name;
    let error = failure.to_error(lands, name);
    run.say(&format!("not landed: {error}"));
    let why = one_line(error.to_string().lines().next().unwrap_or_default(), 300);
    let way_on = match plan.manifest.goal() {
        None => format!("`bg_loop --resume {name}` tries again"),
        Some(_) => lands.how_to_update(name).unwrap_or_default(),
    };
    landing::note_failure(run, lands, error.hint(way_on)).await;
    Outcome::partial(format!("not landed: {}", why.trim_end_matches(':')))
}

/// Brings the branch into the loop's worktree.
async fn update_worktree(run: &Run, plan: &Landing) -> Result<()> {
    let mut tree = run.worktree().expect("a loop that lands has a worktree");
    let onto = plan.onto.clone();
    let update = move || {
        let work = worktree::work(&tree)?;
        worktree::update(&mut tree, &work, &onto).map(|updated| (updated, tree))
    };
    let (updated, tree) = blocking::run(update).await?;
    run.say(&format!("brought {} into the worktree", plan.onto.name()));
    if let Some(saved) = updated.saved {
        run.say(&format!("the work as it was is saved as {saved}"));
    }
    prepare::note_update(&run.store, &run.record(), &tree);
    run.update(|record| record.workspace.worktree = Some(tree))
}

fn remedy(failure: &LandingFailure, branch: &str) -> Option<Remedy> {
    let moved = format!(
        "Your work passed the checks, but other work has landed on {branch} since you began. \
         That has now been merged into your files."
    );
    let resolve = "Edit them so that both the other work and yours stay, and remove every conflict \
                   marker. Where a file has none, one side has deleted it or it is not text.";
    let said = |error: &Error| quote(&error.to_string());
    let (needs_update, message) = match failure {
        LandingFailure::Setback(Setback::Conflict(files)) => {
            (true, format!("{moved} These files conflict: {}. {resolve}", listed(files)))
        }
        LandingFailure::Red { why, .. } => {
            let fix = "Make your work fit the other work, without undoing either.";
            (true, format!("{moved} Your work cannot land yet: {why}. {fix}"))
        }
        LandingFailure::Setback(Setback::Markers(files)) => {
            (false, format!("These files still have conflicts: {}. {resolve}", listed(files)))
        }
        LandingFailure::Setback(Setback::Hook(error)) => {
            (false, format!("Your work cannot be committed yet. Fix the cause.\n{}", said(error)))
        }
        LandingFailure::Setback(Setback::Message(error)) => {
            let ask = "Change no file. Reply with only a commit message for your work that this \
                       hook accepts.";
            (false, format!("{ask}\n{}", said(error)))
        }
        LandingFailure::Setback(Setback::Blocked(_) | Setback::Moved | Setback::Other(_)) => {
            return None;
        }
    };
    Some(Remedy { needs_update, message })
}

/// Models like to put such a reply in a code block.
fn unfenced(reply: String) -> String {
    let lines = reply.lines().filter(|line| !line.starts_with("```"));
    Vec::from_iter(lines).join("\n").trim().to_owned()
}
