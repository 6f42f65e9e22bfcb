//! `pi-bg mcp`, with the real pi as its client.

use serde_json::json;

use crate::support::model::Model;
use crate::support::pi::{Pi, with_model};
use crate::support::{Sandbox, assert_count, assert_has};

fn client() -> (Sandbox, Model) {
    let (sandbox, model) = with_model();
    let server = json!({"command": "pi-bg", "args": ["mcp"], "exposure": "direct"});
    sandbox.write("../.pi/agent/mcp.json", json!({"mcpServers": {"bg": server}}).to_string());
    (sandbox, model)
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_client_is_told_to_wait_and_gets_each_result_once_even_after_a_restart() {
    let (sandbox, model) = client();
    let gated = |name: &str| {
        (
            "mcp__bg__bg_bash",
            json!({"name": name, "command": format!("{}; echo RESULT'-'{name}", sandbox.gate(name))}),
        )
    };
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let request = model.next();
    assert_eq!(request.tools().iter().filter(|tool| tool.starts_with("mcp__bg__")).count(), 10);
    request.call_all(vec![gated("a"), gated("b")]);
    let request = model.next();
    assert_count(&request.news(), "call bg_wait", 2);
    request.call("mcp__bg__bg_wait", json!({"name": "a"}));
    sandbox.open("a");
    let request = model.next();
    assert_count(&request.news(), "RESULT-a", 1);
    request.say("bye");
    pi.settles();
    pi.quit();

    sandbox.open("b");
    sandbox.ended("b");
    let pi = Pi::open(&sandbox, "later");
    pi.prompt("go");
    model.next().call("mcp__bg__bg_kill", json!({"name": "nothing"}));
    model.next().call("mcp__bg__bg_kill", json!({"name": "nothing"}));
    let heard = model.next().heard();
    assert_has(&heard, "no job named");
    assert_count(&heard, "RESULT-b", 1);
    assert!(!heard.contains("RESULT-a") && sandbox.pending().is_empty());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_blocking_task_answers_a_client_and_dies_when_it_cancels() {
    let (sandbox, model) = client();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.parent().call("mcp__bg__task", json!({"prompt": "FIRST", "minimal": true}));
    model.worker("FIRST").say("THE ANSWER");
    let request = model.parent();
    assert_count(&request.news(), "THE ANSWER", 1);
    request.call("mcp__bg__task", json!({"name": "w", "prompt": "SECOND", "minimal": true}));
    let _thinking = model.worker("SECOND");
    pi.send(json!({"type": "abort"}));
    assert_eq!(sandbox.ended("w")["status"], "killed");
}
