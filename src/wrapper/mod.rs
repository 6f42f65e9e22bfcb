//! The process in the pane. It takes a job through the lifecycle that all kinds share:
//! publish, queue, work, stop what is left, report, linger.

mod doorbell;
mod queue;
mod signals;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use self::doorbell::{Doorbell, Visitors};
use self::signals::Signals;
use crate::control::launch::Spec;
use crate::control::{kill, observe, retention};
use crate::error::{Context, Result};
use crate::job::{Outcome, Status, duration, report, text};
use crate::sys;
use crate::sys::process_tree::Stopped;
use crate::sys::socket::{Connection, Listener};
use crate::sys::tmux::Server;
use crate::worker::{self, Run};

/// Time for a process such as the `tee` in `cmd > >(tee file)` to finish by itself.
const STRAGGLER_PATIENCE: Duration = Duration::from_millis(100);

/// While the result cannot be written, as on a full disk, it is only in this process.
const REPORT_RETRY: Duration = Duration::from_secs(1);

pub async fn wrap(handover: &Path) -> Result<()> {
    sys::inheritance::lift_own_limits();
    let mut signals = Signals::catch().cannot("catch signals")?;
    let mut launcher = Connection::to(handover).await.cannot("reach the launcher")?;
    let (run, listener) = match publish(&mut launcher).await {
        Ok(published) => published,
        Err(error) => {
            return launcher.send(&Err::<(), _>(error)).await.cannot("answer the launcher");
        }
    };
    let (doorbell, visitors) = Doorbell::answer(listener, &run);
    let published: Result<_> = Ok(run.record().clone());
    // A job that is being killed can then never leave a child behind: either the child is in
    // the live index by now, or its launcher is dead.
    let outcome = match launcher.send(&published).await {
        Ok(()) => supervise(&run, visitors, &mut signals).await,
        Err(_) => Outcome::killed("its launcher died before it could start"),
    };
    drop(launcher);

    let stopped = stop_processes(&run, &outcome).await;
    run.drain();
    report(&run, outcome, stopped, &doorbell, &mut signals).await?;
    doorbell.announce_end();
    let (store, record) = (run.store.clone(), run.record().clone());
    tokio::task::spawn_blocking(move || store.sync(&record)).await.ok();
    run.retire();
    drop(doorbell);

    run.pane.show(farewell(&run).as_bytes());
    retention::run_if_due(&run.store, run.settings.retention).await;
    linger(&run, &mut signals).await;
    Ok(())
}

async fn publish(launcher: &mut Connection) -> Result<(Rc<Run>, Listener)> {
    let mut spec: Spec = launcher.receive().await.cannot("read the job's spec")?;
    spec.record.pid = Some(std::process::id());
    spec.record.socket = Server::enclosing_socket();
    if !queue::is_needed(&spec.record.plan) {
        spec.record.start(sys::now());
    }
    // Before the job is visible, so that whoever sees it can ring.
    let listener = Listener::bind(&spec.store.doorbell_path(&spec.record.name))
        .map_err(spec.store.cannot("create a socket"))?;
    Ok((Run::publish(spec)?, listener))
}

/// Queues and works until the job ends or something ends it.
async fn supervise(run: &Rc<Run>, visitors: Visitors, signals: &mut Signals) -> Outcome {
    let Visitors { mut kills, steers } = visitors;
    let work = async {
        match queue::wait_turn(run).await {
            Ok(()) => worker::work(run, steers).await,
            Err(outcome) => outcome,
        }
    };
    let timeout = run.plan.timeout();
    tokio::select! {
        biased;
        Some(why) = kills.recv() => Outcome::killed(why),
        why = signals.next() => Outcome::killed(why),
        outcome = work => outcome,
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => {
            let (phase, limit) = (run.record().status, duration::show(timeout.unwrap_or_default()));
            Outcome::without_code(Status::Timeout, format!("still {phase} after its limit of {limit}"))
        }
    }
}

async fn stop_processes(run: &Run, outcome: &Outcome) -> Stopped {
    let grace = run.settings.kill_grace;
    if outcome.was_stopped() {
        let mut survivors = run.processes.stop(grace).await.survivors;
        let children = kill::kill_descendants(&run.store, &run.name).await;
        survivors.extend(children.into_iter().flat_map(|child| child.survivors));
        return Stopped { stopped: Vec::new(), survivors };
    }
    match tokio::time::timeout(STRAGGLER_PATIENCE, run.processes_gone()).await {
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
        run.pane
            .show(format!("\r[pi-bg] {}; trying again", text::clean(&error.message)).as_bytes());
        doorbell.announce_trouble(error.clone());
        if tokio::time::timeout(REPORT_RETRY, signals.next()).await.is_ok() {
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
async fn linger(run: &Run, signals: &mut Signals) {
    let record = run.record().clone();
    if record.status != Status::Killed || kill::server_of(&record).has_clients(&run.name) {
        tokio::time::timeout(run.settings.linger, signals.next()).await.ok();
    }
}
