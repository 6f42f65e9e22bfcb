use rustix::process::Signal;
use serde_json::json;

use super::{finish, gated, start_job};
use crate::support::pi::{Pi, set_up};
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn bg_bash_returns_a_quick_result_inline_and_leaves_a_slow_one_running() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.next().call("bg_bash", json!({"command": "seq 5000; echo RESULT'-'quick", "wait": 60}));
    let inline = model.next();
    assert_has(&inline.news(), "5000\nRESULT-quick");
    assert_has(&inline.news(), "Earlier output is cut");
    assert!(inline.news().lines().count() <= 2000);

    inline.call("bg_bash", json!({"command": "sleep 600", "wait": 0.1}));
    let slow = model.next();
    assert_has(&slow.news(), "still running");
    slow.call("bg_bash", json!({"command": "echo up; sleep 600", "notify_on": "^up", "wait": 60}));
    let ready = model.next();
    assert_has(&ready.news(), "printed a matching line");
    ready.say("all started");
    pi.settles();
    let heard = pi.is_quiet(&sandbox, &model);
    assert_count(&heard, "RESULT-quick", 1);
    assert_count(&heard, "printed a matching line", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn bg_wait_shows_progress_and_cancelling_it_leaves_the_job_alone() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let command = format!("{}; echo halfway; {}", sandbox.gate("half"), sandbox.gate("build"));
    model.next().call("bg_bash", json!({"name": "build", "command": command}));
    model.next().call("bg_wait", json!({"name": "build"}));
    pi.event("tool_execution_update");
    sandbox.open("half");
    pi.event_where(|event| event["partialResult"].to_string().contains("halfway"));

    pi.send(json!({"type": "abort"}));
    assert_has(&pi.event("tool_execution_end")["result"].to_string(), "goes on in the background");
    pi.settles();
    assert_eq!(sandbox.record("build")["status"], "running");
    sandbox.open("build");
    assert_has(&model.next().news(), "is done");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn bg_wait_returns_early_when_another_job_ends() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    start_job(&pi, &sandbox, &model, "slow");
    // The wait and the watcher race for the news, which must come even if the watcher loses.
    pi.signal_watcher(Signal::STOP);
    for (name, before_the_wait) in [("early", true), ("late", false)] {
        start_job(&pi, &sandbox, &model, name);
        pi.prompt("wait");
        let thinking = model.next();
        if before_the_wait {
            finish(&sandbox, name);
        }
        thinking.call("bg_wait", json!({"name": "slow"}));
        if !before_the_wait {
            pi.event("tool_execution_update");
            sandbox.open(name);
        }
        assert_eq!(pi.event("tool_execution_end")["result"]["details"]["result"], "interrupted");
        let told = model.next();
        assert_count(&told.news(), &format!("RESULT-{name}"), 1);
        told.say("noted");
        pi.settles();
    }
    pi.signal_watcher(Signal::CONT);
    assert_count(&pi.is_quiet(&sandbox, &model), "RESULT-", 2);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_model_answers_a_prompt_and_lists_only_its_own_jobs() {
    let (sandbox, model) = set_up();
    sandbox.launch(&["--name", "foreign", "sleep 600"]);
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let command = r#"read -p "Name? " name; echo "hello $name""#;
    model.next().call("bg_bash", json!({"name": "ask", "command": command, "interactive": true}));
    model.next().call("bg_wait", json!({"name": "ask", "pattern": r"Name\?"}));
    model.next().call("bg_list", json!({"only_running": true}));
    let list = model.next();
    assert_count(&list.news(), "  running  ", 1);
    let wait = json!({"name": "ask", "pattern": "Name", "until_exit": true});
    list.call_all(vec![("bg_steer", json!({"name": "ask", "message": "Ada"})), ("bg_wait", wait)]);
    let answered = model.next();
    assert_has(&answered.news(), "hello Ada");
    assert_has(&answered.news(), "is done");

    answered.call("bg_wait", json!({"name": "ask", "pattern": "never"}));
    assert_eq!(pi.event_where(|event| event["isError"] == true)["toolName"], "bg_wait");
    model.next().call("bg_wait", json!({"name": "ask", "pattern": "never", "must_match": false}));
    model.next().call("bg_status", json!({"name": "aks"}));
    assert_eq!(pi.event_where(|event| event["isError"] == true)["toolName"], "bg_status");
    assert_has(&model.next().news(), "hint: did you mean \"ask\"?");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_projects_settings_apply_only_when_pi_trusts_it() {
    let (sandbox, model) = set_up();
    sandbox.write(".pi/bg.json", r#"{"tmux_socket": "project"}"#);
    for (flag, server) in [("--no-approve", "/pi-bg"), ("--approve", "/project")] {
        let pi = Pi::start(sandbox.command("pi").arg(flag));
        pi.prompt("go");
        let in_shell = json!({"command": "bg_bash 'sleep 600'"});
        model.next().call_all(vec![("bg_bash", gated(&sandbox, "job")), ("bash", in_shell)]);
        model.next().say("started");
        for record in &sandbox.records()[..2] {
            assert!(record["socket"].as_str().unwrap().ends_with(server), "{record}");
        }
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_call_can_name_the_job_of_an_earlier_call_in_its_message() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let web = json!({"name": "web", "command": "echo up; sleep 600", "after": ["build", ""], "notify_on": "^up"});
    model.next().call_all(vec![
        ("bg_bash", json!({"name": "build", "command": "sleep 600"})),
        ("bg_bash", web),
        ("bg_kill", json!({"name": "build"})),
        ("bg_wait", json!({"name": "web"})),
    ]);
    assert_has(&model.next_hearing("was skipped").heard(), "was killed");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn bg_wait_returns_at_the_line_that_the_job_was_to_report() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let command = format!("{}; echo up; sleep 600", sandbox.gate("up"));
    let web = json!({"name": "web", "command": command, "notify_on": "^up"});
    model.next().call_all(vec![("bg_bash", web), ("bg_wait", json!({"name": "web"}))]);
    pi.event("tool_execution_update");
    sandbox.open("up");
    model.next().say("it is up");
    pi.settles();
    assert_count(&pi.is_quiet(&sandbox, &model), "printed a matching line", 1);
}
