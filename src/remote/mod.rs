//! The remote end of an ssh link. On each of its channels it starts an ordinary job for another machine,
//! and reports on it. No job depends on this process, which ends with the link.

mod check;
mod remote_job;
mod report;

use std::io::{self, Write};
use std::rc::Rc;

use futures_util::future::join_all;
use tokio::io::DuplexStream;
use tokio::task::{JoinHandle, spawn_local};

use self::remote_job::{Launch, RemoteJob};
use crate::control::{Caller, doorbell, kill};
use crate::error::{Context, OrLog, Result};
use crate::job::Name;
use crate::sys::channels::Channels;
use crate::sys::frames::{self, Sender};
use crate::sys::{self, diagnostics, files, ssh};
use crate::worker::machine::messages::{LaunchOrder, Reply, Request};
use crate::worker::machine::parcel::Parcel;
use crate::worktree::transfer::Project;

pub async fn serve() -> Result<()> {
    sys::inheritance::lift_own_limits();
    let caller = Caller { parent: None, host: None, job: None, ..Caller::from_env()? };
    diagnostics::start(caller.store.diagnostics_path());
    writeln!(io::stdout(), "{}", ssh::GREETING).cannot("greet")?;
    let (sender, receiver) = frames::open(tokio::io::stdin(), tokio::io::stdout());
    let channels = Channels::new(sender);
    let mut conversations = Vec::<JoinHandle<_>>::new();
    let accept = |id| {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        spawn_local(channels.carry(id, theirs));
        conversations.retain(|it| !it.is_finished());
        conversations.push(spawn_local(converse(caller.clone(), ours)));
    };
    channels.run(receiver, accept).await;
    // Let any launch that has begun finish.
    channels.close_all();
    _ = tokio::time::timeout(remote_job::LAUNCH_TIMEOUT, join_all(conversations)).await;
    Ok(())
}

/// One channel, which is about one job.
struct Conversation {
    caller: Caller,
    sender: Rc<Sender>,
    /// The project that has arrived for the next launch.
    project: Option<Project>,
    parcel: Parcel,
    /// The job that is being followed, and the task that reports on it.
    followed: Option<(Name, JoinHandle<()>)>,
}

async fn converse(caller: Caller, channel: DuplexStream) {
    let (input, output) = tokio::io::split(channel);
    let (sender, mut receiver) = frames::open(input, output);
    let parcel = Parcel::new(files::cache_dir());
    let mut this =
        Conversation { caller, sender: sender.into(), project: None, parcel, followed: None };
    while let Ok((request, bytes)) = receiver.receive().await {
        if let Some(reply) = this.obey(request, bytes).await
            && this.sender.send(&reply).await.is_err()
        {
            break;
        }
    }
    if let Some((_, reporter)) = this.followed {
        reporter.abort();
    }
}

impl Conversation {
    async fn obey(&mut self, request: Request, bytes: Vec<u8>) -> Option<Reply> {
        let store = self.caller.store.clone();
        let sender = Rc::clone(&self.sender);
        let followed = self.followed.as_ref().map(|(job, _)| job.clone());
        match request {
            Request::Check(order) => {
                let checked = check::order(&self.caller, *order).await;
                return Some(checked.map_or_else(Reply::Refused, Reply::Checked));
            }
            Request::Offer { order, project } => {
                let stock = check::project(&order, self.project.insert(*project));
                return Some(stock.map_or_else(Reply::Refused, Reply::Stock));
            }
            Request::File(piece) => self.parcel.take(piece, &bytes),
            Request::Launch { order, env, members } => {
                let project = self.project.take();
                let launched = async {
                    let arrived = self.parcel.finish()?;
                    let launch = Launch { order: *order, env, members, project, arrived };
                    RemoteJob::launch(&self.caller, launch).await
                };
                return launched.await.err().map(Reply::Refused);
            }
            Request::Follow { order, from } => {
                return self
                    .follow(*order, from)
                    .await
                    .unwrap_or_else(|it| Some(Reply::Trouble(it)));
            }
            Request::Steer { id, text, now } => {
                let job = followed?;
                spawn_local(async move {
                    let answer = doorbell::steer(&store, &job, text, now).await;
                    sender.send(&Reply::Steered { id, answer }).await
                });
            }
            Request::Keys => {
                let job = followed?;
                let typed =
                    async { kill::server_of(&store.require(&job)?).send_keys(&job, &bytes).await };
                typed.await.or_log("pass keys on");
            }
            Request::Kill { why } => {
                let job = followed?;
                spawn_local(
                    async move { kill::kill(&store, &job, &why).await.or_log("kill a job") },
                );
            }
            Request::Release { origin, job } => {
                RemoteJob::release(&store, &origin, &job).or_log("release a job");
                return Some(Reply::Released);
            }
        }
        None
    }

    async fn follow(&mut self, order: LaunchOrder, from: u64) -> Result<Option<Reply>> {
        let store = self.caller.store.clone();
        if RemoteJob::is_on_other_node(&store, &order) {
            return Ok(Some(Reply::OtherNode(sys::node_name())));
        }
        let Some((remote_job, job)) = RemoteJob::find(&store, &order).await? else {
            return Ok(Some(Reply::Unknown));
        };
        let sender = Rc::clone(&self.sender);
        let name = job.clone();
        let report = async move {
            if let Err(error) = report::all(&store, &sender, remote_job, name, order, from).await {
                _ = sender.send(&Reply::Trouble(error)).await;
            }
        };
        self.followed = Some((job, spawn_local(report)));
        Ok(None)
    }
}
