//! Taking over a call of pi's own `bash` tool. That comes before the queue, since pi waits for it.

use std::pin::pin;
use std::rc::Rc;

use tokio::io::AsyncReadExt;

use crate::control::call::{Call, Request, ask};
use crate::error::OrLog;
use crate::job::{Delivery, Outcome, Status};
use crate::worker::Run;

/// Copies the call's output to the log while `work` queues and runs.
pub async fn take_over(run: &Run, call: &Call, work: impl Future<Output = Outcome>) -> Outcome {
    let Some(mut keeper) = ask(&call.socket, Request::Output).await.or_log("reach the command")
    else {
        // The call's own reply says what became of it.
        run.update(|record| record.delivery = Some(Delivery::Later)).or_log("store the record");
        return Outcome::killed("the call was cancelled while it moved");
    };
    let output = Rc::clone(&run.output);
    // A task, which goes on while the job is being stopped. It ends when the keeper does.
    let mut copy = tokio::task::spawn_local(async move {
        let mut chunk = vec![0; 1 << 16];
        while let Ok(count @ 1..) = keeper.raw().read(&mut chunk).await {
            output.pour(&chunk[..count]).await;
        }
    });
    let mut work = pin!(work);
    tokio::select! {
        outcome = &mut work => {
            // If the shell has not run, the keeper is still there, and is stopped as a leftover.
            if run.record().status == Status::Running && outcome.exit_code.is_some() {
                _ = copy.await;
            }
            outcome
        }
        _ = &mut copy => {
            if run.record().status == Status::Queued {
                return Outcome::without_code(Status::Lost, "its keeper died while it was queued");
            }
            work.await
        }
    }
}
