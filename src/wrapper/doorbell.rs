//! Answering the doorbell.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};

use super::monitor::Monitor;
use crate::control::doorbell::{Answer, Request};
use crate::error::Error;
use crate::job::{Outcome, Status};
use crate::sys::socket::{Connection, Listener};
use crate::worker::machine::contact;
use crate::worker::{Manner, Run, group};

/// Stops answering when dropped.
pub struct Doorbell {
    ended: watch::Sender<bool>,
    trouble: watch::Sender<Option<Error>>,
    accepting: JoinHandle<()>,
}

#[derive(Clone)]
struct Handler {
    kills: UnboundedSender<Outcome>,
    run: Rc<Run>,
    monitor: Option<Monitor>,
    ended: watch::Sender<bool>,
    trouble: watch::Sender<Option<Error>>,
}

impl Doorbell {
    /// Also returns a receiver for the requests to end the job.
    pub fn answer(
        listener: Listener,
        run: &Rc<Run>,
        monitor: Option<Monitor>,
    ) -> (Self, UnboundedReceiver<Outcome>) {
        let (kills, kill_receiver) = mpsc::unbounded_channel();
        let ended = watch::Sender::new(false);
        let trouble = watch::Sender::new(None);
        let handler = Handler {
            kills,
            run: Rc::clone(run),
            monitor,
            ended: ended.clone(),
            trouble: trouble.clone(),
        };
        let accepting = spawn_local(async move {
            loop {
                match listener.accept().await {
                    Ok(client) => drop(spawn_local(handler.clone().serve(client))),
                    // Out of descriptors: the client stays queued until another one leaves.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        (Self { ended, trouble, accepting }, kill_receiver)
    }

    /// The job is over, but its result cannot be written.
    pub fn announce_trouble(&self, error: Error) {
        self.trouble.send_replace(Some(error));
    }

    pub fn announce_end(&self) {
        self.ended.send_replace(true);
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

impl Handler {
    async fn serve(self, mut client: Connection) -> io::Result<()> {
        match client.receive().await? {
            Request::Listen { changes } => self.keep_informed(client, changes).await,
            Request::Searched { line } => {
                if let Some(monitor) = &self.monitor {
                    monitor.caught_up(&self.run).await;
                    monitor.post_if_only(&self.run, &line).await;
                }
                client.send(&Answer::Changed).await
            }
            Request::RepeatItems if group::states::requeue_held_back(&self.run) => {
                client.send(&Answer::Changed).await
            }
            Request::RepeatItems => Ok(()),
            Request::Kill { why } => {
                tracing::debug!(job = %self.run.name, "told to stop");
                _ = self.kills.send(Outcome::killed(why));
                let mut troubles = self.trouble.subscribe();
                let is_remote = self.run.plan.on.is_some();
                let trouble = tokio::select! {
                    trouble = troubles.wait_for(Option::is_some) => trouble.map(|t| t.clone()),
                    error = contact::kill_fails(&self.run), if is_remote => return client.send(&Answer::Unreachable(error)).await,
                };
                match trouble {
                    Ok(Some(error)) => client.send(&Answer::Unrecorded(error)).await,
                    _ => Ok(()),
                }
            }
            Request::Abandon => {
                self.run.note(|progress| progress.dismissed = true);
                let why = "it was given up on, and may still be running on its machine";
                self.kills.send(Outcome::without_code(Status::Lost, why)).map_err(io::Error::other)
            }
            Request::Steer { text, from_peer: false } => {
                self.steer(client, text, Manner::Plain).await
            }
            Request::Steer { text, from_peer: true } => {
                self.steer(client, text, Manner::FromPeer).await
            }
            Request::SteerNow { text } => self.steer(client, text, Manner::Urgent).await,
            Request::Pause => {
                let mut ended = self.ended.subscribe();
                tokio::select! {
                    () = self.run.pause.request() => {}
                    _ = ended.wait_for(|&ended| ended) => return Ok(()),
                }
                client.send(&Answer::Changed).await
            }
            Request::GoOn => {
                self.run.pause.lift();
                client.send(&Answer::Changed).await
            }
        }
    }

    async fn steer(&self, mut client: Connection, text: String, manner: Manner) -> io::Result<()> {
        client.send(&self.run.inbox.post(text, manner).await.map_err(io::Error::other)?).await
    }

    async fn keep_informed(self, mut client: Connection, of_changes: bool) -> io::Result<()> {
        let mut ended = self.ended.subscribe();
        let mut changes = self.run.changes.subscribe();
        changes.mark_changed();
        loop {
            tokio::select! {
                biased;
                _ = ended.wait_for(|&ended| ended) => break,
                _ = changes.changed(), if of_changes => client.send(&Answer::Changed).await?,
                hung_up = client.receive::<Request>() => drop(hung_up?),
            }
        }
        client.send(&Answer::Ended).await
    }
}
