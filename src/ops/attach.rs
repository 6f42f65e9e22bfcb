//! `attach`: show a job's pane on this terminal.

use std::convert::Infallible;
use std::io::IsTerminal;
use std::process::Command;

use crate::control::resolve::resolve;
use crate::control::{Caller, kill};
use crate::error::{Error, Result};
use crate::job::Name;
use crate::sys::tmux::Server;

/// Replaces this process with a tmux client.
pub async fn run(caller: &Caller, job: &str) -> Result<Infallible> {
    let (server, name) = find_pane(caller, job).await?;
    Err(server.attach(&name))
}

/// A tmux client to run, for a caller that goes on afterwards.
pub async fn client(caller: &Caller, job: &str) -> Result<Command> {
    find_pane(caller, job).await.map(|(server, name)| server.client(&name))
}

async fn find_pane(caller: &Caller, job: &str) -> Result<(Server, Name)> {
    let record = resolve(caller, job).await?;
    let (name, server) = (&record.name, kill::server_of(&record));
    if !server.has_session(name).await? {
        Err(Error::failed(format!("the pane of {name} is gone; the job is {}", record.status))
            .hint(format!("`pi-bg logs {name}` shows its output")))
    } else if !std::io::stdin().is_terminal() {
        Err(Error::refused("attach needs a terminal")
            .hint(format!("`pi-bg logs -f {name}` follows the output without one")))
    } else {
        Ok((server, record.name))
    }
}
