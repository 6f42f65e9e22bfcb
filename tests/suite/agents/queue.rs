use rustix::process::Signal;
use serde_json::json;

use crate::support::pi::with_model;
use crate::support::{Run, Sandbox, assert_fields, signal};

fn statuses<const N: usize>(sandbox: &Sandbox, jobs: [&String; N]) -> [String; N] {
    jobs.map(|job| sandbox.record(job)["status"].as_str().unwrap().to_owned())
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_free_slot_goes_to_the_oldest_job_that_may_use_it() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"max_parallel": 1, "max_agents": 2}));
    let start = |parent, prompt| sandbox.task(&["--parent", parent, prompt]);
    let [a1, a2, a3, b1, c1] =
        [("a", "A1"), ("a", "A2"), ("a", "A3"), ("b", "B1"), ("c", "C1")].map(|(p, t)| start(p, t));
    let command = sandbox.launch(&["--parent", "a", "true"]);
    assert_eq!(sandbox.ended(&command)["status"], "done");
    let all = [&a1, &a2, &a3, &b1, &c1];
    assert_eq!(statuses(&sandbox, all), ["running", "queued", "queued", "running", "queued"]);

    model.worker("B1").say("ok");
    let _thinking = model.worker("C1");
    sandbox.run(&["kill", &a2]).ok();
    model.worker("A1").say("ok");
    model.worker("A3").say("ok");
    sandbox.ended(&a3);
    assert_eq!(statuses(&sandbox, all), ["done", "killed", "done", "done", "running"]);
    assert_fields(&sandbox.record(&a2), json!({"running_at": null, "attempts": null}));
    assert!(model.is_idle());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_job_keeps_its_place_while_it_waits_for_another() {
    let (sandbox, model) = with_model();
    let start = |args: &[&str]| {
        sandbox.bg(&["task"]).args(args).env("PI_TASK_MAX_PARALLEL", "1").run().ok()
    };
    let gate = sandbox.launch(&[&sandbox.gate("never")]);
    let blocked = start(&["--after", &gate, "BLOCKED"]);
    let first = start(&["FIRST"]);
    let second = start(&["--after", &first, "SECOND"]);
    let third = start(&["THIRD"]);
    model.worker("FIRST").say("ok");
    let _thinking = model.worker("SECOND");
    assert_eq!(statuses(&sandbox, [&blocked, &second, &third]), ["queued", "running", "queued"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_slots_of_dead_wrappers_come_free() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"max_agents": 1}));
    let jobs = ["HOLDER", "DOOMED", "LAST"].map(|prompt| sandbox.task(&[prompt]));
    let mut request = model.worker("HOLDER");
    request.begin("Half way");
    request.bash("sleep 600");
    sandbox.shows(&jobs[0], "/usage/tools", 1);
    let pids = [1, 0].map(|at| sandbox.wrapper_pid(&jobs[at]));
    pids.into_iter().for_each(|pid| signal(pid, Signal::KILL));
    model.worker("LAST").say("ok");
    assert_eq!(sandbox.ended(&jobs[2])["status"], "done");
    assert_fields(&sandbox.record(&jobs[0]), json!({"status": "lost", "result": "Half way"}));
    assert_eq!(sandbox.read(sandbox.state().join("slots/pools.json")), "[]");
}

/// The cap does not depend on what the agent is, so a script that fails stands in for many.
#[test]
fn launches_at_the_same_moment_never_pass_the_cap() {
    let sandbox = Sandbox::new();
    let agent = sandbox.script("agent", "echo + >> marks; read -r; echo - >> marks; exit 1");
    sandbox.configure(json!({"pi_bin": agent, "max_agents": 3, "max_resumes": 0}));
    let jobs: Vec<_> = std::thread::scope(|scope| {
        let start = |n: u32| {
            let sandbox = &sandbox;
            scope.spawn(move || sandbox.task(&["--parent", &(n % 4).to_string(), "go"]))
        };
        (0..24).map(start).collect::<Vec<_>>().into_iter().map(|t| t.join().unwrap()).collect()
    });
    let records: Vec<_> = jobs.iter().map(|job| sandbox.ended(job)).collect();
    let span = |r: &serde_json::Value| {
        r["running_at"].as_i64().unwrap()..r["completed_at"].as_i64().unwrap()
    };
    for record in &records {
        assert!(
            records.iter().filter(|other| span(other).contains(&span(record).start)).count() <= 3
        );
    }
    assert_eq!(sandbox.read("marks").matches('+').count(), 24);
}
