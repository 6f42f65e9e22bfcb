//! Landing the work of ended jobs, one after another.

use super::examine::Checks;
use super::{Passage, finish_earlier, store};
use crate::control::{landing, prepare};
use crate::error::Result;
use crate::job::landing::{Landing, Report};
use crate::job::{Name, Outcome};
use crate::text::listed;
use crate::worker::Run;

/// Work that cannot land is left as it is, and the rest goes on.
pub async fn work(run: &Run, landing: &Landing) -> Outcome {
    let mut left = Vec::new();
    for name in &landing.jobs {
        if let Err(error) = land(run, landing, name).await {
            store(run, &Report::failed(name.clone(), landing, error)).await;
            left.push(name);
        }
    }
    if left.is_empty() {
        return Outcome::exited(0);
    }
    Outcome::failed(format!("not landed: {}", listed(&left)))
}

async fn land(run: &Run, landing: &Landing, name: &Name) -> Result<()> {
    let job = run.store.require(name)?;
    if finish_earlier(run, landing, &job).await {
        return Ok(());
    }
    // The landing whose turn came before ours may have been of the same work.
    if job.workspace.worktree.as_ref().is_some_and(|tree| tree.landed && tree.removed) {
        let mut report = Report::new(name.clone(), Vec::new());
        report.say("Its work has landed already.");
        store(run, &report).await;
        return Ok(());
    }
    let tree = prepare::idle_worktree(&run.store, &job).await?;
    let sharers = landing::sharers(&run.store, &job);
    let lander = landing::lander(&sharers, tree, landing).await?;
    if let Some(why) = landing::objection(&sharers, &lander.work) {
        return Err(landing::refusal(name, &why));
    }
    let checks = Checks::new(run, landing::checked_job(&sharers), landing, &lander.worktree);
    let landed = Passage::new(run, landing, &job, lander).land(&checks).await;
    landed.map_err(|failure| failure.to_error(landing, name))
}

/// The result of a job that has only landed others' work.
pub fn words(reports: &[Report]) -> String {
    let each = reports.iter().filter(|report| !report.words().is_empty());
    Vec::from_iter(each.map(|report| format!("{}: {}", report.job, report.words()))).join("\n")
}
