//! What a wrapper here and the pi-bg on another machine say to each other.
//!
//! Either side may be of another version. A change that an older one could misread needs a new
//! `ssh::GREETING`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::link::Link;
use super::parcel::Piece;
use crate::control::doorbell::Answer;
use crate::error::{Error, Result};
use crate::job::machine::{Code, Resumed};
use crate::job::{Budget, MemberState, Name, Notice, Plan, Record, StoredPlan};
use crate::store::Store;
use crate::sys;
use crate::worktree::transfer::{Project, Stock};

/// The origin and the job's name are the key of the remote launch, so one that is sent twice runs once.
#[derive(Serialize, Deserialize)]
pub struct LaunchOrder {
    pub origin: String,
    pub job: Name,
    pub plan: StoredPlan,
    pub code: Option<Code>,
    pub resumes: Option<Resumed>,
    /// The one that it was launched on, once it has been.
    pub login_node: Option<String>,
    /// The most that it may use, beside its own limits.
    pub budget: Budget,
    pub by_model: bool,
    /// How much of its timeout has passed.
    pub age_ms: u64,
}

impl LaunchOrder {
    pub fn of(store: &Store, job: &Record, by_model: bool) -> Box<Self> {
        let remote = job.progress.remote.clone().unwrap_or_default();
        Box::new(Self {
            origin: store.id().unwrap_or_default(),
            job: job.name.clone(),
            plan: StoredPlan::new(&job.plan, &job.workspace),
            code: remote.code,
            resumes: remote.resumes.or(job.plan.on.as_ref().and_then(|on| on.resumes.clone())),
            login_node: remote.login_node,
            budget: Budget::default(),
            by_model,
            age_ms: job.age(sys::now(), &sys::platform::clock()).as_millis() as u64,
        })
    }

    pub fn owner(&self) -> String {
        owner(&self.origin, &self.job)
    }
}

/// The remote job's parent, and the holder of its tree. While its notice is unacknowledged, its record
/// does not expire.
pub fn owner(origin: &str, job: &Name) -> String {
    format!("{job} of {origin}")
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Asks for `Checked`, or for `Refused` if the job could not run there.
    Check(Box<LaunchOrder>),
    /// Describes the project for the next `Launch`, and asks for `Stock` or `Refused`.
    Offer {
        order: Box<LaunchOrder>,
        project: Box<Project>,
    },
    /// A piece of the shipment for the next `Launch`.
    File(Piece),
    /// Starts the job, unless that has been done or ruled out.
    Launch {
        order: Box<LaunchOrder>,
        env: BTreeMap<String, String>,
        members: Vec<MemberState>,
    },
    /// Asks for all that the job does, from this place in its output, up to `Done`. If it has not
    /// been launched, it never is, and the answer is `Unknown`.
    Follow {
        order: Box<LaunchOrder>,
        from: u64,
    },
    Steer {
        id: u64,
        text: String,
        #[serde(default)]
        now: bool,
    },
    /// The bytes are for its terminal.
    Keys,
    Kill {
        why: String,
    },
    /// The job's results are safe, so its remote files may go. The answer is `Released`.
    Release {
        origin: String,
        job: Name,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Checked(Checked),
    Stock(Stock),
    Refused(Error),
    Unknown,
    /// The link has reached the login node with this name, and the job is on another.
    OtherNode(String),
    /// Why it cannot report on the job just now.
    Trouble(Error),
    /// The bytes reach to this place in its output.
    Output {
        end: u64,
    },
    Record(Box<Record>),
    Items(Vec<MemberState>),
    Notice(Box<Notice>),
    Steered {
        id: u64,
        answer: Option<Answer>,
    },
    /// A piece of the shipment with its changes and its fetched files.
    File(Piece),
    Done {
        /// Its files at the end, if they have changed.
        tree: Option<String>,
        /// Why they could not all be sent.
        failure: Option<Error>,
    },
    Released,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Checked {
    /// The name of the login node.
    pub node: String,
    /// This origin's jobs that have not been released.
    pub remote_jobs: Vec<Name>,
}

/// A link over which a job has been checked and offered.
pub struct Ready {
    pub link: Link,
    pub node: String,
    pub stock: Stock,
}

/// The job's machine, as `ssh` takes it.
pub fn host(plan: &Plan) -> &str {
    plan.on.as_ref().and_then(|on| on.machine.ssh.as_deref()).unwrap_or_default()
}

/// A refusal is an error of that kind, and a lost link is not.
pub async fn ask(link: &mut Link, request: &Request) -> Result<Reply> {
    _ = link.sender.send(request).await;
    match link.receiver.receive().await {
        Ok((Reply::Refused(error), _)) => Err(error.into_refusal()),
        Ok((reply, _)) => Ok(reply),
        Err(_) => Err(link.end.why()),
    }
}

pub async fn check(link: &mut Link, order: Box<LaunchOrder>) -> Result<Checked> {
    match ask(link, &Request::Check(order)).await? {
        Reply::Checked(checked) => Ok(checked),
        _ => Err(link.end.why()),
    }
}
