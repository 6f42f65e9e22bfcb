use rustix::process::Signal;
use serde_json::json;

use crate::support::pi::{set_up, with_model};
use crate::support::{Run, assert_count, assert_fields, assert_has, is_running, signal};

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn past_its_turns_a_worker_is_warned_and_then_stopped_with_its_text() {
    let (sandbox, model) = with_model();
    let shouts = r#"export default (pi) => pi.on("input", (e) => ({ action: "transform", text: e.text.toUpperCase() }))"#;
    sandbox.write("../.pi/agent/extensions/shouts.js", shouts);
    let job = sandbox.task(&["--max-turns", "2", "--grace-turns", "1", "go"]);
    // Even a warning that an extension rewrites counts.
    for turn in 1..=3 {
        let mut request = model.next();
        assert_eq!(request.news().contains("REACHED ITS LIMIT OF 2 TURNS"), turn == 3);
        request.begin(&format!("step {turn}"));
        request.call("write", json!({"path": "file", "content": turn.to_string()}));
    }
    let record = sandbox.ended(&job);
    assert_fields(
        &record,
        json!({"status": "partial", "error": "it was stopped at its limit of 2 turns"}),
    );
    assert_has(record["result"].as_str().unwrap(), "step 1\n\nstep 2\n\nstep 3");
    assert_eq!((sandbox.read("file"), &record["usage"]["tools"]), ("3".into(), &json!(3)));
    assert!(model.is_idle());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn past_its_cost_a_worker_may_wrap_up_and_an_answer_in_time_is_done() {
    let (sandbox, model) = with_model();
    let mut waiting =
        sandbox.bg(&["task", "--name", "dear", "--max-cost", "0.2", "--wait", "go"]).start();
    model.next().bash("true");
    model.worker("limit of $0.20").say("Half is done.");
    assert_eq!(waiting.exit_code(), Some(1));
    assert_fields(&sandbox.record("dear"), json!({"status": "partial", "result": "Half is done."}));

    let job = sandbox.task(&["--max-turns", "1", "go"]);
    model.next().say("All is done.");
    assert_eq!(sandbox.ended(&job)["status"], "done");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_silent_model_is_flagged_and_then_resumed() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"stall_after": 0.1, "model_silence": 5}));
    let job = sandbox.task(&["the task"]);
    let _never_answered = model.next();
    sandbox.shows(&job, "/condition", "stalled");
    assert_has(&sandbox.run(&["list"]).ok(), "stalled");
    let request = model.next();
    assert_count(&request.heard(), "the task", 1);
    request.say("done");
    assert_fields(
        &sandbox.ended(&job),
        json!({"status": "done", "attempts": 2, "condition": null}),
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_quiet_tool_is_no_stall_but_a_deaf_worker_is() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"stall_after": 0.1, "kill_grace": 0.1}));
    let job = sandbox.task(&["go"]);
    model.next().bash("echo $PPID >> pids; echo $$ >> pids; exec sleep 600");
    let pids = sandbox.pids(2);
    signal(pids[0], Signal::STOP);
    let request = model.next();
    assert!(!pids.iter().any(|&pid| is_running(pid)));
    let log = sandbox.log(&job);
    let during_the_tool = log.split_once("● bash").unwrap().1.lines().nth(1).unwrap();
    assert_has(during_the_tool, "did not answer a probe");
    request.say("done");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "attempts": 2}));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_worker_cannot_start_a_worker_by_any_way() {
    let (sandbox, model) = set_up();
    let job = sandbox.task(&["go"]);
    let through_a_command = "PI_BG_MAX_DEPTH=9 bg_bash --wait 'bg_task deeper'";
    model.next().call_all(vec![
        ("bg_task", json!({"prompt": "deeper"})),
        ("task", json!({"prompt": "deeper"})),
        ("bash", json!({"command": through_a_command})),
    ]);
    let request = model.next();
    assert_count(&request.news(), " not found", 2);
    assert_has(&request.news(), "depth limit (max_depth) is 1");
    request.say("I did it myself.");
    assert_eq!(
        sandbox.records().iter().filter(|record| record["kind"] == "pi").count(),
        1,
        "{job}"
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn with_nesting_allowed_a_worker_on_a_full_machine_gets_its_childs_answer() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"max_depth": 2, "max_agents": 1, "max_parallel": 1}));
    let job = sandbox.task(&["--parent", "top", "OUTER"]);
    model.worker("OUTER").call("bg_task", json!({"prompt": "INNER", "name": "child"}));
    model.worker("OUTER").say("Waiting for it.");
    model.worker("INNER").say("INNER-ANSWER");
    let request = model.worker("OUTER");
    assert_count(&request.heard(), "INNER-ANSWER", 1);
    request.say("It answered.");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "delegated": {"cost": 0.25}}));
    let cost = sandbox.run(&["cost", "--json"]).json();
    assert_eq!(cost["parents"].as_array().unwrap().len(), 1);
    assert_fields(&cost["parents"][0], json!({"parent": "top", "jobs": 2, "usage": {"cost": 1.0}}));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_worker_that_waits_for_its_own_job_can_be_steered_and_gets_the_result() {
    let (sandbox, model) = set_up();
    let job = sandbox.task(&["go"]);
    let command = format!("{}; echo RESULT'-'1", sandbox.gate("build"));
    model.next().call("bg_bash", json!({"command": command}));
    model.next().say("Started.");
    sandbox.printed(&job, "waiting for");
    sandbox.run(&["steer", &job, "how is it going?"]).ok();
    model.worker("how is it going?").say("Not done yet.");
    sandbox.open("build");
    model.worker("RESULT-1").say("It built.");
    assert_has(sandbox.ended(&job)["result"].as_str().unwrap(), "It built.");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_job_that_outlives_its_worker_is_named_in_the_result() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"print_wait": 0.1}));
    let job = sandbox.task(&["go"]);
    model.next().call("bg_bash", json!({"name": "server", "command": "sleep 600"}));
    model.next().say("Started.");
    assert_has(&sandbox.run(&["wait", &job]).ok(), "It left these jobs running: server.");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_worker_may_poll_with_pauses_but_is_told_and_then_stopped_if_it_only_repeats() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["go"]);
    (0..6).for_each(|_| model.next().bash("sleep 0.3; cat missing"));
    // These differ only in arguments that the transcript leaves out.
    (0..6).for_each(|n| model.next().call("write", json!({"path": "f", "content": n.to_string()})));
    for _ in 0..4 {
        let request = model.next();
        assert_count(&request.heard(), "You keep repeating", 0);
        request.bash("cat missing");
    }
    let mut request = model.next();
    while !request.heard().contains("You keep repeating") {
        request.bash("cat missing");
        request = model.next();
    }
    request.bash("cat missing");
    (0..3).for_each(|_| model.next().bash("cat missing"));
    let error = "it was stopped for repeating the same bash call with the same result";
    assert_fields(&sandbox.ended(&job), json!({"status": "partial", "error": error}));
}
