//! What a job would inherit from its caller if it were a direct child, and were not started by
//! tmux.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};
use serde::{Deserialize, Serialize};

const RESOURCES: [Resource; 9] = [
    Resource::As,
    Resource::Core,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Memlock,
    Resource::Nofile,
    Resource::Nproc,
    Resource::Stack,
];

/// For a process that serves jobs: the soft limits of whoever started it were not meant for it.
/// It only makes system calls, so it is safe between a fork and an exec.
pub fn lift_own_limits() {
    for resource in RESOURCES.into_iter().filter(|r| !matches!(r, Resource::Core | Resource::Stack))
    {
        let maximum = getrlimit(resource).maximum;
        _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
}

/// Blocked signals are inherited, also through a tmux server. A wrapper would then miss Ctrl-C, a
/// resize or its command's end. Call this before any thread starts.
pub fn unblock_signals() {
    // SAFETY: `sigemptyset` initialises the set, which outlives both calls.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}

/// Whether a server with this process's limits would soon run out of terminals.
pub fn has_low_limits() -> bool {
    getrlimit(Resource::Nofile).current.is_some_and(|files| files < 1024)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Inheritance {
    env: Vec<(Bytes, Bytes)>,
    umask: u16,
    /// In the order of `RESOURCES`; `None` is unlimited.
    soft_limits: [Option<u64>; RESOURCES.len()],
}

/// A variable's name or value, which need not be text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Raw(Vec<u8>),
}

impl From<OsString> for Bytes {
    fn from(value: OsString) -> Self {
        value.into_string().map_or_else(|raw| Self::Raw(raw.into_vec()), Self::Text)
    }
}

impl AsRef<std::ffi::OsStr> for Bytes {
    fn as_ref(&self) -> &std::ffi::OsStr {
        match self {
            Self::Text(text) => text.as_ref(),
            Self::Raw(raw) => OsStrExt::from_bytes(raw),
        }
    }
}

impl Inheritance {
    /// Takes it from this process, without the variables that `withheld` names.
    pub fn capture(withheld: impl Fn(&str) -> bool) -> Self {
        let mask = umask(Mode::from_bits_truncate(0o077));
        umask(mask);
        Self {
            env: std::env::vars_os()
                .filter(|(name, _)| !name.to_str().is_some_and(&withheld))
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            umask: mask.bits() as _,
            soft_limits: RESOURCES.map(|resource| getrlimit(resource).current),
        }
    }

    /// Makes its environment and umask this process's own, so that git and further launches
    /// behave as they would for the caller.
    ///
    /// # Safety
    /// No other thread may be running.
    pub unsafe fn adopt(&self) {
        umask(Mode::from_bits_truncate(self.umask as _));
        let is_name = |name: &std::ffi::OsStr| !name.is_empty() && !name.as_bytes().contains(&b'=');
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_name(name)) {
            // SAFETY: the caller has promised that this is the only thread.
            unsafe { std::env::remove_var(name) };
        }
        for (name, value) in self.env.iter().filter(|(name, _)| is_name(name.as_ref())) {
            // SAFETY: as above.
            unsafe { std::env::set_var(name, value) };
        }
    }

    /// With these variables set, or removed.
    pub fn with(
        mut self,
        changes: impl IntoIterator<Item = (impl AsRef<str>, Option<OsString>)>,
    ) -> Self {
        for (name, value) in changes {
            let name = name.as_ref();
            self.env.retain(|(key, _)| key.as_ref() != name);
            self.env.extend(value.map(|value| (Bytes::Text(name.into()), value.into())));
        }
        self
    }

    pub fn has_env(&self, name: &str) -> bool {
        self.env.iter().any(|(key, _)| key.as_ref() == name)
    }

    pub fn apply(&self, command: &mut Command) {
        command.env_clear().envs(self.env.iter().map(|(name, value)| (name, value)));
        let mask = Mode::from_bits_truncate(self.umask as _);
        let soft_limits = self.soft_limits;
        let restore = move || {
            umask(mask);
            for (resource, soft) in RESOURCES.into_iter().zip(soft_limits) {
                // The hard limits are the tmux server's: come as close as they allow.
                let maximum = getrlimit(resource).maximum;
                let current = soft.into_iter().chain(maximum).min();
                _ = setrlimit(resource, Rlimit { current, maximum });
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(restore) };
    }
}
