//! What a job takes on from the place where it runs: another job's worktree, and with `--in` that
//! job's pool values.

use super::Run;
use crate::control::interrupted::newest_run;
use crate::control::pools::queue;
use crate::control::wait::Subscription;
use crate::error::{Error, Result};
use crate::job::{Name, Record, Status, pool};
use crate::sys::blocking;
use crate::worktree;

pub async fn take_on(run: &Run) -> Result<()> {
    if run.plan.on.is_some() || run.call.is_some() {
        return Ok(());
    }
    if let Some(name) = run.plan.single().kind.command().and_then(|bash| bash.within.as_ref()) {
        let other = started(run, name).await?;
        let has_just_ended = other.completed_at >= Some(run.record().started_at);
        if has_just_ended && !other.plan.needs.is_empty() {
            return Err(Error::failed(pool::values_gone(&other.name)));
        }
        let values = queue::values_of(&run.store, &other, &run.settings.pools);
        run.inheritance.replace_with(|own| own.clone().with(values));
    }
    // Most jobs are in no linked worktree, and need no thread to find that out.
    let may_be_inside = run.cwd.ancestors().any(|dir| dir.join(".git").is_file());
    if run.worktree().is_none() && may_be_inside {
        let dir = run.cwd.clone();
        if let Some(tree) = blocking::run(move || worktree::containing(&dir)).await {
            let changes = worktree::environment(&tree.checkout, &tree.path, &tree.runtime);
            run.inheritance.replace_with(|own| own.clone().with(changes));
        }
    }
    Ok(())
}

/// The job's newest run, once that has left the queue and so has its values.
async fn started(run: &Run, name: &Name) -> Result<Record> {
    let gone = || Error::failed(format!("{name}, which it was to run in, has expired"));
    let name = newest_run(&run.store, name).ok_or_else(gone)?.name;
    let mut changes = Subscription::new(&run.store, &name, true).await;
    loop {
        let job = run.store.require(&name)?;
        if job.status != Status::Queued {
            return Ok(job);
        }
        changes.next().await?;
    }
}
