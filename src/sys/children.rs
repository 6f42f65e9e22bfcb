//! The wrapper's child processes. It adopts orphans, so one reaper must collect them all:
//! nothing else in the wrapper may wait for a child across an `await`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process_group, wait};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, oneshot};

use super::platform;
use super::terminal::Terminal;
use crate::job::{Io, Outcome};

#[derive(Default)]
pub struct Children {
    awaited: RefCell<HashMap<u32, oneshot::Sender<WaitStatus>>>,
    reaped: Notify,
}

pub struct Child {
    pub pid: u32,
    exit: oneshot::Receiver<WaitStatus>,
}

impl Children {
    pub fn adopt() -> io::Result<Rc<Self>> {
        platform::adopt_orphans()?;
        let mut exits = signal(SignalKind::child())?;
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
        let pid = command.spawn()?.id();
        let (sender, exit) = oneshot::channel();
        self.awaited.borrow_mut().insert(pid, sender);
        Ok(Child { pid, exit })
    }

    /// Runs a command to its end, or for `limit` at most, which gives `None`. Either way, what is
    /// left of its process group is killed.
    pub async fn run(
        &self,
        mut command: Command,
        limit: Duration,
        mut print: impl FnMut(&[u8]),
    ) -> io::Result<Option<Outcome>> {
        let terminal = Terminal::open(Io::Pipe)?;
        terminal.connect(&mut command)?;
        let mut child = self.spawn(command)?;
        let mut buffer = vec![0; 1 << 16];
        let exited = async {
            loop {
                tokio::select! {
                    outcome = child.exited() => break outcome,
                    count = terminal.ours.read(&mut buffer) => print(&buffer[..count]),
                }
                tokio::task::yield_now().await;
            }
        };
        let outcome = tokio::time::timeout(limit, exited).await.ok();
        child.kill_group();
        // Bounded, since a process that has left the group may write on.
        for _ in 0..8 {
            let count = terminal.ours.read_now(&mut buffer);
            print(&buffer[..count]);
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
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    let pid = pid.as_raw_pid().unsigned_abs();
                    if let Some(sender) = self.awaited.borrow_mut().remove(&pid) {
                        sender.send(status).ok();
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

    pub async fn exited(&mut self) -> Outcome {
        let status = (&mut self.exit).await.expect("the reaper lives as long as the process");
        match status.terminating_signal() {
            Some(signal) => Outcome::signalled(signal),
            None => Outcome::exited(status.exit_status().unwrap_or(1)),
        }
    }
}
