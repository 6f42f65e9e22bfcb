//! Waiting until a job may run.

use futures_util::future::try_join_all;

use crate::control::wait;
use crate::job::{Name, Outcome, Plan, Status};
use crate::sys;
use crate::worker::Run;

pub fn is_needed(plan: &Plan) -> bool {
    !plan.after.is_empty()
}

/// Marks the job as running when its turn has come, or says why that will never be.
pub async fn wait_turn(run: &Run) -> Result<(), Outcome> {
    if is_needed(&run.plan) {
        let names: Vec<_> = run.plan.after.iter().map(Name::as_str).collect();
        run.pane.show(format!("[pi-bg] waiting for {}\n", names.join(", ")).as_bytes());
        try_join_all(run.plan.after.iter().map(|name| succeeded(run, name))).await?;
        run.update(|record| record.start(sys::now())).ok();
    }
    Ok(())
}

async fn succeeded(run: &Run, dependency: &Name) -> Result<(), Outcome> {
    let why = match wait::ended(&run.store, dependency).await {
        Ok(record) if record.status == Status::Done => return Ok(()),
        Ok(record) => format!("it was to run after {dependency}, which ended as {}", record.status),
        Err(error) => error.message,
    };
    Err(Outcome::without_code(Status::Skipped, why))
}
