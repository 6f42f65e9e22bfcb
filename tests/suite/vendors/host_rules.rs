//! The person's rules for a host's shell hold for what that host gives to pi-bg.

use serde_json::{Value, json};

use super::Vendor;
use crate::support::model::Model;
use crate::support::*;

fn host(name: &'static str) -> (Sandbox, Vendor) {
    let sandbox = Sandbox::new();
    sandbox
        .repo(&[("check.json", r#"{"task": "t", "checks": [{"name": "c", "cmd": "touch x"}]}"#)]);
    let vendor = Vendor::set_up(&sandbox, name);
    (sandbox, vendor)
}

/// Adds top-level keys to one of the host's JSON files.
fn configure(sandbox: &Sandbox, file: &str, more: Value) {
    let mut settings: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    sandbox.write(file, settings.to_string());
}

fn start(sandbox: &Sandbox, vendor: &Vendor, arguments: &str) -> Running {
    sandbox.run(&["install", "--for", vendor.name]).ok();
    let line = format!("exec {} {arguments} </dev/null", vendor.name);
    sandbox.command("sh").args(["-c", &line]).start()
}

/// `prefix` is what the host puts before a tool's name. Returns with the model's request unanswered.
fn only_touch_is_denied(sandbox: &Sandbox, vendor: &Vendor, prefix: &str) -> super::Request {
    let denied = [
        ("bg_bash", json!({"command": "echo a && touch x", "wait": 30})),
        ("bg_bash", json!({"command": "$1 x", "options": {"each": ["echo", "touch"]}})),
        ("bg_loop", json!({"options": {"manifest": "check.json"}})),
    ];
    let mut request = vendor.model.next();
    for (count, (tool, args)) in (1..).zip(denied) {
        request.call(&format!("{prefix}{tool}"), args);
        request = vendor.model.next();
        assert_count(&request.heard(), "denies this command", count);
    }
    request.call(&format!("{prefix}bg_bash"), json!({"command": "echo RA'N'", "wait": 30}));
    let request = vendor.model.next();
    assert_has(&request.heard(), "RAN");
    assert_eq!((sandbox.records().len(), sandbox.work.join("x").exists()), (1, false));
    request
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn claudes_rules_and_hooks_hold_for_jobs_and_for_its_pi_workers() {
    let (sandbox, claude) = host("claude");
    let model = Model::start(&sandbox);
    let hook =
        json!({"type": "command", "command": "! grep -q mkfifo || { echo NO FIFOS >&2; exit 2; }"});
    let settings = json!({
        "permissions": {"allow": ["mcp__pi-bg"], "deny": ["Bash(touch:*)"]},
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]},
    });
    configure(&sandbox, "../.claude/settings.json", settings);
    let _host = start(&sandbox, &claude, "-p go --disallowedTools 'Bash(mkdir *)'");
    let mut request = only_touch_is_denied(&sandbox, &claude, "mcp__pi-bg__");
    for (command, reason) in [("mkfifo x", "NO FIFOS"), ("mkdir x", "in the host's command line")] {
        request.call("mcp__pi-bg__bg_bash", json!({"command": command}));
        request = claude.model.next();
        assert_has(&request.heard(), reason);
    }

    request.call("mcp__pi-bg__bg_task", json!({"prompt": "WORK"}));
    model.worker("WORK").bash("touch x");
    let request = model.worker("WORK");
    assert_has(&request.news(), "denies this command");
    request.bash("echo fine");
    assert_eq!(model.worker("WORK").news().trim(), "fine");
    assert!(!sandbox.work.join("x").exists());
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn what_claudes_rule_wants_asked_is_asked_of_the_person() {
    let (sandbox, claude) = host("claude");
    let permissions =
        json!({"defaultMode": "default", "allow": ["mcp__pi-bg"], "ask": ["Bash(touch *)"]});
    configure(&sandbox, "../.claude/settings.json", json!({"permissions": permissions}));
    sandbox.run(&["install", "--for", "claude"]).ok();
    let screen = Screen::open(&sandbox, "claude go");
    let mut request = claude.model.next();
    for (file, choice, outcome) in
        [("no", "❯ Decline", "has not allowed"), ("yes", "❯ Accept", "exit code 0")]
    {
        request
            .call("mcp__pi-bg__bg_bash", json!({"command": format!("touch {file}"), "wait": 30}));
        screen.shows(&format!("touch {file}"));
        assert_has(&screen.shows("❯ Decline"), "Run this in the background?");
        if file == "yes" {
            screen.press("Up");
        }
        screen.shows(choice);
        request = eventually("the question is answered", || {
            screen.press("Enter");
            claude.model.within(std::time::Duration::from_secs(5))
        });
        assert_has(&request.heard(), outcome);
    }
    assert_eq!(sandbox.sh("git status --short"), "?? yes");
}

const OPENCODE: &str = "../.config/opencode/opencode.json";

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn the_rules_of_opencodes_present_agent_hold() {
    let (sandbox, opencode) = host("opencode");
    let bash = json!({"*": "deny", "echo *": "allow"});
    configure(&sandbox, OPENCODE, json!({"agent": {"own": {"permission": {"bash": bash}}}}));
    let _host = start(&sandbox, &opencode, "run --agent own go");
    let request = only_touch_is_denied(&sandbox, &opencode, "pi-bg_");
    request.call("pi-bg_bg_task", json!({"prompt": "p"}));
    assert_has(&opencode.model.next().heard(), "would have a shell of its own");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn opencode_asks_about_a_job_if_it_asks_about_commands() {
    let (sandbox, opencode) = host("opencode");
    configure(&sandbox, OPENCODE, json!({"permission": {"bash": "ask"}}));
    sandbox.run(&["install", "--for", "opencode"]).ok();
    let screen = Screen::open(&sandbox, "opencode --prompt go");
    opencode.model.next().call("pi-bg_bg_bash", json!({"command": "touch x", "wait": 30}));
    screen.shows("Permission required");
    assert!(sandbox.records().is_empty());
    screen.press("Enter");
    assert_has(&opencode.model.next().heard(), "exit code 0");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn codexs_rules_hold() {
    let (sandbox, codex) = host("codex");
    sandbox.write(
        "../.codex/rules/own.rules",
        r#"prefix_rule(pattern=["touch"], decision="forbidden")"#,
    );
    let approve = r#"-c 'mcp_servers.pi-bg.default_tools_approval_mode="approve"'"#;
    let _host = start(&sandbox, &codex, &format!("exec {approve} go"));
    only_touch_is_denied(&sandbox, &codex, "mcp__pi_bg.");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn a_job_does_not_leave_codexs_sandbox_unasked() {
    let (sandbox, codex) = host("codex");
    let _host = start(&sandbox, &codex, "exec --sandbox read-only go");
    codex.model.next().call("mcp__pi_bg.bg_bash", json!({"command": "touch x", "wait": 30}));
    assert_has(&codex.model.next().heard(), "approval is unavailable");
    assert!(sandbox.records().is_empty());
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn geminis_policies_hold() {
    let (sandbox, gemini) = host("gemini");
    sandbox.write(
        "../.gemini/policies/own.toml",
        "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch'\ndecision = 'deny'\npriority = 500\n",
    );
    let _host = start(&sandbox, &gemini, "--yolo -p go");
    only_touch_is_denied(&sandbox, &gemini, "mcp_pi-bg_");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn copilots_denials_hold() {
    let (sandbox, copilot) = host("copilot");
    let _host = start(&sandbox, &copilot, "--allow-all-tools --deny-tool 'shell(touch)' -p go");
    only_touch_is_denied(&sandbox, &copilot, "pi-bg-");
}
