//! A machine: somewhere else that a job can run, reached through ssh, Slurm or both.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Name, Outcome, Usage};
use crate::text::listed;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Machine {
    /// A host, as `ssh` takes it.
    pub ssh: Option<String>,
    /// Arguments for `sbatch`.
    pub slurm: Option<Vec<String>>,
}

/// How a machine is reached from here. A cluster behind ssh is reached by ssh, and from there by
/// Slurm.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Ssh,
    Slurm,
}

/// What a machine can do. Outside `worker/machine/`, code asks this, and not which kind it is.
#[derive(Clone, Copy)]
pub struct Abilities {
    /// Its own pi-bg does the work, with its own files, programs and pools. The job here only
    /// mirrors that.
    pub has_own_pi_bg: bool,
    /// A batch system runs the job. It takes only commands and lists of them, with no terminal, and
    /// has options of its own.
    pub is_batch: bool,
}

impl Machine {
    /// The machine that `--on` means by a name that is not in the settings.
    pub fn unlisted(name: &str) -> Self {
        Self { ssh: Some(name.into()), slurm: None }
    }

    pub fn route(&self) -> Route {
        if self.ssh.is_some() { Route::Ssh } else { Route::Slurm }
    }

    pub fn abilities(&self) -> Abilities {
        Abilities { has_own_pi_bg: self.ssh.is_some(), is_batch: self.slurm.is_some() }
    }

    pub fn add_batch_options(&mut self, options: Vec<String>) {
        if let Some(own) = &mut self.slurm {
            own.extend(options);
        }
    }

    /// The rest of the route, for the machine's own pi-bg to follow. `None` if that pi-bg runs the
    /// job itself.
    pub fn onward(self) -> Option<Self> {
        self.slurm.is_some().then_some(Self { ssh: None, ..self })
    }
}

/// Where a job was asked to run, and what goes there and comes back.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RemotePlan {
    /// The machine's name in the settings, or else its ssh host.
    pub name: String,
    #[serde(flatten)]
    pub machine: Machine,
    /// The names of the variables that travel.
    pub env: Vec<String>,
    /// Globs for the ignored files that come back.
    pub fetch: Vec<String>,
    /// Globs for the ignored or private files that travel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub send: Vec<String>,
    /// For a job that takes no project along, the remote directory, from the remote home. An empty
    /// one stands for a fresh folder.
    pub dir: Option<PathBuf>,
    /// The commit to send in place of the working tree.
    pub base: Option<String>,
    pub resumes: Option<Resumed>,
}

/// The job on a machine that a new one there goes on from.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Resumed {
    pub job: Name,
    pub cwd: PathBuf,
    /// An agent's conversation.
    pub session: Option<PathBuf>,
    /// What a loop's agent is to hear.
    pub message: Option<String>,
}

/// How the job stands on its machine.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RemoteState {
    /// True from just before the launch is sent, until its work begins to land here. Meanwhile, only
    /// the machine can end the job.
    pub is_sent: bool,
    pub code: Option<Code>,
    /// The name of its job there, that job's directory, and its agent's conversation once that has begun.
    pub job: Option<String>,
    pub cwd: Option<PathBuf>,
    pub session: Option<PathBuf>,
    /// The name of the login node that it was sent to.
    pub login_node: Option<String>,
    /// For a loop that has been sent again: its last job there, and what its agents and their own
    /// workers have used so far.
    pub resumes: Option<Resumed>,
    pub earlier_usage: Option<Usage>,
    pub earlier_delegated: Option<Usage>,
    pub slurm_id: Option<String>,
    /// The cluster that gave that id, if it is not the login node's own.
    pub cluster: Option<String>,
    pub node: Option<String>,
    /// Why Slurm keeps it queued, or why the machine is unreachable.
    pub reason: Option<String>,
    /// The outcome of a stop that has been requested, until the machine can be told.
    pub stop: Option<Outcome>,
    /// How it has ended, once all of its results are here.
    pub outcome: Option<Outcome>,
    /// The folder of its fetched files, if any have matched.
    pub fetched: Option<PathBuf>,
    /// Why its files have not come back.
    pub stranded: Option<String>,
    /// How far its output there is ahead of the log here, after a gap.
    pub skew: i64,
}

impl RemoteState {
    /// Whether all of the job's results have come back from the machine.
    pub fn is_home(&self) -> bool {
        self.stranded.is_none() && (self.outcome.is_some() || !self.is_sent)
    }

    /// What a job that continues this one needs. `None` if this one never began on the machine.
    pub fn to_resume(&self) -> Option<Resumed> {
        let own = || {
            let job = Name::parse(self.job.as_ref()?)?;
            Some(Resumed {
                job,
                cwd: self.cwd.clone()?,
                session: self.session.clone(),
                message: None,
            })
        };
        own().or(self.resumes.clone())
    }
}

/// The snapshot of a working tree that a job runs on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Code {
    pub checkout: PathBuf,
    /// The same for all worktrees of a repository, which so share a remote cache.
    pub repository: String,
    /// git's folder, which outlasts a linked worktree.
    pub common_dir: PathBuf,
    /// The first of the untracked files that have stayed here, since they may be secret.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<PathBuf>,
    pub head: String,
    /// A commit of `tree`.
    pub base: String,
    pub tree: String,
}

impl Code {
    /// A warning about the files that have stayed here.
    pub fn held_back(&self) -> Option<String> {
        let held = Vec::from_iter(self.held.iter().map(|path| path.display()));
        (!held.is_empty()).then(|| {
            format!(
                "not sent, since they may be secret: {}; `--send` names files to send",
                listed(&held)
            )
        })
    }
}
