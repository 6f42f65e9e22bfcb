//! Jobs over ssh. The wrapper has the pi-bg there start the job, and follows that over as many links
//! as it takes.

mod departure;
pub mod link;
pub mod messages;
mod mirror;
pub mod parcel;
mod results;

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::time::Instant;

use self::link::{Link, LinkTarget};
use self::messages::{LaunchOrder, Reply, Request};
use self::mirror::Mirror;
use super::contact;
use super::interface::{Driver, DriverFuture};
use crate::control::doorbell::{self, Answer};
use crate::error::{Error, ErrorKind, Result};
use crate::job::machine::RemotePlan;
use crate::job::{Name, Outcome, Plan, Record, Status, Steering};
use crate::store::Store;
use crate::sys::children::Children;
use crate::sys::frames::Sender;
use crate::sys::{blocking, ssh};
use crate::worker::Run;
use crate::worker::agent::limits;
use crate::worktree::transfer;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// What is not released in this time is released by the next job for that machine.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Ssh;

impl Driver for Ssh {
    fn probe<'a>(
        &self,
        store: &'a Store,
        children: &'a Children,
        on: RemotePlan,
    ) -> DriverFuture<'a, Result<()>> {
        Box::pin(async move {
            let plan = Plan { on: Some(on), ..Plan::default() };
            let way = LinkTarget { host: messages::host(&plan), node: None, is_launch: true };
            let mut link = link::open(store, children, way).await?;
            let trial = Record::new(Name::new("check", 0, 1), plan, 0);
            messages::check(&mut link, LaunchOrder::of(store, &trial, false)).await.map(drop)
        })
    }

    fn prepare<'a>(&self, run: &'a Run) -> DriverFuture<'a, Result<()>> {
        Box::pin(departure::prepare(run))
    }

    fn work<'a>(&self, run: &'a Run) -> DriverFuture<'a, Result<Outcome>> {
        Box::pin(work(run))
    }

    fn tidy<'a>(&self, run: &'a Run) -> DriverFuture<'a, ()> {
        Box::pin(tidy(run))
    }
}

async fn work(run: &Run) -> Result<Outcome> {
    // Only the first wrapper has the variables, so only that one may launch.
    let mut may_launch = !run.record().is_on_machine();
    if may_launch {
        if let Some(budget) = limits::exhausted(run)
            && !run.plan.kind.tasks().is_empty()
        {
            let why = format!("there was nothing left of {}", budget.limit);
            return Ok(Outcome::without_code(Status::Skipped, why));
        }
        departure::take_snapshot(run).await?;
    }
    let mut pause = FIRST_PAUSE;
    let mut node = None;
    loop {
        if let Some(outcome) = run.remote(|remote| remote.outcome.clone()) {
            run.inbox.hold();
            return Ok(outcome);
        }
        let mut stop_requests = run.stop_requests.subscribe();
        let began = Instant::now();
        may_launch &= node.is_none() && run.remote(|it| it.job.is_none() && it.stop.is_none());
        match follow(run, may_launch, &mut node).await {
            Ok(()) => continue,
            Err(error) if error.kind == ErrorKind::Refused && !run.record().is_on_machine() => {
                return Err(error);
            }
            Err(error) => contact::note_silence(run, &error),
        }
        run.inbox.hold();
        if began.elapsed() > 2 * MAX_PAUSE {
            pause = FIRST_PAUSE;
        }
        _ = tokio::time::timeout(pause, stop_requests.changed()).await;
        pause = (pause * 3 / 2).min(MAX_PAUSE);
    }
}

