//! The process between pi and the shell of a `bash` call, which lets that call go on as a job.
//!
//! pi runs this program as its shell, and it forks. The first half only stands in for the shell:
//! pi waits for it, and kills it. The second, the keeper, is the real shell's parent. It passes the
//! output on to pi, or after a move to the job's wrapper, and so can outlive both the call and pi.

use std::convert::Infallible;
use std::env;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, exit};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use serde::Deserialize;
use tempfile::SpooledTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use super::pooled;
use crate::control::call::Request;
use crate::error::{Context, Result};
use crate::sys::children::{Child, Children};
use crate::sys::socket::{Connection, Listener};
use crate::sys::{self, terminal};

/// The command has a variable of its own, so that it may be as long as an argument. It is not one,
/// since its own `pgrep -f` would then find us.
pub const SETUP: &str = "PI_BG_CALL";
const COMMAND: &str = "PI_BG_CALL_COMMAND";

/// Like pi, we go on reading after the shell's exit until its background has been silent this long.
const STRAGGLER_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct KeeperSetup {
    shell: String,
    args: Vec<String>,
    socket: PathBuf,
}

impl KeeperSetup {
    pub fn from_env() -> Result<Self> {
        serde_json::from_str(&env::var(SETUP).unwrap_or_default()).cannot("read the call")
    }

    pub fn command() -> String {
        env::var(COMMAND).unwrap_or_default()
    }

    pub fn shell(&self) -> Command {
        let mut shell = Command::new(&self.shell);
        shell.args(&self.args).args(env::var_os(COMMAND)).env_remove(SETUP).env_remove(COMMAND);
        shell
    }

    fn shell_in_pools(&self) -> Option<Command> {
        let mut waiter = Command::new(pooled::needs(&Self::command()).and(sys::own_binary().ok())?);
        waiter.arg(pooled::VERB);
        Some(waiter)
    }
}

/// It must be called before any thread is started.
pub fn stand_in() -> Result<Infallible> {
    let setup = KeeperSetup::from_env()?;
    if let Ok((mut front, back)) = UnixStream::pair() {
        // SAFETY: this is the only thread.
        match unsafe { libc::fork() } {
            0 => {
                drop(front);
                keep(back, &setup, setup.shell_in_pools().unwrap_or_else(|| setup.shell()));
            }
            1.. => {
                drop(back);
                let mut code = Vec::new();
                _ = front.read_to_end(&mut code);
                // The first byte says that the shell is about to start, and the second how it ended.
                if let [_, rest @ ..] = &code[..] {
                    exit(rest.first().map_or(137, |&code| code.into()));
                }
            }
            _ => {}
        }
    }
    // The call cannot be moved then, but it runs.
    Err(setup.shell().exec()).cannot(format!("run {}", setup.shell))
}

fn keep(front: UnixStream, setup: &KeeperSetup, shell: Command) -> ! {
    let kept = || -> io::Result<()> {
        rustix::process::setsid()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        tokio::task::LocalSet::new()
            .block_on(&runtime, async { Keeper::start(front, setup, shell).await?.run().await })
    };
    exit(kept().is_err().into())
}

struct Keeper {
    listener: Listener,
    children: Rc<Children>,
    shell: Child,
    /// The shell's stdout and stderr, until each has ended.
    streams: [Option<tokio::net::UnixStream>; 2],
    /// Until a move: the line to the first half, and all output so far.
    front: Option<tokio::net::UnixStream>,
    spool: SpooledTempFile,
    hold: Option<Connection>,
    /// After a move: the wrapper's lines.
    output: Option<Connection>,
    status: Option<Connection>,
}

