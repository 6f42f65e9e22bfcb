//! Other agents as the parent, set up by `pi-bg install --for`.

use serde_json::{Value, json};

use super::Vendor;
use crate::support::*;

fn host(name: &'static str) -> (Sandbox, Vendor) {
    let sandbox = Sandbox::new();
    let vendor = Vendor::set_up(&sandbox, name);
    sandbox.run(&["install", "--for", name]).ok();
    (sandbox, vendor)
}

fn gated(sandbox: &Sandbox, name: &str) -> Value {
    json!({"name": name, "command": format!("{}; echo RESULT'-'{name}", sandbox.gate(name))})
}

/// Has the model start a job and end its turn.
fn start_job(sandbox: &Sandbox, vendor: &Vendor, tool: &str, name: &str) {
    vendor.model.next().call(tool, gated(sandbox, name));
    let request = vendor.model.next();
    assert_has(&request.heard(), "its result will be sent to you");
    request.say(&format!("Started {name}, waiting."));
}

fn is_woken_by(sandbox: &Sandbox, vendor: &Vendor, screen: &Screen, name: &str) -> String {
    sandbox.open(name);
    let request = vendor.model.next();
    let heard = request.heard();
    assert_count(&heard, &format!("RESULT-{name}"), 1);
    request.say(&format!("Seen {name}."));
    screen.shows(&format!("Seen {name}."));
    until("it is acknowledged", || sandbox.pending().iter().all(|id| !id.contains(name)));
    heard
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn an_idle_claude_is_woken_once_in_the_conversation_that_started_the_job() {
    let (sandbox, claude) = host("claude");
    let session = "11111111-1111-4111-8111-111111111111";
    let screen = Screen::open(
        &sandbox,
        &format!("claude --session-id {session}; echo gone; read; claude --resume {session}"),
    );
    screen.shows("❯");
    for name in ["first", "second", "third"] {
        screen.enter(&format!("start {name}"));
        start_job(&sandbox, &claude, "mcp__pi-bg__bg_bash", name);
        screen.shows(&format!("Started {name}, waiting."));
    }
    let hooks = || {
        sandbox.sh(&format!("for p in $(pgrep -f '^[^ ]*pi-bg __hook'); do grep -lz HOME={} /proc/$p/environ || true; done | wc -l", sandbox.home.display()))
    };
    until("one hook waits", || hooks() == "1");
    is_woken_by(&sandbox, &claude, &screen, "first");
    assert_count(&is_woken_by(&sandbox, &claude, &screen, "second"), "RESULT-first", 1);

    screen.enter("/clear");
    until("no hook waits", || hooks() == "0");
    sandbox.open("third");
    sandbox.ended("third");
    screen.enter("and now?");
    let request = claude.model.next();
    assert!(!request.heard().contains("RESULT-"));
    request.say("Nothing new.");
    screen.shows("Nothing new.");
    screen.enter("/exit");
    screen.shows("gone");
    screen.press("Enter");
    assert_count(&is_woken_by(&sandbox, &claude, &screen, "third"), "RESULT-second", 1);
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn an_idle_codex_is_woken() {
    let (sandbox, codex) = host("codex");
    let screen = Screen::open(
        &sandbox,
        r#"codex -c 'mcp_servers.pi-bg.default_tools_approval_mode="approve"' 'start it'"#,
    );
    start_job(&sandbox, &codex, "mcp__pi_bg.bg_bash", "build");
    screen.shows("Started build, waiting.");
    is_woken_by(&sandbox, &codex, &screen, "build");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn an_idle_opencode_is_woken() {
    let (sandbox, opencode) = host("opencode");
    let screen = Screen::open(&sandbox, "opencode --prompt 'start it'");
    start_job(&sandbox, &opencode, "pi-bg_bg_bash", "build");
    screen.shows("Started build, waiting.");
    is_woken_by(&sandbox, &opencode, &screen, "build");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn gemini_and_copilot_get_the_tools_and_the_variables_that_jobs_need() {
    for (name, flag, tool) in [
        ("gemini", "--yolo", "mcp_pi-bg_bg_bash"),
        ("copilot", "--allow-all-tools", "pi-bg-bg_bash"),
    ] {
        let sandbox = Sandbox::new();
        let (vendor, key) = (Vendor::set_up(&sandbox, name), ("SOME_API_KEY", "KEY-VALUE"));
        assert_has(&sandbox.bg(&["install", "--for", name]).envs([key]).run().ok(), key.0);
        assert_eq!(sandbox.sh("grep -rl KEY-VALUE ~ || true"), "");
        let _host = sandbox
            .command("sh")
            .args(["-c", &format!("exec {name} {flag} -p go </dev/null")])
            .envs([key])
            .start();
        vendor.model.next().call(tool, json!({"command": "echo got $SOME_API_KEY", "wait": 30}));
        assert_has(&vendor.model.next().heard(), "got KEY-VALUE");
        assert_eq!(sandbox.records().len(), 1);
    }
}

fn run_once(sandbox: &Sandbox, line: &str) -> Running {
    sandbox.command("sh").args(["-c", &format!("exec {line} </dev/null")]).start()
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn a_job_runs_in_the_worktree_that_claude_has_entered_and_the_projects_rules_still_hold() {
    let (sandbox, claude) = host("claude");
    sandbox.repo(&[(".gitignore", ".claude")]);
    let rules = json!({"permissions": {"deny": ["Bash(touch:*)"]}});
    sandbox.write(".claude/settings.json", rules.to_string());
    let _host = run_once(&sandbox, "claude -p go --allowedTools EnterWorktree");
    claude.model.next().call("EnterWorktree", json!({"name": "side"}));
    let here = json!({"name": "here", "command": "true", "wait": 30});
    claude.model.next().call("mcp__pi-bg__bg_bash", here);
    claude.model.next().call("mcp__pi-bg__bg_bash", json!({"command": "touch x"}));
    assert_has(&claude.model.next().heard(), "denies this command");
    assert_eq!(sandbox.record("here")["cwd"], json!(sandbox.work.join(".claude/worktrees/side")));
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn codex_exec_lists_the_jobs_unasked() {
    let (sandbox, codex) = host("codex");
    let _host = run_once(&sandbox, "codex exec --skip-git-repo-check go");
    codex.model.next().call("mcp__pi_bg.bg_list", json!({}));
    assert_has(&codex.model.next().heard(), "No jobs.");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn claude_and_copilot_find_every_option() {
    for (name, line, tool) in [
        ("claude", "claude -p go", "mcp__pi-bg__bg_loop"),
        ("copilot", "copilot --allow-all-tools -p go", "pi-bg-bg_loop"),
    ] {
        let (sandbox, vendor) = host(name);
        let _host = run_once(&sandbox, line);
        let request = vendor.model.next();
        assert_has(&request.heard(), "max_cost");
        assert_has(&request.heard(), "lists its other arguments");
        request.call(tool, json!({"options": {"help": true}}));
        assert_has(&vendor.model.next().heard(), "`max_iterations` (integer)");
        assert!(sandbox.records().is_empty());
    }
}
