//! Who is calling, and from where.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::job::Name;
use crate::settings::Settings;
use crate::settings::agents::{self, Agent};
use crate::store::Store;
use crate::store::live::Lineage;
use crate::sys::inheritance::Inheritance;
use crate::sys::{self, pi, process};

/// The name of the job that a process runs in.
pub const JOB: &str = "PI_BG_JOB";

/// The number of the item that a process runs for, in a list of commands.
pub const ITEM: &str = "PI_BG_ITEM";

/// The file of steers of the agent job that a process runs in.
pub const INBOX: &str = "PI_WORKER_INBOX";

/// The share of a pool that a process runs under, if its command is no job of its own.
pub const SHARE: &str = "PI_POOL_SHARE";

/// Set by the pi extension: an id for that pi process.
const HOST: &str = "PI_BG_HOST";

/// Set by the pi extension where pi does not trust the project.
const UNTRUSTED: &str = "PI_BG_UNTRUSTED";

#[derive(Clone)]
pub struct Caller {
    pub agent_dir: PathBuf,
    pub store: Store,
    /// Empty if the working directory has been deleted.
    pub dir: PathBuf,
    pub parent: Option<String>,
    pub host: Option<String>,
    pub job: Option<Name>,
    /// If that job is a list of commands, the item that is calling.
    pub item: Option<usize>,
    /// Whether the jobs that it launches die with it.
    pub tethers: bool,
    /// Whether a model is calling, through a tool.
    pub is_model: bool,
    /// Whether it plans for a machine behind ssh, whose own programs, models and pools apply.
    pub plans_for_remote: bool,
    /// What its jobs inherit, if not what this process has.
    pub inheritance: Option<Inheritance>,
}

impl Caller {
    pub fn from_env() -> Result<Self> {
        let agent_dir = pi::agent_dir()?;
        Ok(Self {
            store: Settings::state_dir(&agent_dir)
                .map_or(Store::new(&agent_dir), |root| Store::at(root, &agent_dir)),
            agent_dir,
            dir: std::env::current_dir().unwrap_or_default(),
            parent: sys::env("PI_SESSION_ID"),
            host: sys::env(HOST),
            job: sys::env(JOB).and_then(|name| Name::parse(&name)),
            item: sys::env(ITEM).and_then(|number| number.parse().ok()),
            tethers: false,
            // pi's shell tool sets both.
            is_model: sys::env("PI_SESSION_ID").and(sys::env("PI_MODEL")).is_some(),
            plans_for_remote: false,
            inheritance: None,
        })
    }

    /// Overrides the parent, if one is given. An empty one means none.
    pub fn with_parent(self, parent: Option<String>) -> Self {
        Self { parent: parent.or(self.parent).filter(|id| !id.is_empty()), ..self }
    }

    pub fn require_parent(&self) -> Result<&str> {
        let missing =
            || Error::refused("no parent id").hint("pass --parent ID, or set PI_SESSION_ID");
        self.parent.as_deref().ok_or_else(missing)
    }

    /// The job that the caller runs in, the job that started that, and so on.
    pub fn ancestors(&self) -> Vec<Name> {
        let Some(job) = &self.job else { return Vec::new() };
        let above = self.store.entry(job).map(|entry| entry.ancestors);
        above.map(|above| [vec![job.clone()], above].concat()).unwrap_or_default()
    }

    pub fn lineage(&self) -> Lineage {
        let entry = self.job.as_ref().and_then(|job| self.store.entry(job));
        let outside = || Lineage { call: sys::env(process::MARK), ..Lineage::default() };
        let above = entry.map_or_else(outside, |entry| entry.lineage);
        Lineage { by_model: above.by_model || self.is_model || above.depth > 0, ..above }
    }

    pub fn trusts_project(&self) -> bool {
        sys::env(UNTRUSTED).is_none()
    }

    /// The settings for work in `dir`.
    pub fn settings(&self, dir: &Path) -> Result<Settings> {
        Settings::load(&self.agent_dir, self.project(dir))
    }

    pub fn agents(&self, dir: &Path) -> Vec<Agent> {
        agents::all(&self.agent_dir, self.project(dir))
    }

    /// Where to look for a project's files. Under pi this is pi's own project, since pi has told us
    /// whether that is trusted.
    fn project<'a>(&'a self, dir: &'a Path) -> Option<&'a Path> {
        self.trusts_project().then_some(if self.host.is_some() { &self.dir } else { dir })
    }

    /// Whether a variable describes the caller itself, and so must not be passed on to a job.
    pub fn is_own_variable(name: &str) -> bool {
        const OWN: [&str; 9] =
            ["TMUX", "TMUX_PANE", INBOX, ITEM, JOB, SHARE, HOST, process::MARK, process::UNOWNED];
        OWN.contains(&name) || name.starts_with("PI_SESSION_")
    }
}
