//! The calls that only Linux has, each with a portable stand-in. The feature `portable` takes the
//! stand-ins on Linux too, so that they can be tested there.

pub use imp::*;
use sysinfo::UpdateKind;

use crate::job::Clock;

/// macOS hides the environments of its own programs, such as `/bin/sleep`. The test build takes
/// that to the extreme, and reads none.
pub const ENVIRONMENTS: UpdateKind =
    if cfg!(feature = "portable") { UpdateKind::Never } else { UpdateKind::Always };

/// How the clock is set now.
#[cfg(target_os = "linux")]
pub fn clock() -> Clock {
    static BOOT: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        id.unwrap_or_default().chars().take(13).collect()
    });
    let mut up = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `up`.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut up) };
    let up = std::time::Duration::new(up.tv_sec as u64, up.tv_nsec as u32);
    Clock { boot: BOOT.clone(), booted_at: super::now() - up.as_millis() as i64 }
}

#[cfg(not(target_os = "linux"))]
pub fn clock() -> Clock {
    Clock::default()
}

/// Gives freed memory back to the system, before a long wait. glibc would otherwise keep it.
pub fn release_memory() {
    // SAFETY: it touches only memory that is free.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0)
    };
}

#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod imp {
    use std::io;
    use std::os::fd::AsFd;
    use std::process::Command;
    use std::time::Duration;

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

    /// The children of this process's main thread, which is the one that adopts orphans.
    pub fn children() -> Option<Vec<u32>> {
        let path = format!("/proc/self/task/{}/children", std::process::id());
        let pids = std::fs::read_to_string(path).ok()?;
        pids.split_ascii_whitespace().map(|pid| pid.parse().ok()).collect()
    }

    /// The CPU time of the process's children that have ended.
    pub fn cpu_of_reaped(pid: u32) -> Option<Duration> {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The name, which may have spaces, comes before these fields.
        let fields = stat.rsplit_once(')')?.1.split_ascii_whitespace();
        let ticks: u64 = fields.skip(13).take(2).filter_map(|it| it.parse::<u64>().ok()).sum();
        // SAFETY: it only reads a constant.
        let per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) };
        Some(Duration::from_secs(ticks) / u32::try_from(per_second).ok()?)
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
    use std::time::Duration;

    pub const ADOPTS_ORPHANS: bool = false;

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(())
    }

    pub fn pids() -> Option<Vec<u32>> {
        None
    }

    pub fn children() -> Option<Vec<u32>> {
        None
    }

    pub fn cpu_of_reaped(_: u32) -> Option<Duration> {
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
