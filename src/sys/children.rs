//! The wrapper's child processes. It adopts orphans, so one reaper must collect them all, and
//! pass each exit on to whoever started that child.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, wait, waitid,
};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, oneshot};

use super::platform;
use super::terminal::Terminal;
use crate::job::{Io, Outcome};

type Awaited = HashMap<u32, oneshot::Sender<ExitStatus>>;

/// Who waits for which child, once this process has a reaper. It is locked from before a child is
/// started until it is entered here, so that no exit is reaped unclaimed.
static AWAITED: Mutex<Option<Awaited>> = Mutex::new(None);

fn awaited() -> MutexGuard<'static, Option<Awaited>> {
    AWAITED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Also returns the way to the child's exit status, if a reaper is going to take that.
pub(super) fn start(
    command: &mut Command,
) -> io::Result<(std::process::Child, Option<oneshot::Receiver<ExitStatus>>)> {
    let mut awaited = awaited();
    let child = command.spawn()?;
    let exit = awaited.as_mut().map(|awaited| {
        let (sender, exit) = oneshot::channel();
        awaited.insert(child.id(), sender);
        exit
    });
    Ok((child, exit))
}

/// Whether this process has any child, living or not yet reaped.
pub(super) fn exist() -> bool {
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
        .is_ok()
}

#[derive(Default)]
pub struct Children {
    reaped: Notify,
}

pub struct Child {
    pub pid: u32,
    exit: oneshot::Receiver<ExitStatus>,
}

impl Children {
    pub fn adopt() -> io::Result<Rc<Self>> {
        platform::adopt_orphans()?;
        let mut exits = signal(SignalKind::child())?;
        awaited().get_or_insert_default();
        let children = Rc::new(Self::default());
        let reaper = Rc::clone(&children);
        tokio::task::spawn_local(async move {
            while exits.recv().await.is_some() {
                reaper.reap();
                reaper.reaped.notify_one();
            }
        });
        Ok(children)
    }

    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let (child, exit) = start(&mut command)?;
        Ok(Child { pid: child.id(), exit: exit.expect("`adopt` has started the reaper") })
    }

    /// Runs a command to its end, or for `limit` at most, which gives `None`. Either way, what is
    /// left of its process group is killed.
    pub async fn run(
        &self,
        mut command: Command,
        limit: Duration,
        mut print: impl AsyncFnMut(&[u8]),
    ) -> io::Result<Option<Outcome>> {
        let terminal = Terminal::open(Io::Pipe)?;
        terminal.connect(&mut command)?;
        let mut child = self.spawn(command)?;
        let mut buffer = vec![0; 1 << 16];
        let exited = async {
            loop {
                tokio::select! {
                    outcome = child.exited() => break outcome,
                    count = terminal.ours.read(&mut buffer) => print(&buffer[..count]).await,
                }
                tokio::task::yield_now().await;
            }
        };
        let outcome = tokio::time::timeout(limit, exited).await.ok();
        child.kill_group();
        // Bounded, since a process that has left the group may write on.
        for _ in 0..8 {
            let count = terminal.ours.read_now(&mut buffer);
            print(&buffer[..count]).await;
        }
        Ok(outcome)
    }

    /// A quick proof that no descendant is left. `false` means that there may be some.
    pub fn certainly_none(&self) -> bool {
        platform::ADOPTS_ORPHANS && !self.reap()
    }

    /// Returns when the last descendant may have exited.
    pub async fn changed(&self) {
        if platform::ADOPTS_ORPHANS {
            self.reaped.notified().await;
        } else {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Collects every child that has exited, and says whether any remain.
    fn reap(&self) -> bool {
        let mut awaited = awaited();
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    let pid = pid.as_raw_pid().unsigned_abs();
                    if let Some(sender) = awaited.as_mut().and_then(|all| all.remove(&pid)) {
                        _ = sender.send(ExitStatus::from_raw(status.as_raw()));
                    }
                }
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

impl Child {
    /// For a child with a session of its own.
    pub fn kill_group(&self) {
        Pid::from_raw(self.pid as i32).map(|group| kill_process_group(group, Signal::KILL));
    }

    pub async fn status(&mut self) -> ExitStatus {
        (&mut self.exit).await.expect("the reaper lives as long as the process")
    }

    pub async fn exited(&mut self) -> Outcome {
        outcome(self.status().await)
    }
}

pub fn outcome(status: ExitStatus) -> Outcome {
    match status.signal() {
        Some(signal) => Outcome::signalled(signal),
        None => Outcome::exited(status.code().unwrap_or(1)),
    }
}
