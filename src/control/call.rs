//! A call of pi's own `bash` tool that goes on as a job. Its process stays with its keeper, to which
//! the job's wrapper connects.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::job::Millis;
use crate::sys;
use crate::sys::socket::Connection;

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    /// The keeper's.
    pub socket: PathBuf,
    pub keeper: u32,
    pub began_at: Millis,
}

/// The first message on each connection to a keeper.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Keeps the call from ending while a job is launched for it. The keeper answers at once, and
    /// again when the job has taken over.
    Hold,
    /// Asks for the exit status, as `waitpid` gives it.
    Status,
    /// Takes over: asks for all output so far and from now on, as it is.
    Output,
}

impl Call {
    pub fn age(&self) -> Duration {
        Duration::from_millis(sys::now().saturating_sub(self.began_at).max(0).unsigned_abs())
    }
}

pub async fn ask(socket: &std::path::Path, request: Request) -> std::io::Result<Connection> {
    let mut keeper = Connection::to(socket).await?;
    keeper.send(&request).await.map(|()| keeper)
}
