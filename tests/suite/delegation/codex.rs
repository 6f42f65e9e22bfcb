//! The real codex as a worker. It is a large download, so `scripts/test-codex` runs these.

use serde_json::{Value, json};

use crate::support::model::{Model, Request};
use crate::support::{Sandbox, assert_fields, assert_has};

fn with_codex() -> (Sandbox, Model) {
    let sandbox = Sandbox::new();
    let model = Model::start(&sandbox);
    let config = format!(
        r#"model = "scripted"
        model_provider = "loopback"
        check_for_update_on_startup = false
        analytics.enabled = false
        features = {{ plugins = false, apps = false }}
        [model_providers.loopback]
        name = "loopback"
        base_url = "{}"
        wire_api = "responses"
        request_max_retries = 0
        stream_max_retries = 0"#,
        model.url()
    );
    sandbox.write("../.codex/config.toml", config);
    let codex = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/codex/node_modules/.bin/codex");
    sandbox.configure(json!({"backends": {"codex": [codex, "app-server"]}}));
    (sandbox, model)
}

fn respond(mut request: Request, item: Value) {
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "total_tokens": 110});
    request.event(json!({"type": "response.created", "response": {"id": "r"}}));
    request.event(json!({"type": "response.output_item.done", "item": item}));
    request.event(json!({"type": "response.completed", "response": {"id": "r", "usage": usage}}));
    request.close();
}

fn say(request: Request, text: &str) {
    respond(
        request,
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
    );
}

fn shell(request: Request, script: &str) {
    let arguments = json!({"cmd": script}).to_string();
    respond(
        request,
        json!({"type": "function_call", "call_id": "c", "name": "exec_command", "arguments": arguments}),
    );
}

#[test]
#[ignore = "needs the real codex: run scripts/test-codex"]
fn codex_works_in_a_worktree_under_the_guard_and_can_be_steered_and_resumed() {
    let (sandbox, model) = with_codex();
    sandbox.repo(&[]);
    let job = sandbox.task(&["--backend", "codex", "--worktree", "THE TASK"]);
    let mut request = model.next();
    ["You are a background worker", "THE TASK"]
        .iter()
        .for_each(|told| assert_has(&request.body.to_string(), told));
    request.event(json!({"type": "response.created", "response": {"id": "r"}}));
    sandbox.run(&["steer", &job, "STEERED"]).ok();
    // codex drops a response that has begun, and asks again.
    let request = model.next();
    assert_has(&request.body["input"].to_string(), "STEERED");
    shell(request, "touch made; git commit --allow-empty -m x");
    let request = model.next();
    assert_has(&request.body["input"].to_string(), "git belongs to the parent");
    say(request, "Made it.");
    assert_fields(
        &sandbox.ended(&job),
        json!({"status": "done", "result": "Made it.", "undelivered": null, "models_tried": ["loopback/scripted"],
               "usage": {"input": 200, "turns": 2, "tools": 1}, "changes": [{"status": "A", "path": "made"}]}),
    );
    assert_has(&sandbox.log(&job), "does not let a worker run `git commit`");

    let resumed = sandbox.task(&["--resume", &job, "MORE"]);
    let request = model.next();
    assert_has(&request.body.to_string(), "Made it.");
    say(request, "Again.");
    assert_fields(&sandbox.ended(&resumed), json!({"result": "Again.", "usage": {"input": 100}}));
}

#[test]
#[ignore = "needs the real codex: run scripts/test-codex"]
fn codex_keeps_to_its_capability_and_its_faults_are_told_apart() {
    let (sandbox, model) = with_codex();
    for (capability, may_run) in [("read-only", false), ("execute", true)] {
        let job = sandbox.task(&["--backend", "codex", "--capability", capability, "go"]);
        shell(model.next(), "touch made");
        say(model.next(), "ok");
        assert_eq!(sandbox.ended(&job)["status"], "done");
        assert_eq!(sandbox.work.join("made").exists(), may_run, "{}", sandbox.log(&job));
    }
    let job = sandbox.task(&["--backend", "codex", "go"]);
    model.next().fail(503, "Busy");
    model.next().fail(401, "Bad key");
    let record = sandbox.ended(&job);
    assert_fields(&record, json!({"status": "failed", "attempts": 2}));
    ["Bad key", "log in with"]
        .iter()
        .for_each(|told| assert_has(record["error"].as_str().unwrap(), told));
}
