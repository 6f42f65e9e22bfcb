//! The agent view and `/btw`, in the interactive pi at 80×24.

mod btw;
mod conversation;
mod keys;
mod moving;
mod rows;
mod transcript;
mod work;

use std::ops::Deref;

use crate::support::{Run, Sandbox, Screen, assert_has};

const MODES: [&str; 2] = ["--tui-mode fullscreen", "--tui-mode regular"];

/// The panel's last line while the editor has the keys, and while the panel has them.
const IDLE: &str = "↓ select a job";
const FOCUSED: &str = "↑↓ select · enter open";

/// In the last line of a transcript.
const TRANSCRIPT: &str = "pgup pgdn";

/// Or pi's advice on tmux's settings would land between two lines, at no set time.
fn unaware_of_tmux(script: &str) -> String {
    format!("unset TMUX; {script}")
}

struct View<'a>(Screen<'a>);

impl<'a> Deref for View<'a> {
    type Target = Screen<'a>;

    fn deref(&self) -> &Screen<'a> {
        &self.0
    }
}

impl<'a> View<'a> {
    /// pi on the session `s`.
    fn open(sandbox: &'a Sandbox, flags: &str) -> Self {
        Self::start(sandbox, &format!("pi --session-id s {flags}"))
    }

    fn start(sandbox: &'a Sandbox, script: &str) -> Self {
        let view = Self(Screen::open(sandbox, &unaware_of_tmux(script)));
        view.has_started();
        view
    }

    /// pi lists its extensions once they have been told of the session.
    fn has_started(&self) {
        self.until("pi has started", |_| {
            self.tmux(&["capture-pane", "-p", "-S", "-"]).contains("[Extensions]")
        });
    }

    fn restart(&self) {
        self.press("C-d");
        self.shows("[exit 0]");
        let again = unaware_of_tmux("exec pi --session-id s --tui-mode regular");
        self.tmux(&["respawn-pane", "-k", "bash", "-c", &again]);
        self.has_started();
    }

    #[track_caller]
    fn hides(&self, text: &str) -> String {
        self.until(&format!("{text:?} is gone"), |screen| !screen.contains(text))
    }

    /// Waits for a line with all of these parts, and returns its number.
    #[track_caller]
    fn line(&self, parts: &[&str]) -> usize {
        let find = |screen: &str| {
            screen.lines().position(|line| parts.iter().all(|part| line.contains(part)))
        };
        find(&self.until(&format!("a line has {parts:?}"), |screen| find(screen).is_some()))
            .unwrap()
    }

    /// Waits for adjacent lines that have these parts, one each.
    #[track_caller]
    fn lines(&self, parts: &[&str]) {
        self.until(&format!("adjacent lines have {parts:?}"), |screen| {
            let fits = |lines: &[&str]| lines.iter().zip(parts).all(|(l, part)| l.contains(part));
            screen.lines().collect::<Vec<_>>().windows(parts.len()).any(fits)
        });
    }

    /// Waits until the text is all that the editor holds.
    #[track_caller]
    fn editor_holds(&self, text: &str) -> String {
        self.until(&format!("the editor holds {text:?}"), |screen| {
            let lines = screen.lines().rev().skip_while(|line| !line.starts_with('─')).skip(1);
            lines.take_while(|line| !line.starts_with('─')).map(str::trim).eq([text])
        })
    }

    /// The lines between the editor and pi's footer.
    fn panel(&self) -> Vec<String> {
        let screen = self.shows("(auto)");
        let below = screen.lines().rev().take_while(|line| !line.starts_with('─')).skip(2);
        below.map(String::from).collect::<Vec<_>>().into_iter().rev().collect()
    }

    fn write(&self, text: &str) {
        self.tmux(&["send-keys", "-l", text]);
    }

    /// Types a command, and gets past the list that offers to complete it.
    fn command(&self, line: &str) {
        self.write(&format!("\x1b[200~{line} \x1b[201~"));
        self.editor_holds(line);
        self.press("Enter");
    }

    fn click(&self, line: usize) {
        self.write(&format!("\x1b[<0;6;{0}M\x1b[<0;6;{0}m", line + 1));
    }

    fn focus(&self) {
        self.shows(IDLE);
        self.press("Down");
        self.shows(FOCUSED);
    }

    fn open_first(&self) {
        self.focus();
        self.press("Enter");
        assert_has(&self.shows(TRANSCRIPT), "esc back");
    }
}

/// Starts a job of the session `s` that posts no notice, so that the model stays out of it.
fn job(sandbox: &Sandbox, verb: &str, name: &str, args: &[&str]) -> String {
    let mut command = sandbox.bg(&[verb, "--parent", "s", "--name", name]);
    command.args(args).env("PI_BG_NOTIFY", "0").run().ok()
}

/// A command that prints a line, and ends when the gate of its name opens.
fn gated(sandbox: &Sandbox, name: &str) -> String {
    job(sandbox, "bash", name, &[&format!("echo {name} says hi; {}", sandbox.gate(name))])
}
