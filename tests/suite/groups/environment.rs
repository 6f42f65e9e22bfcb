//! A job never runs again in another environment unasked.

use std::process::Command;

use serde_json::json;

use super::{cut_the_power, has_begun, recover};
use crate::support::pi::{Pi, set_up, with_model};
use crate::support::*;

/// As if a virtual environment with a program `tool` were active.
fn in_venv(sandbox: &Sandbox, args: &[&str]) -> Command {
    sandbox.script("../venv/bin/tool", r#"echo "tool of $VIRTUAL_ENV""#);
    let mut command = sandbox.command("bash");
    let script = r#"export VIRTUAL_ENV=~/venv PATH=~/venv/bin:$PATH; exec pi-bg "$@""#;
    command.args(["-c", script, "bash"]).args(args);
    command
}

#[test]
fn a_missing_or_changed_variable_is_refused_by_name_and_no_value_is_stored() {
    let sandbox = Sandbox::new();
    let mut launch =
        sandbox.bg(&["bash", "--name", "j", "echo ${DATABASE:-none} >> ran; sleep 600"]);
    let job = launch.env("DATABASE", "staging-secret").run().ok();
    until("it has begun", || sandbox.work.join("ran").exists());
    let changed = sandbox.bg(&["restart", "j"]).env("DATABASE", "production").run();
    let missing = sandbox.run(&["restart", "j"]);
    assert_eq!(sandbox.record(&job)["status"], "running");
    cut_the_power(&sandbox);
    all_are(
        [changed, missing, sandbox.run(&["recover", "--commands"])],
        expect![[r#"
            exit 2
            err| error: the environment is not that of j: DATABASE has changed
            err| hint: set that again, or go ahead in this environment with --new-env (R in the dashboard)
            exit 2
            err| error: the environment is not that of j: DATABASE is not set now
            err| hint: set that again, or go ahead in this environment with --new-env (R in the dashboard)
            exit 1
            out| j cannot go on: the environment is not that of j: DATABASE is not set now. Hint: set that again, or go ahead in this environment with --new-env (R in the dashboard).
        "#]],
    );
    for file in Sandbox::files_under(&sandbox.state()) {
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        assert!(!text.contains("staging-secret"), "{file:?}");
    }

    sandbox.bg(&["recover", "--commands"]).env("DATABASE", "staging-secret").run().ok();
    until("it has run again", || sandbox.read("ran").lines().count() == 2);
    sandbox.run(&["restart", "--new-env", "j"]).ok();
    until("it has run without", || sandbox.read("ran") == "staging-secret\nstaging-secret\nnone\n");
}

#[test]
fn a_new_login_or_an_added_variable_is_no_difference() {
    let sandbox = Sandbox::new();
    let login = |number: &str| {
        let names = "SSH_CONNECTION SSH_AUTH_SOCK SSH_TTY XDG_SESSION_ID DBUS_SESSION_BUS_ADDRESS
            WINDOWID TERM TERM_SESSION_ID SHLVL OLDPWD DISPLAY GPG_TTY VSCODE_IPC_HOOK_CLI PI_MODEL";
        names.split_whitespace().map(|name| (name, number.to_owned())).collect::<Vec<_>>()
    };
    let job = sandbox.bg(&["bash", "true"]).envs(login("1")).run().ok();
    let again = sandbox.bg(&["restart", &job]).envs(login("2")).env("ADDED", "1").run().ok();
    sandbox.bg(&["restart", &again]).env("ADDED", "1").run().ok();
}

#[test]
fn a_rerun_gets_the_toolchain_that_its_job_had_and_not_its_callers() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "1\n2\n");
    let script = format!("touch ~/$1; {}; tool", sandbox.gate("go"));
    in_venv(&sandbox, &["bash", "--name", "all", "--each", "list", "-j", "1", &script]).run().ok();
    has_begun(&sandbox, "1");
    cut_the_power(&sandbox);
    sandbox.open("go");
    recover(&sandbox, &["--commands"]);
    assert_eq!(sandbox.ended("all")["status"], "done");
    assert_count(&sandbox.run(&["restart", "--wait", "all"]).ok(), "/venv\n", 2);

    let plain = sandbox.launch(&["echo ${VIRTUAL_ENV:-none}; ! command -v tool"]);
    assert_eq!(in_venv(&sandbox, &["restart", "--wait", &plain]).run().ok(), "none");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_resumed_agent_gets_its_toolchain_and_is_never_refused() {
    let (sandbox, model) = with_model();
    let job = in_venv(&sandbox, &["task", "go"]).env("GONE", "1").run().ok();
    model.next().say("first");
    sandbox.ended(&job);
    sandbox.bg(&["task", "--resume", &job, "again"]).env("ALSO_GONE", "1").run().ok();
    let _thinking = model.next();
    cut_the_power(&sandbox);
    assert_eq!(recover(&sandbox, &[])[0]["action"], "recovered");
    model.next().bash("tool");
    assert_has(&model.next().news(), "/venv");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_model_is_told_the_way_on_and_can_take_it() {
    let (sandbox, model) = set_up();
    let job = sandbox.bg(&["bash", "true"]).env("DATABASE", "staging").run().ok();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.next().call("bg_kill", json!({"name": job, "restart": true}));
    let refused = model.next();
    ["DATABASE is not set now", "new_env"]
        .iter()
        .for_each(|told| assert_has(&refused.news(), told));
    refused.call("bg_kill", json!({"name": job, "restart": true, "options": {"new_env": true}}));
    assert_has(&model.next().news(), "Started pi-bg-true-");
}

#[test]
fn the_dashboard_names_the_variable_and_has_a_key_to_go_on() {
    let sandbox = Sandbox::new();
    let mut launch = sandbox.bg(&["bash", "--name", "migrate", "echo >> ran"]);
    sandbox.ended(&launch.env("DATABASE", "staging").run().ok());
    let screen = Screen::open(&sandbox, "pi-bg ui");
    screen.shows("migrate");
    ["r", "y"].iter().for_each(|key| screen.press(key));
    ["DATABASE", "--new-env"].iter().for_each(|told| drop(screen.shows(told)));
    ["R", "y"].iter().for_each(|key| screen.press(key));
    until("it has run again", || sandbox.read("ran") == "\n\n");
}
