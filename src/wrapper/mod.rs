//! The process in the pane. It takes a job through the lifecycle that all kinds share:
//! publish, queue, work, stop what is left, report, linger.

mod doorbell;
mod queue;
mod signals;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use self::doorbell::Doorbell;
use self::signals::Signals;
use crate::control::launch::Spec;
use crate::control::{kill, observe, on_finish, retention};
use crate::error::{Context, Result};
use crate::job::{Delivery, Outcome, Status, report};
use crate::store::WRITE_RETRY;
use crate::sys;
use crate::sys::process_tree::Stopped;
use crate::sys::socket::{Connection, Listener};
use crate::sys::tmux::Server;
use crate::text::{self, duration};
use crate::worker::{self, Run};

/// Time for a process such as the `tee` in `cmd > >(tee file)` to finish by itself.
const STRAGGLER_TIMEOUT: Duration = Duration::from_millis(100);

const ON_FINISH_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn wrap(handover: &Path) -> Result<()> {
    sys::inheritance::lift_own_limits();
    // Now, before an upgrade can replace it.
    sys::own_binary().ok();
    let mut signals = Signals::catch().cannot("catch signals")?;
    let mut launcher = Connection::to(handover).await.cannot("reach the launcher")?;
    let (run, listener, tethered) = match publish(&mut launcher).await {
        Ok(published) => published,
        Err(error) => {
            return launcher.send(&Err::<(), _>(error)).await.cannot("answer the launcher");
        }
    };
    let (doorbell, kills) = Doorbell::answer(listener, &run);
    queue::join(&run).await;
    let published: Result<_> = Ok(run.record().clone());
    // A job that is being killed can then never leave a child behind: either the child is in
    // the live index by now, or its launcher is dead.
    let outcome = match launcher.send(&published).await {
        Ok(()) => supervise(&run, kills, tethered.then_some(launcher), &mut signals).await,
        Err(_) => Outcome::killed("its launcher died before it could start"),
    };
    run.close_inbox();

    let stopped = stop_processes(&run, &outcome).await;
    run.drain();
    worker::conclude(&run, &outcome).await;
    report(&run, outcome, stopped, &doorbell, &mut signals).await?;
    queue::leave(&run).await;
    doorbell.announce_end();
    let (store, record) = (run.store.clone(), run.record().clone());
    tokio::task::spawn_blocking(move || store.sync(&record)).await.ok();
    run.retire();
    drop(doorbell);

    run.pane.show(farewell(&run).as_bytes());
    on_finish(&run).await;
    retention::run_if_due(&run.store, run.settings.retention).await;
    linger(&run, &mut signals).await;
    Ok(())
}

async fn publish(launcher: &mut Connection) -> Result<(Rc<Run>, Listener, bool)> {
    let mut spec: Spec = launcher.receive().await.cannot("read the job's spec")?;
    spec.record.pid = Some(std::process::id());
    spec.record.socket = Server::enclosing_socket();
    if !queue::is_needed(&spec.record.plan) {
        spec.record.start(sys::now());
    }
    // Before the job is visible, so that whoever sees it can ring.
    let listener = Listener::bind(&spec.store.doorbell_path(&spec.record.name))
        .map_err(spec.store.cannot("create a socket"))?;
    let tethered = spec.tethered;
    Ok((Run::publish(spec)?, listener, tethered))
}

/// Queues and works until the job ends or something ends it.
async fn supervise(
    run: &Rc<Run>,
    mut kills: UnboundedReceiver<String>,
    tether: Option<Connection>,
    signals: &mut Signals,
) -> Outcome {
    let work = async {
        if let Err(outcome) = queue::wait_turn(run).await {
            return outcome;
        }
        tokio::select! {
            biased;
            outcome = worker::work(run) => outcome,
            outcome = time_out(run, run.plan.run_timeout()) => outcome,
        }
    };
    tokio::select! {
        biased;
        Some(why) = kills.recv() => Outcome::killed(why),
        why = signals.next() => Outcome::killed(why),
        Some(()) = cut(tether) => {
            // Whoever cancelled the call does not want a turn about it.
            run.update(|record| record.delivery = Some(Delivery::Later)).ok();
            Outcome::killed("the call that started it was cancelled")
        }
        outcome = work => outcome,
        outcome = time_out(run, run.plan.timeout) => outcome,
    }
}

/// Waits for the launcher of a tethered job to hang up.
async fn cut(tether: Option<Connection>) -> Option<()> {
    tether?.receive::<()>().await.err().map(drop)
}

async fn time_out(run: &Run, limit: Option<Duration>) -> Outcome {
    let Some(limit) = limit else { return std::future::pending().await };
    tokio::time::sleep(limit).await;
    let (phase, limit) = (run.record().status, duration::show(limit));
    Outcome::without_code(Status::Timeout, format!("still {phase} after its limit of {limit}"))
}

async fn stop_processes(run: &Run, outcome: &Outcome) -> Stopped {
    let grace = run.settings.kill_grace;
    if outcome.was_stopped() {
        let mut survivors = run.processes.stop(grace).await.survivors;
        survivors.extend(kill::kill_descendants(&run.store, &run.name).await);
        return Stopped { stopped: Vec::new(), survivors };
    }
    match tokio::time::timeout(STRAGGLER_TIMEOUT, run.processes_gone()).await {
        Ok(()) => Stopped::default(),
        Err(_) => run.processes.stop(grace).await,
    }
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
        record.end(outcome, sys::now());
        (record.leftovers, record.survivors) = (stopped.stopped, stopped.survivors);
    });
    loop {
        let Err(error) = written.and_then(|()| observe::post_result(&run.store, &run.record()))
        else {
            return Ok(());
        };
        run.pane.show(
            format!("\r[pi-bg] {}; trying again", text::clean(&error.to_string())).as_bytes(),
        );
        doorbell.announce_trouble(error.clone());
        if tokio::time::timeout(WRITE_RETRY, signals.next()).await.is_ok() {
            return Err(error);
        }
        written = run.update(|_| {});
    }
}

async fn on_finish(run: &Run) {
    let Some(script) = &run.settings.on_finish else { return };
    let command = on_finish::command(&run.store, &run.name, script);
    if let Ok(mut child) = command.and_then(|command| run.children.spawn(command))
        && tokio::time::timeout(ON_FINISH_TIMEOUT, child.exited()).await.is_err()
    {
        child.kill_group();
    }
}

fn farewell(run: &Run) -> String {
    format!("\x1b[0m\n[pi-bg] {}\n", report::summary(&run.record(), sys::now()))
}

/// Keeps the pane for a while, so that a person can read the end. A killed job's pane stays only
/// for someone who is already looking.
async fn linger(run: &Run, signals: &mut Signals) {
    let record = run.record().clone();
    if record.status != Status::Killed || kill::server_of(&record).has_clients(&run.name) {
        tokio::time::timeout(run.settings.linger, signals.next()).await.ok();
    }
}
