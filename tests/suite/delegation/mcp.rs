//! `pi-bg mcp`, with the real pi as its client.

use std::io::Write;

use serde_json::json;

use crate::support::model::Model;
use crate::support::pi::{Pi, with_model};
use crate::support::{Run, Sandbox, assert_count, assert_has};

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

#[test]
fn a_null_is_no_argument_and_the_instructions_explain_the_options() {
    let sandbox = Sandbox::new();
    let server = sandbox.bg(&["mcp"]).start();
    let send = |message: serde_json::Value| {
        writeln!(server.child.stdin.as_ref().unwrap(), "{message}").unwrap()
    };
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    send(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}));
    assert_has(server.json()["result"]["instructions"].as_str().unwrap(), "`after` (array)");
    send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    let call = json!({"name": "bg_bash", "arguments": {"command": "true", "after": null, "interactive": null}});
    send(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}));
    assert_has(
        server.json()["result"]["content"][0]["text"].as_str().unwrap(),
        "Started pi-bg-true-",
    );
}
