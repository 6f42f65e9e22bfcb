//! The calls that only Linux has, each with a portable stand-in. The feature `portable` takes the
//! stand-ins on Linux too, so that they can be tested there.

pub use imp::*;
use sysinfo::UpdateKind;

/// macOS hides the environments of its own programs, such as `/bin/sleep`. The test build takes
/// that to the extreme, and reads none.
pub const ENVIRONMENTS: UpdateKind =
    if cfg!(feature = "portable") { UpdateKind::Never } else { UpdateKind::Always };

#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod imp {
    use std::io;
    use std::os::fd::AsFd;
    use std::process::Command;

    use crate::error::OrLog;

    /// Whether orphans become children of the nearest wrapper, so that a wrapper with no
    /// children has no descendants.
    pub const ADOPTS_ORPHANS: bool = true;

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
    }

    /// Every process, found without reading anything about it.
    pub fn pids() -> Option<Vec<u32>> {
        let entries = std::fs::read_dir("/proc").ok()?.flatten();
        Some(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
    }

    /// Whether an environment that seems empty really is, and is not just another user's.
    pub fn shows_environment(pid: u32) -> bool {
        std::fs::File::open(format!("/proc/{pid}/environ")).is_ok()
    }

    /// Keeps a child from being stopped with our job. Here its environment says so.
    pub fn disown(_: &mut Command) {}

    /// Fewer, larger reads. The kernel refuses once the user's pipes are over their quota.
    pub fn enlarge_pipe(pipe: impl AsFd) {
        rustix::pipe::fcntl_setpipe_size(pipe, 256 * 1024).or_log("enlarge a pipe");
    }
}

#[cfg(any(not(target_os = "linux"), feature = "portable"))]
mod imp {
    use std::io;
    use std::os::fd::AsFd;
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    pub const ADOPTS_ORPHANS: bool = false;

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(())
    }

    pub fn pids() -> Option<Vec<u32>> {
        None
    }

    pub fn shows_environment(_: u32) -> bool {
        false
    }

    /// Its environment may be hidden, so it becomes an orphan.
    pub fn disown(command: &mut Command) {
        // SAFETY: the closure only makes system calls, in a child that has one thread.
        unsafe {
            command.pre_exec(|| match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(()),
                _ => libc::_exit(0),
            })
        };
    }

    pub fn enlarge_pipe(_: impl AsFd) {}
}
