//! A call of pi's own `bash` tool whose command fits a pool. The keeper runs this in the shell's
//! place, so the call can be moved or stopped while it waits.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use crate::control::Caller;
use crate::control::pools::queue;
use crate::control::pools::share::Share;
use crate::error::{Context, OrLog, Result};
use crate::job::pool::{self, Needs, Pool};
use crate::job::{Name, name};
use crate::sys;

pub const VERB: &str = "__pooled";

/// Nothing if it fits none, or if the settings cannot be read.
pub fn needs(command: &str) -> Option<(Caller, BTreeMap<String, Pool>, Needs)> {
    let caller = Caller::from_env().ok()?;
    let pools = caller.settings(&caller.dir).ok()?.pools;
    let needs = pool::needs(&[], Some(command), &pools).ok().filter(|needs| !needs.is_empty())?;
    Some((caller, pools, needs))
}

/// If the queue is broken, the command runs all the same.
pub async fn run(command: &str, mut shell: Command) -> Result<ExitCode> {
    let mut held = None;
    if let Some((caller, pools, needs)) = needs(command) {
        let name =
            Name::new(&name::choose_slug(None, command)?, sys::now() / 1000, std::process::id());
        let (ticket, grace) = (queue::ticket(&name, &needs, &pools), Default::default());
        held = Share::take(&caller.store, ticket, name.as_str(), grace)
            .await
            .or_log("take a pool")
            .zip(Some(caller.store));
    }
    shell.envs(
        held.iter()
            .flat_map(|(share, _)| share.variables())
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let mut child = shell.spawn().cannot("run the shell")?;
    held.iter().for_each(|(share, _)| {
        _ = share.liveness.note_worker(child.id(), sys::now()).or_log("note the shell")
    });
    let status = child.wait().cannot("wait for the shell")?;
    held.into_iter().for_each(|(share, store)| share.release(&store));
    Ok(ExitCode::from(
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    ))
}
