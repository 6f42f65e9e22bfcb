//! Jobs of the older `bg-tasks` extension. Their records have no status, and are never
//! rewritten. They run on the user's own tmux server, which alone knows whether they still do.

use crate::error::Result;
use crate::job::{Name, Outcome, Record, Status};
use crate::store::Store;
use crate::sys::tmux::{self, Server};

pub fn server() -> Server {
    Server::named(tmux::DEFAULT)
}

/// The sessions there that may be such jobs.
pub async fn running() -> Vec<Name> {
    let sessions = if server().socket().exists() {
        server().sessions().await.unwrap_or_default()
    } else {
        String::new()
    };
    sessions.lines().filter_map(Name::parse).collect()
}

pub async fn interpret(store: &Store, mut record: Record) -> Result<Record> {
    if record.completed_at.is_none() {
        if server().has_session(&record.name).await? {
            return Ok(Record { status: Status::Running, ..record });
        }
        // It may have ended since it was read.
        record = store.require(&record.name)?;
    }
    let outcome = match record.exit_code {
        Some(-1) => Outcome::killed("stopped on request"),
        Some(code) => Outcome::exited(code),
        None => Outcome::without_code(Status::Lost, "its tmux session ended without a result"),
    };
    Ok(Record { status: outcome.status, error: outcome.error, ..record })
}