/// Over one link. It returns once the outcome is in the record. `node` is set once the shared link is
/// known to miss the job's login node.
async fn follow(run: &Run, may_launch: bool, node: &mut Option<String>) -> Result<()> {
    let host = messages::host(&run.plan);
    let mut link = if may_launch {
        departure::launch(run).await?
    } else {
        let way = LinkTarget { host, node: node.as_deref(), is_launch: false };
        link::open(&run.store, &run.children, way).await?
    };
    let Link { sender, receiver, end } = &mut link;
    let mut mirror = Mirror::new(run);
    let unanswered = RefCell::new(Vec::new());
    let listen = async {
        let follow = Request::Follow { order: departure::order(run), from: mirror.place() };
        sender.send(&follow).await.map_err(|_| end.why())?;
        loop {
            match receiver.receive().await.map_err(|_| end.why())? {
                (Reply::Steered { id, answer }, _) => {
                    unanswered.borrow_mut().retain(|&other| other != id);
                    run.inbox.settle(id, steered(answer));
                }
                (Reply::OtherNode(reached), _) => {
                    let own =
                        node.insert(run.remote(|it| it.login_node.clone()).unwrap_or_default());
                    let why = format!("the link leads to {reached}, and the job is on {own}");
                    return Err(ssh::unreachable(host, &why));
                }
                (Reply::Trouble(error), _) => return Err(error.at(format!("on {host}"))),
                (reply, bytes) => {
                    if let Some(outcome) = mirror.take(reply, bytes).await {
                        return Ok(outcome);
                    }
                }
            }
        }
    };
    // In this order, so that `Follow` goes first.
    let ended = tokio::select! {
        biased;
        ended = listen => ended,
        _ = pass_on(run, sender, &unanswered) => Err(end.why()),
    };
    for id in unanswered.take() {
        let unsure = Error::failed("the link dropped, so it may or may not have arrived")
            .hint("`pi-bg logs` shows whether it did");
        run.inbox.settle(id, Err(if ended.is_ok() { doorbell::too_late() } else { unsure }));
    }
    let outcome = ended?;
    run.remote(|remote| {
        remote.outcome = Some(outcome);
        remote.reason = None;
    });
    run.save();
    run.link.replace(Some(link));
    Ok(())
}

/// Sends the remote job what reaches this one: a kill, steers and keys.
async fn pass_on(
    run: &Run,
    sender: &Sender,
    unanswered: &RefCell<Vec<u64>>,
) -> io::Result<Infallible> {
    let mut stop_requests = run.stop_requests.subscribe();
    let steering = run.plan.kind.steering();
    stop_requests.mark_changed();
    run.inbox.open();
    loop {
        tokio::select! {
            // The remote job has its own timeout.
            _ = stop_requests.changed() => {
                let stop = run.remote(|remote| remote.stop.clone());
                if let Some(stop) = stop.filter(|stop| stop.status != Status::Timeout) {
                    sender.send(&Request::Kill { why: stop.error.unwrap_or_default() }).await?;
                }
            }
            (id, text) = run.inbox.next() => {
                unanswered.borrow_mut().push(id);
                sender.send(&Request::Steer { id, text, now: run.inbox.is_urgent(id) }).await?;
            }
            keys = run.pane.keys(), if steering != Steering::Message => if steering == Steering::Typed {
                sender.send_with(&Request::Keys, keys).await?;
            },
        }
    }
}

fn steered(answer: Option<Answer>) -> Result<()> {
    match answer {
        Some(Answer::Steered(result)) => result,
        Some(Answer::Held) => Ok(()),
        _ => Err(doorbell::too_late()),
    }
}

async fn tidy(run: &Run) {
    run.ready.take();
    if let Some(mut link) = run.link.take()
        && run.remote(|remote| remote.is_home())
        && run.update(|_| {}).is_ok()
    {
        let origin = run.store.id().unwrap_or_default();
        let release = Request::Release { origin, job: run.name.clone() };
        _ = tokio::time::timeout(RELEASE_TIMEOUT, messages::ask(&mut link, &release)).await;
    }
    if let Some(code) = run.remote(|remote| remote.code.clone()) {
        let name = run.name.clone();
        blocking::run(move || transfer::forget(&code, &name)).await;
    }
}
