//! What each kind of job does while it runs.

mod bash;
mod output;
mod run;

use std::rc::Rc;

pub use run::{Run, Steer};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::error::Error;
use crate::job::{Kind, Outcome, Status};

/// Does the job's work. The wrapper drops this future to stop it, and ends its processes.
pub async fn work(run: &Rc<Run>, steers: UnboundedReceiver<Steer>) -> Outcome {
    let result = match &run.plan.kind {
        Kind::Bash => bash::work(run, steers).await,
        Kind::Other(kind) => Err(Error::refused(format!("this version cannot run {kind} jobs"))),
    };
    result.unwrap_or_else(|error| Outcome::without_code(Status::Failed, error.message))
}
