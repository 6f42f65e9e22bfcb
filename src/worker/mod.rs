//! What each kind of job does while it runs.

pub mod agent;
pub mod away;
mod bash;
mod batch;
mod bounds;
pub mod check_loop;
pub mod each;
mod graph;
pub mod holding;
mod inbox;
pub mod isolation;
mod members;
mod output;
mod part;
pub mod race;
mod remote;
mod run;
mod safeguards;
mod slurm;

use std::convert::Infallible;
use std::rc::Rc;

use crate::control::repair;
use crate::error::{Error, Result};
use crate::job::machine::Placement;
use crate::job::{Kind, Outcome, Record, Status, Steering};
use crate::sys::line_editor::LineEditor;
pub use run::Run;

/// Does the job's work. The wrapper drops this future to stop it, and ends its processes.
pub async fn work(run: &Rc<Run>) -> Outcome {
    let work = async {
        // Boxed, so that a job holds only the memory of what it does.
        Box::pin(isolation::set_up(run)).await?;
        Box::pin(safeguards::set_up(run)).await?;
        match (run.plan.destination(), run.plan.kind.steering()) {
            (Some(_), Steering::Message) => {
                return steerable(run, Box::pin(remote::work(run))).await;
            }
            (Some(_), _) => return Box::pin(remote::work(run)).await,
            (None, _) if run.plan.on.is_some() => return Box::pin(slurm::work(run)).await,
            (None, _) => {}
        }
        match &run.plan.kind {
            Kind::Bash(bash) => bash::work(run, bash).await,
            Kind::Agent(agent) => steerable(run, Box::pin(agent::work(run, &agent.task))).await,
            Kind::Loop(plan) => steerable(run, Box::pin(check_loop::work(run, plan))).await,
            Kind::Batch(batch) => steerable(run, Box::pin(batch::work(run, batch))).await,
            Kind::Graph(graph) => steerable(run, Box::pin(graph::work(run, graph))).await,
            Kind::Race(race) => steerable(run, Box::pin(race::work(run, race))).await,
            Kind::Each(each) if each.item.kind.agent().is_none() => {
                Box::pin(each::work(run, each)).await
            }
            Kind::Each(each) => steerable(run, Box::pin(each::work(run, each))).await,
            Kind::Other(_) => Err(Error::refused("this version cannot run that kind of job")),
        }
    };
    work.await.unwrap_or_else(|error| Outcome::without_code(Status::Failed, error.to_string()))
}

/// Makes sure that its machine can run the job, while its launcher is still there to be told.
pub async fn check_machine(run: &Run) -> Result<()> {
    match run.plan.on.as_ref().filter(|_| !run.record().is_away()) {
        Some(Placement { ssh: Some(_), .. }) => Box::pin(remote::prepare(run)).await,
        Some(Placement { slurm: Some(args), .. }) => crate::sys::slurm::check(args.clone()).await,
        _ => Ok(()),
    }
}

async fn steerable(run: &Run, work: impl Future<Output = Result<Outcome>>) -> Result<Outcome> {
    tokio::select! {
        result = work => result,
        never = read_keyboard(run) => match never {},
    }
}

/// Turns the lines that someone types in the pane into steers.
async fn read_keyboard(run: &Run) -> Infallible {
    let mut editor = LineEditor::default();
    loop {
        let line = editor.press(&run.pane.keys().await);
        run.pane.show_typing(editor.text());
        line.map(|line| run.inbox.post(line, false));
    }
}

/// Completes the record, however the work ended, once the job's processes are gone.
pub fn conclude(run: &Run, outcome: &Outcome) {
    if run.plan.destination().is_some() {
        return;
    }
    let parts = part::account_all(run);
    safeguards::take_over_losses(run, &parts);
    match &run.plan.kind {
        Kind::Loop(plan) => check_loop::conclude(run, plan, outcome),
        Kind::Batch(batch) => batch::conclude(run, batch, &parts),
        Kind::Graph(graph) => graph::conclude(run, graph, &parts),
        Kind::Race(race) => race::conclude(run, race, &parts),
        Kind::Each(_) => each::conclude(run, outcome),
        Kind::Bash(_) | Kind::Agent(_) | Kind::Other(_) => {}
    }
    if !run.plan.kind.tasks().is_empty() {
        note_outliving(run);
    }
}

/// What is left to do in git. The wrapper drops this future if a kill or a timeout cannot wait.
pub async fn tidy(run: &Run) {
    if run.plan.destination().is_some() {
        return remote::tidy(run).await;
    }
    match &run.plan.kind {
        // For the shares of the items that were stopped.
        Kind::Each(_) => {
            let prefix = format!("{}-item-", run.name);
            let live = run.store.live_names().unwrap_or_default();
            live.iter()
                .filter(|name| name.as_str().starts_with(&prefix))
                .for_each(|share| run.store.leave(share));
        }
        Kind::Loop(plan) => Box::pin(check_loop::tidy(run, plan)).await,
        // It may have been stopped while it made a member's worktree.
        Kind::Graph(_) | Kind::Race(_) => Box::pin(repair::abandoned_launches(&run.store)).await,
        Kind::Bash(_) | Kind::Agent(_) | Kind::Batch(_) | Kind::Other(_) => {}
    }
    Box::pin(safeguards::look_for_losses(run)).await;
    Box::pin(isolation::tidy(run)).await;
}

/// They belong to the worker's session, so its parent would not hear of them otherwise.
fn note_outliving(run: &Run) {
    let mut names =
        run.store.live_where(|entry| entry.ancestors.contains(&run.name)).unwrap_or_default();
    names.retain(|name| run.store.read(name).iter().flatten().any(Record::is_live));
    run.note(|progress| progress.outliving = names);
}
