//! `install`, `uninstall` and `doctor`.

use std::fs;

use serde_json::json;

use crate::support::model::Model;
use crate::support::pi::{Pi, set_up};
use crate::support::*;

pub const RIVAL: &str = r#"export default (pi) => pi.registerTool({
    name: "bg_kill", label: "x", description: "x", parameters: {type: "object"}, execute() {},
});"#;

pub fn offered_tools(pi: &Pi, model: &Model) -> String {
    pi.prompt("hello");
    let request = model.next();
    let tools = request.body["tools"].as_array().unwrap().iter();
    let names = tools.map(|tool| tool["function"]["name"].as_str().unwrap());
    names.filter(|name| name.starts_with("bg_")).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_stale_extension_is_replaced_before_it_loads_and_uninstall_removes_it() {
    let (sandbox, model) = set_up();
    let dir = sandbox.agent_dir.join("extensions/pi-bg");
    fs::write(dir.join("main.ts"), "throw new Error('from an older release');").unwrap();
    fs::rename(dir.join("extension.cjs"), dir.join("panel.ts")).unwrap();
    let tools = offered_tools(&Pi::open(&sandbox, "a"), &model);
    assert_eq!(
        tools,
        "bg_bash bg_task bg_loop bg_status bg_list bg_kill bg_steer bg_worktree bg_wait"
    );

    sandbox.run(&["uninstall"]).ok();
    assert!(!dir.exists());
    assert_eq!(offered_tools(&Pi::open(&sandbox, "b"), &model), "");
}

#[test]
fn an_upgraded_binary_refuses_the_calls_of_an_extension_that_is_still_loaded() {
    let sandbox = Sandbox::new();
    let call =
        json!({"type": "tool", "stamp": "older", "name": "bg_bash", "args": {"command": "true"}});
    let reply = sandbox.bg(&["__extension"]).feed(call.to_string().as_bytes()).json();
    assert_has(reply["reply"]["text"].as_str().unwrap(), "/reload");
    assert!(sandbox.records().is_empty());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn pi_still_starts_when_the_binary_is_gone() {
    let (sandbox, _model) = set_up();
    fs::write(sandbox.agent_dir.join("extensions/pi-bg/binary-path"), "/gone/pi-bg").unwrap();
    let only_node = sandbox.sh("dirname $(type -P pi)");
    let pi = Pi::start(sandbox.command("pi").env("PATH", only_node));
    assert_has(pi.event("extension_ui_request")["message"].as_str().unwrap(), "pi-bg is off");
    pi.quit();
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_clash_of_tool_names_is_found_by_doctor_and_refused_by_install() {
    let (sandbox, _model) = set_up();
    assert_count(&sandbox.run(&["doctor"]).ok(), "ok  ", 8);

    let rival = sandbox.write(sandbox.agent_dir.join("extensions/bg-tasks.ts"), RIVAL);
    let report = sandbox.run(&["doctor"]).exits(1).stdout;
    assert_has(&report, "FAIL  tool names");
    assert_has(&report, rival.to_str().unwrap());

    sandbox.run(&["uninstall"]).ok();
    sandbox.run(&["install"]).is(expect![[r#"
        exit 2
        err| error: another extension has a tool of the same name: Failed to load extension "~/.pi/agent/extensions/bg-tasks.ts": Tool "bg_kill" conflicts with pi-bg
        err| hint: remove that extension, or disable it with `pi config`
    "#]]);
    assert!(!sandbox.agent_dir.join("extensions/pi-bg").exists());
}

#[test]
fn doctor_says_what_is_missing_and_what_to_do() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.state(), "");
    let report = sandbox.bg(&["doctor"]).env("PATH", "/nowhere").run().exits(1).stdout;
    for line in
        ["FAIL  tmux", "FAIL  state", "warn  node", "warn  pi", "npm install", "`pi-bg install`"]
    {
        assert_has(&report, line);
    }
}

#[test]
fn install_and_uninstall_leave_other_peoples_files_alone() {
    let sandbox = Sandbox::new();
    let run = |verb| sandbox.bg(&[verb]).env("PATH", "/nowhere").run();
    let theirs = sandbox.write(sandbox.agent_dir.join("extensions/pi-bg/index.ts"), "theirs");
    run("install").is(expect![[r#"
        exit 2
        err| error: ~/.pi/agent/extensions/pi-bg holds another extension
        err| hint: move it away, then run `pi-bg install` again
    "#]]);
    run("uninstall").ok();

    let notes = theirs.with_file_name("tools.ts");
    fs::rename(theirs, &notes).unwrap();
    run("install").ok();
    run("uninstall").ok();
    assert_eq!(Sandbox::files_under(&sandbox.agent_dir), [notes]);
}
