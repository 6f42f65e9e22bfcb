//! Agents and loops on the remote machine, and a pi that waits for one.

use serde_json::json;

use super::pair;
use crate::support::model::Model;
use crate::support::pi::{Pi, set_up};
use crate::support::sshd::Remote;
use crate::support::*;

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn an_agent_uses_the_remote_pi_and_can_ask_and_be_steered() {
    let (local, remote) = pair();
    let model = Model::start(&remote.machine);
    local.repo(&[("a", "1\n")]);
    local.configure(json!({"pi_bin": "none-here"}));
    let (job, watch) =
        (local.task(&["--on", "box", "--parent", "p", "Change a"]), local.watch("p"));
    model.next().call("ask_parent", json!({"question": "To what?"}));
    assert_fields(&watch.json(), json!({"kind": "question", "job": job}));
    local.run(&["steer", &job, "To two."]).ok();
    let request = model.next();
    assert_has(&request.news(), "To two.");
    request.bash("echo 2 > a");
    model.next().say("Changed.");
    assert_fields(
        &local.ended(&job),
        json!({"status": "done", "result": "Changed.", "changes": [{"status": "M", "path": "a"}]}),
    );
    assert_eq!(local.run(&["cost", "--json"]).json()["total"]["usage"]["cost"], 0.75);
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_loop_runs_there_or_here_with_its_check_there() {
    for is_remote in [true, false] {
        let (local, remote) = pair();
        let model = Model::start(if is_remote { &remote.machine } else { &local });
        local.repo(&[("a", "broken\n")]);
        let check = format!("grep fixed a && test $HOME = {}", remote.machine.home.display());
        let (sensor, on) = if is_remote {
            (check, &["--on", "box"][..])
        } else {
            (format!("bg_bash --on box --wait '{check}'"), &[][..])
        };
        let job = local.bg(&["loop", "--task", "Fix a", "--check", &sensor]).args(on).run().ok();
        model.next().bash("echo fixed > a");
        model.next().say("Fixed.");
        assert_eq!(local.ended(&job)["status"], "done", "{}", local.log(&job));
        // A landing would run the check here, where it is made to fail.
        local.bg(&["worktree", "merge", &job]).args(is_remote.then_some("--force")).run().ok();
        assert_eq!(local.read("a"), "fixed\n");
    }
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn pi_is_woken_once_by_a_job_that_ended_while_the_link_was_down() {
    let (local, model) = set_up();
    let (remote, pi) = (Remote::start(&local), Pi::open(&local, "s"));
    pi.prompt("go");
    let request = model.next();
    assert_has(&request.system(), "the machines are: box");
    request.call("bg_bash", json!({"command": "true", "options": {"on": "direct"}}));
    let request = model.next();
    assert_has(&request.news(), "not one of the person's machines");
    request.call("bg_bash", json!({"name": "far", "command": format!("echo up; {}; echo RE''SULT", local.gate("end")), "options": {"on": "box"}}));
    model.next().say("started");
    pi.settles();
    local.printed("far", "up");
    remote.cut();
    local.open("end");
    remote.machine.ended("far");
    remote.restore();
    model.next().say("seen");
    pi.settles();
    assert_count(&pi.is_quiet(&local, &model), "RESULT", 1);
}
