//! The tmux pane that the wrapper runs in: a mirror of the job's output, and a keyboard.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Winsize};
use tokio::sync::Notify;
use unicode_width::UnicodeWidthChar;

use super::stream::Stream;

/// Output that the pane has not taken yet is dropped beyond this, so it never slows the job.
const BACKLOG: usize = 64 * 1024;

/// The pauses after a large write and after a gap, which keep tmux from spending a core on a flood.
const BREATHER: Duration = Duration::from_millis(40);
const FLOOD_BREATHER: Duration = Duration::from_millis(250);

/// Cancels a half-sent escape, resets the colours, and marks the gap.
const GAP: &[u8] = b"\x18\x1b[0m\n[pi-bg: too fast to show; the log has this part]\n";

const PROMPT: &str = "steer> ";
const ERASE_LINE: &[u8] = b"\r\x1b[0m\x1b[K";

pub struct Pane {
    /// Its `TERM`.
    pub term: Option<String>,
    tty: Stream,
    backlog: RefCell<VecDeque<u8>>,
    dropped: Cell<bool>,
    typing: RefCell<String>,
    more: Notify,
}

impl Pane {
    /// Takes over this process's terminal. Keys arrive as typed, and only Ctrl-C is a signal.
    pub fn open() -> io::Result<Rc<Self>> {
        let tty = io::stdin().as_fd().try_clone_to_owned()?;
        let mut modes = termios::tcgetattr(&tty)?;
        modes.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO | LocalModes::IEXTEN);
        modes.input_modes.remove(InputModes::ICRNL | InputModes::IXON);
        let disabled = if cfg!(target_os = "linux") { 0 } else { 0xff };
        modes.special_codes[SpecialCodeIndex::VQUIT] = disabled;
        modes.special_codes[SpecialCodeIndex::VSUSP] = disabled;
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        termios::tcsetattr(&tty, OptionalActions::Now, &modes)?;

        let pane = Rc::new(Self {
            term: super::env("TERM"),
            tty: Stream::new(tty)?,
            backlog: RefCell::default(),
            dropped: Cell::new(false),
            typing: RefCell::default(),
            more: Notify::new(),
        });
        tokio::task::spawn_local(Rc::clone(&pane).mirror());
        Ok(pane)
    }

    pub fn size(&self) -> Option<Winsize> {
        termios::tcgetwinsize(&self.tty).ok()
    }

    /// Never waits.
    pub fn show(&self, bytes: &[u8]) {
        let mut backlog = self.backlog.borrow_mut();
        backlog.extend(bytes);
        if let excess @ 1.. = backlog.len().saturating_sub(BACKLOG) {
            backlog.drain(..excess);
            self.dropped.set(true);
        }
        self.more.notify_one();
    }

    /// The next keys that someone types. Once the pane is closed, it never returns.
    pub async fn keys(&self) -> Vec<u8> {
        let mut keys = [0; 1024];
        let count = self.tty.read(&mut keys).await;
        keys[..count].to_vec()
    }

    /// Shows the line that someone is typing. The mirror holds still until that is empty again.
    pub fn show_typing(&self, line: &str) {
        let mut room = usize::from(self.size().map_or(80, |size| size.ws_col));
        room = room.saturating_sub(PROMPT.len() + 1).max(10);
        let shown = line.chars().rev().map(|c| if c.is_control() { ' ' } else { c });
        let fitting = shown.take_while(|c| {
            room = room.saturating_sub(c.width().unwrap_or(0));
            room > 0
        });
        self.typing.replace(fitting.collect::<Vec<_>>().into_iter().rev().collect());
        self.more.notify_one();
    }

    async fn mirror(self: Rc<Self>) -> io::Result<()> {
        let mut prompting = false;
        let mut mid_line = false;
        loop {
            self.more.notified().await;
            let typing = self.typing.borrow().clone();
            if std::mem::replace(&mut prompting, !typing.is_empty()) {
                self.tty.write_all(ERASE_LINE).await?;
            }
            if prompting {
                let newline = if std::mem::take(&mut mid_line) { "\n" } else { "" };
                self.tty.write_all(format!("{newline}{PROMPT}{typing}").as_bytes()).await?;
                continue;
            }
            let bytes = Vec::from(self.backlog.take());
            let is_flood = self.dropped.take();
            if is_flood {
                self.tty.write_all(GAP).await?;
            }
            self.tty.write_all(&bytes).await?;
            mid_line = bytes.last().map_or(mid_line, |last| !b"\r\n".contains(last));
            if bytes.len() > BACKLOG / 4 {
                tokio::time::sleep(if is_flood { FLOOD_BREATHER } else { BREATHER }).await;
            }
        }
    }
}
