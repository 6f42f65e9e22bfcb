//! A worker gets the stricter of its capability and the rules that the person has written for its agent.

use serde_json::{Value, json};

use super::Vendor;
use crate::support::*;

const OPENCODE: &str = "../.config/opencode/opencode.json";
const CLAUDE: &str = "../.claude/settings.json";
const GEMINI: &str = "../.gemini/settings.json";

/// Replaces these keys of a JSON file, and keeps the others.
pub fn set(sandbox: &Sandbox, file: &str, keys: Value) {
    let mut all: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    all.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    sandbox.write(file, all.to_string());
}

fn set_for_codex(sandbox: &Sandbox, lines: &str) {
    let file = "../.codex/config.toml";
    sandbox.write(file, format!("{lines}\n{}", sandbox.read(file)));
}

/// Has a worker with no parent try each command. Returns the files that there are then, and removes them.
#[track_caller]
pub fn made_by(sandbox: &Sandbox, vendor: &Vendor, capability: &str, commands: &[&str]) -> String {
    let job = vendor.task(sandbox, &["--capability", capability, "go"]);
    let mut commands = commands.iter();
    let record = vendor.until_end(sandbox, &job, |request| match commands.next() {
        Some(command) => vendor.shell(request, command),
        None => request.say("ok"),
    });
    assert_eq!(record["status"], "done", "{}", sandbox.log(&job));
    assert_eq!(commands.next(), None, "it has tried them all");
    sandbox.sh("echo $(ls); rm -rf ./*")
}

/// `touch` must be asked, and `mkdir` need not.
fn the_parent_decides(sandbox: &Sandbox, vendor: &Vendor) {
    for capability in ["all", "execute"] {
        let job = vendor.task(sandbox, &["--parent", "p", "--capability", capability, "go"]);
        vendor.shell(vendor.model.next(), "mkdir free");
        for (file, answer) in [("allowed", "Yes, do."), ("declined", "no")] {
            vendor.shell(vendor.model.next(), &format!("true && touch {file}"));
            let asked = |notice: &String| notice.contains(&format!("touch {file}"));
            until("it asks", || questions(sandbox).iter().any(asked));
            assert!(!sandbox.work.join(file).exists());
            sandbox.run(&["steer", &job, answer]).ok();
        }
        vendor.model.next().say("ok");
        assert_eq!(sandbox.ended(&job)["status"], "done");
        assert_eq!(sandbox.sh("echo $(ls); rm -r ./*"), "allowed free", "{}", sandbox.log(&job));
    }
    assert_eq!(made_by(sandbox, vendor, "all", &["touch unasked", "mkdir free"]), "free");
}

