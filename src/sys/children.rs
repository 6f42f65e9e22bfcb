//! The wrapper's child processes. It adopts orphans, so one reaper must collect them all:
//! nothing else in the wrapper may wait for a child across an `await`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::process::Command;
use std::rc::Rc;

use rustix::process::{WaitOptions, WaitStatus, wait};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, oneshot};

use super::platform;
use crate::job::Outcome;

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

    /// A quick proof that no descendant is left. `false` means that there may be some.
    pub fn certainly_none(&self) -> bool {
        platform::ADOPTS_ORPHANS && !self.reap()
    }

    /// Returns when the last descendant may have exited.
    pub async fn changed(&self) {
        if platform::ADOPTS_ORPHANS {
            self.reaped.notified().await;
        } else {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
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
    pub async fn exited(&mut self) -> Outcome {
        let status = (&mut self.exit).await.expect("the reaper lives as long as the process");
        match status.terminating_signal() {
            Some(signal) => Outcome::signalled(signal),
            None => Outcome::exited(status.exit_status().unwrap_or(1)),
        }
    }
}
