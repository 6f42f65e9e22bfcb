//! What each kind of job does while it runs.

mod agent;
mod bash;
mod group;
mod inbox;
pub mod isolation;
mod output;
mod part;
mod run;
pub mod sensor_loop;

use std::convert::Infallible;
use std::rc::Rc;

pub use run::Run;

use crate::error::{Error, Result};
use crate::job::{Kind, Outcome, Plan, Record, Status};
use crate::sys::line_editor::LineEditor;

/// Does the job's work. The wrapper drops this future to stop it, and ends its processes.
pub async fn work(run: &Rc<Run>) -> Outcome {
    let work = async {
        // Boxed, so that a job holds only the memory of what it does.
        Box::pin(isolation::set_up(run)).await?;
        match run.plan.kind {
            Kind::Bash => bash::work(run).await,
            _ => Box::pin(steerable(run)).await,
        }
    };
    work.await.unwrap_or_else(|error| Outcome::without_code(Status::Failed, error.message))
}

async fn steerable(run: &Run) -> Result<Outcome> {
    let work = async {
        match &run.plan {
            Plan { task: Some(task), .. } => agent::work(run, task).await,
            Plan { sensor_loop: Some(plan), .. } => sensor_loop::work(run, plan).await,
            Plan { group: Some(group), .. } => group::work(run, group).await,
            _ => Err(Error::refused("this version cannot run that kind of job")),
        }
    };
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
pub async fn conclude(run: &Run, outcome: &Outcome) {
    let parts = part::account_all(run);
    if let Some(plan) = &run.plan.sensor_loop {
        sensor_loop::conclude(run, plan, outcome);
    }
    if let Some(group) = &run.plan.group {
        group::conclude(run, group, &parts);
    }
    if run.plan.kind != Kind::Bash {
        note_outliving(run);
    }
    Box::pin(isolation::tidy(run)).await;
}

/// They belong to the worker's session, so its parent would not hear of them otherwise.
fn note_outliving(run: &Run) {
    let mut names =
        run.store.live_where(|entry| entry.ancestors.contains(&run.name)).unwrap_or_default();
    names.retain(|name| run.store.read(name).iter().flatten().any(Record::is_live));
    run.note(|progress| progress.outliving = names);
}
