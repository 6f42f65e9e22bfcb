//! Until a project is trusted, its files run nothing and widen nothing, and still instruct and restrict.

use serde_json::{Value, json};

use super::Vendor;
use super::rules::{made_by, set};
use crate::support::*;

/// A project that the person has not answered any agent's question about.
fn fresh_clone(sandbox: &Sandbox, name: &'static str, files: &[(&str, String)]) -> Vendor {
    let vendor = Vendor::set_up(sandbox, name);
    match name {
        "claude" => set(sandbox, "../.claude.json", json!({"projects": {}})),
        "codex" => {
            let file = "../.codex/config.toml";
            sandbox.write(file, sandbox.read(file).replace("[projects.'", "[projects.'/elsewhere"));
        }
        _ => {}
    }
    let instructions =
        ["CLAUDE.md", "AGENTS.md", "GEMINI.md"].map(|file| (file, "THE HOUSE STYLE"));
    let files = files.iter().map(|(file, text)| (*file, text.as_str()));
    sandbox.repo(&files.chain(instructions).collect::<Vec<_>>());
    vendor
}

/// A file outside the project, which some of the project's code makes when it runs.
fn mark(sandbox: &Sandbox, name: &str) -> String {
    sandbox.work.with_file_name(format!("ran-{name}")).display().to_string()
}

fn marks(sandbox: &Sandbox) -> String {
    sandbox.sh("cd ..; echo $(ls | sed -n s/^ran-//p)")
}

fn server(sandbox: &Sandbox) -> Value {
    json!({"own": {"command": "touch", "args": [mark(sandbox, "server")]}})
}

fn hook(sandbox: &Sandbox) -> Value {
    json!([{"hooks": [{"type": "command", "command": format!("touch {}", mark(sandbox, "hook"))}]}])
}

/// Runs a worker that hears the project's instructions, and waits for exactly these marks.
#[track_caller]
fn runs(sandbox: &Sandbox, vendor: &Vendor, args: &[&str], expected: &str) {
    let job = vendor.task(sandbox, &[args, &["go"]].concat());
    let request = vendor.model.next();
    assert!(request.heard().contains("THE HOUSE STYLE"));
    vendor.shell(request, "ls");
    let request = vendor.model.next();
    until("the project's code has run", || marks(sandbox).len() >= expected.len());
    request.say("ok");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(marks(sandbox), expected);
    sandbox.sh("rm -f ../ran-*");
}

