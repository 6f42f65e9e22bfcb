//! `attach`: show a job's pane on this terminal.

use std::convert::Infallible;
use std::io::IsTerminal;

use crate::control::resolve::resolve;
use crate::control::{Caller, kill};
use crate::error::{Error, Result};

/// Replaces this process with a tmux client.
pub async fn run(caller: &Caller, job: &str) -> Result<Infallible> {
    let record = resolve(caller, job).await?;
    let (name, server) = (&record.name, kill::server_of(&record));
    if !server.has_session(name) {
        Err(Error::failed(format!("the pane of {name} is gone; the job is {}", record.status))
            .hint(format!("`pi-bg logs {name}` shows its output")))
    } else if !std::io::stdin().is_terminal() {
        Err(Error::refused("attach needs a terminal")
            .hint(format!("`pi-bg logs -f {name}` follows the output without one")))
    } else {
        Err(server.attach(name))
    }
}
