//! The calls that only Linux has, each with a portable stand-in.

pub use imp::*;

#[cfg(target_os = "linux")]
mod imp {
    use std::io;
    use std::os::fd::AsFd;

    /// Whether orphans become children of the nearest wrapper, so that a wrapper with no
    /// children has no descendants.
    pub const ADOPTS_ORPHANS: bool = true;

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
    }

    /// Fewer, larger reads. The kernel refuses once the user's pipes are over their quota.
    pub fn enlarge_pipe(pipe: impl AsFd) {
        rustix::pipe::fcntl_setpipe_size(pipe, 256 * 1024).ok();
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::io;
    use std::os::fd::AsFd;

    pub const ADOPTS_ORPHANS: bool = false;

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(())
    }

    pub fn enlarge_pipe(_: impl AsFd) {}
}
