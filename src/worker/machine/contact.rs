//! Keeping in touch with a machine of any kind. Once a job is sent, only its machine can end it.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::job::machine::{RemoteState, Resumed};
use crate::job::{Condition, Outcome, Progress};
use crate::sys::{blocking, files};
use crate::worker::Run;

/// How long a kill waits to hear from a machine that has not been given up yet.
const KILL_TIMEOUT: Duration = Duration::from_secs(20);

/// Syncs the record before anything is sent, so that even after a power cut the job is not taken to
/// have ended.
pub(super) async fn note_sent(run: &Run) -> Result<()> {
    run.remote(|remote| remote.is_sent = true);
    run.update(|_| {}).inspect_err(|_| run.remote(|remote| remote.is_sent = false))?;
    let record = run.store.record_path(&run.name);
    blocking::run(move || files::sync(&record)).await.map_err(run.store.cannot("sync a record"))
}

/// Notes that the results are back. From now on the job ends with its wrapper, like a local one.
pub fn note_back(run: &Run) -> Result<()> {
    run.remote(|remote| remote.is_sent = false);
    run.update(|_| {})
}

/// Only the first wrapper is sure to have the variables that travel.
pub fn can_send_again(run: &Run) -> bool {
    run.plan.on.iter().flat_map(|on| &on.env).all(|name| std::env::var(name).is_ok())
}

/// Has the driver's next `work` go on from the loop that has ended there, with this message.
pub fn send_again(run: &Run, message: String) -> Result<()> {
    let Progress { usage, delegated, .. } = run.record().progress;
    let printed = run.output.log.output_bytes();
    run.outgoing.take();
    run.remote(|remote| {
        *remote = RemoteState {
            resumes: remote.to_resume().map(|it| Resumed { message: Some(message), ..it }),
            earlier_usage: usage,
            earlier_delegated: delegated,
            fetched: remote.fetched.take(),
            code: remote.code.take(),
            skew: -(printed as i64),
            ..RemoteState::default()
        }
    });
    run.update(|_| {})
}

/// It is stored, so that it is also carried out by a later wrapper.
pub fn ask_to_stop(run: &Run, outcome: Outcome) {
    run.remote(|remote| remote.stop = Some(outcome));
    run.save();
    run.stop_requests.send_replace(());
}

/// Sleeps between two tries, unless the job is to be stopped.
pub(super) async fn pause(run: &Run, length: Duration) {
    let mut stop_requests = run.stop_requests.subscribe();
    if run.remote(|remote| remote.stop.is_none()) {
        _ = tokio::time::timeout(length, stop_requests.changed()).await;
    }
}

pub(super) fn note_silence(run: &Run, why: &Error) {
    let why = why.to_string();
    let was = run.note(|progress| progress.condition.replace(Condition::Unreachable));
    if run.remote(|remote| remote.reason.replace(why.clone())).as_ref() != Some(&why)
        || was != Some(Condition::Unreachable)
    {
        run.pane.show(format!("\r\n[pi-bg] {why}; trying again\n").as_bytes());
        run.save();
    }
    run.silences.send_replace(());
}

/// Returns if a kill that has just been asked for does not get through.
pub async fn kill_fails(run: &Run) -> Error {
    let mut silences = run.silences.subscribe();
    let grace = run.settings.kill_grace;
    let is_cut_off = || run.record().progress.condition == Some(Condition::Unreachable);
    loop {
        _ = tokio::time::timeout(grace + KILL_TIMEOUT, silences.changed()).await;
        if is_cut_off() {
            let name = &run.name;
            let why = run
                .remote(|remote| remote.reason.clone())
                .unwrap_or("its machine does not answer".into());
            return Error::failed(format!("{name} may still be running: {why}"))
                .hint(format!("it is stopped as soon as its machine answers; `bg_kill --abandon {name}` gives up on it"));
        }
    }
}
