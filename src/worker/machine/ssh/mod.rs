//! Jobs over ssh. The wrapper has the pi-bg there start the job, and follows that
//! over as many links as it takes.

pub mod link;
mod mirror;
mod results;

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use self::link::{Checked, Order, Reply, Request};
use self::mirror::Mirror;
use super::contact;
use super::interface::{Driver, Step};
use crate::control::doorbell::{self, Answer};
use crate::error::{Error, ErrorKind, Result};
use crate::job::machine::RemotePlan;
use crate::job::{Name, Outcome, Plan, Record, Status, Steering};
use crate::store::Store;
use crate::sys::children::Children;
use crate::sys::frames::Sender;
use crate::sys::ssh::Link;
use crate::sys::{self, blocking};
use crate::worker::Run;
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
    ) -> Step<'a, Result<()>> {
        Box::pin(async move {
            let on = RemotePlan { dir: Some(Default::default()), ..on };
            let plan = Plan { on: Some(on), ..Plan::default() };
            let mut link = link::open(store, children, link::host(&plan)).await?;
            let trial = Record::new(Name::new("check", 0, 1), plan, 0);
            link::check(&mut link, Order::of(store, &trial, false)).await.map(drop)
        })
    }

    fn prepare<'a>(&self, run: &'a Run) -> Step<'a, Result<()>> {
        Box::pin(prepare(run))
    }

    fn work<'a>(&self, run: &'a Run) -> Step<'a, Result<Outcome>> {
        Box::pin(work(run))
    }

    fn tidy<'a>(&self, run: &'a Run) -> Step<'a, ()> {
        Box::pin(tidy(run))
    }
}

fn order(run: &Run) -> Box<Order> {
    Order::of(&run.store, &run.record(), run.lineage.by_model)
}

async fn open(run: &Run) -> Result<Link> {
    link::open(&run.store, &run.children, link::host(&run.plan)).await
}

async fn open_checked(run: &Run) -> Result<(Link, Checked)> {
    let mut link = open(run).await?;
    let machine = run.plan.on.as_ref().map(|on| on.name.as_str()).unwrap_or_default();
    let placed = |error: Error| {
        if error.kind == ErrorKind::Refused { error.at(format!("on {machine}")) } else { error }
    };
    link::check(&mut link, order(run)).await.map(|checked| (link, checked)).map_err(placed)
}

/// Takes the snapshot while the link comes up. A job that waits for others gets their files too, and
/// so does both later.
async fn prepare(run: &Run) -> Result<()> {
    if run.plan.awaited().next().is_some() {
        return open_checked(run).await.map(drop);
    }
    let (taken, link) = tokio::join!(take_snapshot(run), open_checked(run));
    run.link.replace(Some(taken.and(link)?));
    run.update(|_| {})
}

async fn take_snapshot(run: &Run) -> Result<()> {
    let (on, dir, name) =
        (run.plan.on.clone().unwrap_or_default(), run.plan.dir.clone(), run.name.clone());
    if on.dir.is_none() && run.remote(|remote| remote.code.is_none()) {
        let code =
            blocking::run(move || transfer::snapshot(&dir, on.base.as_deref(), &name)).await?;
        run.remote(|remote| remote.code = Some(code));
    }
    Ok(())
}

async fn work(run: &Run) -> Result<Outcome> {
    // Only the first wrapper has the variables, so only that one may launch.
    let (mut may_launch, mut pause) = (!run.record().is_on_machine(), FIRST_PAUSE);
    if may_launch {
        take_snapshot(run).await?;
    }
    loop {
        if let Some(outcome) = run.remote(|remote| remote.outcome.clone()) {
            return Ok(outcome);
        }
        let (mut stop_requests, began) = (run.stop_requests.subscribe(), sys::now());
        may_launch &= run.remote(|remote| remote.job.is_none() && remote.stop.is_none());
        match follow(run, may_launch).await {
            Ok(()) => continue,
            Err(error) if error.kind == ErrorKind::Refused && !run.record().is_on_machine() => {
                return Err(error);
            }
            Err(error) => contact::note_silence(run, &error),
        }
        run.inbox.hold();
        pause = if sys::now() - began > 60_000 { FIRST_PAUSE } else { pause };
        _ = tokio::time::timeout(pause, stop_requests.changed()).await;
        pause = (pause * 3 / 2).min(MAX_PAUSE);
    }
}

