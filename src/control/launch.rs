//! Starting a job: reserve a name, start a wrapper in tmux, and hand it the spec.
//!
//! The spec travels over a socket, so the caller's environment is never on the disk or on a
//! command line, and only the one wrapper that is accepted can ever run the job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Caller;
use super::observe::repair_all;
use super::plan::{Draft, lineage};
use super::prepare::prepare;
use crate::error::{Context, Error, Result};
use crate::job::{Delivery, Name, Plan, Record, Role, Workspace};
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
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(60);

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

pub struct Launched {
    pub record: Record,
    pub warnings: Vec<String>,
    pub tether: Tether,
}

/// Returns once the wrapper has published the record.
pub async fn launch(caller: &Caller, draft: Draft) -> Result<Launched> {
    launch_with(caller, caller.settings(&draft.plan.dir)?, draft).await
}

pub async fn launch_with(
    caller: &Caller,
    mut settings: Settings,
    draft: Draft,
) -> Result<Launched> {
    let warnings = warnings(caller, &draft, std::mem::take(&mut settings.warnings));
    let Draft { plan, mut workspace, .. } = draft;
    let lineage = lineage(caller, &plan, &settings)?;
    check_room(&caller.store, settings.max_jobs).await?;
    let prepared = prepare(&caller.store, &plan, &mut workspace, &settings).await?;
    let (record, tether) = start(caller, plan, workspace, settings, lineage).await?;
    prepared.hand_over();
    Ok(Launched { record, warnings, tether })
}

fn warnings(caller: &Caller, draft: &Draft, mut warnings: Vec<String>) -> Vec<String> {
    let Draft { plan, workspace, .. } = draft;
    for warning in plan.kind.unmet().into_iter().chain(&draft.warnings) {
        if !warnings.contains(warning) {
            warnings.push(warning.clone());
        }
    }
    if plan.kind.notify_on().is_some() && caller.parent.is_none() {
        warnings.push("the job has no parent, so nobody gets its notices".into());
    }
    if !plan.after.is_empty()
        && workspace.worktree.as_ref().is_some_and(|tree| tree.branch.is_empty())
    {
        warnings.push("its worktree is made now, without the work of the jobs before it".into());
    }
    warnings
}

async fn start(
    caller: &Caller,
    plan: Plan,
    workspace: Workspace,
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
            quiet: !settings.notify && plan.role != Role::SideQuestion,
            delivery: (plan.role == Role::SideQuestion).then_some(Delivery::Person),
            workspace,
            ..Record::new(name.clone(), plan, now)
        };
        let inheritance = caller
            .inheritance
            .clone()
            .unwrap_or_else(|| Inheritance::capture(Caller::is_own_variable));
        let tethered = caller.tethers;
        let spec = Spec { store: store.clone(), record, settings, inheritance, lineage, tethered };
        let handed = async { hand_over(accept(&listener, &server, &name).await?, &spec).await };
        return tokio::time::timeout(HANDOVER_TIMEOUT, handed)
            .await
            .cannot("reach the job's wrapper")?;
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
