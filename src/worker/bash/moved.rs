//! The worker of a command that pi began, and that has moved to the background.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;

use tokio::io::AsyncReadExt;

use crate::control::call::{Call, Request, ask};
use crate::error::{OrLog, Result};
use crate::job::{Delivery, Outcome, Status};
use crate::sys::children;
use crate::worker::Run;

pub async fn work(run: &Rc<Run>, call: &Call) -> Result<Outcome> {
    let lines = async {
        io::Result::Ok((
            ask(&call.socket, Request::Status).await?,
            ask(&call.socket, Request::Output).await?,
        ))
    };
    let Some((mut status, mut keeper)) = lines.await.or_log("reach the command") else {
        // The call's own reply says what became of it.
        run.update(|record| record.delivery = Some(Delivery::Later))?;
        return Ok(Outcome::killed("the call was cancelled while it moved"));
    };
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
