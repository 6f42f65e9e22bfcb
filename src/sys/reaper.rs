//! Collecting this process's children. A wrapper adopts orphans, so one reaper must collect them all,
//! and pass each exit on to whoever started that child.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{WaitId, WaitIdOptions, WaitOptions, wait, waitid};
use tokio::sync::oneshot;

use super::platform;

type Awaited = HashMap<u32, oneshot::Sender<ExitStatus>>;

/// Who waits for which child, once this process has a reaper. The lock is held from before a child
/// starts until it is entered here, so that no exit is reaped without a waiter.
static AWAITED: Mutex<Option<Awaited>> = Mutex::new(None);

fn awaited() -> MutexGuard<'static, Option<Awaited>> {
    AWAITED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, the caller must `reap` whenever a child has exited.
pub fn enable() {
    awaited().get_or_insert_default();
}

/// Also returns a receiver for the child's exit status, if a reaper is going to collect it.
pub fn start(command: &mut Command) -> io::Result<(Child, Option<oneshot::Receiver<ExitStatus>>)> {
    let mut awaited = awaited();
    let child = command.spawn()?;
    let exit = awaited.as_mut().map(|awaited| {
        let (sender, exit) = oneshot::channel();
        awaited.insert(child.id(), sender);
        exit
    });
    Ok((child, exit))
}

/// Collects every child that has exited, and says whether any remain.
pub fn reap() -> bool {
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

/// Whether this process has any child, living or not yet reaped.
pub fn has_children() -> bool {
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
        .is_ok()
}

/// False only if each child is one that this process has started itself.
pub fn may_have_orphans() -> bool {
    reap();
    let awaited = awaited();
    let is_orphan = |pid: &u32| awaited.as_ref().is_none_or(|all| !all.contains_key(pid));
    platform::children().is_none_or(|children| children.iter().any(is_orphan))
}
