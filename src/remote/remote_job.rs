//! A job that another machine has sent: starting it once, finding it again, and letting it go.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::control::plan::{Draft, machine, options};
use crate::control::pools::queue;
use crate::control::{Caller, launch};
use crate::error::{Context, Result};
use crate::job::{MemberState, Name, Plan};
use crate::settings::Settings;
use crate::store::{Scope, Store};
use crate::sys::inheritance::Inheritance;
use crate::sys::lock::Lock;
use crate::sys::{blocking, files, tmux};
use crate::worker::machine::check_onward;
use crate::worker::machine::link::{Checked, Order};
use crate::worktree::remote_trees::{self, RemoteTrees};

/// It is written before the launch and again after it.
#[derive(Default, Serialize, Deserialize)]
pub struct RemoteJob {
    job: Option<Name>,
    /// The working tree that it has taken.
    pub top: Option<PathBuf>,
    /// Its sender has been told that it never ran, so a launch that is still on its way must not.
    is_closed: bool,
}

/// The remote job's parent. While its notice is unacknowledged, its record does not expire.
pub fn parent(origin: &str, job: &Name) -> String {
    format!("{job} of {origin}")
}

fn path(store: &Store, origin: &str, job: &Name) -> PathBuf {
    store.remote_jobs_dir(origin).join(job.as_str())
}

pub async fn check(caller: &Caller, order: Order) -> Result<Checked> {
    let (settings, plan) = (caller.settings("/".as_ref())?, order.plan.into_plan());
    let (dir, from) = (directory(&plan)?, plan.dir.clone());
    let plan = machine::fit(caller, &settings, plan, &from, &dir)?;
    for planned in plan.with_members() {
        queue::check(&caller.store, &planned.needs, &settings.pools).await?;
    }
    if which::which("tmux").is_err() {
        tmux::version().await?;
    }
    check_onward(&plan).await?;
    let remote_jobs =
        files::names_in(&caller.store.remote_jobs_dir(&order.origin)).unwrap_or_default();
    Ok(Checked {
        trees: RemoteTrees::known(&order.origin),
        remote_jobs: remote_jobs.iter().filter_map(|name| Name::parse(name)).collect(),
    })
}

/// For a job with no code.
fn directory(plan: &Plan) -> Result<PathBuf> {
    let dir = plan.on.as_ref().and_then(|on| on.dir.as_deref()).unwrap_or("".as_ref());
    options::directory(&files::expand_tilde("~".as_ref()).join(files::expand_tilde(dir)))
}

impl RemoteJob {
    /// The job may have started although its launcher did not live to note that.
    async fn open(store: &Store, order: &Order, slug: &str) -> Result<(Lock, Self)> {
        let parent = parent(&order.origin, &order.job);
        let lock = Lock::acquire(store.lock_path(&["guest", &parent]))
            .await
            .map_err(store.cannot("take a lock"))?;
        let mut remote_job: Self =
            files::read_json(&path(store, &order.origin, &order.job)).unwrap_or_default();
        remote_job.job =
            remote_job.job.or_else(|| Some(store.newest(Scope::Parent(&parent), slug)?.name));
        Ok((lock, remote_job))
    }

    fn save(&self, store: &Store, origin: &str, job: &Name) -> Result<()> {
        let json = serde_json::to_vec(self).cannot("encode a remote job")?;
        files::replace(&path(store, origin, job), &json).map_err(store.cannot("note a remote job"))
    }

    pub async fn launch(
        caller: &Caller,
        order: Order,
        env: BTreeMap<String, String>,
        members: Vec<MemberState>,
        pack: File,
    ) -> Result<()> {
        let store = &caller.store;
        let (_alone, mut remote_job) = Self::open(store, &order, order.job.slug()).await?;
        if remote_job.job.is_some() || remote_job.is_closed {
            return Ok(());
        }
        let Order { origin, job, plan, code, by_model, age_ms } = order;
        let (parent, mut plan) = (parent(&origin, &job), plan.into_plan());
        let (from, to) = match code {
            None => (plan.dir.clone(), directory(&plan)?),
            Some(code) => {
                let (trees, owner) = (RemoteTrees::of(&origin, &code.repository), parent.clone());
                let from = code.checkout.clone();
                let top = blocking::run(move || trees.take(&owner, &code, pack)).await?;
                (from, remote_job.top.insert(top).clone())
            }
        };
        remote_job.save(store, &origin, &job)?;
        let env = env.into_iter().map(|(name, value)| (name, Some(value.into())));
        // With SSH_CLIENT, the job's bash would read `.bashrc` again, and print what that prints.
        let is_withheld = |name: &str| name == "SSH_CLIENT" || Caller::is_own_variable(name);
        let inheritance = Some(Inheritance::capture(is_withheld).with(env));
        let caller =
            Caller { parent: Some(parent), is_model: by_model, inheritance, ..caller.clone() };
        let settings = Settings {
            notify: true,
            on_finish: None,
            on_attention: None,
            ..caller.settings(Path::new("/"))?
        };
        let left = |timeout: Duration| {
            timeout.saturating_sub(Duration::from_millis(age_ms)).max(Duration::from_millis(1))
        };
        (plan.timeout, plan.slug) = (plan.timeout.map(left), job.slug().into());
        let plan = machine::fit(&caller, &settings, plan, &from, &to)?;
        std::fs::create_dir_all(&plan.dir).cannot("create the job's directory")?;
        // The sender has decided who may use which machine.
        let settings = Settings {
            machines: plan.on.iter().map(|on| (on.name.clone(), Default::default())).collect(),
            ..settings
        };
        remote_job.job = Some(
            launch::launch_with(&caller, settings, Draft { members, ..plan.into() })
                .await?
                .record
                .name,
        );
        remote_job.save(store, &origin, &job)
    }

    /// Nothing if it has not been launched. Then it never is.
    pub async fn find(store: &Store, order: &Order) -> Result<Option<(Self, Name)>> {
        let (_alone, mut remote_job) = Self::open(store, order, order.job.slug()).await?;
        remote_job.is_closed = remote_job.job.is_none();
        if remote_job.is_closed {
            remote_job.save(store, &order.origin, &order.job)?;
        }
        Ok(remote_job.job.clone().map(|job| (remote_job, job)))
    }

    pub fn release(store: &Store, origin: &str, job: &Name) -> Result<()> {
        let (path, parent) = (path(store, origin, job), parent(origin, job));
        let remote_job: Self = files::read_json(&path).unwrap_or_default();
        store.pending_ids(&parent)?.iter().try_for_each(|id| store.ack(&parent, id))?;
        remote_job.top.iter().for_each(|top| remote_trees::release(top, &parent));
        files::discard(&path);
        Ok(())
    }
}
