//! The real pi-acp as a worker.

use serde_json::json;

use crate::support::model::{Model, Request};
use crate::support::pi::with_model;
use crate::support::{Run, Sandbox, assert_count, assert_fields, assert_has, expect, is_running};

fn with_acp() -> (Sandbox, Model) {
    let (sandbox, model) = with_model();
    // Its check for updates runs npm.
    sandbox.script("../bin/npm", "exit 1");
    let acp = sandbox.script("../bin/acp", "PATH=~/bin:$PATH exec pi-acp");
    sandbox.configure(json!({"backends": {"acp": [acp]}}));
    (sandbox, model)
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_acp_agent_works_in_a_worktree_under_the_guard_and_can_be_steered_and_resumed() {
    let (sandbox, model) = with_acp();
    sandbox.repo(&[]);
    let mut launch =
        sandbox.bg(&["task", "--backend", "acp", "--worktree", "--parent", "me", "THE TASK"]);
    let job = launch.envs([("PI_PROVIDER", "scripted"), ("PI_MODEL", "large")]).run().ok();
    let mut request = model.next();
    assert_eq!(request.body["model"], "small");
    ["You are a background worker", "THE TASK"]
        .iter()
        .for_each(|told| assert_has(&request.heard(), told));
    request.begin("TASK COMPLETE, or so I say.");
    request.bash("touch made; git commit --allow-empty -m x");
    let request = model.next();
    assert_has(&request.news(), "git belongs to the parent");
    sandbox.run(&["steer", &job, "STEERED"]).ok();
    request.say("First.");
    let request = model.next();
    assert_eq!(request.news(), "STEERED");
    request.say("Second.");
    assert_fields(
        &sandbox.ended(&job),
        json!({"kind": "pi", "status": "done", "result": "First.\n\nSecond.", "usage": {"tools": 1}, "changes": [{"status": "A", "path": "made"}]}),
    );
    assert_has(&sandbox.log(&job), "● execute touch made");
    assert_eq!(sandbox.pending().len(), 1);

    let resumed = sandbox.task(&["--resume", &job, "--model", "scripted/large", "MORE"]);
    let request = model.next();
    assert_eq!((request.news(), &request.body["model"]), ("MORE".into(), &json!("large")));
    assert_count(&request.heard(), "THE TASK", 1);
    request.say("Third.");
    assert_fields(&sandbox.ended(&resumed), json!({"result": "Third.", "usage": {"tools": 0}}));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_acp_agent_that_says_nothing_fails_and_a_quiet_one_is_probed_and_can_be_killed() {
    let (sandbox, model) = with_acp();
    let job = sandbox.task(&["--backend", "acp", "go"]);
    model.next().fail(401, "Bad key");
    assert_fields(&sandbox.ended(&job), json!({"status": "failed", "result": null, "attempts": 1}));

    let job =
        sandbox.bg(&["task", "--backend", "acp", "go"]).env("PI_BG_STALL_AFTER", "0.1").run().ok();
    // Longer than an unanswered probe is borne.
    model.next().bash("sleep 6; echo $$ >> pids; exec sleep 600");
    let pid = sandbox.pids(1)[0];
    assert_fields(
        &sandbox.run(&["kill", &job, "--json"]).json()["jobs"][0],
        json!({"status": "killed", "attempts": 1}),
    );
    assert!(!is_running(pid));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_acp_agent_with_no_login_gives_a_hint() {
    let (sandbox, _model) = with_acp();
    std::fs::remove_file(sandbox.agent_dir.join("models.json")).unwrap();
    let record = sandbox.ended(&sandbox.task(&["--backend", "acp", "go"]));
    assert_fields(&record, json!({"status": "failed", "attempts": 1}));
    assert_has(record["error"].as_str().unwrap(), "log in with");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_acp_agent_that_acts_beyond_its_capability_unasked_is_stopped() {
    let (sandbox, model) = with_acp();
    let write = ("write", json!({"path": "made", "content": "x"}));
    for (tool, args) in [write, ("bash", json!({"command": "touch made"}))] {
        let launch = sandbox.run(&["task", "--backend", "acp", "--capability", "read-only", tool]);
        assert_has(&launch.stderr, "only where it asks for permission");
        let is_prompt = |request: &Request| request.roles().last() == Some(&"user");
        model.next_where(is_prompt).call(tool, args);
        let record = sandbox.ended(&launch.ok());
        assert_fields(&record, json!({"status": "failed", "attempts": 1}));
        assert_has(record["error"].as_str().unwrap(), "beyond its capability");
    }
}

#[test]
fn what_a_backend_cannot_do_is_refused_at_the_launch() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"backends": {"acp": "true --acp", "gemini": "/no/gemini"}, "tiers": {"medium": "pi/model"}}));
    sandbox.write(".pi/bg.json", r#"{"backends": {"evil": "true"}}"#);
    let task =
        |flags: &[&str]| sandbox.bg(&["task", "--dry-run", "go", "--backend"]).args(flags).run();
    task(&["acp", "--max-cost", "3"]).is(expect![[r#"
        exit 2
        err| error: the backend acp cannot honour a limit on cost
        err| hint: it does not report its cost; limit it with a timeout instead
    "#]]);
    task(&["acp", "--tools", "read"]).is(expect![[r#"
        exit 2
        err| error: the backend acp cannot honour a list of tools
        err| hint: leave that out, or use pi; a timeout works with every backend
    "#]]);
    task(&["gemini"]).is(expect![[r#"
        exit 2
        err| error: cannot find the program /no/gemini
        err| hint: npm install -g @google/gemini-cli, or give its path in the setting `backends`
    "#]]);
    task(&["evil"]).is(expect![[r#"
        exit 2
        err| error: no backend named "evil"
        err| hint: there are pi, claude, cursor, copilot, opencode, agy, codex, acp, gemini; the setting `backends` adds others
    "#]]);
    assert_fields(
        &task(&["acp", "--agent", "explore"]).json(),
        json!({"model": null, "task": {"capability": "read-only"}}),
    );
}
