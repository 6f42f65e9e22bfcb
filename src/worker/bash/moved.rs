//! The worker of a command that pi began, and that has moved to the background.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;

use tokio::io::AsyncReadExt;

use crate::control::call::{Call, Request, ask};
use crate::error::{Context, Result};
use crate::job::{Outcome, Status};
use crate::sys::children;
use crate::worker::Run;

pub async fn work(run: &Rc<Run>, call: &Call) -> Result<Outcome> {
    let mut status = ask(&call.socket, Request::Status).await.cannot("reach the command")?;
    let mut keeper = ask(&call.socket, Request::Output).await.cannot("reach the command")?;
    let output = Rc::clone(&run.output);
    // A task, which goes on while the job is being stopped.
    let copy = tokio::task::spawn_local(async move {
        let mut chunk = vec![0; 1 << 16];
        while let Ok(count @ 1..) = keeper.raw().read(&mut chunk).await {
            output.pour(&chunk[..count]).await;
        }
    });
    _ = copy.await;
    Ok(match status.receive().await {
        Ok(raw) => children::outcome(ExitStatus::from_raw(raw)),
        Err(_) => {
            Outcome::without_code(Status::Lost, "its keeper died, so how it ended is unknown")
        }
    })
}
