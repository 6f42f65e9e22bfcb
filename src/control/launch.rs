//! Starting a job: reserve a name, start a wrapper in tmux, and hand it the spec.
//!
//! The spec travels over a socket, so the caller's environment is never on the disk or on a
//! command line, and only the one wrapper that is accepted can ever run the job.

use std::time::Duration;

use super::interrupted::note_successor;
use super::plan::{Draft, backend, lineage, machine};
use super::pools::queue;
use super::prepare::{Prepared, prepare};
use super::spec::Spec;
use super::{Caller, gate, repair, session};
use crate::error::{Context, Error, OrLog, Result};
use crate::job::machine::Code;
use crate::job::{Delivery, Name, Plan, Progress, Record, Role, Workspace};
use crate::settings::Settings;
use crate::store::Store;
use crate::sys;
use crate::sys::inheritance::Inheritance;
use crate::sys::socket::Connection;

const HANDOVER_TIMEOUT: Duration = Duration::from_secs(60);

/// The launcher's connection to the wrapper. A tethered job is killed when this closes.
pub struct Tether(Connection);

impl Tether {
    /// Lets a part begin its work.
    pub async fn begin(&mut self) {
        self.0.send(&()).await.or_log("let a part begin");
    }

    /// Lets the job live on by itself.
    pub async fn release(mut self) {
        self.0.send(&()).await.or_log("release a job");
    }
}

pub struct Launched {
    pub record: Record,
    pub warnings: Vec<String>,
    pub tether: Tether,
}

/// Returns once the wrapper has published the record.
pub async fn launch(caller: &Caller, mut draft: Draft) -> Result<Launched> {
    let warnings = gate::admit(caller, &mut draft.plan, &draft.members).await?;
    draft.warnings.extend(warnings);
    launch_with(caller, caller.settings(&draft.plan.dir)?, draft).await
}

/// Launches without asking the gate, as for a part of a job that has passed it.
pub async fn launch_with(
    caller: &Caller,
    mut settings: Settings,
    draft: Draft,
) -> Result<Launched> {
    let mut warnings = warnings(caller, &draft, std::mem::take(&mut settings.warnings));
    let Draft { plan, mut workspace, call, members, merged, toolchain, .. } = draft;
    let lineage = lineage(caller, &plan, &settings)?;
    for planned in plan.with_members_here() {
        queue::check(&caller.store, &planned.needs, &settings.pools).await?;
    }
    machine::check_all_allowed(caller, &settings, &plan)?;
    // The wrapper first gets in touch with the machine, and may have to copy this program there.
    let limit = if plan.on.is_some() { 30 * HANDOVER_TIMEOUT } else { HANDOVER_TIMEOUT };
    if plan.role != Role::Part {
        check_room(&caller.store, settings.max_jobs).await?;
    }
    warnings.extend(backend::check_permissions(&caller.store, &plan).await?);
    let store = &caller.store;
    let mut prepared = Prepared::default();
    let started = async {
        prepare(store, &plan, &mut workspace, &settings, &mut prepared).await?;
        let spec = Spec {
            store: store.clone(),
            record: Record {
                progress: Progress { merged, ..Progress::default() },
                ..record(caller, plan, workspace, &settings)
            },
            settings,
            inheritance: caller
                .inheritance
                .clone()
                .unwrap_or_else(|| Inheritance::capture(Caller::is_own_variable))
                .with(toolchain),
            lineage,
            call,
            members,
            tethered: caller.tethers,
            launch: prepared.launch.as_ref().map(|launch| launch.id.clone()),
        };
        tokio::time::timeout(limit, start(caller, spec)).await.cannot("reach the job's wrapper")?
    };
    match started.await {
        Ok((record, tether)) => {
            tracing::debug!(job = %record.name, kind = record.plan.kind.noun(), socket = record.socket, "launched");
            warnings.extend(
                record.workspace.worktree.iter().flat_map(|tree| tree.runtime.caveats.clone()),
            );
            let code = record.progress.remote.as_ref().and_then(|remote| remote.code.as_ref());
            warnings.extend(code.and_then(Code::held_back));
            prepared.hand_over();
            let resumed = record.plan.kind.agent().and_then(|agent| agent.task.resumes.as_ref());
            let resumed =
                resumed.or(record.plan.kind.check_loop().and_then(|it| it.resumes.as_ref()));
            if let Some(old) = &resumed {
                note_successor(store, old, &record.name);
            }
            Ok(Launched { record, warnings, tether })
        }
        Err(error) => {
            prepared.take_back(store).await;
            Err(error)
        }
    }
}

fn warnings(caller: &Caller, draft: &Draft, mut warnings: Vec<String>) -> Vec<String> {
    let plan = &draft.plan;
    for warning in plan.kind.unmet().into_iter().chain(&draft.warnings) {
        if !warnings.contains(warning) {
            warnings.push(warning.clone());
        }
    }
    if plan.kind.notify_on().is_some() && caller.parent.is_none() {
        warnings.push("the job has no parent, so nobody gets its notices".into());
    }
    warnings
}

async fn start(caller: &Caller, mut spec: Spec) -> Result<(Record, Tether)> {
    let store = &caller.store;
    let now = sys::now();
    spec.record.started_clock = Some(sys::platform::clock());
    for attempt in 1.. {
        let name = Name::new(&spec.record.plan.slug, now / 1000, attempt);
        let Some(_reservation) = store.reserve(&name)? else { continue };
        // Another state directory's job may have this session name.
        if let Some(wrapper) =
            session::start_wrapper(store, &name, &spec.settings.tmux_socket).await?
        {
            spec.record.name = name;
            spec.record.started_at = now;
            return hand_over(wrapper, &spec).await;
        }
    }
    unreachable!("some suffix is free")
}

/// Builds the record, except for its name and its start time.
fn record(caller: &Caller, plan: Plan, workspace: Workspace, settings: &Settings) -> Record {
    let is_for_person = plan.role == Role::SideQuestion;
    Record {
        parent: caller.parent.clone(),
        host: caller.host.clone(),
        ancestors: caller.ancestors(),
        from_item: caller.item,
        quiet: !settings.notify && !is_for_person,
        delivery: is_for_person.then_some(Delivery::Person),
        retention_ms: settings.own_retention().map(|retention| retention.as_millis() as u64),
        workspace,
        ..Record::new(Name::new(&plan.slug, 0, 1), plan, 0)
    }
}

/// Limits the number of live jobs, to stop a runaway script before the machine's terminals run out.
/// Simultaneous launches do not count each other.
async fn check_room(store: &Store, most: usize) -> Result<()> {
    // A loop or a group is one job, however many parts it has or shares it waits for.
    let counts = |name: &&Name| match store.read(name) {
        Ok(job) => job.is_some_and(|job| job.plan.role != Role::Part),
        Err(_) => true,
    };
    let is_full = || {
        let live = store.live_names().unwrap_or_default();
        live.len() >= most && live.iter().filter(counts).count() >= most
    };
    if is_full() {
        repair::all(store).await;
        if is_full() {
            return Err(Error::refused(format!("the limit on live jobs (max_jobs) is {most}"))
                .hint("wait for one to end, or kill one; `bg_list --all --running` shows them"));
        }
    }
    Ok(())
}

async fn hand_over(mut wrapper: Connection, spec: &Spec) -> Result<(Record, Tether)> {
    wrapper.send(spec).await.map_err(|cause| session::gone().because(cause))?;
    let published: Result<Record> =
        wrapper.receive().await.map_err(|cause| session::gone().because(cause))?;
    Ok((published?, Tether(wrapper)))
}
