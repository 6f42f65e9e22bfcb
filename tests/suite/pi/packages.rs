//! The npm packages, installed from their packed files by someone who has no Rust.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::setup::{RIVAL, offered_tools};
use super::{finish, gated, start_job};
use crate::support::model::Model;
use crate::support::pi::{Pi, with_model};
use crate::support::registry::PACKED;
use crate::support::*;

const TOOLS: &str =
    "bg_bash bg_task bg_loop bg_status bg_list bg_kill bg_steer bg_worktree bg_wait";

/// A sandbox whose `user` commands find only these programs, and what npm installs.
fn newcomer(programs: &str) -> (Sandbox, Model) {
    let (sandbox, model) = with_model();
    sandbox.use_registry();
    let all = format!("node npm pi git sh bash readlink sleep {programs}");
    sandbox.sh(&format!("mkdir ~/only; for name in {all}; do ln -s $(type -P $name) ~/only; done"));
    (sandbox, model)
}

fn user(sandbox: &Sandbox, line: &str) -> Command {
    let (mut command, home) = (sandbox.command("/bin/sh"), sandbox.home.display());
    command.args(["-c", &format!(r#"exec {line} "$@""#), "sh"]);
    command.env("PATH", format!("{home}/global/bin:{home}/only"));
    command
}

fn pi_install(sandbox: &Sandbox, source: &str) {
    user(sandbox, "pi install").arg(source).run().ok();
}

fn warning(pi: &Pi) -> String {
    pi.event_where(|event| event["method"] == "notify")["message"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn pi_install_gives_the_tools_the_skill_and_the_commands_to_pi_and_its_workers() {
    let (sandbox, model) = newcomer("tmux");
    pi_install(&sandbox, "npm:pi-bg");
    assert!(PACKED.iter().all(|(_, manifest)| manifest["scripts"].is_null()));
    let pi = Pi::start(&mut user(&sandbox, "pi"));
    start_job(&pi, &sandbox, &model, "build");
    finish(&sandbox, "build");
    let request = model.next_hearing("RESULT-build");
    assert_count(&request.system(), "<name>pi-bg</name>", 1);
    request.bash("bg_list; pi-bg doctor");
    let request = model.next();
    ["build  done", "the package npm:pi-bg"].iter().for_each(|it| assert_has(&request.news(), it));
    request.call("task", json!({"prompt": "THE TASK"}));
    assert!(model.worker("THE TASK").tools().contains(&"bg_bash"));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn npm_install_gives_the_commands_from_a_registry_or_from_the_files() {
    let files = Vec::from_iter(PACKED.iter().map(|(file, _)| file.to_str().unwrap()));
    for sources in [&["pi-bg"][..], &files] {
        let (sandbox, model) = newcomer("tmux");
        user(&sandbox, "npm install -g").args(sources).run().ok();
        let job = user(&sandbox, "bg_bash 'echo $((6 * 7)); exit 3'").run().ok();
        user(&sandbox, "bg_wait").arg(&job).run().exits(1);
        assert_eq!(user(&sandbox, "pi-bg logs").arg(&job).run().ok(), "42");
        pi_install(&sandbox, sandbox.home.join("global/lib/node_modules/pi-bg").to_str().unwrap());
        assert_eq!(offered_tools(&Pi::start(&mut user(&sandbox, "pi")), &model), TOOLS);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_packages_commands_run_a_backlog() {
    let (sandbox, model) = newcomer("tmux");
    user(&sandbox, "npm install -g pi-bg").run().ok();
    sandbox.repo(&[("TODO.md", "- [ ] Add one\n- [ ] Add two\n")]);
    let job = user(&sandbox, "bg_loop --each TODO.md --check true --land -j 1").run().ok();
    for file in ["one", "two"] {
        model.next().bash(&format!("> {file}"));
        model.next().say("Added.");
    }
    user(&sandbox, "bg_wait").arg(job).run().ok();
    assert_eq!(sandbox.sh("git log --format=%s"), "Add two\nAdd one\nfirst");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn beside_pi_bg_install_one_copy_loads() {
    let (sandbox, model) = newcomer("tmux");
    pi_install(&sandbox, "npm:pi-bg");
    sandbox.command(pi_bg()).arg("install").run().ok();
    let pi = Pi::start(&mut user(&sandbox, "pi"));
    let commands = pi.ask(json!({"type": "get_commands"})).to_string();
    assert_count(&commands, r#""name":"bg-list"#, 1);
    start_job(&pi, &sandbox, &model, "build");
    finish(&sandbox, "build");
    model.next().say("seen");
    pi.settles();
    assert_count(&pi.is_quiet(&sandbox, &model), "RESULT-build", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn pi_starts_and_says_what_to_do_whatever_is_missing_or_in_the_way() {
    let (sandbox, model) = newcomer("");
    pi_install(&sandbox, "npm:pi-bg");
    let open = || Pi::start(&mut user(&sandbox, "pi"));
    expect!["pi-bg cannot start jobs: tmux is not installed, or not on PATH; install tmux 3.2 or later, as with `apt install tmux` or `brew install tmux`."]
        .assert_eq(&warning(&open()));

    sandbox.sh("ln -s $(type -P tmux) ~/only");
    let rival = sandbox.write(sandbox.agent_dir.join("extensions/rival.ts"), RIVAL);
    let pi = open();
    assert_has(&warning(&pi), "Another extension has bg_kill");
    assert_count(&offered_tools(&pi, &model), "bg_", 9);
    fs::remove_file(rival).unwrap();

    sandbox.sh("rm -r ~/.pi/agent/npm/node_modules/pi-bg-*");
    assert_has(&warning(&open()), "with its optional dependencies");
    let command = sandbox.agent_dir.join("npm/node_modules/.bin/bg_list");
    assert_has(&sandbox.command(command).run().exits(1).stderr, "with its optional dependencies");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn pi_install_of_the_source_says_how_to_build_it_until_that_is_done() {
    let (sandbox, model) = newcomer("tmux");
    pi_install(&sandbox, env!("CARGO_MANIFEST_DIR"));
    assert_has(
        &warning(&Pi::start(&mut user(&sandbox, "pi"))),
        "`cargo install --locked --path .`",
    );
    sandbox.run(&["install"]).ok();
    let pi = Pi::start(&mut user(&sandbox, "pi"));
    pi.send(json!({"type": "get_state"}));
    assert_eq!(pi.0.json()["type"], "response");
    assert_eq!(offered_tools(&pi, &model), TOOLS);
}

#[test]
#[ignore = "needs the real pi and pi-subagents: run scripts/test"]
fn both_work_beside_pi_subagents_by_either_route_and_in_either_order() {
    const THEIRS: &str =
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/neighbours/node_modules/pi-subagents");
    const OWN_INSTALL: &str = "pi-bg install";
    for sources in
        [[OWN_INSTALL, THEIRS], [THEIRS, OWN_INSTALL], ["npm:pi-bg", THEIRS], [THEIRS, "npm:pi-bg"]]
    {
        let (sandbox, model) = newcomer("tmux");
        for source in sources {
            match source {
                OWN_INSTALL => drop(sandbox.run(&["install"]).ok()),
                _ => pi_install(&sandbox, source),
            }
        }
        sandbox.configure(json!({"notify": false}));
        let pi = Pi::start(&mut user(&sandbox, "pi"));
        pi.prompt("go");
        model.next().call("bg_bash", gated(&sandbox, "build"));
        let request = model.next();
        assert_has(&request.news(), "call bg_wait_job for its result");
        request.call("bg_wait", json!({"id": sandbox.record("build")["name"]}));
        let request = model.next();
        assert_has(&request.news(), "Call bg_wait_job for it.");
        sandbox.open("build");
        request.call("bg_wait_job", json!({"name": "build"}));
        let request = model.next();
        assert_has(&request.news(), "RESULT-build");
        request.call("bg_wait", json!({}));
        let request = model.next();
        assert_has(&request.news(), "Nothing to wait for");
        request.call("task", json!({"prompt": "THE TASK"}));
        model.worker("THE TASK").say("THE ANSWER");
        assert_has(&model.parent().news(), "THE ANSWER");
    }
}
