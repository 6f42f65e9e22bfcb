//! What all groups have in common, and running any job again.

mod again;
mod budgets;
mod environment;
mod members;

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

/// Starts a graph named `g`.
#[track_caller]
fn graph(sandbox: &Sandbox, nodes: Value) -> String {
    try_graph(sandbox, nodes).ok()
}

fn try_graph(sandbox: &Sandbox, nodes: Value) -> Outcome {
    sandbox.write("../graph.json", json!({"nodes": nodes}).to_string());
    sandbox.run(&["loop", "--graph", "../graph.json", "--name", "g"])
}

/// As in `a=done b=skipped`.
fn states(sandbox: &Sandbox, group: &str) -> String {
    let items = sandbox.run(&["items", group, "--json"]).json();
    let state = |item: &Value| {
        let name = item["name"].as_str().or(item["text"].as_str()).unwrap();
        format!("{name}={}", item["status"].as_str().unwrap())
    };
    items.as_array().unwrap().iter().map(state).collect::<Vec<_>>().join(" ")
}

/// Stops every process first, so that none can note another's end.
pub fn cut_the_power(sandbox: &Sandbox) {
    for with in [Signal::STOP, Signal::STOP, Signal::KILL] {
        sandbox.processes().into_iter().for_each(|pid| _ = kill_process(pid, with));
    }
    until("all are gone", || sandbox.processes().is_empty());
}

#[track_caller]
pub fn recover(sandbox: &Sandbox, flags: &[&str]) -> Vec<Value> {
    serde_json::from_value(sandbox.bg(&["recover", "--json"]).args(flags).run().exits(0).json())
        .unwrap()
}

fn has_begun(sandbox: &Sandbox, file: &str) {
    until(&format!("{file} exists"), || sandbox.home.join(file).exists());
}
