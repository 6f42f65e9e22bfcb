//! What a wrapper here and the pi-bg on another machine say to each other.
//!
//! Either side may be of another version, so these messages may gain variants and optional fields,
//! but must not change.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::control::doorbell::Answer;
use crate::error::{Error, Result};
use crate::job::machine::Code;
use crate::job::{MemberState, Name, Notice, Plan, Record, StoredPlan};
use crate::store::Store;
use crate::sys;
use crate::sys::children::Children;
use crate::sys::lock::Lock;
use crate::sys::ssh::{self, Link};

/// By default sshd starts to refuse connections once ten have yet to log in.
const MAX_HANDSHAKES: u32 = 4;

/// The origin and the job's name are the key of the remote launch, so one that is sent twice runs once.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub origin: String,
    pub job: Name,
    pub plan: StoredPlan,
    pub code: Option<Code>,
    pub by_model: bool,
    /// How much of its timeout has passed.
    pub age_ms: u64,
}

impl Order {
    pub fn of(store: &Store, job: &Record, by_model: bool) -> Box<Self> {
        Box::new(Self {
            origin: store.id().unwrap_or_default(),
            job: job.name.clone(),
            plan: StoredPlan::new(&job.plan, &job.workspace),
            code: job.progress.remote.as_ref().and_then(|remote| remote.code.clone()),
            by_model,
            age_ms: job.age(sys::now(), &sys::platform::clock()).as_millis() as u64,
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Asks for `Checked`, or for `Refused` if the job could not run there.
    Check(Box<Order>),
    /// A piece of the git pack for the next `Launch`.
    Pack,
    /// Starts the job, unless that has been done or ruled out.
    Launch {
        order: Box<Order>,
        env: BTreeMap<String, String>,
        members: Vec<MemberState>,
    },
    /// Asks for all that the job does, from this place in its output, up to `Done`. If it has not
    /// been launched, it never is, and the answer is `Unknown`.
    Follow {
        order: Box<Order>,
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
    Refused(Error),
    Unknown,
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
    /// A piece of the git pack for `Tree`.
    Pack,
    /// Its files at the end.
    Tree(String),
    /// A fetched file, whose pieces follow.
    File {
        path: PathBuf,
        is_executable: bool,
    },
    Piece,
    /// With the reason if its files could not be sent.
    Done(Option<Error>),
    Released,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Checked {
    /// Of each repository of this origin, the newest snapshots that are there.
    pub trees: Vec<String>,
    /// This origin's jobs that have not been released.
    #[serde(rename = "guests")]
    pub remote_jobs: Vec<Name>,
}

/// The job's machine, as `ssh` takes it.
pub fn host(plan: &Plan) -> &str {
    plan.on.as_ref().and_then(|on| on.machine.ssh.as_deref()).unwrap_or_default()
}

pub async fn open(store: &Store, children: &Children, host: &str) -> Result<Link> {
    let turn = |number: u32| store.lock_path(&["ssh", host, &number.to_string()]);
    let free = (0..MAX_HANDSHAKES).find_map(|number| Lock::try_acquire(&turn(number)).ok()?);
    let _turn = match free {
        Some(lock) => lock,
        None => Lock::acquire(turn(std::process::id() % MAX_HANDSHAKES))
            .await
            .map_err(store.cannot("take a lock"))?,
    };
    ssh::connect(children, host).await
}

/// A refusal is an error of that kind, and a lost link is not.
pub async fn check(link: &mut Link, order: Box<Order>) -> Result<Checked> {
    _ = link.sender.send(&Request::Check(order)).await;
    match link.receiver.receive().await {
        Ok((Reply::Checked(checked), _)) => Ok(checked),
        Ok((Reply::Refused(error), _)) => Err(error.into_refusal()),
        _ => Err(link.ssh.failure()),
    }
}
