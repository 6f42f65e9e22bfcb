//! What each kind of job does while it runs.

mod agent;
mod bash;
mod inbox;
mod output;
mod run;

use std::rc::Rc;

pub use run::Run;

use crate::error::Error;
use crate::job::{Kind, Outcome, Status};

/// Does the job's work. The wrapper drops this future to stop it, and ends its processes.
pub async fn work(run: &Rc<Run>) -> Outcome {
    // Boxed, so that a job holds only the memory of its own kind.
    let result = match (&run.plan.kind, &run.plan.task) {
        (Kind::Bash, _) => bash::work(run).await,
        (Kind::Pi, Some(task)) => tokio::select! {
            result = Box::pin(agent::work(run, task)) => result,
            never = Box::pin(agent::read_keyboard(run)) => match never {},
        },
        _ => Err(Error::refused("this version cannot run that kind of job")),
    };
    result.unwrap_or_else(|error| Outcome::without_code(Status::Failed, error.message))
}
