//! The protocol of a wrapper's doorbell socket: one `Ring` in, `Answer`s out.
//!
//! Jobs outlive upgrades, so these messages may gain variants but must not change.

use std::io;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::job::Name;
use crate::store::Store;
use crate::sys::socket::Connection;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ring {
    /// Asks for `Ended`. With `changes`, also for `Changed`: once at the start, to cover what
    /// happened before the call, and then for each change.
    Listen {
        changes: bool,
    },
    Kill {
        why: String,
    },
    Steer {
        text: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// The log or the record has changed.
    Changed,
    /// The final record and the notice are written. A hang-up without this is a death.
    Ended,
    Steered(Result<()>),
    /// To a `Steer`: the agent is not running yet, or again, and gets it when it is.
    Held,
    /// To a `Kill`: the job is over, but its result cannot be written yet.
    Unrecorded(Error),
}

pub async fn ring(store: &Store, name: &Name, ring: &Ring) -> io::Result<Connection> {
    let mut connection = Connection::to(&store.doorbell_path(name)).await?;
    connection.send(ring).await?;
    Ok(connection)
}
