//! The process between pi and the shell of a `bash` call, which lets that call go on as a job.
//!
//! pi runs this program as its shell, and it forks. The first half only stands in for the shell:
//! pi waits for it, and kills it. The second, the keeper, is the real shell's parent. It passes the
//! output on to pi, or after a move to the job's wrapper, and so can outlive both the call and pi.
//! If the command fits a pool, the keeper waits for that before it starts the shell.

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
use crate::control::call::{CallState, Request};
use crate::control::pools::queue::Variables;
use crate::control::pools::share::Share;
use crate::error::{Context, ErrorKind, OrLog, Result};
use crate::job::Millis;
use crate::sys::children::{Child, Children};
use crate::sys::process::MARK;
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
    fn from_env() -> Result<Self> {
        serde_json::from_str(&env::var(SETUP).unwrap_or_default()).cannot("read the call")
    }

    fn shell(&self) -> Command {
        let mut shell = Command::new(&self.shell);
        shell.args(&self.args).args(env::var_os(COMMAND)).env_remove(SETUP).env_remove(COMMAND);
        shell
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
                keep(back, &setup);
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

fn keep(front: UnixStream, setup: &KeeperSetup) -> ! {
    let kept = || -> io::Result<()> {
        rustix::process::setsid()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let kept = tokio::task::LocalSet::new()
            .block_on(&runtime, async { Keeper::start(front, setup).await?.run().await });
        // A thread that still waits for a lock must not hold up the exit.
        runtime.shutdown_background();
        kept
    };
    exit(kept().is_err().into())
}

struct Keeper {
    listener: Listener,
    children: Rc<Children>,
    state: CallState,
    /// Until the shell starts.
    command: Option<Command>,
    shell: Option<Child>,
    started_at: Millis,
    /// Until a move, when the job takes it over.
    share: Option<Share>,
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
    async fn start(front: UnixStream, setup: &KeeperSetup) -> io::Result<Self> {
        let evented = |stream: UnixStream| {
            stream.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(stream))
        };
        let listener = Listener::bind(&setup.socket)?;
        let children = Children::adopt()?;
        let mut command = setup.shell();
        let mark = format!("call-{}-{}", std::process::id(), sys::now());
        // If pi runs in a job, its calls keep that job's mark.
        if sys::env(MARK).is_none() {
            command.env(MARK, &mark);
        }
        // Sockets and a session of its own, as Node would give it.
        let (out, theirs_out) = UnixStream::pair()?;
        let (err, theirs_err) = UnixStream::pair()?;
        terminal::detach(
            command.stdout(OwnedFd::from(theirs_out)).stderr(OwnedFd::from(theirs_err)),
            false,
        );
        let streams = [Some(evented(out)?), Some(evented(err)?)];
        let mut front = evented(front)?;
        front.write_all(&[0]).await?;
        let (share, needs) = pooled::share(&env::var(COMMAND).unwrap_or_default(), &mark).unzip();
        let state = CallState {
            mark,
            share: share.as_ref().map(|share| share.name().clone()),
            needs: needs.unwrap_or_default(),
            has_started: false,
        };
        let mut keeper = Self {
            listener,
            children,
            state,
            command: Some(command),
            shell: None,
            started_at: 0,
            share,
            streams,
            front: Some(front),
            spool: SpooledTempFile::new(1 << 20),
            hold: None,
            output: None,
            status: None,
        };
        if keeper.share.is_none() {
            keeper.start_shell(Variables::new())?;
        }
        Ok(keeper)
    }

    fn start_shell(&mut self, variables: Variables) -> io::Result<()> {
        let Some(mut command) = self.command.take() else { return Ok(()) };
        command.envs(variables.into_iter().filter_map(|(name, value)| Some((name, value?))));
        let shell = self.shell.insert(self.children.spawn(command)?);
        self.started_at = sys::now();
        self.state.has_started = true;
        if let Some(share) = &self.share {
            share.liveness.note_worker(shell.pid, self.started_at).or_log("note the shell");
        }
        Ok(())
    }

    async fn run(mut self) -> io::Result<()> {
        let status = self.relay().await;
        if let Some(share) = self.share.take() {
            share.release();
        }
        match status? {
            Some(status) => self.report(status).await,
            None => Ok(()),
        }
    }

    /// Returns how the call has ended, unless nobody is left to hear that.
    async fn relay(&mut self) -> io::Result<Option<ExitStatus>> {
        let mut terminations = signal(SignalKind::terminate())?;
        let mut exit = None;
        let mut is_stopping = false;
        let mut out_bytes = vec![0; 1 << 16];
        let mut err_bytes = vec![0; 1 << 16];
        loop {
            if is_stopping && self.shell.is_none() {
                return Ok(None);
            }
            let is_awaited = self.front.is_some() || self.status.is_some();
            // While a job is being stopped, its orphans can be found only through their keeper.
            let may_leave = if is_stopping { self.children.certainly_none() } else { is_awaited };
            let may_end = exit.is_some() && self.hold.is_none() && may_leave;
            let is_queued = self.shell.is_none() && self.hold.is_none();
            let [out, err] = &mut self.streams;
            if may_end && out.is_none() && err.is_none() {
                return Ok(exit);
            }
            tokio::select! {
                biased;
                Some(_) = OptionFuture::from(self.front.as_mut().map(|front| front.read_u8())) => {
                    // pi has killed the first half, and meant the shell.
                    self.shell.iter().for_each(Child::kill_group);
                    return Ok(None);
                }
                _ = terminations.recv() => is_stopping = true,
                Ok(client) = self.listener.accept() => drop(self.serve(client).await),
                Some(_) = OptionFuture::from(self.hold.as_mut().map(Connection::receive::<()>)) => self.hold = None,
                Some(turn) = OptionFuture::from(self.share.as_mut().map(Share::wait_turn)), if is_queued => {
                    if let Err(error) = turn && error.kind == ErrorKind::Refused {
                        _ = writeln!(io::stderr(), "pi-bg: {error}");
                        return Ok(Some(ExitStatus::from_raw(1 << 8)));
                    }
                    // If the queue is broken, the command runs all the same.
                    self.start_shell(self.share.iter().flat_map(Share::variables).collect())?;
                }
                Some(status) = OptionFuture::from(self.shell.as_mut().map(Child::status)), if exit.is_none() => exit = Some(status),
                Some(read) = OptionFuture::from(out.as_mut().map(|out| out.read(&mut out_bytes))) => {
                    self.pass_on(0, &out_bytes[..read.unwrap_or(0)]).await;
                }
                Some(read) = OptionFuture::from(err.as_mut().map(|err| err.read(&mut err_bytes))) => {
                    self.pass_on(1, &err_bytes[..read.unwrap_or(0)]).await;
                }
                () = self.children.changed(), if is_stopping => {}
                () = tokio::time::sleep(STRAGGLER_TIMEOUT), if may_end => return Ok(exit),
            }
        }
    }

    /// Empty `bytes` mean that the stream has ended.
    async fn pass_on(&mut self, stream: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            self.streams[stream] = None;
        }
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
        if written.is_err() {
            // pi has gone. Close the stream, so that the command's next write fails as usual.
            self.streams[stream] = None;
        }
    }

    async fn serve(&mut self, mut client: Connection) -> io::Result<()> {
        match client.receive().await? {
            Request::Hold => self.hold.insert(client).send(&self.state).await,
            Request::Run(variables) => {
                self.start_shell(variables)?;
                let shell = self.shell.as_ref().map(|shell| (shell.pid, self.started_at));
                self.status.insert(client).send(&shell).await
            }
            Request::Output => {
                if let Some(share) = self.share.take() {
                    share.release();
                }
                // pi waits for the first half to exit, and for these to close.
                let null = std::fs::File::create("/dev/null")?;
                rustix::stdio::dup2_stdout(&null)
                    .and_then(|()| rustix::stdio::dup2_stderr(&null))?;
                OptionFuture::from(self.front.take().as_mut().map(|front| front.write_u8(0))).await;
                OptionFuture::from(self.hold.take().as_mut().map(|mover| mover.send(&()))).await;
                let wrapper = self.output.insert(client).raw();
                let mut chunk = vec![0; 1 << 16];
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
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                front.write_u8(code.unwrap_or(1) as u8).await
            }
            (None, Some(wrapper)) => wrapper.send(&status.into_raw()).await,
            (None, None) => Ok(()),
        }
    }
}
