//! `--land` for a loop on another machine. Its work lands here once it has come back, and any
//! failure to land is sent to the loop there.

use super::landing::{AfterAttempt, Attempts, GreenWork};
use super::{has_landed_before, words};
use crate::error::Result;
use crate::job::check_loop::{Loop, Suite};
use crate::job::landing::Landing;
use crate::job::{Outcome, Status};
use crate::sys::blocking;
use crate::worker::Run;
use crate::worker::landing::Checks;
use crate::worker::machine::{Driver, contact};
use crate::worktree;

pub async fn work(run: &Run, plan: &Loop, lands: &Landing, driver: &dyn Driver) -> Result<Outcome> {
    if has_landed_before(run).await {
        return Ok(Outcome::exited(0));
    }
    let mut attempts = Attempts::new(run, plan, lands);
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
        let suite = Suite { tolerated: state.tolerated, ..suite };
        let work = GreenWork {
            tree: work.tree,
            checks: Checks::of_loop(suite, progress.verdict.unwrap_or_default()),
            reply: state.reply,
            can_iterate: (state.history.len() as u32) < plan.max_iterations()
                && contact::can_send_again(run),
        };
        match attempts.land(work).await? {
            AfterAttempt::Landed => return Ok(outcome),
            AfterAttempt::GiveUp(outcome) => return Ok(outcome),
            AfterAttempt::Mend(remedy) => contact::send_again(run, remedy.message)?,
        }
    }
}

/// Rewrites the result, since the remote loop knows nothing of the landing.
pub fn conclude(run: &Run, plan: &Loop, outcome: &Outcome) {
    let lines = words::of_loop(&run.record(), plan, outcome);
    run.note(|progress| progress.result = Some(lines.join("\n")));
}
