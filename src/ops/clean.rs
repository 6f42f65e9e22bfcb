//! `clean`: remove ended jobs' records and logs now.

use std::time::Duration;

use crate::control::Caller;
use crate::control::repair;
use crate::control::retention::{self, ABANDONED, Expired};
use crate::error::Result;
use crate::sys::files;
use crate::sys::tmux::Server;
use crate::undo::copies::Copies;

/// What a live process has made and has yet to lock or rename is gone or changed by then.
const STRAY_AGE: Duration = Duration::from_secs(1);

/// Without `older_than`, each job's retention decides.
pub async fn run(caller: &Caller, older_than: Option<Duration>) -> Result<Expired> {
    let store = &caller.store;
    repair::all(store).await;
    let expired = match older_than {
        Some(age) => retention::expire(store, |_| Some(age)).await?,
        None => {
            let age = caller.settings(&caller.dir)?.retention;
            Copies::from_env().expire(age);
            retention::expire(store, |record| Some(retention::retention(record, age))).await?
        }
    };
    if older_than != Some(Duration::ZERO) {
        store.sweep_strays(ABANDONED);
        return Ok(expired);
    }
    let server = Server::named(&caller.settings(&caller.dir).unwrap_or_default().tmux_socket);
    if store.sweep_strays(STRAY_AGE) {
        tokio::time::sleep(STRAY_AGE + STRAY_AGE / 10).await;
        store.sweep_strays(STRAY_AGE);
    }
    server.remove_dead_sockets().await;
    files::discard(&store.diagnostics_path());
    Ok(expired)
}