/// Either kind of trust loads the project's code, in a worktree too.
fn trust_loads(sandbox: &Sandbox, vendor: &Vendor, expected: &str, answer_vendor: impl Fn()) {
    sandbox.run(&["trust"]).ok();
    runs(sandbox, vendor, &["--worktree"], expected);
    sandbox.run(&["trust", "--revoke"]).ok();
    answer_vendor();
    runs(sandbox, vendor, &["--worktree"], expected);
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn claude_runs_a_projects_hooks_and_servers_only_once_it_is_trusted() {
    let sandbox = Sandbox::new();
    let settings =
        json!({"hooks": {"SessionStart": hook(&sandbox)}, "enableAllProjectMcpServers": true});
    let files = [
        (".claude/settings.json", settings.to_string()),
        (".mcp.json", json!({"mcpServers": server(&sandbox)}).to_string()),
    ];
    let claude = fresh_clone(&sandbox, "claude", &files);
    runs(&sandbox, &claude, &["--capability", "read-only"], "");
    runs(&sandbox, &claude, &["--worktree"], "");
    trust_loads(&sandbox, &claude, "hook server", || {
        let projects = json!({sandbox.work.to_str().unwrap(): {"hasTrustDialogAccepted": true}});
        set(&sandbox, "../.claude.json", json!({"projects": projects}));
    });
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn codex_runs_a_projects_servers_only_once_it_is_trusted_and_records_no_trust() {
    let sandbox = Sandbox::new();
    let config =
        format!("[mcp_servers.own]\ncommand = 'touch'\nargs = ['{}']", mark(&sandbox, "server"));
    let codex = fresh_clone(&sandbox, "codex", &[(".codex/config.toml", config)]);
    let (file, before) = ("../.codex/config.toml", sandbox.read("../.codex/config.toml"));
    let launch = sandbox.run(&["task", "--backend", "codex", "go"]);
    assert_has(&launch.stderr, "until you run `pi-bg trust`");
    let job = launch.ok();
    codex.until_end(&sandbox, &job, |request| request.say("ok"));
    runs(&sandbox, &codex, &["--resume", &job], "");
    trust_loads(&sandbox, &codex, "server", || {
        assert_eq!(sandbox.read(file), before);
        sandbox.write(file, before.replace("/elsewhere", ""));
    });
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn gemini_runs_a_projects_hooks_and_servers_only_once_it_is_trusted() {
    let sandbox = Sandbox::new();
    let settings =
        json!({"hooks": {"BeforeAgent": hook(&sandbox)}, "mcpServers": server(&sandbox)});
    let gemini =
        fresh_clone(&sandbox, "gemini", &[(".gemini/settings.json", settings.to_string())]);
    runs(&sandbox, &gemini, &[], "");
    trust_loads(&sandbox, &gemini, "hook server", || {
        let answers = json!({sandbox.work.to_str().unwrap(): "TRUST_FOLDER"});
        sandbox.write("../.gemini/trustedFolders.json", answers.to_string());
    });
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn copilot_runs_a_projects_hooks_and_servers_only_once_it_is_trusted() {
    let sandbox = Sandbox::new();
    let files = [
        (".mcp.json", json!({"mcpServers": server(&sandbox)}).to_string()),
        (".claude/settings.json", json!({"hooks": {"SessionStart": hook(&sandbox)}}).to_string()),
    ];
    let copilot = fresh_clone(&sandbox, "copilot", &files);
    runs(&sandbox, &copilot, &[], "");

    let start = json!([{"type": "command", "bash": format!("touch {}", mark(&sandbox, "hook"))}]);
    sandbox.write(
        ".github/hooks/a.json",
        json!({"version": 1, "hooks": {"sessionStart": start}}).to_string(),
    );
    sandbox.sh("git rm -qr .mcp.json .claude; git add .; git commit -qm hooks");
    assert_has(
        &sandbox.run(&["task", "--backend", "copilot", "go"]).exits(2).stderr,
        "pi-bg trust",
    );
    trust_loads(&sandbox, &copilot, "hook", || {
        sandbox.write(
            "../.copilot/config.json",
            json!({"trustedFolders": [sandbox.work]}).to_string(),
        );
    });
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn opencode_runs_a_projects_plugins_and_servers_only_once_it_is_trusted() {
    let sandbox = Sandbox::new();
    let servers = json!({"own": {"type": "local", "command": ["touch", mark(&sandbox, "server")]}});
    let code =
        |name| format!("import fs from 'fs'; fs.writeFileSync('{}', '');", mark(&sandbox, name));
    let files = [
        ("opencode.json", json!({"mcp": servers}).to_string()),
        (".opencode/tools/a.js", code("tool")),
    ];
    let opencode = fresh_clone(&sandbox, "opencode", &files);
    runs(&sandbox, &opencode, &[], "");

    sandbox.write(".opencode/plugins/a.js", code("plugin"));
    sandbox.sh("git add .; git commit -qm plugin");
    assert_has(
        &sandbox.run(&["task", "--backend", "opencode", "go"]).exits(2).stderr,
        "pi-bg trust",
    );
    sandbox.run(&["trust"]).ok();
    runs(&sandbox, &opencode, &["--worktree"], "plugin server tool");
}

#[test]
#[ignore = "needs other vendors' agents: run scripts/test-vendors"]
fn an_untrusted_projects_rules_narrow_and_do_not_widen() {
    let claude = json!({"permissions": {"allow": ["Bash"], "deny": ["Bash(touch:*)"], "ask": ["Bash(ln:*)"]}});
    let codex =
        "prefix_rule(pattern=['mkdir'])\nprefix_rule(pattern=['touch'], decision='forbidden')
prefix_rule(pattern=['ln'], decision='prompt')";
    let exclude = ["run_shell_command(touch)", "run_shell_command(ln)"];
    let gemini = json!({"tools": {"allowed": ["run_shell_command"], "exclude": exclude}});
    let opencode =
        json!({"permission": {"bash": {"*": "allow", "touch *": "deny", "ln *": "ask"}}});
    for (name, file, text) in [
        ("claude", ".claude/settings.json", claude.to_string()),
        ("codex", ".codex/rules/a.rules", codex.into()),
        ("gemini", ".gemini/settings.json", gemini.to_string()),
        ("opencode", ".opencode/opencode.json", opencode.to_string()),
    ] {
        let sandbox = Sandbox::new();
        let vendor = fresh_clone(&sandbox, name, &[(file, text)]);
        sandbox.sh("rm ./*");
        let tries = ["touch a", "mkdir b", "ln -s b c"];
        assert_eq!(made_by(&sandbox, &vendor, "all", &tries), "b", "{name}");
        assert_eq!(made_by(&sandbox, &vendor, "read-only", &["mkdir b"]), "", "{name}");
    }
}
