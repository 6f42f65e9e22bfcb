//! What each kind of job does while it runs.

pub mod agent;
mod bash;
mod bounds;
pub mod check_loop;
mod checking;
mod command;
pub mod group;
pub mod holding;
mod inbox;
pub mod isolation;
mod landing;
pub mod machine;
mod output;
mod part;
mod pause;
mod run;
mod safeguards;
mod surroundings;

use std::convert::Infallible;
use std::rc::Rc;

use crate::error::{Error, Result};
use crate::job::{Combine, Kind, Outcome, Record, Status, Steering};
use crate::sys::line_editor::LineEditor;
pub use inbox::Manner;
pub use run::Run;

/// Does the job's work. The wrapper drops this future to stop it, and ends its processes.
pub async fn work(run: &Rc<Run>) -> Outcome {
    let work = async {
        // Boxed, so that a job holds only the memory of what it does.
        Box::pin(isolation::set_up(run)).await?;
        Box::pin(surroundings::take_on(run)).await?;
        Box::pin(safeguards::set_up(run)).await?;
        if let Some(driver) = machine::driver_of(&run.plan) {
            if let (Kind::Loop(plan), Some(lands)) = (&run.plan.kind, &run.plan.landing) {
                let work = Box::pin(check_loop::remote::work(run, plan, lands, driver));
                return steerable(run, work).await;
            }
            return match run.plan.kind.steering() {
                Steering::Message => steerable(run, driver.work(run)).await,
                _ => driver.work(run).await,
            };
        }
        match &run.plan.kind {
            Kind::Bash(bash) => bash::work(run, bash).await,
            Kind::Agent(agent) => steerable(run, Box::pin(agent::work(run, &agent.task))).await,
            Kind::Loop(plan) => steerable(run, Box::pin(check_loop::work(run, plan))).await,
            Kind::Group(group) if group.combine == Combine::Land => {
                let plan = run.plan.landing.as_ref().ok_or(Error::refused("no work is named"))?;
                Ok(Box::pin(landing::jobs::work(run, plan)).await)
            }
            Kind::Group(group) if run.plan.kind.steering() == Steering::Refused => {
                Box::pin(group::work(run, group)).await
            }
            Kind::Group(group) => steerable(run, Box::pin(group::work(run, group))).await,
            Kind::Other(_) => Err(Error::refused("this version cannot run that kind of job")),
        }
    };
    work.await.unwrap_or_else(|error| Outcome::without_code(Status::Failed, error.to_string()))
}

/// Makes sure that its machine can run the job, while its launcher is still there to be told.
pub async fn check_machine(run: &Run) -> Result<()> {
    let is_sent = run.record().is_on_machine();
    match machine::driver_of(&run.plan) {
        Some(driver) if !is_sent => driver.prepare(run).await,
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
        if let Some(line) = line {
            drop(run.inbox.post(line, Manner::Plain));
        }
    }
}

/// Completes the record, however the work ended, once the job's processes are gone.
pub fn conclude(run: &Run, outcome: &Outcome) {
    if run.plan.is_mirrored() {
        if let (Kind::Loop(plan), Some(_)) = (&run.plan.kind, &run.plan.landing) {
            check_loop::remote::conclude(run, plan, outcome);
        }
        return;
    }
    let parts = part::account_all(run);
    safeguards::take_over_losses(run, &parts);
    match &run.plan.kind {
        Kind::Loop(plan) => check_loop::conclude(run, plan, outcome),
        Kind::Group(group) if group.combine == Combine::Land => {
            run.note(|progress| progress.result = Some(landing::jobs::words(&progress.landings)));
        }
        Kind::Group(group) => group::conclude(run, group, outcome),
        Kind::Bash(_) | Kind::Agent(_) | Kind::Other(_) => {}
    }
    if !run.plan.kind.tasks().is_empty() {
        note_outliving(run);
    }
}

/// What is left to do in git. The wrapper drops this future if a kill or a timeout cannot wait.
pub async fn tidy(run: &Run) {
    if let Some(driver) = machine::driver_of(&run.plan) {
        driver.tidy(run).await;
    }
    if let Kind::Loop(plan) = &run.plan.kind
        && !run.plan.is_mirrored()
    {
        Box::pin(check_loop::tidy(run, plan)).await;
    }
    Box::pin(safeguards::look_for_losses(run)).await;
    Box::pin(isolation::tidy(run)).await;
}

/// Notes the jobs that the agents started and that are still live. They belong to the worker's
/// session, so its parent would not hear of them otherwise.
fn note_outliving(run: &Run) {
    let mut names =
        run.store.live_where(|entry| entry.ancestors.contains(&run.name)).unwrap_or_default();
    names.retain(|name| run.store.read(name).iter().flatten().any(Record::is_live));
    run.note(|progress| progress.outliving = names);
}
