//! `/undo` in the real pi: on a screen where a person would look, and over RPC for the rest.

mod conversation;
mod files;
mod results;
mod screen;
mod store;
mod tools;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::model::Model;
use crate::support::pi::{Pi, set_up};
use crate::support::{Run, Sandbox};

type Call = (&'static str, Value);

fn write(path: &str, content: &str) -> Call {
    ("write", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Call {
    ("edit", json!({"path": path, "edits": [{"oldText": old, "newText": new}]}))
}

fn bash(command: &str) -> Call {
    ("bash", json!({"command": command}))
}

fn state_home(sandbox: &Sandbox) -> PathBuf {
    sandbox.home.join("state")
}

fn store(sandbox: &Sandbox) -> PathBuf {
    state_home(sandbox).join("pi-undo")
}

fn command(sandbox: &Sandbox, program: &str) -> Command {
    let mut command = sandbox.command(program);
    command.env("XDG_STATE_HOME", state_home(sandbox));
    command
}

/// pi over RPC, on the session `s`. It is declared first so that it ends first.
struct Chat {
    pi: Pi,
    model: Model,
    sandbox: Sandbox,
}

/// What a person sees after `/undo`.
#[derive(Debug, Default)]
struct Undone {
    editor: String,
    text: String,
    warning: String,
}

impl Chat {
    fn new() -> Self {
        Self::with(|_, _| {})
    }

    fn with(prepare: impl FnOnce(&Sandbox, &mut Command)) -> Self {
        let (sandbox, model) = set_up();
        let mut pi = command(&sandbox, "pi");
        prepare(&sandbox, pi.args(["--session-id", "s"]));
        Self { pi: Pi::start(&mut pi), model, sandbox }
    }

    /// Beside another extension, which pi loads after ours.
    fn beside(body: &str) -> Self {
        Self::with(|sandbox, _| {
            let source = format!("import fs from 'node:fs';\nexport default (pi) => {{ {body} }}");
            sandbox.write(sandbox.agent_dir.join("extensions/zz-other.ts"), source);
        })
    }

    /// Kills pi, and opens the session again.
    fn restart(self) -> Self {
        let Self { pi, model, sandbox } = self;
        drop(pi);
        let pi = Pi::start(command(&sandbox, "pi").args(["--session-id", "s"]));
        Self { pi, model, sandbox }
    }

    /// A turn in which the model makes these calls, one a message.
    fn turn(&self, prompt: &str, calls: impl IntoIterator<Item = Call>) {
        self.pi.prompt(prompt);
        calls.into_iter().for_each(|(tool, args)| self.model.next().call(tool, args));
        self.finish();
    }

    /// Ends the turn, and returns what the model heard last.
    fn finish(&self) -> String {
        let request = self.model.next();
        let news = request.news();
        request.say("done");
        self.pi.settles();
        news
    }

    fn undo(&self) -> Undone {
        self.pi.send(json!({"type": "prompt", "message": "/undo", "id": "undo"}));
        let mut undone = Undone::default();
        loop {
            let event = self.pi.event_where(|_| true);
            let text = |field: &str| event[field].as_str().unwrap().to_owned();
            match (event["method"].as_str(), event["notifyType"].as_str()) {
                (Some("set_editor_text"), _) => undone.editor = text("text"),
                (Some("notify"), Some("info")) => undone.text = text("message"),
                (Some("notify"), _) => undone.warning = text("message"),
                _ if event["id"] == "undo" => return undone,
                _ => {}
            }
        }
    }

    /// All that the model hears with one more prompt, which is "anything else?".
    fn heard(&self) -> String {
        self.pi.is_quiet(&self.sandbox, &self.model)
    }

    fn shell(&self, script: &str) -> String {
        self.sandbox.command("bash").args(["-ec", script]).run().ok()
    }

    fn has(&self, path: &str) -> bool {
        self.sandbox.work.join(path).symlink_metadata().is_ok()
    }
}
