//! A person's terminal: a pane on a tmux server of the test's own.

use std::time::Instant;

use super::{Run, Sandbox, WAIT_TIMEOUT, pause};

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
        self.shows_without(answer, "Working");
    }

    /// Waits for the text, and returns the whole screen.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        // How many blanks end a line depends on tmux's version.
        let trimmed = |padded: &str| Vec::from_iter(padded.lines().map(str::trim_end)).join("\n");
        let has_text = |padded: &str| padded.contains(text) || trimmed(padded).contains(text);
        trimmed(&self.capture_when(&["-J"], &format!("it shows {text:?}"), has_text))
    }

    /// In one wait, since a screen that is half drawn may still have the old text beside the new.
    #[track_caller]
    pub fn shows_without(&self, text: &str, gone: &str) {
        let what = format!("it shows {text:?} without {gone:?}");
        self.capture_when(&["-J"], &what, |screen| screen.contains(text) && !screen.contains(gone));
    }

    /// Waits until this holds of the screen's rows, and returns them.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        self.capture_when(&[], what, holds)
    }

    #[track_caller]
    fn capture_when(&self, flags: &[&str], what: &str, holds: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let screen = self.tmux(&[&["capture-pane", "-p"], flags].concat());
            if holds(&screen) {
                return screen;
            }
            assert!(began.elapsed() < WAIT_TIMEOUT, "gave up waiting for: {what}\n{screen}");
            pause(began);
        }
    }
}
