//! Taking the terminal, and giving it back however the dashboard ends.

use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::process::ExitCode;

use futures_util::future::select_all;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

use crate::error::{Context, Result};

/// Gives the terminal back when dropped.
pub struct Screen {
    /// Its own `drop` may print, and so panic on a terminal that has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
}

impl Screen {
    pub fn take() -> Result<Self> {
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())));
        let terminal = ManuallyDrop::new(terminal.cannot("measure the terminal")?);
        let mut screen = Self { terminal };
        screen.resume().map(|()| screen)
    }

    /// Lends the terminal to another program, until `resume`.
    pub fn suspend(&mut self) {
        restore();
    }

    pub fn resume(&mut self) -> Result<()> {
        enter().cannot("set up the terminal")?;
        self.forget()
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> Result<()> {
        self.terminal.draw(paint).map(drop).cannot("draw")
    }

    /// Shows the terminal's notification where it has one, and rings its bell. The line must have no
    /// control characters.
    pub fn notify(&mut self, line: &str) -> Result<()> {
        let out = self.terminal.backend_mut();
        write!(out, "\x1b]9;pi-bg: {line}\x1b\\\x07").and_then(|()| out.flush()).cannot("draw")
    }

    /// Makes the next `draw` paint every cell.
    pub fn forget(&mut self) -> Result<()> {
        self.terminal.size().and_then(|size| self.terminal.resize(size.into())).cannot("draw")
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    // Pasted text must never count as keys: "xy" stops a job.
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

/// Only once: leaving the alternate screen again would move the cursor back over what came since.
fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        _ = terminal::disable_raw_mode();
    }
}

/// A release build aborts on a panic, and drops nothing.
pub fn restore_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
    }));
}

/// The signals that would otherwise end the process with the terminal still taken.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn catch() -> Result<Self> {
        let catch = |signal: Signal| Ok((signal, unix::signal(SignalKind::from(signal.as_raw()))?));
        let caught = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM].map(catch);
        caught.into_iter().collect::<io::Result<_>>().map(Self).cannot("catch signals")
    }

    /// A Ctrl-C while another program had the terminal was meant for that one.
    pub fn forget_interrupts(&mut self) -> Result<()> {
        for (_, came) in self.0.iter_mut().filter(|(signal, _)| *signal == Signal::INT) {
            *came = unix::signal(SignalKind::interrupt()).cannot("catch signals")?;
        }
        Ok(())
    }

    pub async fn next(&mut self) -> ExitCode {
        let (_, at, _) = select_all(self.0.iter_mut().map(|(_, came)| Box::pin(came.recv()))).await;
        ended_by(self.0[at].0)
    }
}

pub fn ended_by(signal: Signal) -> ExitCode {
    ExitCode::from(128 + signal.as_raw() as u8)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::process::Command;

    use rustix::pty::{self, OpenptFlags};
    use rustix::termios::{LocalModes, tcgetattr};

    use super::*;

    /// It runs itself again, on a terminal of its own, to be the one that panics.
    #[test]
    fn a_panic_restores_the_terminal_with_nothing_dropped() {
        const CHILD: &str = "PI_BG_TEST_PANIC";
        if std::env::var_os(CHILD).is_some() {
            restore_on_panic();
            enter().unwrap();
            panic!("on purpose");
        }
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let path = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let terminal = File::open(path).unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.arg("a_panic_restores_the_terminal").env(CHILD, "1");
        let output = child.stdin(terminal.try_clone().unwrap()).output().unwrap();

        let shown = String::from_utf8_lossy(&output.stdout);
        assert!(shown.contains("\x1b[?2004l\x1b[?1049l\x1b[?25h"), "{shown:?}");
        assert!(shown.contains("on purpose"), "{shown:?}");
        let modes = tcgetattr(&terminal).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ICANON | LocalModes::ECHO));
    }
}
