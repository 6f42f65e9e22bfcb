//! `attach`: show a job's pane on this terminal.

use std::convert::Infallible;
use std::io::IsTerminal;
use std::process::Command;

use crate::control::resolve::resolve;
use crate::control::{Caller, kill};
use crate::error::{Error, Result};
use crate::job::Name;
use crate::sys::tmux::Server;
use crate::sys::{self, pi};

/// Replaces this process with a tmux client.
pub async fn run(caller: &Caller, job: &str, item: Option<&str>) -> Result<Infallible> {
    let (mut server, mut name) = find_pane(caller, job).await?;
    if let Some(item) = item {
        let member = super::items::one(caller, name.as_str(), item).await?;
        (server, name) = match member.job {
            Some(agent) => find_pane(caller, agent.as_str()).await?,
            None => (server.clone(), open_item_pane(caller, &server, &name, member.number).await?),
        };
    }
    Err(server.attach(&name))
}

/// A tmux client to run, for a caller that goes on afterwards.
pub async fn client(caller: &Caller, job: &str) -> Result<Command> {
    find_pane(caller, job).await.map(|(server, name)| server.client(&name))
}

/// A command in a list gets a pane only when someone attaches. The pane follows the command's log
/// until it ends.
async fn open_item_pane(
    caller: &Caller,
    server: &Server,
    job: &Name,
    number: usize,
) -> Result<Name> {
    let places = [(pi::AGENT_DIR, &*caller.agent_dir), ("PI_BG_STATE_DIR", caller.store.root())];
    let [agent_dir, state] = places.map(|(variable, dir)| format!("{variable}={}", dir.display()));
    let name = job.of_item(number);
    let number = number.to_string();
    let follow = [
        "env",
        &agent_dir,
        &state,
        sys::own_binary()?,
        "logs",
        "--follow",
        "--item",
        &number,
        job.as_str(),
    ];
    server.new_session(&name, &follow, true).await.map(|_| name)
}

async fn find_pane(caller: &Caller, job: &str) -> Result<(Server, Name)> {
    let record = resolve(caller, job).await?;
    let name = &record.name;
    let server = kill::server_of(&record);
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
