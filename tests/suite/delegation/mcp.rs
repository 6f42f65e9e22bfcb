//! `pi-bg mcp`, with the real pi as its client.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use crate::support::model::Model;
use crate::support::pi::{Pi, with_model};
use crate::support::*;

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
fn a_blocking_task_answers_a_client_and_outlives_one_that_gives_up() {
    let (sandbox, model) = client();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.parent().call("mcp__bg__task", json!({"prompt": "FIRST", "minimal": true}));
    model.worker("FIRST").say("THE ANSWER");
    let request = model.parent();
    assert_count(&request.news(), "THE ANSWER", 1);
    request.call("mcp__bg__task", json!({"name": "w", "prompt": "SECOND", "minimal": true}));
    let thinking = model.worker("SECOND");
    pi.ask(json!({"type": "abort"}));
    thinking.say("THE LATE ANSWER");
    assert_eq!(sandbox.ended("w")["status"], "done");
    sandbox.configure(json!({"mcp_wait": 0.2}));
    pi.prompt("again");
    model
        .parent()
        .call("mcp__bg__task", json!({"name": "slow", "prompt": "THIRD", "minimal": true}));
    let news = model.parent().news();
    ["pi-bg-slow-", "call bg_wait", "THE LATE ANSWER"]
        .iter()
        .for_each(|told| assert_has(&news, told));
}

#[test]
fn a_null_is_no_argument_and_a_call_for_help_lists_the_options() {
    let sandbox = Sandbox::new();
    let server = sandbox.bg(&["mcp"]).start();
    let send = |message: serde_json::Value| {
        writeln!(server.child.stdin.as_ref().unwrap(), "{message}").unwrap()
    };
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    send(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}));
    assert_has(server.json()["result"]["instructions"].as_str().unwrap(), "## Recipes");
    send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    let call = json!({"name": "bg_bash", "arguments": {"command": "true", "after": null, "interactive": null}});
    send(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}));
    assert_has(
        server.json()["result"]["content"][0]["text"].as_str().unwrap(),
        "Started pi-bg-true-",
    );
    let call = json!({"name": "task", "arguments": {"prompt": "x", "options": {"help": true}}});
    send(json!({"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": call}));
    let help = server.json()["result"]["content"][0]["text"].take();
    assert_has(help.as_str().unwrap(), "`max_turns` (integer)");
    assert_eq!(sandbox.records().len(), 1);

    send(json!({"jsonrpc": "2.0", "id": 4, "method": "tools/list"}));
    let tools = server.json()["result"]["tools"].take();
    let tools = tools.as_array().unwrap().iter();
    let reading = tools.filter(|tool| tool["annotations"]["readOnlyHint"].as_bool().unwrap());
    let names: Vec<_> = reading.map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["bg_status", "bg_list", "bg_wait"]);
}

#[test]
fn a_result_that_a_dead_client_was_waiting_for_goes_to_the_next_session() {
    let sandbox = Sandbox::new();
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let call = |id: u32, name: &str, arguments| {
        let params = json!({"name": name, "arguments": arguments, "_meta": {"progressToken": id}});
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
    };
    let opening = format!(
        "{}\n{}",
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
    );
    // A client's child may keep either pipe open after its death.
    for (name, closes_input) in [("deaf", false), ("mute", true)] {
        let mut server =
            sandbox.bg(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let script = format!("echo begun; {}; echo RESULT'-'{name}", sandbox.gate(name));
        let wait = call(2, "bg_bash", json!({"name": name, "command": script, "wait": 60}));
        writeln!(server.stdin.as_ref().unwrap(), "{opening}\n{wait}").unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line.contains("Waiting for")));
        if closes_input {
            server.stdin.take();
            sandbox.open(name);
            lines.for_each(drop);
        } else {
            drop(lines);
            sandbox.open(name);
            sandbox.wrapper_gone(name);
        }
        server.wait().unwrap();
        sandbox.ended(name);

        let next = sandbox.bg(&["mcp"]).start();
        let list = call(2, "bg_list", json!({}));
        writeln!(next.child.stdin.as_ref().unwrap(), "{opening}\n{list}").unwrap();
        next.json();
        let news = &next.json()["result"]["content"][1]["text"];
        assert_count(news.as_str().unwrap_or_default(), &format!("RESULT-{name}"), 1);
        until("it is acknowledged", || sandbox.pending().is_empty());
    }
}

