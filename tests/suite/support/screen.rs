//! A person's terminal: a pane on a tmux server of the test's own.

use std::time::Instant;

use super::{Run, Sandbox, WAIT_TIMEOUT, pause, until};

pub struct Screen<'a>(&'a Sandbox);

impl<'a> Screen<'a> {
    /// Runs a script on an 80×24 terminal, which stays open after it.
    pub fn open(sandbox: &'a Sandbox, script: &str) -> Self {
        let (screen, script) = (Self(sandbox), format!("{script}; echo \"[exit $?]\"; exec cat"));
        // tmux 3.2 would take a status line out of the size.
        let session = ["new-session", "-d", "-x", "80", "-y", "24", "bash", "-c", &script];
        screen.tmux(&[&["set", "-g", "status", "off", ";"][..], &session].concat());
        screen
    }

    pub fn tmux(&self, args: &[&str]) -> String {
        self.0.command("tmux").args(["-L", "screen", "-f", "/dev/null"]).args(args).run().ok()
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]);
        self.shows(line);
        self.press("Enter");
    }

    /// Waits until pi shows this answer and has stopped working.
    #[track_caller]
    pub fn idle_after(&self, answer: &str) {
        until("pi is idle", || !self.shows(answer).contains("Working"));
    }

    /// Waits for the text, and returns the whole screen.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        let began = Instant::now();
        loop {
            // How many blanks end a line depends on tmux's version.
            let padded = self.tmux(&["capture-pane", "-p", "-J"]);
            let screen = padded.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
            if padded.contains(text) || screen.contains(text) {
                return screen;
            }
            assert!(began.elapsed() < WAIT_TIMEOUT, "expected {text:?} on the screen:\n{screen}");
            pause(began);
        }
    }
}
