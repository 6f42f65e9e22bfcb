//! A job's worktree, from its set-up to the question of whether it holds anything.

use std::time::Duration;

use super::Run;
use crate::control::prepare;
use crate::error::{Context, Error, OrLog, Result};
use crate::job::Outcome;
use crate::sys::git::Git;
use crate::sys::lock::Lock;
use crate::sys::{blocking, shell};
use crate::worktree;

/// Only so that a command which hangs does not keep a job with no timeout for ever.
pub const SETUP_TIMEOUT: Duration = Duration::from_secs(3600);

pub async fn set_up(run: &Run) -> Result<()> {
    let Some(mut tree) = run.worktree().filter(|tree| tree.awaits_setup) else {
        return Ok(());
    };
    if let Some(script) = &run.settings.worktree_setup {
        run.say("setting up the worktree");
        let mut command = run.command("bash");
        shell::run_script(&mut command, script).current_dir(&tree.path).env("PWD", &tree.path);
        command.env("PI_BG_CHECKOUT", &tree.checkout);
        let ended = run
            .children
            .run(command, SETUP_TIMEOUT, async |bytes| run.output.pour(bytes).await)
            .await;
        let failure = ended
            .cannot("run worktree_setup")?
            .map_or(Some("no end within an hour".into()), |o| o.error);
        if let Some(how) = failure {
            return Err(Error::failed(format!("worktree_setup failed: {how}")));
        }
    }
    tree.awaits_setup = false;
    let (ready, is_set_up) = (tree.clone(), run.settings.worktree_setup.is_some());
    blocking::run(move || {
        if is_set_up { worktree::mark_ready(&ready, true) } else { worktree::describe(&ready) }
    })
    .await;
    run.update(|record| record.workspace.worktree = Some(tree)).or_log("store the record");
    Ok(())
}

/// Two loops in one working tree would roll back each other's work.
pub fn claim_tree(run: &Run, git: &Git) -> Result<Option<Lock>> {
    Lock::try_acquire(&run.store.lock_path(&["loop", &git.top.to_string_lossy()]))
        .map_err(run.store.cannot("take a lock"))
}

pub fn taken() -> Outcome {
    Outcome::exited(2).because(
        "refused: another loop is at work in this tree; give this one --worktree or --after",
    )
}

/// Notes the changed files, and removes a worktree that holds nothing.
pub async fn tidy(run: &Run) {
    let Some(mut tree) = run.worktree().filter(|_| run.plan.isolation.is_some()) else { return };
    let is_in_use = !matches!(prepare::job_in(&run.store, &tree.path, &run.name).await, Ok(None));
    let (changes, tree) = blocking::run(move || (worktree::tidy(&mut tree, is_in_use), tree)).await;
    run.update(|record| {
        (record.workspace.worktree, record.progress.changes) = (Some(tree), changes)
    })
    .or_log("store the record");
}
