//! `pi-bg ui`, as a person sees it on a terminal.

mod actions;
mod agents;
mod looking;
mod needs;
mod terminal;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, Screen};

/// Runs the dashboard, with its pid in the file `pids`.
const UI: &str = "bash -c 'echo $$ > pids; exec pi-bg ui'";

fn open(sandbox: &Sandbox) -> Screen<'_> {
    let screen = Screen::open(sandbox, UI);
    screen.shows("q quit");
    screen.hides("Looking for jobs");
    screen
}

/// Starts a command that prints and then goes on running.
fn running(sandbox: &Sandbox, name: &str, flags: &[&str], script: &str) -> String {
    sandbox.launch(&[&["--name", name], flags, &[&format!("{script}; sleep 600")]].concat())
}

/// Writes the record of a job that ended `at` seconds into some past day, and returns its name.
fn past(sandbox: &Sandbox, slug: &str, at: u64, fields: Value) -> String {
    let (name, at) = (format!("pi-bg-{slug}-1700000000"), (1_700_000_000 + at) * 1000);
    let mut record = json!({
        "version": 1, "name": name, "slug": slug, "kind": "bash", "cwd": "/", "command": "true",
        "status": "done", "exit_code": 0, "started_at": at - 1000, "completed_at": at,
    });
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let draft = sandbox.write("draft", record.to_string());
    fs::create_dir_all(sandbox.state()).unwrap();
    fs::rename(draft, sandbox.state().join(format!("{name}.json"))).unwrap();
    name
}

impl Screen<'_> {
    #[track_caller]
    fn hides(&self, text: &str) -> String {
        self.until(&format!("no {text:?}"), |screen| !screen.contains(text))
    }

    /// Waits for a line that has all of these.
    #[track_caller]
    fn row(&self, parts: &[&str]) -> String {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        self.until(&format!("a line with {parts:?}"), |screen| screen.lines().any(has_all))
    }

    #[track_caller]
    fn selects(&self, label: &str) {
        self.row(&["› ", &format!(" {label} ")]);
    }

    /// Presses a key, and waits for what it brings.
    #[track_caller]
    fn on(&self, key: &str, text: &str) -> String {
        self.press(key);
        self.shows(text)
    }

    fn resize(&self, width: u16, height: u16) {
        self.tmux(&["resize-window", "-x", &width.to_string(), "-y", &height.to_string()]);
    }

    fn paste(&self, text: &str) {
        self.tmux(&["set-buffer", text, ";", "paste-buffer", "-p"]);
    }
}
