//! The real pi, driven over RPC.

use std::io::Write;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::model::Model;
use super::{Run, Running, Sandbox, eventually, signal, until};

/// A sandbox with the scripted model as pi's default.
pub fn with_model() -> (Sandbox, Model) {
    let sandbox = Sandbox::new();
    let model = Model::start(&sandbox);
    (sandbox, model)
}

/// The same, with the extension installed.
pub fn set_up() -> (Sandbox, Model) {
    let (sandbox, model) = with_model();
    // With no pi to find, this does not start one to look for a clash of tool names.
    sandbox.bg(&["install"]).env("PATH", "/nowhere").run().ok();
    (sandbox, model)
}

pub struct Pi(pub Running);

impl Pi {
    /// Opens the session, or creates it.
    pub fn open(sandbox: &Sandbox, session: &str) -> Self {
        Self::start(sandbox.command("pi").args(["--session-id", session]))
    }

    pub fn start(command: &mut std::process::Command) -> Self {
        Self(command.args(["--mode", "rpc"]).start())
    }

    pub fn send(&self, command: Value) {
        writeln!(self.0.child.stdin.as_ref().unwrap(), "{command}").unwrap();
    }

    /// Sends a command and returns its response's data.
    #[track_caller]
    pub fn ask(&self, command: Value) -> Value {
        self.send(command.clone());
        let response =
            self.event_where(|e| e["type"] == "response" && e["command"] == command["type"]);
        assert_eq!(response["success"], true, "{response}");
        response["data"].clone()
    }

    pub fn prompt(&self, message: &str) {
        self.send(json!({"type": "prompt", "message": message}));
    }

    #[track_caller]
    pub fn event(&self, kind: &str) -> Value {
        self.event_where(|event| event["type"] == kind)
    }

    #[track_caller]
    pub fn event_where(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let event = self.0.json();
            assert_ne!(event["type"], "extension_error", "{event}");
            if wanted(&event) {
                return event;
            }
        }
    }

    #[track_caller]
    pub fn settles(&self) {
        self.event("agent_settled");
    }

    pub fn signal_watcher(&self, with: Signal) {
        signal(eventually("pi has a watcher", || self.0.children_running("watch").pop()), with);
    }

    /// Proves that no turn is owed: once every notice is acknowledged, the next thing that the
    /// model hears is a new prompt and nothing else. Returns all that it has heard.
    #[track_caller]
    pub fn is_quiet(&self, sandbox: &Sandbox, model: &Model) -> String {
        until("every notice is acknowledged", || sandbox.pending().is_empty());
        self.prompt("anything else?");
        let request = model.parent();
        assert_eq!(request.news(), "anything else?");
        let heard = request.heard();
        request.say("no");
        self.settles();
        heard
    }

    #[track_caller]
    pub fn quit(mut self) {
        self.0.child.stdin.take();
        assert_eq!(self.0.exit_code(), Some(0));
    }
}