impl Keeper {
    async fn start(
        front: UnixStream,
        setup: &KeeperSetup,
        mut command: Command,
    ) -> io::Result<Self> {
        let evented = |stream: UnixStream| {
            stream.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(stream))
        };
        let (listener, children) = (Listener::bind(&setup.socket)?, Children::adopt()?);
        // Sockets and a session of its own, as Node would give it.
        let ((out, theirs_out), (err, theirs_err)) = (UnixStream::pair()?, UnixStream::pair()?);
        terminal::detach(
            command.stdout(OwnedFd::from(theirs_out)).stderr(OwnedFd::from(theirs_err)),
            false,
        );
        let (streams, mut front) = ([Some(evented(out)?), Some(evented(err)?)], evented(front)?);
        front.write_all(&[0]).await?;
        let shell = children.spawn(command)?;
        let spool = SpooledTempFile::new(1 << 20);
        Ok(Self {
            listener,
            children,
            shell,
            streams,
            front: Some(front),
            spool,
            hold: None,
            output: None,
            status: None,
        })
    }

    async fn run(mut self) -> io::Result<()> {
        let mut terminations = signal(SignalKind::terminate())?;
        let (mut exit, mut is_stopping) = (None, false);
        let (mut out_bytes, mut err_bytes) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        loop {
            // While a job is being stopped, its orphans can be found only through their keeper.
            let may_end = exit.is_some()
                && self.hold.is_none()
                && (!is_stopping || self.children.certainly_none());
            let [out, err] = &mut self.streams;
            if may_end && out.is_none() && err.is_none() {
                break;
            }
            tokio::select! {
                biased;
                Some(_) = OptionFuture::from(self.front.as_mut().map(|front| front.read_u8())) => {
                    // pi has killed the first half, and meant the shell.
                    self.shell.kill_group();
                    return Ok(());
                }
                _ = terminations.recv() => is_stopping = true,
                Ok(client) = self.listener.accept() => drop(self.serve(client).await),
                Some(_) = OptionFuture::from(self.hold.as_mut().map(Connection::receive::<()>)) => self.hold = None,
                status = self.shell.status(), if exit.is_none() => exit = Some(status),
                Some(read) = OptionFuture::from(out.as_mut().map(|out| out.read(&mut out_bytes))) => {
                    self.pass_on(0, &out_bytes[..read.unwrap_or(0)]).await;
                }
                Some(read) = OptionFuture::from(err.as_mut().map(|err| err.read(&mut err_bytes))) => {
                    self.pass_on(1, &err_bytes[..read.unwrap_or(0)]).await;
                }
                () = self.children.changed(), if is_stopping => {}
                () = tokio::time::sleep(STRAGGLER_TIMEOUT), if may_end => break,
            }
        }
        self.report(exit.unwrap_or_default()).await
    }

    /// No bytes are the stream's end.
    async fn pass_on(&mut self, stream: usize, bytes: &[u8]) {
        self.streams[stream].take_if(|_| bytes.is_empty());
        if let Some(wrapper) = &mut self.output {
            // If it has died, a repair is going to stop us.
            _ = wrapper.raw().write_all(bytes).await;
            return;
        }
        _ = self.spool.write_all(bytes);
        let written = match stream {
            0 => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            _ => io::stderr().write_all(bytes),
        };
        // pi has gone, and the command gets to know that as it would have.
        self.streams[stream].take_if(|_| written.is_err());
    }

    async fn serve(&mut self, mut client: Connection) -> io::Result<()> {
        match client.receive().await? {
            Request::Hold => self.hold.insert(client).send(&()).await,
            Request::Status => {
                self.status = Some(client);
                Ok(())
            }
            Request::Output => {
                // pi waits for the first half to exit, and for these to close.
                let null = std::fs::File::create("/dev/null")?;
                rustix::stdio::dup2_stdout(&null)
                    .and_then(|()| rustix::stdio::dup2_stderr(&null))?;
                OptionFuture::from(self.front.take().as_mut().map(|front| front.write_u8(0))).await;
                OptionFuture::from(self.hold.take().as_mut().map(|mover| mover.send(&()))).await;
                let (wrapper, mut chunk) = (self.output.insert(client).raw(), vec![0; 1 << 16]);
                let mut spool = std::mem::replace(&mut self.spool, SpooledTempFile::new(0));
                spool.rewind()?;
                while let count @ 1.. = spool.read(&mut chunk)? {
                    wrapper.write_all(&chunk[..count]).await?;
                }
                Ok(())
            }
        }
    }

    async fn report(mut self, status: ExitStatus) -> io::Result<()> {
        match (&mut self.front, &mut self.status) {
            (Some(front), _) => {
                front
                    .write_u8(
                        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
                            as u8,
                    )
                    .await
            }
            (None, Some(wrapper)) => wrapper.send(&status.into_raw()).await,
            (None, None) => Ok(()),
        }
    }
}
