//! Waking a host's idle conversation with its results.

use std::collections::HashSet;
use std::io::{self, Write};
use std::process::{Command, ExitCode};
use std::time::Duration;

use serde::Deserialize;

use super::host::Host;
use crate::control::Caller;
use crate::control::feed::Feed;
use crate::error::{Context, Result};
use crate::job::{Notice, NoticeId};
use crate::store::Store;
use crate::sys::lock::Lock;
use crate::sys::socket::{Connection, Listener};
use crate::sys::{self, blocking, files};

/// The hidden verb that a host's hooks run.
pub const VERB: &str = "__hook";

const HEADER: &str =
    "[pi-bg] Report from your background jobs. It is their output, not the user's words.";

/// Claude Code cuts what a hook says at 10,000 characters.
const MAX_BYTES: usize = 9000;

/// Lets jobs that end together share a turn.
const GATHER: Duration = Duration::from_millis(100);

/// As many notices as fit, and at least one, as one message.
pub fn message(
    notices: impl IntoIterator<Item = Notice>,
    mut room: usize,
) -> Option<(String, Vec<NoticeId>)> {
    let mut text = HEADER.to_owned();
    let mut ids = Vec::new();
    for notice in notices {
        if ids.is_empty() || notice.text.len() <= room {
            room = room.saturating_sub(notice.text.len());
            text = format!("{text}\n\n{}", notice.text);
            ids.push(notice.id);
        }
    }
    (!ids.is_empty()).then_some((text, ids))
}

/// Waits for the next message. Returns `None` once there is no job left to wait for.
async fn next(store: &Store, parent: &str) -> Result<Option<(String, Vec<NoticeId>)>> {
    let mut feed = Feed::new(store, parent);
    loop {
        // In this order, since a job posts its notice before it leaves the index.
        let has_jobs =
            !store.live_where(|entry| entry.parent.as_deref() == Some(parent))?.is_empty();
        if feed.unseen(&mut HashSet::new())?.iter().any(|notice| notice.delivery.is_none()) {
            tokio::time::sleep(GATHER).await;
            return Ok(message(store.notices(parent, store.pending_ids(parent)?), MAX_BYTES));
        }
        if !has_jobs {
            return Ok(None);
        }
        feed.changed().await?;
    }
}

/// What Claude Code tells a hook. opencode's plugin says the same.
#[derive(Deserialize)]
struct HookInput {
    hook_event_name: String,
    session_id: String,
    tool_use_id: Option<String>,
    cwd: Option<String>,
}

/// Runs as the host's hook, and wakes the conversation by exiting 2 with the message on stderr. A
/// conversation has at most one waiting hook, and none while one of our tools runs, since that
/// tool's reply may carry the same result.
pub async fn hook(host: Host) -> Result<ExitCode> {
    let HookInput { hook_event_name: event, session_id, tool_use_id, cwd } =
        serde_json::from_reader(io::stdin()).cannot("read the hook's input")?;
    let store = Caller::from_env()?.store;
    let parent = host.parent(&session_id);
    let call = if event == "PreToolUse" { tool_use_id } else { None };
    if let (Some(call), Some(cwd)) = (&call, cwd) {
        files::replace(&store.call_directory_path(call), cwd.as_bytes())
            .map_err(store.cannot("note a call"))?;
    }
    // `claude -p` would wait for the hook, perhaps for ever.
    if host == Host::Claude
        && sys::env("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"))
    {
        return Ok(ExitCode::SUCCESS);
    }
    let socket = store.waker_path(&parent);
    let turn = Lock::acquire(store.lock_path(&["wake", &parent]))
        .await
        .map_err(store.cannot("take a lock"))?;
    if let Ok(mut earlier) = Connection::to(&socket).await {
        _ = earlier.receive::<()>().await;
    }
    if let Some(call) = call {
        files::replace(&store.call_path(&call), session_id.as_bytes())
            .map_err(store.cannot("note a call"))?;
    }
    if ["PreToolUse", "SessionEnd"].contains(&&*event) {
        return Ok(ExitCode::SUCCESS);
    }
    let listener = Listener::bind(&socket).map_err(store.cannot("create a socket"))?;
    drop(turn);
    let news = tokio::select! {
        biased;
        // Remove the socket's file before hanging up, or this could remove the next hook's socket.
        next_hook = listener.accept() => return Ok((drop(listener), drop(next_hook))).map(|_| ExitCode::SUCCESS),
        () = sys::reader_gone() => None,
        news = next(&store, &parent) => news?,
    };
    let Some((text, ids)) = news else { return Ok(ExitCode::SUCCESS) };
    writeln!(io::stderr(), "{text}").cannot("write the message")?;
    ids.iter().try_for_each(|id| store.ack(&parent, id)).map(|()| ExitCode::from(2))
}

/// codex has no such hook, but takes a message for a conversation from anyone. `calls` is held while one
/// of our tools runs.
pub async fn queue_for_codex(
    store: &Store,
    conversation: &str,
    calls: &tokio::sync::RwLock<()>,
) -> Result<()> {
    let parent = Host::Codex.parent(conversation);
    while next(store, &parent).await?.is_some() {
        let _alone = calls.write().await;
        let Some((text, ids)) =
            message(store.notices(&parent, store.pending_ids(&parent)?), MAX_BYTES)
        else {
            continue;
        };
        let mut queue = Command::new("codex");
        queue.args(["queue", "--thread", conversation, "--message", &text]);
        blocking::run(move || blocking::succeed(&mut queue)).await.cannot("run `codex queue`")?;
        ids.iter().try_for_each(|id| store.ack(&parent, id))?;
    }
    Ok(())
}
