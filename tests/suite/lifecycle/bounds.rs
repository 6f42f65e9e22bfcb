//! A limit holds wherever it is given, and over all that it is meant for.

use serde_json::{Value, json};

use crate::support::pi::{Pi, set_up, with_model};
use crate::support::*;

#[test]
fn a_wait_for_a_member_keeps_its_bound_while_the_graph_is_being_set_up() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.configure(json!({"worktree_setup": "sleep 600"}));
    sandbox.write("../graph.json", json!({"nodes": [{"name": "a", "cmd": "true"}]}).to_string());
    sandbox.run(&["loop", "--graph", "../graph.json", "--name", "g"]).ok();
    let reply = sandbox.run(&["wait", "g-a", "--timeout", "0.1", "--json"]).exits(124).json();
    assert_eq!(reply["result"], "timeout");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn pi_in_print_mode_does_not_wait_for_ever_for_an_agent_that_is_queued_after_a_server() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"print_wait": 0.1}));
    let mut pi = sandbox.command("pi").args(["-p", "go"]).start();
    pi.child.stdin.take();
    model.parent().call("bg_bash", json!({"name": "server", "command": "sleep 600"}));
    model.parent().call("bg_task", json!({"name": "late", "prompt": "look", "after": ["server"]}));
    model.parent().say("started");
    assert_eq!(pi.exit_code(), Some(0));
    assert_eq!(sandbox.record("late")["status"], "queued");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_option_means_the_same_as_a_flag_a_tool_argument_a_batch_field_and_an_agent_files_key() {
    let (sandbox, model) = set_up();
    let options = json!({"grace_turns": 7, "max_turns": 9, "max_cost": 2.5, "max_resumes": 1, "minimal": true,
                         "thinking": "low", "tools": ["read"], "timeout": "10h"});
    let with = |more: Value| -> Value {
        options
            .as_object()
            .unwrap()
            .iter()
            .chain(more.as_object().unwrap())
            .map(|(key, value)| (key, value.clone()))
            .collect()
    };
    let flags = "--grace-turns 7 --max-turns 9 --max-cost 2.5 --max-resumes 1 --minimal --thinking low --tools read";
    sandbox.sh(&format!("bg_task --name flag {flags} --run-timeout 10h go"));
    sandbox.write(".pi/agents/a.md", format!("---\n{options}\n---"));
    sandbox.task(&["--name", "file", "--agent", "a", "go"]);
    sandbox.write("batch.json", json!([with(json!({"prompt": "go"}))]).to_string());
    sandbox.task(&["--name", "field", "--batch", "batch.json"]);
    let each = flags.replace("--max-cost", "--max-cost-each");
    sandbox.write("plain.json", json!([{"prompt": "go"}]).to_string());
    sandbox.sh(&format!("bg_task --name whole {each} --timeout 10h --batch plain.json"));
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model
        .parent()
        .call("bg_task", with(json!({"name": "tool", "prompt": "go", "timeout": 36_000})));
    let started = model.parent();
    assert_has(&started.news(), "pi-bg-tool-");

    for job in ["flag", "file", "field-1", "whole-1", "tool"] {
        let record = sandbox.record(job);
        let limit = [&record["timeout_ms"], &record["task"]["run_timeout_ms"]]
            .into_iter()
            .filter_map(Value::as_u64)
            .min();
        assert_eq!(limit, Some(36_000_000), "{job}");
        let task = json!({"grace_turns": 7, "max_turns": 9, "max_cost": 2.5, "max_resumes": 1, "thinking": "low", "tools": ["read"]});
        assert_fields(&record, json!({"minimal": true, "task": task}));
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn what_a_workers_own_workers_spend_counts_towards_its_cost() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"max_depth": 2}));
    let job = sandbox.task(&["--max-cost", "0.9", "OUTER"]);
    model.worker("OUTER").call("task", json!({"prompt": "INNER"}));
    for _ in 0..3 {
        model.worker("INNER").bash("true");
    }
    // By itself it has spent only $0.25, and its worker has been stopped at the limit.
    let request = model.worker("OUTER");
    assert_has(&request.heard(), "limit of $0.90");
    request.say("wrapped up");
    assert_eq!(sandbox.ended(&job)["status"], "partial");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_worker_that_is_stopped_at_its_limit_takes_its_own_workers_along() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"max_depth": 2}));
    let job = sandbox.task(&["--max-turns", "2", "--grace-turns", "0", "OUTER"]);
    model.worker("OUTER").call("bg_task", json!({"prompt": "INNER", "name": "child"}));
    let _unanswered = model.worker("INNER");
    model.worker("OUTER").bash("true");
    assert_fields(&sandbox.ended(&job), json!({"status": "partial", "outliving": null}));
    let why = format!("{job}, which started it, reached its limit of 2 turns");
    assert_fields(&sandbox.record("child"), json!({"status": "killed", "error": why}));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_file_with_endless_includes_is_refused_and_spoils_no_other() {
    let (sandbox, _model) = with_model();
    sandbox.write(".pi/agents/part.txt", "x".repeat(60_000));
    sandbox.write(".pi/agents/greedy.md", "@include part.txt\n".repeat(50_000));
    sandbox.run(&["task", "--agent", "greedy", "go"]).is(expect![[r#"
        exit 2
        err| error: ~/work/.pi/agents/greedy.md: line 65: it includes more than 64 files
        err| hint: join some of them, or tell the agent to read them
    "#]]);
    sandbox.run(&["task", "--agent", "explore", "--dry-run", "go"]).ok();
}
