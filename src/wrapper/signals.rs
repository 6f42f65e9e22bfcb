//! The signals that ask a wrapper to end its job.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub const HUNG_UP: &str = "its tmux session was closed";

pub struct Signals {
    hangup: Signal,
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        // Catch this signal, so that a file size limit fails the write and does not kill the
        // wrapper.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Waits for one. Says what it means, and whether only a person can have caused it.
    pub async fn next(&mut self) -> (&'static str, bool) {
        tokio::select! {
            _ = self.hangup.recv() => (HUNG_UP, false),
            _ = self.interrupt.recv() => ("Ctrl-C in its pane", true),
            _ = self.terminate.recv() => ("its wrapper was told to terminate", false),
        }
    }
}
