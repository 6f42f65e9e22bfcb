//! Starting a wrapper in tmux, on a server where the job is as free, and as confined, as its caller.

use std::time::Duration;

use crate::error::{Context, Error, Result};
use crate::job::Name;
use crate::store::Store;
use crate::sys;
use crate::sys::socket::{Connection, Listener};
use crate::sys::surroundings::Surroundings;
use crate::sys::tmux::{Creation, Server};

/// The hidden verb that runs in the pane.
pub const WRAP_VERB: &str = "__wrap";

const SERVER_ATTEMPTS: u32 = 20;
const SESSION_CHECK: Duration = Duration::from_millis(500);

/// Returns the line to the new wrapper, or nothing if the session's name is taken.
pub async fn start_wrapper(store: &Store, name: &Name, socket: &str) -> Result<Option<Connection>> {
    let usual = Server::named(socket);
    let caller = Surroundings::own();
    let running = usual.surroundings().await;
    if running.as_ref().is_none_or(|server| usual.suits(server, &caller)) {
        let wrapper = start_on(&usual, running.is_some(), store, name).await?;
        // Someone else may have started the server in the same moment. A wrapper that is hung up
        // on runs nothing.
        if wrapper
            .as_ref()
            .is_none_or(|wrapper| usual.suits(&Surroundings::of(wrapper.peer_pid()), &caller))
        {
            return Ok(wrapper);
        }
    }
    let apart = Server::kept_apart(socket, &caller);
    tracing::debug!(?running, ?caller, ?apart, "the usual tmux server does not suit the caller");
    start_on(&apart, apart.surroundings().await.is_some(), store, name).await
}

async fn start_on(
    server: &Server,
    is_running: bool,
    store: &Store,
    name: &Name,
) -> Result<Option<Connection>> {
    let handover = store.handover_path(name);
    let listener = Listener::bind(&handover).map_err(store.cannot("create a socket"))?;
    let argv = [sys::own_binary()?, WRAP_VERB, &handover.to_string_lossy()];
    for attempt in 0..SERVER_ATTEMPTS {
        let is_running = is_running && attempt == 0;
        let creation = tokio::select! {
            creation = server.new_session(name, &argv, is_running) => creation?,
            // Here the call has nothing more to do, so the launch need not wait for tmux to exit.
            Ok(wrapper) = listener.accept(), if is_running && server.is_own() => return Ok(Some(wrapper)),
        };
        match creation {
            Creation::Created => return accept(&listener, server, name).await.map(Some),
            Creation::NameTaken => return Ok(None),
            Creation::ServerLeft => tokio::time::sleep(Duration::from_millis(5) * attempt).await,
        }
    }
    Err(gone())
}

async fn accept(listener: &Listener, server: &Server, name: &Name) -> Result<Connection> {
    loop {
        match tokio::time::timeout(SESSION_CHECK, listener.accept()).await {
            Ok(connection) => return connection.cannot("accept the job's wrapper"),
            Err(_) if server.has_session(name).await? => {}
            Err(_) => return Err(gone()),
        }
    }
}

pub fn gone() -> Error {
    Error::failed("the tmux session ended before the job could start").hint(
        "try again; with tmux_socket = \"default\", turn exit-unattached off in your tmux.conf",
    )
}
