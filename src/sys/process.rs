//! Signalling a process, and the variables that say whose it is.

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

/// The environment variable that marks a job's processes, wherever they end up.
pub const MARK: &str = "PI_BG_MARK";

/// The variable that marks a process as no job's own, whichever happened to start it: a tmux
/// server, which carries other jobs, or `on_finish`. Servers outlive upgrades, so the name stays.
pub const UNOWNED: &str = "PI_BG_SERVER";

/// Returns `false` if we may not signal the process.
pub fn send(pid: u32, signal: Signal) -> bool {
    let pid = pid.try_into().ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| kill_process(pid, signal) != Err(Errno::PERM))
}
