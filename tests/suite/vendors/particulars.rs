//! What only one vendor's agent does, and several of them together.

use serde_json::json;

use super::Vendor;
use crate::support::*;

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn claude_answers_after_a_command_that_it_would_have_put_in_the_background() {
    let sandbox = Sandbox::new();
    let claude = Vendor::set_up(&sandbox, "claude");
    let job = claude.task(&sandbox, &["go"]);
    let request = claude.model.next();
    let bash = request.body["tools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|tool| tool["name"] == "Bash")
        .unwrap();
    assert_eq!(bash["input_schema"]["properties"]["run_in_background"], json!(null));
    request.call("Bash", json!({"command": "sleep 1; touch finished", "run_in_background": true}));
    let request = claude.model.next();
    assert!(
        sandbox.work.join("finished").exists() || request.heard().contains("InputValidationError")
    );
    request.say("ok");
    assert_eq!(sandbox.ended(&job)["status"], "done");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn claude_stops_at_a_limit_on_cost() {
    let sandbox = Sandbox::new();
    let (claude, mut turns) = (Vendor::set_up(&sandbox, "claude"), 0..);
    let job = claude.task(&sandbox, &["--max-cost", "0.01", "go"]);
    let record = claude.until_end(&sandbox, &job, |request| {
        claude.shell(request, &format!("echo {}", turns.next().unwrap()))
    });
    assert_has(&record["error"].to_string(), "cost");
    assert!(record["usage"]["cost"].as_f64().unwrap() < 0.02, "{record:#}");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn codex_can_use_the_persons_mcp_servers_only_with_the_capability_all() {
    let sandbox = Sandbox::new();
    let codex = Vendor::set_up(&sandbox, "codex");
    sandbox.run(&["install", "--for", "codex"]).ok();
    let job = codex.task(&sandbox, &["--capability", "read-only", "go"]);
    let request = codex.model.next();
    assert!(!request.body["tools"].to_string().contains("bg_bash"));
    request.say("ok");
    sandbox.ended(&job);

    let job = codex.task(&sandbox, &["go"]);
    codex
        .model
        .next()
        .call("mcp__pi_bg.bg_bash", json!({"command": "touch made", "name": "inner"}));
    let request = codex.model.next();
    sandbox.ended("inner");
    request.say("ok");
    codex.until_end(&sandbox, &job, |request| request.say("ok"));
    assert_eq!(sandbox.sh("ls"), "made");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn the_tools_that_the_person_has_added_and_approved_do_not_widen_a_capability() {
    for (name, tool) in [
        ("claude", "mcp__pi-bg__bg_bash"),
        ("gemini", "mcp_pi-bg_bg_bash"),
        ("copilot", "pi-bg-bg_bash"),
        ("opencode", "pi-bg_bg_bash"),
    ] {
        let sandbox = Sandbox::new();
        let vendor = Vendor::set_up(&sandbox, name);
        sandbox.run(&["install", "--for", name]).ok();
        if name == "gemini" {
            let file = "../.gemini/settings.json";
            sandbox
                .write(file, sandbox.read(file).replace(r#""args""#, r#""trust": true, "args""#));
        }
        for (capability, jobs) in [("read-only", 1), ("all", 3)] {
            let job = vendor.task(&sandbox, &["--capability", capability, "go"]);
            vendor.model.next().call(tool, json!({"command": "true"}));
            vendor.until_end(&sandbox, &job, |request| request.say("ok"));
            assert_eq!(sandbox.records().len(), jobs, "{name}: {}", sandbox.log(&job));
        }
    }
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn copilot_is_resumed_once_its_own_retries_have_run_out() {
    let sandbox = Sandbox::new();
    let (copilot, mut tries) = (Vendor::set_up(&sandbox, "copilot"), 0..);
    let record =
        copilot.until_end(&sandbox, &copilot.task(&sandbox, &["go"]), |request| {
            match tries.next() >= Some(6) {
                true => request.say("At last."),
                false => request.fail(500, "Busy"),
            }
        });
    assert_fields(&record, json!({"status": "done", "attempts": 2, "result": "At last."}));
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn a_race_between_pi_codex_and_claude_is_won_by_the_right_fix() {
    let sandbox = Sandbox::new();
    let [pi, codex, claude] = ["pi", "codex", "claude"].map(|name| Vendor::set_up(&sandbox, name));
    sandbox.repo(&[("answer", "none\n")]);
    let race = sandbox.sh("bg_loop --task 'Fix it' --check 'grep right answer' --attempts 3 --backend pi --backend codex --backend claude");
    for (vendor, fix) in [(&pi, "wrong"), (&claude, "worse"), (&codex, "right")] {
        vendor.shell(vendor.model.next(), &format!("echo {fix} > answer"));
        let request = vendor.model.next();
        assert!(sandbox.sh("cat .worktrees/*/answer").contains(fix), "{}", request.body);
        request.say("I have fixed it.");
    }
    let record = sandbox.ended(&race);
    assert_eq!(
        sandbox.record(record["winner"].as_str().unwrap())["loop"]["manifest"]["models"],
        json!(["codex"])
    );
    sandbox.run(&["worktree", "merge", &race]).ok();
    assert_eq!(sandbox.read("answer"), "right\n");
}
