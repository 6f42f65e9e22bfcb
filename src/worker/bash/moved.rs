//! The worker of a command that pi began, and that has moved to the background. Its keeper runs
//! the shell, and `wrapper/call.rs` takes the output.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::control::call::{Call, Request, ask};
use crate::error::{Context, Result};
use crate::job::{Outcome, Status};
use crate::sys::children;
use crate::sys::process_tree::{ProcessTree, Root};
use crate::worker::Run;

pub async fn work(run: &Run, call: &Call) -> Result<Outcome> {
    let variables = run.pool_variables.borrow().clone();
    let started = async {
        let mut keeper = ask(&call.socket, Request::Run(variables)).await?;
        keeper.receive().await.map(|shell| (keeper, shell))
    };
    let (mut keeper, (pid, started_at)) = started.await.cannot("start the command")?;
    if let Ok(status) = keeper.receive().await {
        return Ok(children::outcome(ExitStatus::from_raw(status)));
    }
    // The shell is an orphan now, and may hide its mark.
    let shell =
        ProcessTree { root: Some(Root::Worker { pid, started_at }), ..run.processes.clone() };
    shell.stop(run.settings.kill_grace).await;
    Ok(Outcome::without_code(Status::Lost, "its keeper died, so how it ended is unknown"))
}
