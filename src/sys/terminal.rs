//! The pseudo-terminal or pipe between a worker and its wrapper.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, OutputModes, Winsize};
use tokio::net::unix::pipe;

use super::platform;
use super::stream::Stream;
use crate::job::Io;

/// The longest line that a terminal in line mode takes without dropping the rest.
const MAX_TYPED_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

pub struct Terminal {
    io: Io,
    /// Reading gives the job's output; writing types keys.
    pub ours: Stream,
    /// Kept open: a job ends when its process exits, not when its output closes.
    theirs: OwnedFd,
}

impl Terminal {
    pub fn open(io: Io) -> io::Result<Self> {
        let (ours, theirs) = match io {
            Io::Pipe => open_pipe()?,
            // Write-only, so that a program that reads keys from its stderr gets an error.
            Io::Terminal => open_pty(OFlags::WRONLY)?,
            Io::Interactive => open_pty(OFlags::RDWR)?,
        };

        Ok(Self { io, ours: Stream::new(ours)?, theirs })
    }

    /// Connects the command's standard streams and gives it a session of its own.
    pub fn connect(&self, command: &mut Command) -> io::Result<()> {
        let interactive = self.io == Io::Interactive;
        command.stdout(self.theirs.try_clone()?).stderr(self.theirs.try_clone()?);
        command.stdin(if interactive { self.theirs.try_clone()?.into() } else { Stdio::null() });
        detach(command, interactive);
        Ok(())
    }

    /// The longest line that can be typed now, if there is a limit.
    pub fn line_limit(&self) -> Option<usize> {
        let modes = termios::tcgetattr(&self.theirs).ok()?.local_modes;
        modes.contains(LocalModes::ICANON).then_some(MAX_TYPED_LINE)
    }

    /// A pipe has no size, and ignores this.
    pub fn resize(&self, size: Option<Winsize>) {
        if let Some(size) = size {
            _ = termios::tcsetwinsize(&self.theirs, size);
        }
    }
}

/// Gives the command a session of its own, out of reach of the pane's keys and terminal.
pub fn detach(command: &mut Command, controlled_by_stdin: bool) {
    let detach = move || {
        rustix::process::setsid()?;
        if controlled_by_stdin {
            rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(detach) };
}

/// Our ends of a child's standard streams.
pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

impl Pipes {
    /// Connects the command's standard streams and gives it a session of its own.
    pub fn connect(command: &mut Command) -> io::Result<Self> {
        let stdin = io::pipe()?;
        let stdout = io::pipe()?;
        let stderr = io::pipe()?;
        detach(command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1), false);
        Ok(Self {
            stdin: pipe::Sender::from_owned_fd(stdin.1.into())?,
            stdout: pipe::Receiver::from_owned_fd(stdout.0.into())?,
            stderr: pipe::Receiver::from_owned_fd(stderr.0.into())?,
        })
    }
}

fn open_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    platform::enlarge_pipe(&reader);
    Ok((reader.into(), writer.into()))
}

fn open_pty(access: OFlags) -> io::Result<(OwnedFd, OwnedFd)> {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    fcntl_setfd(&ours, FdFlags::CLOEXEC)?;
    grantpt(&ours)?;
    unlockpt(&ours)?;
    let flags = access | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    let mut modes = termios::tcgetattr(&theirs)?;
    // Without output processing the log gets the exact bytes, with no `\r` added.
    modes.output_modes.remove(OutputModes::OPOST);
    modes.input_modes.remove(InputModes::IXON);
    modes.input_modes.insert(InputModes::IUTF8);
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}
