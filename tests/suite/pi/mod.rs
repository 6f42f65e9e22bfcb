//! The extension in the real pi. Only the model is scripted.

mod arguments;
mod delivery;
mod gates;
mod moving;
mod notices;
mod packages;
mod recipes;
mod replies;
mod sessions;
mod setup;
mod tools;

use serde_json::json;

use crate::support::Sandbox;
use crate::support::model::Model;
use crate::support::pi::Pi;

/// A script that prints `RESULT-name` once the gate `name` opens. That word is not in the script,
/// so each occurrence that the model hears is a delivery.
fn gated(sandbox: &Sandbox, name: &str) -> serde_json::Value {
    json!({"name": name, "command": format!("{}; echo RESULT'-'{name}", sandbox.gate(name))})
}

/// Has the model start a gated job and end its turn.
fn start_job(pi: &Pi, sandbox: &Sandbox, model: &Model, name: &str) {
    pi.prompt("start it");
    model.next().call("bg_bash", gated(sandbox, name));
    model.next().say("started");
    pi.settles();
}

/// Lets a gated job end, and returns when its notice is posted.
fn finish(sandbox: &Sandbox, name: &str) {
    sandbox.open(name);
    sandbox.ended(name);
}
