//! The operating system and other programs: the only code that knows their quirks.

pub mod blocking;
pub mod channels;
pub mod children;
pub mod confine;
pub mod crash;
pub mod diagnostics;
pub mod environment;
pub mod file_watch;
pub mod files;
pub mod frames;
pub mod git;
pub mod inheritance;
pub mod json_lines;
pub mod line_editor;
pub mod lock;
pub mod login;
pub mod pane;
pub mod pi;
pub mod platform;
pub mod process;
pub mod process_tree;
mod reaper;
pub mod shell;
pub mod slurm;
pub mod socket;
pub mod ssh;
pub mod stream;
pub mod surroundings;
pub mod systemd;
pub mod terminal;
pub mod tmux;
pub mod token;
pub mod uninterrupted;

use std::path::Path;
use std::sync::OnceLock;

use rustix::event::{PollFd, PollFlags};

use crate::error::{Error, Result};
use crate::job::Millis;

pub fn now() -> Millis {
    chrono::Utc::now().timestamp_millis()
}

/// An environment variable, where empty counts as unset.
pub fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The path of the `pi-bg` binary. It is kept from the first call, because Linux reports a
/// binary that has since been upgraded as deleted.
pub fn own_binary() -> Result<&'static str> {
    static PATH: OnceLock<Option<String>> = OnceLock::new();
    // macOS would give the name of a link, such as `bg_bash`.
    let find = || {
        std::env::current_exe()
            .and_then(std::fs::canonicalize)
            .ok()?
            .into_os_string()
            .into_string()
            .ok()
    };
    PATH.get_or_init(find).as_deref().ok_or_else(|| {
        Error::failed("cannot find the pi-bg binary").hint("install it under a UTF-8 path")
    })
}

/// A path to the running program itself, even if an upgrade has since replaced its file.
pub fn own_image() -> &'static Path {
    let link = Path::new("/proc/self/exe");
    if link.exists() { link } else { Path::new(own_binary().unwrap_or_default()) }
}

/// This machine's own name for itself.
pub fn node_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub async fn reader_gone() {
    let wait = || {
        // macOS watches only a descriptor for which some event is asked, if only this one.
        let mut stdout = [PollFd::from_borrowed_fd(rustix::stdio::stdout(), PollFlags::HUP)];
        _ = rustix::io::retry_on_intr(|| rustix::event::poll(&mut stdout, None));
        stdout[0].revents().intersects(PollFlags::HUP | PollFlags::ERR)
    };
    // It also returns for a key, and for a file that it cannot watch.
    while !tokio::task::spawn_blocking(wait).await.unwrap_or(true) {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
}
/// Each process that listens on a TCP port, with that port.
pub fn listening() -> Vec<(u32, u16)> {
    let all = listeners::get_all().unwrap_or_default().into_iter();
    let listening = all.filter(|it| {
        it.protocol == listeners::Protocol::TCP && it.state == listeners::SocketState::Listen
    });
    listening.map(|it| (it.process.pid, it.socket.port())).collect()
}
