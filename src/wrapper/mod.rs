//! The process in the pane. It takes a job through the lifecycle that all kinds share:
//! publish, queue, work, stop what is left, report, linger.

mod call;
mod doorbell;
mod hooks;
mod listening;
mod monitor;
mod prompts;
mod queue;
mod signals;
mod silence;
mod stops;
mod wind_down;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::doorbell::Doorbell;
use self::monitor::Monitor;
use self::signals::Signals;
use self::stops::Stops;
use self::wind_down::wind_down;
use crate::control::hooks::attention_at_end;
use crate::control::interrupted::note_successor;
use crate::control::spec::Spec;
use crate::control::{kill, notify, retention};
use crate::error::{Context, Error, OrLog, Result};
use crate::job::{Outcome, Role, Status, report};
use crate::store::WRITE_RETRY;
use crate::sys::process_tree::Stopped;
use crate::sys::socket::{Connection, Listener};
use crate::sys::tmux::Server;
use crate::sys::{self, blocking, platform};
use crate::text::{self};
use crate::worker::{self, Run};

pub async fn wrap(handover: &Path) -> Result<()> {
    sys::inheritance::lift_own_limits();
    // Find the binary's path now, before an upgrade can replace it.
    _ = sys::own_binary();
    let signals = Signals::catch().cannot("catch signals")?;
    let mut launcher = Connection::to(handover).await.cannot("reach the launcher")?;
    let (run, listener, tethered) = match publish(&mut launcher).await {
        Ok(published) => published,
        Err(error) => {
            return launcher.send(&Err::<(), _>(error)).await.cannot("answer the launcher");
        }
    };
    let monitor = Monitor::start(&run).or_log("search the log").flatten();
    let (doorbell, kills) = Doorbell::answer(listener, &run, monitor.clone());
    let mut stops = Stops {
        kills,
        signals,
        tether: None,
        began: Instant::now().checked_sub(age(&run)).unwrap_or_else(Instant::now),
        timeout: run.plan.timeout,
    };
    let checked = tokio::select! {
        biased;
        checked = worker::check_machine(&run) => checked,
        outcome = stops.next(&run) => Err(Error::failed(outcome.error.unwrap_or_default())),
    };
    if let Err(error) = checked {
        worker::tidy(&run).await;
        run.store.remove(&run.name)?;
        run.retire();
        return launcher.send(&Err::<(), _>(error)).await.cannot("answer the launcher");
    }
    // The wrapper notes this, since the launcher could die first and the job would then be
    // recovered twice.
    if let Some(old) = &run.record().workspace.recovers {
        note_successor(&run.store, old, &run.name);
    }
    let outcome = supervise(&run, launcher, tethered, &mut stops).await;
    tracing::debug!(job = %run.name, status = %outcome.status, code = outcome.exit_code, "the work has ended");
    run.close_inbox();

    let stopped = wind_down(&run, &outcome, monitor.as_ref(), &mut stops).await;
    if outcome.error.as_deref() == Some(signals::HUNG_UP) && was_closed_alone(&run).await {
        run.note(|progress| progress.interrupted = false);
    }
    let was_stopped = outcome.was_stopped();
    let mut signals = stops.signals;
    report(&run, outcome, stopped, &doorbell, &mut signals).await?;
    queue::leave(&run).await;
    doorbell.announce_end();
    // Yield, so that the waiters are told before a thread is started for the sync.
    tokio::task::yield_now().await;
    let store = run.store.clone();
    let record = run.record().clone();
    blocking::run(move || store.sync(&record)).await;
    run.retire();
    drop(doorbell);
    tracing::debug!(job = %run.name, "reported");

    run.pane.show(farewell(&run).as_bytes());
    Box::pin(hooks::at_end(&run)).await;
    retention::run_if_due(&run.store, &run.settings).await.or_log("expire old jobs");
    let leftover_work = async {
        run.output.log.settled().await;
        if !was_stopped && let Some(monitor) = &monitor {
            monitor.caught_up(&run).await;
        }
    };
    tokio::select! {
        _ = async { tokio::join!(leftover_work, linger(&run)) } => {}
        _ = signals.next() => {}
    }
    Ok(())
}

/// How long the job had been there before this wrapper.
fn age(run: &Run) -> Duration {
    match &run.call {
        Some(call) => call.age(),
        None if run.record().is_on_machine() => run.record().age(sys::now(), &platform::clock()),
        None => Duration::ZERO,
    }
}

