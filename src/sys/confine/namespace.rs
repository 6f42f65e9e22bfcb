//! A view as a mount namespace, which takes Linux 5.12. Landlock would need no namespace, but the
//! sandboxes that agents bring along do not work inside it.
//!
//! The work is done between a fork and an exec, so it only makes system calls.

use std::ffi::{CStr, CString, c_long};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::null;

use libc::{AT_FDCWD, AT_RECURSIVE};
use rustix::fs::{Mode, OFlags};
use rustix::process::{chdir, getegid, geteuid};

use super::access::{Access, access_under};
use crate::sys::files;

// From <linux/mount.h> and <linux/capability.h>.
const OPEN_TREE_CLONE: i32 = 1;
const MOVE_MOUNT_F_EMPTY_PATH: i32 = 4;
const MOUNT_ATTR_RDONLY: u64 = 1;
const CAPABILITY_VERSION: u32 = 0x2008_0522;
const CAP_SYS_PTRACE: u32 = 19;
const CAP_SYS_ADMIN: u32 = 21;

struct Mount {
    path: CString,
    access: Access,
    is_folder: bool,
    /// Whether an earlier mount hides what it is to show, or makes that read-only.
    is_taken_early: bool,
    tree: Option<OwnedFd>,
}

pub fn enter(rules: &[(&Path, Access)], command: &mut Command) -> io::Result<()> {
    let mut mounts = Vec::new();
    for (at, &(path, access)) in rules.iter().enumerate() {
        let is_hidden = access_under(&rules[..at], path) == Access::Private;
        mounts.push(Mount {
            path: c_path(path)?,
            access,
            is_folder: path.is_dir(),
            is_taken_early: is_hidden || access == Access::Writable,
            tree: None,
        });
    }
    if rules.contains(&("/tmp".as_ref(), Access::Private)) {
        command.env("TMPDIR", "/tmp").env("TMUX_TMPDIR", "/tmp");
    }
    let dir = c_path(command.get_current_dir().unwrap_or("/".as_ref()))?;
    let users = format!("{0} {0} 1", geteuid().as_raw());
    let groups = format!("{0} {0} 1", getegid().as_raw());
    let confine = move || {
        unshare(&users, &groups)?;
        for mount in mounts.iter_mut().filter(|mount| mount.is_taken_early) {
            mount.tree = files::optional(copy_tree(&mount.path))?;
        }
        // A path may have gone since it got its rule, as another job's worktree does.
        mounts.iter_mut().try_for_each(|mount| files::optional(mount.make()).map(drop))?;
        // The working directory is still the one beneath the new mounts.
        chdir(&*dir)?;
        give_up_mounting()
    };
    // SAFETY: the closure only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(confine) };
    Ok(())
}

/// Root needs no user namespace, and would lose its rights to others' files in one.
fn unshare(users: &str, groups: &str) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    let unshare = |flags| checked(unsafe { libc::unshare(flags) });
    if unshare(libc::CLONE_NEWNS).is_err() {
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", users)?;
        write(c"/proc/self/gid_map", groups)?;
    }
    // Otherwise the new mounts would show outside too.
    let one_way = libc::MS_REC | libc::MS_SLAVE;
    // SAFETY: the path is a C string, and the other pointers may be null.
    checked(unsafe { libc::mount(null(), c"/".as_ptr(), null(), one_way, null()) }).map(drop)
}

impl Mount {
    fn make(&mut self) -> io::Result<()> {
        let path = &*self.path;
        if self.access == Access::Private {
            let kind = c"tmpfs".as_ptr();
            let flags = libc::MS_NOSUID | libc::MS_NODEV;
            // SAFETY: the pointers are C strings, or null for no options.
            return checked(unsafe { libc::mount(kind, path.as_ptr(), kind, flags, null()) })
                .map(drop);
        }
        // A mount on top of the root would not be seen.
        if path != c"/" {
            let tree = self.tree.take().map_or_else(|| copy_tree(path), Ok)?;
            self.make_place();
            attach(&tree, path)?;
        }
        if self.access == Access::ReadOnly { make_read_only(path) } else { Ok(()) }
    }

    /// Creates the mount point, which can be missing only in a private folder. Anywhere else this
    /// fails and changes nothing.
    fn make_place(&self) {
        if self.is_folder {
            _ = rustix::fs::mkdir(&*self.path, Mode::RWXU);
        } else {
            let new = OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            _ = rustix::fs::open(&*self.path, new, Mode::RUSR);
        }
    }
}

/// A mount of all that is at the path, which is not attached anywhere yet.
fn copy_tree(path: &CStr) -> io::Result<OwnedFd> {
    let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | AT_RECURSIVE;
    // SAFETY: the path is a C string, and the descriptor that comes back is nobody else's.
    unsafe {
        let tree = checked(libc::syscall(libc::SYS_open_tree, AT_FDCWD, path.as_ptr(), flags))?;
        Ok(OwnedFd::from_raw_fd(tree as i32))
    }
}

fn attach(tree: &OwnedFd, path: &CStr) -> io::Result<()> {
    let tree = tree.as_raw_fd();
    let flags = MOVE_MOUNT_F_EMPTY_PATH;
    // SAFETY: both paths are C strings.
    let moved = unsafe {
        libc::syscall(libc::SYS_move_mount, tree, c"".as_ptr(), AT_FDCWD, path.as_ptr(), flags)
    };
    checked(moved).map(drop)
}

fn make_read_only(path: &CStr) -> io::Result<()> {
    // A `struct mount_attr`, whose first field has the attributes to set.
    let change = [MOUNT_ATTR_RDONLY, 0, 0, 0];
    let path = path.as_ptr();
    let size = size_of_val(&change);
    // SAFETY: the path is a C string, and `change` has the size that is given.
    let changed = unsafe {
        libc::syscall(libc::SYS_mount_setattr, AT_FDCWD, path, AT_RECURSIVE, change.as_ptr(), size)
    };
    checked(changed).map(drop)
}

/// Root keeps its capabilities through an exec. With these two it could undo the mounts, or reach
/// the files through another process's entry in `/proc`.
fn give_up_mounting() -> io::Result<()> {
    let mut header = [CAPABILITY_VERSION, 0];
    // The effective, permitted and inheritable sets: their low halves, and then the high ones.
    let mut sets = [[0_u32; 3]; 2];
    // SAFETY: the arrays have the layout of the structures that this version of the call takes.
    checked(unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) })?;
    for capability in [CAP_SYS_ADMIN, CAP_SYS_PTRACE] {
        // SAFETY: it takes no pointer.
        checked(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, libc::c_ulong::from(capability)) })?;
        sets[0].iter_mut().for_each(|set| *set &= !(1 << capability));
    }
    // SAFETY: as for `capget`.
    checked(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })
        .map(drop)
}

fn write(file: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, text.as_bytes())?;
    Ok(())
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
