//! All that can ask for a job to be stopped: a kill, a signal, a cut tether, and its timeout.

use std::future::pending;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::signals::Signals;
use crate::error::OrLog;
use crate::job::{Delivery, Outcome, Status};
use crate::sys::socket::Connection;
use crate::text::duration;
use crate::worker::Run;
use crate::worker::machine::contact;

pub struct Stops {
    pub kills: UnboundedReceiver<Outcome>,
    pub signals: Signals,
    /// The connection to the launcher, if the job dies with its launcher.
    pub tether: Option<Connection>,
    pub began: Instant,
    pub timeout: Option<Duration>,
}

impl Stops {
    /// Like `next`, but a job that is on another machine is only asked to stop, and ends when it has.
    pub async fn next_final(&mut self, run: &Run) -> Outcome {
        loop {
            let outcome = self.next(run).await;
            if !run.record().is_on_machine() || outcome.status == Status::Lost {
                return outcome;
            }
            if run.record().progress.interrupted {
                // This machine is going down. Whoever looks next gives the job a new wrapper.
                std::process::exit(0);
            }
            self.tether = None;
            self.timeout = None;
            contact::ask_to_stop(run, outcome);
        }
    }

    /// Waits for one, and says how it would end the job.
    pub async fn next(&mut self, run: &Run) -> Outcome {
        tokio::select! {
            biased;
            Some(outcome) = self.kills.recv() => outcome,
            (why, is_persons) = self.signals.next() => {
                run.note(|progress| progress.interrupted = !is_persons);
                Outcome::killed(why)
            }
            () = cut(&mut self.tether) => {
                // The caller has cancelled the call, so the notice should not start a turn.
                run.update(|record| record.delivery = Some(Delivery::Later)).or_log("store the record");
                Outcome::killed("the call that started it was cancelled")
            }
            outcome = time_out(run, self.began, self.timeout) => outcome,
        }
    }
}

/// Waits for the launcher to hang up without having released the job.
async fn cut(tether: &mut Option<Connection>) {
    if let Some(launcher) = tether
        && launcher.receive::<()>().await.is_err()
    {
        return;
    }
    *tether = None;
    pending().await
}

pub async fn time_out(run: &Run, since: Instant, limit: Option<Duration>) -> Outcome {
    let Some(limit) = limit else { return pending().await };
    // The limit on an agent's run does not count its wait for a usage limit.
    let due = || {
        since
            + limit
            + if run.plan.timeout.is_none() { run.time_suspended.get() } else { Duration::ZERO }
    };
    while Instant::now() < due() {
        sleep_until(due()).await;
    }
    let phase = run.record().status;
    let limit = duration::show(limit);
    Outcome::without_code(Status::Timeout, format!("still {phase} after its limit of {limit}"))
}