/// Over one link. It returns once the outcome is in the record.
async fn follow(run: &Run, may_launch: bool) -> Result<()> {
    let Link { sender, mut receiver, mut ssh } =
        if may_launch { launch(run).await? } else { open(run).await? };
    let (mut mirror, unanswered) = (Mirror::new(run), RefCell::new(Vec::new()));
    let listen = async {
        sender.send(&Request::Follow { order: order(run), from: mirror.place() }).await?;
        loop {
            match receiver.receive().await? {
                (Reply::Steered { id, answer }, _) => {
                    unanswered.borrow_mut().retain(|&other| other != id);
                    run.inbox.settle(id, steered(answer));
                }
                (reply, bytes) => {
                    if let Some(outcome) = mirror.take(reply, bytes).await {
                        return io::Result::Ok(outcome);
                    }
                }
            }
        }
    };
    // In this order, so that `Follow` goes first.
    let ended = tokio::select! {
        biased;
        outcome = listen => outcome.ok(),
        _ = pass_on(run, &sender, &unanswered) => None,
    };
    let Some(outcome) = ended else {
        let unsure = || {
            Error::failed("the link dropped, so it may or may not have arrived")
                .hint("`pi-bg logs` shows whether it did")
        };
        unanswered.take().into_iter().for_each(|id| run.inbox.settle(id, Err(unsure())));
        return Err(ssh.failure());
    };
    run.remote(|remote| (remote.outcome, remote.reason) = (Some(outcome), None));
    if run.update(|_| {}).is_ok() && run.remote(|remote| remote.stranded.is_none()) {
        let release = Request::Release { origin: order(run).origin, job: run.name.clone() };
        _ = tokio::time::timeout(RELEASE_TIMEOUT, async {
            (sender.send(&release).await, receiver.receive::<Reply>().await)
        })
        .await;
    }
    Ok(())
}

async fn launch(run: &Run) -> Result<Link> {
    let (mut link, Checked { trees, remote_jobs }) = match run.link.take() {
        Some(opened) => opened,
        None => open_checked(run).await?,
    };
    let code = run.remote(|remote| remote.code.clone());
    let pack = blocking::run(move || {
        code.map(|code| transfer::pack(&transfer::home(&code), &code.tree, &trees)).transpose()
    });
    let (pack, noted) = tokio::join!(pack, contact::note_sent(run));
    let (pack, order) = (noted.and(pack)?, order(run));
    let is_home = |job: &_| {
        run.store
            .read(job)
            .iter()
            .flatten()
            .filter_map(|job| job.progress.remote.as_ref())
            .any(|remote| remote.outcome.is_some() && remote.stranded.is_none())
    };
    let names = run.plan.on.iter().flat_map(|on| &on.env);
    let env = names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect();
    let send = async {
        for job in remote_jobs.into_iter().filter(is_home) {
            link.sender.send(&Request::Release { origin: order.origin.clone(), job }).await?;
            link.receiver.receive::<Reply>().await?;
        }
        if let Some(pack) = &pack {
            link.sender.send_file(&Request::Pack, pack).await?;
        }
        let members = run.members.borrow().clone();
        link.sender.send(&Request::Launch { order, env, members }).await
    };
    match send.await {
        Ok(()) => Ok(link),
        Err(_) => Err(link.ssh.failure()),
    }
}

/// Sends the remote job what reaches this one: a kill, steers and keys.
async fn pass_on(
    run: &Run,
    sender: &Sender,
    unanswered: &RefCell<Vec<u64>>,
) -> io::Result<Infallible> {
    let (mut stop_requests, steering) = (run.stop_requests.subscribe(), run.plan.kind.steering());
    stop_requests.mark_changed();
    run.inbox.open();
    loop {
        tokio::select! {
            // The remote job has its own timeout.
            _ = stop_requests.changed() => if let Some(Outcome { status: Status::Killed, error, .. }) = run.remote(|remote| remote.stop.clone()) {
                sender.send(&Request::Kill { why: error.unwrap_or_default() }).await?;
            },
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
    run.link.take();
    if let Some(code) = run.remote(|remote| remote.code.clone()) {
        let name = run.name.clone();
        blocking::run(move || transfer::forget(&code, &name)).await;
    }
}
