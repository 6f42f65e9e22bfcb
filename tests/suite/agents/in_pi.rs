//! The real pi as the parent of real workers.

use serde_json::{Value, json};

use crate::support::pi::{Pi, set_up};
use crate::support::{assert_count, assert_fields, assert_has, until};

fn total_cost(pi: &Pi) -> Value {
    pi.ask(json!({"type": "get_session_stats"}))["cost"].clone()
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn six_workers_share_four_slots_survive_a_fault_and_a_steer_and_each_answers_once() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("fan out");
    let launch = |n| ("bg_task", json!({"name": format!("w{n}"), "prompt": format!("PART-{n}")}));
    model.parent().call_all((1..=6).map(launch).collect());
    let request = model.parent();
    assert_count(&request.news(), "Started", 4);
    assert_count(&request.news(), "Queued", 2);
    let [first, second, third, fourth] = [1, 2, 3, 4].map(|n| model.worker(&format!("PART-{n}")));
    request.call("bg_steer", json!({"name": "w2", "message": "IN FRENCH"}));
    let request = model.parent();
    assert_has(&request.news(), "Delivered");
    request.say("they are at work");
    pi.settles();

    first.fail(402, "in_flight_budget_exhausted");
    let resumed = model.worker("PART-1");
    assert_eq!(sandbox.records().iter().filter(|job| job["status"] == "queued").count(), 2);
    resumed.say("ANSWER-1");
    second.bash("true");
    model.worker("IN FRENCH").say("ANSWER-2");
    third.say("ANSWER-3");
    fourth.say("ANSWER-4");
    [5, 6].into_iter().for_each(|n| model.worker(&format!("PART-{n}")).say(&format!("ANSWER-{n}")));

    let mut turns = 3;
    loop {
        let request = model.parent();
        let answers = request.heard().matches("ANSWER-").count();
        request.say("ok");
        turns += 1;
        if answers >= 6 {
            break;
        }
    }
    until("pi is idle", || pi.ask(json!({"type": "get_state"}))["isStreaming"] == false);
    let heard = pi.is_quiet(&sandbox, &model);
    (1..=6).for_each(|n| assert_count(&heard, &format!("ANSWER-{n}"), 1));
    let records = sandbox.records();
    let span =
        |job: &Value| job["running_at"].as_i64().unwrap()..job["completed_at"].as_i64().unwrap();
    let running_at = |time| records.iter().filter(|job| span(job).contains(&time)).count();
    assert_eq!(records.iter().map(|job| running_at(span(job).start)).max(), Some(4));
    assert_eq!(total_cost(&pi), f64::from(turns + 1 + 7) * 0.25);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn blocking_tasks_run_in_parallel_and_their_cost_is_entered_once() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("ask two");
    let ask = |name: &str| ("task", json!({"name": name, "prompt": name.to_uppercase()}));
    model.parent().call_all(vec![ask("left"), ask("right")]);
    let (mut left, right) = (model.worker("LEFT"), model.worker("RIGHT"));
    assert_eq!(sandbox.record("left")["task"]["run_timeout_ms"], 30 * 60 * 1000);
    left.begin("Thinking aloud");
    pi.event_where(|event| event["partialResult"].to_string().contains("Thinking aloud"));
    left.say(": ANSWER-L");
    right.fail(401, "Bad key");
    let request = model.parent();
    assert_count(&request.news(), "ANSWER-L", 1);
    assert_has(&request.news(), "Bad key");
    request.call("bg_status", json!({"name": "left"}));
    model.parent().say("ok");
    pi.settles();
    pi.is_quiet(&sandbox, &model);
    pi.quit();

    let pi = Pi::open(&sandbox, "s");
    assert_eq!(total_cost(&pi), 1.25);
    pi.prompt("/bg-cost");
    let shown = pi.event("extension_ui_request")["message"].as_str().unwrap().to_owned();
    let words: Vec<_> = shown.split_whitespace().collect();
    assert_eq!(
        words.join(" "),
        "Parent $1.00 440 tokens Workers $0.25 110 tokens in 2 jobs Total $1.25 550 tokens"
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_blocking_task_dies_with_its_call_and_causes_no_turn() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.parent().call("task", json!({"name": "w", "prompt": "WORK"}));
    model.worker("WORK").bash("echo $$ >> pids; exec sleep 600");
    let pid = sandbox.pids(1)[0];
    sandbox.shows("w", "/usage/turns", 1);
    pi.send(json!({"type": "abort"}));
    pi.settles();
    assert_eq!(sandbox.ended("w")["status"], "killed");
    assert!(!crate::support::is_running(pid));
    until("the worker's cost is entered", || total_cost(&pi) == 0.5);

    pi.prompt("NEXT");
    let request = model.parent();
    assert_has(&request.news(), "NEXT");
    assert_count(&request.heard(), "the call that started it was cancelled", 1);
    request.call("task", json!({"name": "orphan", "prompt": "MORE"}));
    let _thinking = model.worker("MORE");
    drop(pi);
    assert_eq!(sandbox.ended("orphan")["status"], "killed");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_worker_takes_after_its_parent_unless_it_is_minimal() {
    let (sandbox, model) = set_up();
    let tool = |name: &str| {
        format!(
            "export default (pi) => pi.registerTool({{ name: '{name}', label: 'x', description: 'x', \
             parameters: {{ type: 'object', properties: {{}} }}, execute: async () => ({{ content: [] }}) }})"
        )
    };
    sandbox.write("given.js", tool("given_tool"));
    sandbox.write(".pi/extensions/project.js", tool("project_tool"));
    sandbox.write("skills/s/SKILL.md", "---\nname: s\ndescription: GIVEN SKILL\n---\nbody");
    let mut command = sandbox.command("pi");
    let pi = Pi::start(command.args(["-e", "./given.js", "--skill", "skills/s", "--approve"]));
    pi.ask(json!({"type": "set_model", "provider": "scripted", "modelId": "large"}));
    pi.ask(json!({"type": "set_thinking_level", "level": "high"}));
    pi.prompt("SECRET PLAN");
    model.parent().call_all(vec![
        ("bg_task", json!({"prompt": "BY TOOL"})),
        ("bash", json!({"command": "bg_task --name shell 'BY SHELL'"})),
        ("bg_task", json!({"prompt": "MINIMAL", "minimal": true, "tools": "read,given_tool"})),
        ("bg_task", json!({"prompt": "FORKED", "context": "fork"})),
    ]);
    for request in ["BY TOOL", "BY SHELL"].map(|prompt| model.worker(prompt)) {
        assert_fields(&request.body, json!({"model": "large", "reasoning_effort": "high"}));
        assert!(
            ["given_tool", "project_tool", "bg_bash"]
                .iter()
                .all(|tool| request.tools().contains(tool))
        );
        assert_has(&request.system(), "GIVEN SKILL");
        assert!(!request.heard().contains("SECRET"));
    }
    let minimal = model.worker("MINIMAL");
    assert_eq!(
        minimal.tools(),
        ["read", "message_parent", "ask_parent", "list_peers", "message_peer"]
    );
    assert!(!minimal.system().contains("GIVEN SKILL"));
    assert!(model.worker("FORKED").heard().starts_with("SECRET PLAN"));
    assert_has(sandbox.record("shell")["task"]["program"][0].as_str().unwrap(), "/node");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_project_that_the_parent_distrusts_is_closed_to_its_workers() {
    let (sandbox, model) = set_up();
    sandbox.write(".pi/APPEND_SYSTEM.md", "PROJECT TEXT");
    sandbox.write(
        "../.pi/agent/trust.json",
        json!({sandbox.work.to_str().unwrap(): true}).to_string(),
    );
    sandbox.task(&["AT A SHELL"]);
    assert_has(&model.worker("AT A SHELL").system(), "PROJECT TEXT");
    let pi = Pi::start(sandbox.command("pi").arg("--no-approve"));
    pi.prompt("go");
    model.parent().call("bg_task", json!({"prompt": "UNDER PI"}));
    assert!(!model.worker("UNDER PI").system().contains("PROJECT TEXT"));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_model_interrupts_a_worker_and_continues_it_after_its_end() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("delegate");
    model.parent().call("bg_task", json!({"name": "w", "prompt": "THE TASK"}));
    model.worker("THE TASK").bash("echo waiting for lock; sleep 600");
    sandbox.shows("w", "/tool_call/last_line", "waiting for lock");
    model.parent().call("bg_steer", json!({"name": "w", "message": "PATIENT"}));
    let request = model.parent();
    assert_has(&request.news(), "last line: waiting for lock)\n`now: true` interrupts the call.");
    request.call("bg_steer", json!({"name": "w", "message": "URGENT", "now": true}));
    model.worker("URGENT").say("FIRST ANSWER");

    let comment = json!({"name": "w", "message": "Update the docs too."});
    model.next_hearing("FIRST ANSWER").call("bg_steer", comment);
    let request = model.parent();
    assert_has(&request.news(), "goes on where it had ended");
    request.say("ok");
    model.worker("Update the docs too.").say("SECOND ANSWER");
    assert_count(&model.next_hearing("SECOND ANSWER").heard(), "SECOND ANSWER", 1);
}
