//! A result reaches the model once, whatever pi is doing when the job ends.

use rustix::process::Signal;
use serde_json::json;

use super::{finish, gated, start_job};
use crate::support::pi::{Pi, set_up};
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_model_gets_a_handle_carries_on_and_is_woken_once() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("build it");
    model.next().call("bg_bash", gated(&sandbox, "build"));
    let ended =
        pi.event_where(|it| it["type"] == "tool_execution_end" && it["toolName"] == "bg_bash");
    let record = &ended["result"]["details"];
    let handle = model.next();
    assert_has(&handle.news(), &format!("Started {}", record["name"].as_str().unwrap()));
    handle.say("on to other things");
    pi.settles();

    sandbox.open("build");
    let woken = model.next();
    assert_has(&woken.news(), "not the user's words");
    assert_has(&woken.news(), "<output>\nRESULT-build\n</output>");
    woken.say("it is built");
    pi.settles();
    assert_count(&pi.is_quiet(&sandbox, &model), "RESULT-build", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn esc_during_a_reply_neither_loses_the_result_nor_repeats_it() {
    let (sandbox, model) = set_up();
    let screen = Screen::open(&sandbox, "pi --session ./saved.jsonl 'build it'");
    model.next().call("bg_bash", gated(&sandbox, "build"));
    let mut reply = model.next();
    reply.begin("Meanwhile, a long story");
    screen.shows("a long story");
    finish(&sandbox, "build");
    screen.press("Escape");
    screen.shows("aborted");
    // Whether it came just before Esc or just after.
    until("the notice is in the session", || sandbox.read("saved.jsonl").contains("RESULT-build"));
    screen.enter("and now?");
    assert_count(&model.next_hearing("and now?").heard(), "RESULT-build", 1);
    until("the notice is acknowledged", || sandbox.pending().is_empty());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_notice_never_sits_between_a_tool_call_and_its_result() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    start_job(&pi, &sandbox, &model, "build");
    pi.prompt("meanwhile");
    model.next().call("bash", json!({"command": sandbox.gate("tool")}));
    pi.event("tool_execution_start");
    finish(&sandbox, "build");
    sandbox.open("tool");
    let told = model.next_hearing("RESULT-build");
    let roles = told.roles();
    assert!(roles.windows(2).all(|pair| pair[1] != "tool" || pair[0] == "assistant"), "{roles:?}");
    assert_count(&told.heard(), "RESULT-build", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_result_that_a_tool_returns_is_not_sent_again() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    let cases = [("bg_wait", false), ("bg_wait", true), ("bg_kill", true), ("bg_status", true)];
    for (n, (tool, ended_just_before)) in cases.into_iter().enumerate() {
        let name = format!("job{n}");
        start_job(&pi, &sandbox, &model, &name);
        pi.prompt("get it");
        let thinking = model.next();
        if ended_just_before {
            finish(&sandbox, &name);
        }
        thinking.call(tool, json!({"name": name}));
        if !ended_just_before {
            pi.event("tool_execution_update");
            sandbox.open(&name);
        }
        let reply = model.next();
        assert_eq!(reply.roles().last(), Some(&"tool"));
        reply.say("got it");
        pi.settles();
        assert_count(&pi.is_quiet(&sandbox, &model), &format!("RESULT-{name}"), 1);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn killing_a_running_job_costs_no_extra_turn() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    start_job(&pi, &sandbox, &model, "build");
    pi.prompt("stop it");
    model.next().call("bg_kill", json!({"name": "build"}));
    model.next().say("stopped");
    pi.settles();
    assert_count(&pi.is_quiet(&sandbox, &model), "was killed", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn waiting_for_a_result_that_was_just_delivered_does_not_repeat_it() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    start_job(&pi, &sandbox, &model, "build");
    sandbox.open("build");
    model.next().call("bg_wait", json!({"name": "build"}));
    let reply = model.next();
    assert_has(&reply.news(), "is done");
    assert_count(&reply.heard(), "RESULT-build", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn ten_jobs_that_end_together_are_reported_once_in_few_turns() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("start ten");
    let command = |n| format!("{}; echo RESULT'-'{n}", sandbox.gate("all"));
    model.next().call_all((0..10).map(|n| ("bg_bash", json!({"command": command(n)}))).collect());
    model.next().say("started");
    pi.settles();

    sandbox.open("all");
    let mut request = model.next();
    until("all have posted their notices", || sandbox.live().is_empty());
    assert!(sandbox.records().iter().all(|job| job["status"] == "done"));
    let mut turns = 1;
    while request.heard().matches("RESULT-").count() < 10 {
        request.say("noted");
        (request, turns) = (model.next(), turns + 1);
    }
    assert!(turns <= 3, "{turns} turns");
    (0..10).for_each(|n| assert_count(&request.heard(), &format!("RESULT-{n}"), 1));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_idle_parent_hears_of_a_killed_wrapper_even_after_its_watcher_was_killed() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    start_job(&pi, &sandbox, &model, "build");
    pi.signal_watcher(Signal::KILL);
    signal(sandbox.wrapper_pid("build"), Signal::KILL);
    model.next().say("oh");
    pi.settles();
    assert_count(&pi.is_quiet(&sandbox, &model), "was lost", 1);
}
