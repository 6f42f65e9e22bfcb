//! `--land` for a loop on another machine. Its work lands here once it has come back, and any
//! failure to land is sent to the loop there.

use super::landing::{Remedy, not_landed, remedy, unfenced, update_worktree};
use super::{has_landed_before, words};
use crate::error::Result;
use crate::job::check_loop::{Loop, Suite};
use crate::job::landing::Landing;
use crate::job::{Outcome, Status};
use crate::sys::blocking;
use crate::worker::Run;
use crate::worker::agent::limits;
use crate::worker::landing::{self, Checks, LandingFailure};
use crate::worker::machine::{Driver, contact};
use crate::worktree::{self, Setback};

pub async fn work(run: &Run, plan: &Loop, lands: &Landing, driver: &dyn Driver) -> Result<Outcome> {
    if has_landed_before(run).await {
        return Ok(Outcome::exited(0));
    }
    let mut lands = lands.clone();
    let mut awaits_message = false;
    let mut last = None;
    loop {
        let outcome = driver.work(run).await?;
        let tree = run.worktree().expect("a loop that lands has a worktree");
        let suite = plan.suite(&tree.subdir);
        let work = blocking::run(move || worktree::work(&tree)).await?;
        if outcome.status != Status::Done || work.changes.is_empty() {
            return Ok(outcome);
        }
        contact::note_back(run)?;
        let progress = run.record().progress.clone();
        let state = progress.loop_state.unwrap_or_default();
        if awaits_message {
            lands.message = state.history.last().and_then(|it| it.account.clone()).map(unfenced);
        }
        let suite = Suite { tolerated: state.tolerated, ..suite };
        let checks = Checks::of_loop(suite, progress.verdict.unwrap_or_default());
        let Err(failure) = landing::own(run, &lands, &checks).await else { return Ok(outcome) };

        let attempt = Some((work.tree, lands.message.clone()));
        let is_stuck = std::mem::replace(&mut last, attempt.clone()) == attempt;
        let can_go_on = !is_stuck
            && (state.history.len() as u32) < plan.max_iterations()
            && limits::exhausted(run).is_none()
            && plan.manifest.goal().is_none()
            && contact::can_send_again(run);
        let outcome = not_landed(run, plan, &lands, &failure).await;
        let Some(Remedy { needs_update, message }) = remedy(&failure, lands.onto.name()) else {
            return Ok(outcome);
        };
        if !can_go_on {
            return Ok(outcome);
        }
        if needs_update {
            update_worktree(run, &lands).await?;
        }
        awaits_message = matches!(failure, LandingFailure::Setback(Setback::Message(_)));
        contact::send_again(run, message)?;
    }
}

/// Rewrites the result, since the remote loop knows nothing of the landing.
pub fn conclude(run: &Run, plan: &Loop, outcome: &Outcome) {
    let lines = words::of_loop(&run.record(), plan, outcome);
    run.note(|progress| progress.result = Some(lines.join("\n")));
}
