//! The one ssh connection to a machine, which all of its jobs share.
//!
//! A small process holds it, and gives each client of its socket a channel. The first client starts
//! that process, and it ends with the last. It knows nothing of jobs, so its death loses nothing.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::{fs, io};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::error::{Context, Error, OrLog, Result};
use crate::job::Millis;
use crate::store::Store;
use crate::sys::channels::Channels;
use crate::sys::children::Children;
use crate::sys::frames::{self, Receiver, Sender};
use crate::sys::lock::Lock;
use crate::sys::socket::{Connection, Listener};
use crate::sys::{self, files, process, ssh, terminal};

/// The hidden verb of that process.
pub const VERB: &str = "__link";

/// By default, fail2ban bans an address after five refused logins in ten minutes.
const BAN_WINDOW: Millis = 10 * 60 * 1000;
const MAX_REFUSED_LOGINS: usize = 3;
const PAUSE_AFTER_REFUSAL: Millis = 6 * 60 * 1000;

/// A job's channel of the link. Whether the machine is reached shows when it is first read.
pub struct Link {
    pub sender: Sender,
    pub receiver: Receiver,
    pub end: LinkEnd,
}

/// Finds out why a link has ended.
pub struct LinkEnd {
    host: String,
    failures: PathBuf,
}

/// Which link is wanted, and what for.
pub struct LinkTarget<'a> {
    pub host: &'a str,
    /// One host name may lead to several login nodes. If the shared link reaches the wrong one, a
    /// job names its own node here and gets a separate link.
    pub node: Option<&'a str>,
    /// Whether it is for a new job, and not one more try for a job that has lost its link.
    pub is_launch: bool,
}

/// Since the machine was last reached.
#[derive(Default, Serialize, Deserialize)]
struct Failures {
    last: Option<Error>,
    refused_logins: Vec<Millis>,
}

impl LinkEnd {
    pub fn why(&self) -> Error {
        let last = Failures::read(&self.failures).last;
        last.unwrap_or_else(|| ssh::unreachable(&self.host, "the link has dropped"))
    }
}

impl Failures {
    fn read(file: &Path) -> Self {
        let mut all: Self = files::read_json(file).unwrap_or_default();
        all.refused_logins.retain(|at| (sys::now() - at).abs() < BAN_WINDOW);
        all
    }

    fn allow_login(self, is_launch: bool) -> Result<()> {
        let is_recent = |at: &Millis| (sys::now() - at).abs() < PAUSE_AFTER_REFUSAL;
        let must_wait = self.refused_logins.len() >= MAX_REFUSED_LOGINS
            || !is_launch && self.refused_logins.iter().any(is_recent);
        match self.last {
            Some(error) if must_wait => Err(error.hint(
                "so that you are not banned, pi-bg waits some minutes before it logs in again; `pi-bg machines` tries now",
            )),
            _ => Ok(()),
        }
    }
}

/// Lets the next login be tried at once. It is for a person who may just have fixed the cause.
pub fn forget_failures(store: &Store) {
    let dir = store.links_dir();
    let names = files::names_in(&dir).unwrap_or_default();
    names.iter().filter(|it| it.ends_with(".json")).for_each(|it| files::discard(&dir.join(it)));
}

pub async fn open(store: &Store, children: &Children, way: LinkTarget<'_>) -> Result<Link> {
    let LinkTarget { host, node, is_launch } = way;
    let key = files::key(&[ssh::GREETING, host, node.unwrap_or_default()].join("\0"));
    let socket = store.links_dir().join(&key);
    let failures = store.links_dir().join(files::key(host) + ".json");
    let lock = Lock::acquire(store.lock_path(&["link", &key]));
    let _alone = lock.await.map_err(store.cannot("take a lock"))?;
    let connection = match greeted(Connection::to(&socket).await).await {
        Ok(connection) => connection,
        Err(_) => {
            Failures::read(&failures).allow_login(is_launch)?;
            let listener = Listener::bind(&socket).map_err(store.cannot("create a socket"))?;
            // Connect first, so that the link's process has a client even if this process dies now.
            let connection = Connection::to(&socket).await;
            start(children, listener, host, &failures).cannot("start the link")?;
            let end = LinkEnd { host: host.into(), failures: failures.clone() };
            greeted(connection).await.map_err(|_| end.why())?
        }
    };
    let (input, output) = tokio::io::split(connection.into_raw());
    let (sender, receiver) = frames::open(input, output);
    Ok(Link { sender, receiver, end: LinkEnd { host: host.into(), failures } })
}

/// A process that is about to end takes no more clients, and does not greet them.
async fn greeted(connection: io::Result<Connection>) -> io::Result<Connection> {
    let mut connection = connection?;
    connection.raw().read_u8().await.map(|_| connection)
}

fn start(children: &Children, listener: Listener, host: &str, failures: &Path) -> io::Result<()> {
    let mut command = Command::new(sys::own_image());
    command.arg0("pi-bg").args([VERB, host]).args([listener.path(), failures]);
    command.env(process::UNOWNED, "1").current_dir("/");
    command.stdin(listener.into_fd()?).stdout(Stdio::null()).stderr(Stdio::null());
    terminal::detach(&mut command, false);
    children.spawn(command).map(drop)
}

/// The process that holds the link. Its stdin is the socket.
pub async fn serve(host: &str, socket: &Path, failures: &Path) -> Result<()> {
    sys::inheritance::lift_own_limits();
    let listener = Listener::from_stdin(socket).cannot("take over the socket")?;
    // Clients can write before ssh has connected, so they are given a stream that stands in for it.
    let (ours, ssh_end) = tokio::io::duplex(1 << 20);
    let (input, output) = tokio::io::split(ours);
    let (sender, receiver) = frames::open(input, output);
    let channels = Channels::new(sender);
    let mut clients = FuturesUnordered::new();
    let mut connection = std::pin::pin!(hold(host, failures, ssh_end, &channels, receiver));
    for id in 0.. {
        tokio::select! {
            biased;
            accepted = listener.accept() => {
                let mut client = accepted.cannot("accept a client")?.into_raw();
                _ = client.write_u8(0).await;
                clients.push(Rc::clone(&channels).open(id, client));
            }
            ssh::SshFailure { error, is_refused_login } = &mut connection => {
                let mut all = Failures { last: Some(error), ..Failures::read(failures) };
                all.refused_logins.extend(is_refused_login.then(sys::now));
                files::replace(failures, &serde_json::json!(all).to_string().into_bytes())
                    .or_log("note why a link has ended");
                break;
            }
            Some(()) = clients.next() => if clients.is_empty() {
                break;
            },
        }
    }
    Ok(())
}

async fn hold(
    host: &str,
    failures: &Path,
    mut stand_in: DuplexStream,
    channels: &Channels,
    receiver: Receiver,
) -> ssh::SshFailure {
    let (mut stream, mut ssh) = match ssh::connect(host).await {
        Ok(connected) => connected,
        Err(failure) => return failure,
    };
    _ = fs::remove_file(failures);
    let why = tokio::select! {
        why = channels.run(receiver, drop) => why.kind(),
        Err(why) = tokio::io::copy_bidirectional(&mut stand_in, &mut stream) => why.kind(),
    };
    if why == io::ErrorKind::TimedOut {
        return ssh::unreachable(host, "it has stopped answering").into();
    }
    ssh.failure()
}
