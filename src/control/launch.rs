//! Starting a job: reserve a name, start a wrapper in tmux, and hand it the spec.
//!
//! The spec travels over a socket, so the caller's environment is never on the disk or on a
//! command line, and only the one wrapper that is accepted can ever run the job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Caller;
use super::observe::repair_all;
use super::prepare::prepare;
use crate::error::{Context, Error, Result};
use crate::job::notice::Delivery;
use crate::job::{Kind, Name, Plan, Record, Task};
use crate::settings::Settings;
use crate::store::Store;
use crate::store::live::Lineage;
use crate::sys;
use crate::sys::inheritance::Inheritance;
use crate::sys::socket::{Connection, Listener};
use crate::sys::tmux::{Creation, Server};

/// The hidden verb that runs in the pane.
pub const WRAP_VERB: &str = "__wrap";

const SERVER_ATTEMPTS: u32 = 20;
const SESSION_CHECK: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(60);

/// Everything that a wrapper needs. It answers with a `Result<Record>`.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub store: Store,
    pub record: Record,
    pub settings: Settings,
    pub inheritance: Inheritance,
    #[serde(default)]
    pub lineage: Lineage,
    /// Whether the job is killed when its launcher hangs up.
    #[serde(default)]
    pub tethered: bool,
}

/// The launcher's line to the wrapper. A tethered job lives only while this does.
pub struct Tether(Connection);

impl Tether {
    /// Lets the job live on by itself.
    pub async fn release(mut self) {
        self.0.send(&()).await.ok();
    }
}

/// Returns once the wrapper has published the record.
pub async fn launch(
    caller: &Caller,
    mut plan: Plan,
    settings: Settings,
) -> Result<(Record, Tether)> {
    let lineage = lineage(caller, &plan, &settings)?;
    check_room(&caller.store, settings.max_jobs).await?;
    let prepared = prepare(&caller.store, &mut plan, &settings).await?;
    start(caller, plan, settings, lineage).await.inspect(|_| prepared.hand_over())
}

async fn start(
    caller: &Caller,
    plan: Plan,
    settings: Settings,
    lineage: Lineage,
) -> Result<(Record, Tether)> {
    let store = &caller.store;
    let server = Server::named(&settings.tmux_socket);
    let now = sys::now();
    for attempt in 1.. {
        let name = Name::new(&plan.slug, now / 1000, attempt);
        let Some(_reservation) = store.reserve(&name)? else { continue };
        let handover = store.handover_path(&name);
        let listener = Listener::bind(&handover).map_err(store.cannot("create a socket"))?;
        let argv = [sys::own_binary()?, WRAP_VERB, &handover.to_string_lossy()];
        // Another state directory's job may have this session name.
        if start_session(&server, &name, &argv).await? == Creation::NameTaken {
            continue;
        }
        let record = Record {
            parent: caller.parent.clone(),
            host: caller.host.clone(),
            ancestors: caller.ancestors(),
            quiet: !settings.notify && !plan.aside,
            delivery: plan.aside.then_some(Delivery::Person),
            ..Record::new(name.clone(), plan, now)
        };
        let inheritance = caller
            .inheritance
            .clone()
            .unwrap_or_else(|| Inheritance::capture(Caller::is_own_variable));
        let tethered = caller.tethers;
        let spec = Spec { store: store.clone(), record, settings, inheritance, lineage, tethered };
        let handed = async { hand_over(accept(&listener, &server, &name).await?, &spec).await };
        return tokio::time::timeout(PATIENCE, handed).await.cannot("reach the job's wrapper")?;
    }
    unreachable!("some suffix is free")
}

/// Stops a runaway script before the machine's terminals run out. Launches in the same moment do
/// not see each other.
async fn check_room(store: &Store, most: usize) -> Result<()> {
    let is_full = || store.live_names().is_ok_and(|live| live.len() >= most);
    if is_full() {
        repair_all(store).await;
        if is_full() {
            return Err(Error::refused(format!("the limit on live jobs (max_jobs) is {most}"))
                .hint("wait for one to end, or kill one; `bg_list --all --running` shows them"));
        }
    }
    Ok(())
}

/// The new job's lineage, or a refusal if it would be one agent too deep.
pub fn lineage(caller: &Caller, plan: &Plan, settings: &Settings) -> Result<Lineage> {
    let above = caller.lineage();
    if plan.tasks().is_empty() {
        return Ok(above);
    }
    let max_depth = above.max_depth.map_or(settings.max_depth, |most| most.min(settings.max_depth));
    if above.depth >= max_depth {
        let who =
            if above.depth > 0 { "this worker may not start agents" } else { "agents are off" };
        return Err(Error::refused(format!("{who}: the depth limit (max_depth) is {max_depth}"))
            .hint("do the work yourself; only the person can raise the limit"));
    }
    let is_allowed =
        |task: &&Task| above.may_start(task.profile.agent.as_deref().unwrap_or("general"));
    if !plan.tasks().iter().all(is_allowed) {
        let may = match above.spawns.as_deref().unwrap_or_default() {
            [] => "no agents".into(),
            allowed => format!("only: {}", allowed.join(", ")),
        };
        return Err(Error::refused(format!("this worker may start {may}"))
            .hint("its agent file's `spawns` says so"));
    }
    let spawns = plan.task.as_ref().map_or(&above.spawns, |task| &task.profile.spawns).clone();
    let depth = above.depth + u32::from(plan.kind == Kind::Pi);
    Ok(Lineage { depth, max_depth: Some(max_depth), spawns, ..above })
}

async fn start_session(server: &Server, name: &Name, argv: &[&str]) -> Result<Creation> {
    for attempt in 0..SERVER_ATTEMPTS {
        match server.new_session(name, argv)? {
            Creation::ServerLeft => tokio::time::sleep(Duration::from_millis(5) * attempt).await,
            creation => return Ok(creation),
        }
    }
    Err(session_gone())
}

async fn accept(listener: &Listener, server: &Server, name: &Name) -> Result<Connection> {
    loop {
        match tokio::time::timeout(SESSION_CHECK, listener.accept()).await {
            Ok(connection) => return connection.cannot("accept the job's wrapper"),
            Err(_) if server.has_session(name) => {}
            Err(_) => return Err(session_gone()),
        }
    }
}

async fn hand_over(mut wrapper: Connection, spec: &Spec) -> Result<(Record, Tether)> {
    wrapper.send(spec).await.map_err(|_| session_gone())?;
    let published: Result<Record> = wrapper.receive().await.map_err(|_| session_gone())?;
    Ok((published?, Tether(wrapper)))
}

fn session_gone() -> Error {
    Error::failed("the tmux session ended before the job could start").hint(
        "try again; with tmux_socket = \"default\", turn exit-unattached off in your tmux.conf",
    )
}