async fn publish(launcher: &mut Connection) -> Result<(Rc<Run>, Listener, bool)> {
    let mut spec: Spec = launcher.receive().await.cannot("read the job's spec")?;
    spec.record.pid = Some(std::process::id());
    spec.record.socket = Server::enclosing_socket();
    spec.record.call = spec.call.as_ref().map(|call| call.state.mark.clone());
    if !queue::is_needed(&spec.record.plan) {
        spec.record.start(spec.call.as_ref().map_or(sys::now(), |call| call.began_at));
    }
    // Bind before the job is visible, so that anyone who sees the job can reach it.
    let listener = Listener::bind(&spec.store.doorbell_path(&spec.record.name))
        .map_err(spec.store.cannot("create a socket"))?;
    let tethered = spec.tethered;
    let run = Run::publish(spec)?;

    Ok((run, listener, tethered))
}

/// Answers the launcher, queues and works, until the job ends or something ends it.
async fn supervise(
    run: &Rc<Run>,
    mut launcher: Connection,
    tethered: bool,
    stops: &mut Stops,
) -> Outcome {
    let stopped = tokio::select! {
        biased;
        () = queue::join(run) => None,
        outcome = stops.next(run) => Some(outcome),
    };
    let published: Result<_> = Ok(run.record().clone());
    // A job that is being killed can then never leave a child behind: either the child is in
    // the live index by now, or its launcher is dead.
    if launcher.send(&published).await.is_err() && !run.record().is_on_machine() {
        let is_recovery = run.record().workspace.recovers.is_some();
        run.note(|progress| progress.interrupted = is_recovery);
        return Outcome::killed("its launcher died before it could start");
    }
    // A part waits until its loop or group has stored its name, so that a recovery cannot run it a
    // second time.
    if stopped.is_none() && run.plan.role == Role::Part {
        let told = tokio::select! {
            told = launcher.receive::<()>() => told,
            outcome = stops.next(run) => return outcome,
        };
        if told.is_err() {
            return Outcome::killed("the job that started it ended first");
        }
    }
    stops.tether = tethered.then_some(launcher);
    let queue_and_work = || async {
        if let Err(outcome) = Box::pin(queue::wait_turn(run)).await {
            return outcome;
        }
        tokio::select! {
            biased;
            outcome = worker::work(run) => outcome,
            never = silence::watch(run) => match never {},
            never = prompts::watch(run) => match never {},
            never = hooks::call_for_answers(run) => match never {},
            outcome = stops::time_out(run, Instant::now(), run.plan.run_timeout()) => outcome,
        }
    };
    let work = async {
        match &run.call {
            Some(call) => Box::pin(call::take_over(run, call, queue_and_work())).await,
            None => queue_and_work().await,
        }
    };
    match stopped {
        Some(outcome) => outcome,
        None => tokio::select! {
            biased;
            outcome = stops.next_final(run) => outcome,
            outcome = work => outcome,
        },
    }
}

/// A reboot or a logout ends all sessions, so only a person can have closed just this one.
async fn was_closed_alone(run: &Run) -> bool {
    let server = kill::server_of(&run.record());
    let sessions = tokio::time::timeout(Duration::from_millis(200), server.sessions()).await;
    matches!(sessions, Ok(Ok(all)) if !all.is_empty() && all.lines().all(|name| name != run.name.as_str()))
}

/// Writes the final record and then the notice. If the wrapper gives up, a repair takes over.
async fn report(
    run: &Run,
    outcome: Outcome,
    stopped: Stopped,
    doorbell: &Doorbell,
    signals: &mut Signals,
) -> Result<()> {
    let mut written = run.update(|record| {
        record.end_by_clock(outcome, sys::now(), platform::clock());
        record.progress.attention = attention_at_end(&run.store, record, run.settings.long_run);
        record.leftovers.extend(stopped.stopped);
        record.survivors.extend(stopped.survivors);
    });
    loop {
        let Err(error) = written.and_then(|()| notify::post_result(&run.store, &run.record()))
        else {
            return Ok(());
        };
        run.pane.show(
            format!("\r[pi-bg] {}; trying again", text::clean(&error.to_string())).as_bytes(),
        );
        tracing::warn!(job = %run.name, "cannot report: {error}");
        doorbell.announce_trouble(error.clone());
        if tokio::time::timeout(WRITE_RETRY, signals.next()).await.is_ok() {
            return Err(error);
        }
        written = run.update(|_| {});
    }
}

fn farewell(run: &Run) -> String {
    format!("\x1b[0m\n[pi-bg] {}\n", report::summary(&run.record(), sys::now()))
}

/// Keeps the pane for a while, so that a person can read the end. A killed job's pane stays only
/// for someone who is already looking.
async fn linger(run: &Run) {
    let record = run.record().clone();
    if record.status != Status::Killed
        || kill::server_of(&record).has_clients(&run.name).await.unwrap_or(false)
    {
        sleep(run.settings.linger).await;
    }
}
