//! `--land`: lands a loop's green work, and hands any failure back to the agent that wrote it.

use super::{CheckLoop, checkpoints};
use crate::checks;
use crate::control::prepare;
use crate::error::{Error, Result};
use crate::job::check_loop::Loop;
use crate::job::landing::Landing;
use crate::job::{Outcome, Status};
use crate::sys::blocking::{self, Offloaded};
use crate::text::{listed, one_line, quote};
use crate::worker::Run;
use crate::worker::landing::{self, Checks, LandingFailure};
use crate::worktree::{self, Setback};

/// What the loop's landings so far have left for the next one.
#[derive(Default)]
struct Attempts {
    /// The commit message that the agent has written, since a hook has rejected ours.
    message: Option<String>,
    awaits_message: bool,
    /// The work's tree and that message, at the last failure.
    last: Option<(String, Option<String>)>,
}

/// What an agent is asked to do about a failure.
pub(super) struct Remedy {
    pub needs_update: bool,
    pub message: String,
}

impl CheckLoop<'_> {
    /// Iterates to an end and, with `--land`, again for as long as the work needs mending.
    pub(super) async fn finish(&mut self) -> Result<Outcome> {
        let mut attempts = Attempts::default();
        loop {
            let stop = self.iterate().await?;
            let outcome = self.end(stop).await?;
            if let Some(outcome) = Box::pin(self.land(outcome, &mut attempts)).await? {
                return Ok(outcome);
            }
        }
    }

    /// Returns the job's outcome, or `None` if an agent has to fix the work first.
    async fn land(&mut self, outcome: Outcome, attempts: &mut Attempts) -> Result<Option<Outcome>> {
        let run = self.run;
        if outcome.status != Status::Done {
            return Ok(Some(outcome));
        }
        let Some(plan) = &run.plan.landing else {
            return Ok(Some(outcome));
        };
        if self.is_unchanged().await? {
            return Ok(Some(outcome));
        }
        if std::mem::take(&mut attempts.awaits_message) {
            let agent = self.state.history.last().and_then(|it| run.store.read(&it.job).ok()?);
            attempts.message = agent.and_then(|job| job.progress.result).map(unfenced);
        }
        let message = attempts.message.clone().or(plan.message.clone());
        let plan = Landing { message, ..plan.clone() };
        let checks = Checks::of_loop(self.checker.suite.clone(), self.now.verdict.clone());
        let Err(failure) = landing::own(run, &plan, &checks).await else {
            return Ok(Some(outcome));
        };

        let attempt = Some((self.now.verdict.tree.clone(), plan.message.clone()));
        let is_stuck = std::mem::replace(&mut attempts.last, attempt.clone()) == attempt;
        let can_go_on =
            !is_stuck && self.limit_reached().is_none() && self.plan.manifest.goal().is_none();
        let remedy = if can_go_on { remedy(&failure, plan.onto.name()) } else { None };
        let outcome = not_landed(run, self.plan, &plan, &failure).await;
        let Some(Remedy { needs_update, message }) = remedy else { return Ok(Some(outcome)) };
        if needs_update {
            self.update(&plan).await?;
        }
        attempts.awaits_message = matches!(failure, LandingFailure::Setback(Setback::Message(_)));
        self.follow_up = Some(message);
        // The checks may well pass now, so only the agent can say when it is done.
        self.state.started_green = true;
        self.publish();
        Ok(None)
    }

    /// Brings the branch into the worktree, and starts the checkpoints and the judging from there.
    async fn update(&mut self, plan: &Landing) -> Result<()> {
        let run = self.run;
        update_worktree(run, plan).await?;
        self.checkpoints = Offloaded::new(checkpoints(run, self.plan).await?);
        let subject = self.subject().await?.0;
        // Tests that the work has fixed still fail on the branch. Record them, so that they are not
        // excused as old failures.
        let fixed = &checks::failed_tests(&self.start) - &checks::failed_tests(&self.now.readings);
        self.state.fixed.extend(fixed);
        self.checker.suite.fixed = self.state.fixed.clone();
        self.start.clear();
        self.read_start(&subject).await
    }
}

/// Notes the failure, and returns the loop's outcome if it cannot be mended.
pub(super) async fn not_landed(
    run: &Run,
    plan: &Loop,
    lands: &Landing,
    failure: &LandingFailure,
) -> Outcome {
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
pub(super) async fn update_worktree(run: &Run, plan: &Landing) -> Result<()> {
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

pub(super) fn remedy(failure: &LandingFailure, branch: &str) -> Option<Remedy> {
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
pub(super) fn unfenced(reply: String) -> String {
    let lines = reply.lines().filter(|line| !line.starts_with("```"));
    Vec::from_iter(lines).join("\n").trim().to_owned()
}