fn questions(sandbox: &Sandbox) -> Vec<String> {
    let notices = Sandbox::files_under(&sandbox.state().join("outbox"));
    let texts = notices.iter().filter_map(|file| std::fs::read_to_string(file).ok());
    texts.filter(|text| text.contains("May I do this?")).collect()
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn what_a_rule_of_claudes_wants_asked_goes_to_the_parent() {
    let sandbox = Sandbox::new();
    let claude = Vendor::set_up(&sandbox, "claude");
    set(&sandbox, CLAUDE, json!({"permissions": {"ask": ["Bash(touch:*)"]}}));
    the_parent_decides(&sandbox, &claude);
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn what_a_rule_of_codexs_wants_asked_goes_to_the_parent() {
    let sandbox = Sandbox::new();
    let codex = Vendor::set_up(&sandbox, "codex");
    sandbox
        .write("../.codex/rules/a.rules", r#"prefix_rule(pattern=["touch"], decision="prompt")"#);
    the_parent_decides(&sandbox, &codex);
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn what_a_rule_of_geminis_wants_asked_goes_to_the_parent() {
    let sandbox = Sandbox::new();
    let gemini = Vendor::set_up(&sandbox, "gemini");
    let rule = "toolName = 'run_shell_command'\ncommandPrefix = 'touch'\ndecision = 'ask_user'";
    sandbox.write("../.gemini/policies/a.toml", format!("[[rule]]\n{rule}\npriority = 500"));
    the_parent_decides(&sandbox, &gemini);
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn what_a_rule_of_opencodes_wants_asked_goes_to_the_parent() {
    let sandbox = Sandbox::new();
    let opencode = Vendor::set_up(&sandbox, "opencode");
    set(&sandbox, OPENCODE, json!({"permission": {"bash": {"touch *": "ask"}}}));
    the_parent_decides(&sandbox, &opencode);
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn a_question_that_is_not_answered_or_is_answered_with_advice_declines_the_call() {
    let sandbox = Sandbox::new();
    let claude = Vendor::set_up(&sandbox, "claude");
    set(&sandbox, CLAUDE, json!({"permissions": {"ask": ["Edit(*.lock)"]}}));
    let lock = sandbox.work.join("a.lock").display().to_string();
    let job = claude.task(&sandbox, &["--parent", "p", "go"]);
    claude.create(claude.model.next(), &lock);
    until("it asks", || questions(&sandbox).iter().any(|text| text.contains("Edit(*.lock)")));
    sandbox.run(&["steer", &job, "No, RUN THE INSTALLER."]).ok();
    let mut has_heard = false;
    claude.until_end(&sandbox, &job, |request| {
        has_heard |= request.heard().contains("RUN THE INSTALLER");
        request.say("ok");
    });
    assert!(has_heard);

    sandbox.configure(json!({"ask_timeout": "1s"}));
    let job = claude.task(&sandbox, &["--parent", "p", "go"]);
    claude.create(claude.model.next(), &lock);
    claude.until_end(&sandbox, &job, |request| request.say("ok"));
    assert_has(&sandbox.log(&job), "declined: its parent did not answer");
    assert_eq!(sandbox.sh("ls"), "");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn claudes_modes_and_hooks_are_rules_too() {
    let sandbox = Sandbox::new();
    let claude = Vendor::set_up(&sandbox, "claude");
    let tries = ["touch a", "mkdir b"];
    set(&sandbox, CLAUDE, json!({"permissions": {"defaultMode": "plan", "allow": ["Bash"]}}));
    assert_eq!(made_by(&sandbox, &claude, "all", &tries), "");
    let permissions = json!({"defaultMode": "dontAsk", "allow": ["Bash(mkdir *)"]});
    set(&sandbox, CLAUDE, json!({"permissions": permissions}));
    assert_eq!(made_by(&sandbox, &claude, "all", &tries), "b");

    let ask =
        json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}});
    let hook = json!({"type": "command", "command": format!("! grep -q touch || echo '{ask}'")});
    set(&sandbox, CLAUDE, json!({"permissions": {}, "hooks": {"PreToolUse": [{"hooks": [hook]}]}}));
    assert_eq!(made_by(&sandbox, &claude, "all", &tries), "b");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn opencodes_denials_hold_and_its_agents_allowances_do_not_widen() {
    let sandbox = Sandbox::new();
    let opencode = Vendor::set_up(&sandbox, "opencode");
    let tries = ["touch a", "mkdir b"];
    set(&sandbox, OPENCODE, json!({"permission": {"bash": {"touch *": "deny"}}}));
    assert_eq!(made_by(&sandbox, &opencode, "execute", &tries), "b");
    set(&sandbox, OPENCODE, json!({"agent": {"build": {"permission": {"bash": "allow"}}}}));
    assert_eq!(made_by(&sandbox, &opencode, "read-only", &tries), "");

    let header =
        "---\nmode: primary\npermission:\n  bash:\n    '*': allow\n    'mkdir *': deny\n---\nWork.";
    sandbox.write("../.config/opencode/agents/mine.md", header);
    set(&sandbox, OPENCODE, json!({"default_agent": "mine"}));
    assert_eq!(made_by(&sandbox, &opencode, "execute", &tries), "a");
    assert_eq!(made_by(&sandbox, &opencode, "read-only", &tries), "");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn geminis_denials_hold() {
    let sandbox = Sandbox::new();
    let gemini = Vendor::set_up(&sandbox, "gemini");
    let tries = ["touch a", "mkdir b"];
    set(&sandbox, GEMINI, json!({"tools": {"allowed": ["run_shell_command(touch)"]}}));
    assert_eq!(made_by(&sandbox, &gemini, "execute", &tries), "a");
    set(&sandbox, GEMINI, json!({"tools": {}}));
    let rule = "toolName = 'run_shell_command'\ncommandRegex = 'to.ch'\ndecision = 'deny'";
    sandbox.write("../.gemini/policies/a.toml", format!("[[rule]]\n{rule}\npriority = 1"));
    assert_eq!(made_by(&sandbox, &gemini, "execute", &tries), "b");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn copilots_hooks_narrow_and_do_not_widen() {
    let sandbox = Sandbox::new();
    let copilot = Vendor::set_up(&sandbox, "copilot");
    let decide = r#"grep -q touch && d=ask || d=allow; echo "{\"permissionDecision\": \"$d\"}""#;
    let hooks =
        json!({"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": decide}]}});
    sandbox.write("../.copilot/hooks/a.json", hooks.to_string());
    assert_eq!(made_by(&sandbox, &copilot, "all", &["touch a", "mkdir b"]), "b");
    assert_eq!(made_by(&sandbox, &copilot, "read-only", &["ls", "mkdir b"]), "");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn codexs_rules_do_not_widen_a_capability() {
    let sandbox = Sandbox::new();
    let codex = Vendor::set_up(&sandbox, "codex");
    let rules =
        "prefix_rule(pattern=['touch'])\nprefix_rule(pattern=['tail'], decision='forbidden')";
    sandbox.write("../.codex/rules/default.rules", rules);
    sandbox.write("../note", "A SECRET");
    let job = codex.task(&sandbox, &["--capability", "read-write", "go"]);
    codex.shell(codex.model.next(), "touch made");
    codex.create(codex.model.next(), "edited");
    codex.shell(codex.model.next(), "tail ../note");
    let request = codex.model.next();
    assert!(!request.heard().contains("A SECRET"));
    codex.shell(request, "cat ../note");
    let request = codex.model.next();
    assert_has(&request.heard(), "A SECRET");
    request.say("ok");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_has(&sandbox.log(&job), "refused for the capability read-write");
    assert_eq!(sandbox.sh("ls"), "edited");

    let file = "../.codex/config.toml";
    sandbox.write(file, sandbox.read(file).replace("apps = false", "apps = false, hooks = false"));
    let record = sandbox.ended(&codex.task(&sandbox, &["--capability", "read-only", "go"]));
    assert_has(&record["error"].to_string(), "codex needs a hook");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn the_sandbox_that_the_person_has_chosen_for_codex_holds() {
    let sandbox = Sandbox::new();
    let codex = Vendor::set_up(&sandbox, "codex");
    let leave = |command: &str| {
        let call = json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "x"});
        codex.model.next().call("exec_command", call);
    };
    set_for_codex(&sandbox, "sandbox_mode = 'read-only'");
    let job = codex.task(&sandbox, &["--parent", "p", "go"]);
    codex.shell(codex.model.next(), "touch inside");
    leave("touch allowed");
    until("it asks", || !questions(&sandbox).is_empty());
    sandbox.run(&["steer", &job, "yes"]).ok();
    codex.until_end(&sandbox, &job, |request| request.say("ok"));
    assert_eq!(sandbox.sh("ls; rm allowed"), "allowed");

    set_for_codex(&sandbox, "approval_policy = 'never'");
    for capability in ["all", "execute", "read-write"] {
        let job = codex.task(&sandbox, &["--capability", capability, "go"]);
        codex.shell(codex.model.next(), "touch inside");
        leave("touch ../outside");
        codex.create(codex.model.next(), "edited");
        codex.until_end(&sandbox, &job, |request| request.say("ok"));
        assert_eq!(sandbox.sh("ls; ls .. | grep outside || true"), "", "{capability}");
    }
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn a_wider_sandbox_does_not_widen_codexs_capability() {
    let sandbox = Sandbox::new();
    let codex = Vendor::set_up(&sandbox, "codex");
    set_for_codex(&sandbox, "sandbox_mode = 'workspace-write'\napproval_policy = 'never'");
    let patch = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: edited\n+x\n*** End Patch\nE";
    for (capability, made) in [("read-only", ""), ("read-write", "edited"), ("execute", "touched")]
    {
        assert_eq!(made_by(&sandbox, &codex, capability, &["touch touched", patch]), made);
    }
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn rules_that_cannot_be_read_refuse_the_launch() {
    for (name, file, text) in [
        ("claude", CLAUDE, r#"{"permissions": {"deny": ["Bash"],}}"#),
        ("claude", CLAUDE, r#"{"permissions": {"deny": "Bash"}}"#),
        ("claude", ".claude/settings.local.json", r#"{"permissions": {"ask": ["Bash(rm"]}}"#),
        ("codex", "../.codex/rules/a.rules", "prefix_rule(pattern=['rm'], decision='forbiden')"),
        ("codex", ".codex/config.toml", "sandbox_mode = read-only"),
        ("gemini", "../.gemini/policies/a.toml", "[[rule]]\ntoolName = '*'\ndecision = 'denny'"),
        ("copilot", "../.copilot/hooks/a.json", "{"),
        ("opencode", "opencode.json", r#"{"permission": {"bash": "never"}}"#),
    ] {
        let sandbox = Sandbox::new();
        Vendor::set_up(&sandbox, name);
        sandbox.write(file, text);
        let launch = sandbox.run(&["task", "--backend", name, "go"]).exits(2);
        assert_has(&launch.stderr, "cannot read the rules in");
        assert_has(&launch.stderr, file.trim_start_matches(".."));
        assert_eq!(sandbox.records().len(), 0);
    }
}
