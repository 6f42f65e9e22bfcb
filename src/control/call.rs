//! A call of pi's own `bash` tool that goes on as a job. Its process stays with its keeper, to which
//! the job's wrapper connects.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::job::pool::Needs;
use crate::job::{Millis, Name};
use crate::sys;
use crate::sys::socket::Connection;

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    /// The socket of the keeper.
    pub socket: PathBuf,
    pub keeper: u32,
    pub began_at: Millis,
    pub state: CallState,
}

/// The state of a call, as its keeper reports it.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallState {
    /// It marks the call's processes, and the jobs that they start.
    pub mark: String,
    /// The name under which it holds its pools or waits for them, and those pools.
    pub share: Option<Name>,
    pub needs: Needs,
    pub has_started: bool,
}

/// The first message on each connection to a keeper.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Keeps the call from starting or ending while a job is launched for it. The keeper answers
    /// at once with a `CallState`, and again when the job has taken over.
    Hold,
    /// Starts the shell with these variables, unless it runs already. The keeper answers with the
    /// shell's pid and start time, and then with its exit status, as `waitpid` gives it.
    Run(Vec<(String, Option<OsString>)>),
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