#[test]
fn install_for_another_agent_keeps_its_settings_and_uninstall_takes_back_only_ours() {
    let sandbox = Sandbox::new();
    let hooks = "{\r\n  \"model\": \"opus\",\r\n  \"hooks\": {\r\n    \"Stop\": [\r\n      {\"hooks\": [{\"type\": \"command\", \"command\": \"mine\"}]}\r\n    ]\r\n  }\r\n}\r\n";
    let files = [
        ("claude", "../.claude/settings.json", hooks),
        ("gemini", "../.gemini/settings.json", "{\n  // Mine.\n  \"z\": 1,\n  \"a\": 2\n}\n"),
        ("copilot", "../.copilot/mcp-config.json", "\u{feff}{\n  \"z\": 1\n}\n"),
        (
            "codex",
            "../.codex/config.toml",
            "# Mine.\nmodel = 'm'\n\n[mcp_servers.own]\ncommand = 'own'\n",
        ),
    ];
    for (host, file, text) in files {
        sandbox.write(file, text);
        sandbox.sh(&format!("mv {file} ~/dotfile-{host}; ln -s ~/dotfile-{host} {file}"));
        let installed =
            [(); 2].map(|()| (sandbox.run(&["install", "--for", host]).ok(), sandbox.read(file)));
        assert!(installed[0] == installed[1] && installed[0].1.contains("pi-bg"), "{installed:?}");
        sandbox.run(&["uninstall", "--for", host]).ok();
        assert_eq!(sandbox.read(format!("../dotfile-{host}")), text);
    }
    for broken in ["{ broken", r#"{"a": 1 "b": 2}"#] {
        sandbox.write(files[0].1, broken);
        sandbox.run(&["install", "--for", "claude"]).exits(2);
        assert!(!sandbox.read("../.claude.json").contains("pi-bg"));
    }
}

#[test]
fn comments_and_what_the_person_has_added_to_our_entry_are_kept() {
    let sandbox = Sandbox::new();
    let run = |verb, host| sandbox.run(&[verb, "--for", host]).ok();
    let (gemini, codex) = ("../.gemini/settings.json", "../.codex/config.toml");
    let commented = "{\n  \"mcpServers\": {\n    // \"github\": {}\n  }\n}\n";
    sandbox.write(gemini, commented);
    assert_eq!(run("uninstall", "gemini"), "pi-bg is not installed for gemini.");
    run("install", "gemini");
    sandbox
        .write(gemini, sandbox.read(gemini).replace(r#""command""#, r#""trust": true, "command""#));
    run("install", "gemini");
    assert_has(&sandbox.read(gemini), r#""trust": true"#);
    run("uninstall", "gemini");
    assert_eq!(sandbox.read(gemini), commented);

    sandbox.write(codex, "model = 'm'\r\n");
    run("install", "codex");
    let edited = sandbox.read(codex).replace("'m'\r\n", "'m'\r\n# model = 'y'\r\n");
    let edited =
        edited.replace("env_vars = [", "env_vars = ['MINE', ") + "disabled_tools = ['bg_task']\r\n";
    sandbox.write(codex, &edited);
    run("install", "codex");
    assert_eq!(sandbox.read(codex), edited);
    run("uninstall", "codex");
    assert_eq!(sandbox.read(codex), "model = 'm'\r\n# model = 'y'\r\n");
}

#[test]
fn settings_that_only_mention_pi_bg_are_left_alone() {
    let sandbox = Sandbox::new();
    for (host, file, text) in [
        ("claude", "../.claude.json", r#"{"projects": {"/src/pi-bg": {}}, "mcpServers": {}}"#),
        ("claude", "../.claude/settings.json", r#"{"hooks": {"Stop": []}, "name": "pi-bg"}"#),
        ("codex", "../.codex/config.toml", "[projects.'/src/pi-bg']\n"),
    ] {
        sandbox.write(file, text);
        let said = sandbox.run(&["uninstall", "--for", host]).ok();
        assert_eq!(said, format!("pi-bg is not installed for {host}."));
        assert_eq!(sandbox.read(file), text);
    }
}

#[test]
fn doctor_finds_a_host_that_runs_another_binary_or_has_lost_its_hooks() {
    let sandbox = Sandbox::new();
    let hosts = "claude codex opencode gemini copilot";
    let doctor = |first: &str| {
        let only_hosts = format!("grep -E ' ({}) |--for'", hosts.replace(' ', "|"));
        let script = format!("{first}; pi-bg doctor | {only_hosts}");
        sandbox.command("bash").args(["-c", &script]).run()
    };
    sandbox.sh(&format!("mkdir 'old place'; cp {} 'old place'", pi_bg()));
    let install = |binary| format!("for it in {hosts}; do {binary} install --for $it; done &>log");
    let runs = [
        doctor(":"),
        doctor(&install("'old place/pi-bg'")),
        doctor(&install("pi-bg")),
        doctor("echo {} > ~/.claude/settings.json"),
    ];
    all_are(
        runs,
        expect![[r#"
        exit 1
        exit 0
        out| warn  claude      installed for another binary, ~/work/old place/pi-bg
        out|                   hint: run `pi-bg install --for claude`
        out| warn  codex       installed for another binary, ~/work/old place/pi-bg
        out|                   hint: run `pi-bg install --for codex`
        out| warn  opencode    installed for another binary, ~/work/old place/pi-bg
        out|                   hint: run `pi-bg install --for opencode`
        out| warn  gemini      installed for another binary, ~/work/old place/pi-bg
        out|                   hint: run `pi-bg install --for gemini`
        out| warn  copilot     installed for another binary, ~/work/old place/pi-bg
        out|                   hint: run `pi-bg install --for copilot`
        exit 0
        out| ok    claude      has the tools
        out| ok    codex       has the tools
        out| ok    opencode    has the tools
        out| ok    gemini      has the tools
        out| ok    copilot     has the tools
        exit 0
        out| warn  claude      installed only in part
        out|                   hint: run `pi-bg install --for claude`
        out| ok    codex       has the tools
        out| ok    opencode    has the tools
        out| ok    gemini      has the tools
        out| ok    copilot     has the tools
    "#]],
    );
}
