//! The protocol of a wrapper's doorbell socket: one `Request` in, `Answer`s out.
//!
//! Jobs outlive upgrades, so these messages may gain variants but must not change.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::job::Name;
use crate::store::Store;
use crate::sys::socket::Connection;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Asks for `Ended`. With `changes`, also for `Changed`: once at the start, to cover what
    /// happened before the call, and then for each change.
    Listen {
        changes: bool,
    },
    /// Asks for `Changed` once `notify_on` has been tried on all output so far.
    Searched {
        line: String,
    },
    /// Asks a list to run its half-run items again, and for `Changed` if it is going to.
    RepeatItems,
    Kill {
        why: String,
    },
    /// Ends a job on another machine here, whatever becomes of it there.
    Abandon,
    Steer {
        text: String,
        /// A peer's message, which is no answer to a question for the parent.
        from_peer: bool,
    },
    /// A steer for which the agent's tool call or model request is interrupted.
    SteerNow {
        text: String,
    },
    /// Asks an agent to stop until `GoOn`, and for `Changed` once its process has ended.
    Pause,
    GoOn,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// The log or the record has changed.
    Changed,
    /// The final record and the notice are written. A hang-up without this is a death.
    Ended,
    Steered(Result<()>),
    /// Answers a `Steer`: the agent is not running at the moment, and gets the message when it
    /// starts.
    Held,
    /// To a `Kill`: the job is over, but its result cannot be written yet.
    Unrecorded(Error),
    /// To a `Kill`: its machine cannot be told yet.
    Unreachable(Error),
}

pub async fn ring(store: &Store, name: &Name, ring: &Request) -> io::Result<Connection> {
    let mut connection = Connection::to(&store.doorbell_path(name)).await?;
    connection.send(ring).await?;
    Ok(connection)
}

/// Whether the wrapper's thread is free to answer.
pub async fn answers(store: &Store, name: &Name) -> bool {
    let asked = async {
        ring(store, name, &Request::Listen { changes: true }).await?.receive::<Answer>().await
    };
    // A hang-up counts as an answer, since it means that the wrapper has ended.
    tokio::time::timeout(ANSWER_TIMEOUT, asked).await.is_ok()
}

/// The wrapper's answer, or nothing if the job has ended.
pub async fn ask(store: &Store, name: &Name, request: &Request) -> Option<Answer> {
    ring(store, name, request).await.ok()?.receive().await.ok()
}

pub async fn steer(store: &Store, name: &Name, text: String, now: bool) -> Option<Answer> {
    let request =
        if now { Request::SteerNow { text } } else { Request::Steer { text, from_peer: false } };
    ask(store, name, &request).await
}

/// The answer to a steer once the job's work is over.
pub fn too_late() -> Error {
    Error::failed("not delivered: the job ended first")
}

pub fn is_too_late(error: &Error) -> bool {
    error.to_string() == too_late().to_string()
}

impl Answer {
    /// Whether the job has accepted the steer, to deliver now or later.
    pub fn is_taken(&self) -> bool {
        matches!(self, Self::Steered(Ok(())) | Self::Held)
    }
}

/// Returns when the job's `notify_on` has caught up with its output.
pub async fn searched(store: &Store, name: &Name, line: &str) {
    if let Ok(mut doorbell) = ring(store, name, &Request::Searched { line: line.into() }).await {
        _ = doorbell.receive::<Answer>().await;
    }
}

/// Whether the list is still at work, and is going to run its half-run items again.
pub async fn repeat_items(store: &Store, name: &Name) -> bool {
    async { ring(store, name, &Request::RepeatItems).await?.receive::<Answer>().await }
        .await
        .is_ok()
}
