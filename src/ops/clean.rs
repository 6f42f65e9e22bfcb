//! `clean`: remove ended jobs' records and logs now.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;

use crate::control::Caller;
use crate::control::repair;
use crate::control::retention::{self, ABANDONED, Expired};
use crate::error::{Error, Result};
use crate::sys::files;
use crate::sys::git::Git;
use crate::sys::tmux::Server;
use crate::undo::copies::Copies;
use crate::worktree;

/// A live process locks or renames a new file within this time, so an older stray file has no
/// owner.
const STRAY_AGE: Duration = Duration::from_secs(1);

/// Without `older_than`, each job's retention decides.
pub async fn run(caller: &Caller, older_than: Option<Duration>) -> Result<Expired> {
    let store = &caller.store;
    repair::all(store).await;
    let expired = match older_than {
        Some(age) => {
            retention::expire_check_trees(store, age).await;
            retention::expire(store, |_| Some(age)).await?
        }
        None => {
            let age = caller.settings(&caller.dir)?.retention;
            Copies::from_env().expire(age);
            retention::expire_check_trees(store, age).await;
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

#[derive(Serialize)]
pub struct Reply {
    #[serde(flatten)]
    pub expired: Expired,
    pub conversations: Hoard,
    pub saved: Hoard,
}

/// Stored data that never expires by itself.
#[derive(Default, Serialize)]
pub struct Hoard {
    pub count: usize,
    pub bytes: u64,
    pub removed: bool,
}

/// The conversations that no record refers to any more.
pub fn conversations(caller: &Caller, remove: bool) -> Result<Hoard> {
    let store = &caller.store;
    let dir = store.session_path("").with_file_name("");
    let mut files: HashSet<_> = files::names_in(&dir)
        .map_err(store.cannot("list the conversations"))?
        .iter()
        .map(|name| dir.join(name))
        .collect();
    let names = if files.is_empty() { Vec::new() } else { store.names()? };
    for job in names.iter().filter_map(|name| store.read(name).ok()?) {
        if let Some(session) = job.workspace.session {
            files.remove(&session.file);
        }
    }
    // A launch makes the file before its record.
    files.retain(|file| {
        file.metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|at| at.elapsed().unwrap_or_default() > STRAY_AGE)
    });
    let bytes = files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
    if remove {
        for file in &files {
            files::discard(file);
        }
    }
    Ok(Hoard { count: files.len(), bytes, removed: remove })
}

/// The saved work in the repository around the caller, if there is one.
pub fn saved(caller: &Caller, remove: bool) -> Result<Hoard> {
    let Ok(git) = Git::around(&caller.dir) else { return Ok(Hoard::default()) };
    if remove && caller.lineage().by_model {
        return Err(Error::refused("only a person can remove saved work").hint("leave --saved out"));
    }
    let (count, bytes) = worktree::saved(&git, remove)?;
    Ok(Hoard { count, bytes, removed: remove })
}
