//! Kills a wrapper at each step between two durable writes, one step after the other.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::EXEC_PI;
use crate::support::model::Model;
use crate::support::{Run, Sandbox, eventually, until};

/// Whoever looks clears up after a dead wrapper, a part's too.
fn settle(sandbox: &Sandbox) {
    until("no job and no process is left", || {
        sandbox.records();
        sandbox.live().is_empty() && sandbox.processes().is_empty()
    });
}

/// Goes on until a wrapper gets through, and returns at how many steps one was killed. Each run
/// of the work is to add a line to `~/ran`.
fn sweep(sandbox: &Sandbox, launch: &[&str]) -> usize {
    let pi = sandbox.script("../counted-pi", &format!("echo >> ~/ran {EXEC_PI}"));
    sandbox
        .configure(json!({"on_finish": "echo $PPID >> ~/told", "kill_grace": 0.2, "pi_bin": pi}));
    let lines = |file| fs::read_to_string(sandbox.home.join(file)).unwrap_or_default();
    let gets_through = |step: &usize| {
        ["ran", "told"].iter().for_each(|file| drop(sandbox.write(format!("../{file}"), "")));
        let mut command = sandbox.bg(launch);
        command.args(["--parent", "p", "--name", &format!("step{step}")]);
        let launched = command.env("PI_BG_CRASH", format!("__wrap:{step}")).run();
        if launched.code != Some(0) {
            settle(sandbox);
            assert_eq!(lines("ran"), "", "step {step}: a launch that failed has run");
            return false;
        }
        let job = launched.stdout.trim();
        sandbox.wrapper_gone(job);
        let record = sandbox.record(job);
        settle(sandbox);

        let (runs, is_done) = (lines("ran").lines().count(), record["status"] == "done");
        assert!(runs == 1 || runs == 0 && !is_done, "{runs} runs of {record:#}");
        // A graph fails if the wrapper of its part is the one to die.
        assert!(is_done || record["status"] == "lost" || record["kind"] == "group", "{record:#}");
        assert_eq!(sandbox.pending().iter().filter(|id| id.starts_with(job)).count(), 1, "{job}");
        assert_eq!(lines("told").lines().count(), 1, "{job}");
        assert_eq!(sandbox.tickets(), json!([]));
        is_done && lines("told").trim().parse::<u64>().ok() == record["pid"].as_u64()
    };
    (0..100).find(gets_through).unwrap()
}

#[test]
fn a_command_is_reported_once_wherever_its_wrapper_dies() {
    let sandbox = Sandbox::new();
    assert!(sweep(&sandbox, &["bash", "echo >> ~/ran"]) >= 6);
}

/// The last step comes after the wrapper has told the watcher of the end.
#[test]
fn a_watcher_alone_clears_up_wherever_a_wrapper_dies() {
    let sandbox = Sandbox::new();
    let watcher = sandbox.watch("p");
    let gets_through = |step: &usize| {
        let name = format!("step{step}");
        let mut command = sandbox.bg(&["bash", "--parent", "p", &sandbox.gate(&name)]);
        command.env("PI_BG_ON_FINISH", format!("echo $PPID > ~/work/{name}"));
        let is_launched =
            command.env("PI_BG_CRASH", format!("__wrap:{step}")).run().code == Some(0);
        // Once it has heard of a later job, the watcher knows of this one.
        let later = sandbox.launch(&["--parent", "p", "true"]);
        while watcher.json()["job"] != later {}
        sandbox.open(&name);
        until(&format!("{name} has left the index"), || sandbox.live().is_empty());
        let told_by = || fs::read_to_string(sandbox.work.join(&name)).ok()?.trim().parse().ok();
        is_launched && eventually::<u32>("on_finish has run", told_by) != watcher.child.id()
    };
    assert!((0..100).find(gets_through).unwrap() >= 6);
}

#[test]
fn a_graph_is_reported_once_wherever_its_wrappers_die() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let nodes = json!([{"name": "a", "cmd": "echo >> ~/ran; touch new"}]);
    sandbox.write("../graph.json", json!({"nodes": nodes}).to_string());
    assert!(sweep(&sandbox, &["loop", "--graph", "../graph.json"]) >= 8);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_is_reported_once_wherever_its_wrapper_dies() {
    let sandbox = Sandbox::new();
    let model = Model::start(&sandbox);
    let is_over = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while !is_over.load(SeqCst) {
                model.answer_any("ok");
            }
        });
        let steps = scope.spawn(|| sweep(&sandbox, &["task", "go"])).join();
        is_over.store(true, SeqCst);
        assert!(steps.unwrap() >= 14);
    });
}
