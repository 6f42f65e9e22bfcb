//! A file that a job's processes inherit, open and locked. Where orphans are not adopted and
//! environments may be hidden, it is what still ties a daemon to its job.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::{blocking, files, lock};

/// Above those that scripts use, and below macOS's usual limit of 256.
const DESCRIPTOR: i32 = 199;

pub fn give(command: &mut Command, path: &Path) -> io::Result<()> {
    files::with_dir(path, || files::private().create(true).append(true).open(path))?;
    let token = File::open(path)?;
    token.lock_shared()?;
    let pass_on = move || {
        // SAFETY: the child has no other use for that descriptor.
        unsafe { libc::dup2(token.as_raw_fd(), DESCRIPTOR) };
        Ok(())
    };
    // SAFETY: the closure only makes a system call; it neither allocates nor locks.
    unsafe { command.pre_exec(pass_on) };
    Ok(())
}

/// The processes that have the token open. Checking the lock first spares most jobs this slow
/// search.
pub fn holders(path: &Path) -> Vec<u32> {
    if !lock::is_in_use(path) {
        return Vec::new();
    }
    let mut lsof = Command::new(if cfg!(target_os = "macos") { "/usr/sbin/lsof" } else { "lsof" });
    lsof.args(["-t", "-a", "-d", &DESCRIPTOR.to_string(), "--"]).arg(path).stdin(Stdio::null());
    let listed = blocking::output(&mut lsof).map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listed).lines().filter_map(|pid| pid.parse().ok()).collect()
}
