//! Kills a wrapper at each step between two durable writes, one step after the other.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use crate::support::model::Model;
use crate::support::{Run, Sandbox, until};

/// Goes on until a wrapper gets through, and returns at how many steps one was killed. Each run
/// of the work is to add a line to `~/ran`.
fn sweep(sandbox: &Sandbox, launch: &[&str]) -> usize {
    let pi = sandbox.script("../counted-pi", r#"echo >> ~/ran; exec pi "$@""#);
    sandbox
        .configure(json!({"on_finish": "echo $PPID >> ~/told", "kill_grace": 0.2, "pi_bin": pi}));
    let lines = |file| fs::read_to_string(sandbox.home.join(file)).unwrap_or_default();
    let gets_through = |step: &usize| {
        ["ran", "told"].iter().for_each(|file| drop(sandbox.write(format!("../{file}"), "")));
        let mut command = sandbox.bg(launch);
        command.args(["--parent", "p", "--name", &format!("step{step}")]);
        let launched = command.env("PI_BG_CRASH", format!("__wrap:{step}")).run();
        if launched.code != Some(0) {
            // Whoever looks next clears up.
            sandbox.records();
            until("no process is left", || sandbox.processes().is_empty());
            assert_eq!(lines("ran"), "", "step {step}: a launch that failed has run");
            return false;
        }
        let job = launched.stdout.trim();
        sandbox.wrapper_gone(job);
        let record = sandbox.record(job);
        sandbox.records();
        until("no process is left", || sandbox.processes().is_empty());

        let runs = lines("ran").lines().count();
        assert!(
            record["status"] == "lost" && runs <= 1 || record["status"] == "done" && runs == 1,
            "{record:#}"
        );
        assert_eq!(sandbox.pending().iter().filter(|id| id.starts_with(job)).count(), 1, "{job}");
        assert_eq!(lines("told").lines().count(), 1, "{job}");
        assert_eq!(sandbox.live(), [""; 0]);
        assert_eq!(sandbox.tickets(), json!([]));
        lines("told").trim().parse::<u64>().ok() == record["pid"].as_u64()
    };
    (0..100).find(gets_through).unwrap()
}

#[test]
fn a_command_is_reported_once_wherever_its_wrapper_dies() {
    let sandbox = Sandbox::new();
    assert!(sweep(&sandbox, &["bash", "echo >> ~/ran"]) >= 6);
}

#[test]
fn so_is_a_graph_in_its_worktree() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let nodes = json!([{"name": "a", "cmd": "echo >> ~/ran; touch new"}]);
    sandbox.write("../graph.json", json!({"nodes": nodes}).to_string());
    assert!(sweep(&sandbox, &["loop", "--graph", "../graph.json"]) >= 8);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn so_is_an_agent() {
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
