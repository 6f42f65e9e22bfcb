//! The link drops, and either machine goes down.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{on_box, pair};
use crate::support::*;

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn the_job_goes_on_and_its_log_has_no_gap_and_no_repeat() {
    let (local, remote) = pair();
    let job = on_box(
        &local,
        &[&format!("seq 100000; {}; seq 100001 200000; exit 3", local.gate("more"))],
    );
    local.printed(&job, "^100000");
    remote.cut();
    local.shows(&job, "/condition", "unreachable");
    local.open("more");
    remote.machine.ended(local.record(&job)["far"]["job"].as_str().unwrap());
    assert_eq!(local.record(&job)["status"], "running");
    remote.restore();
    assert_fields(
        &local.ended(&job),
        json!({"status": "failed", "exit_code": 3, "condition": null}),
    );
    local.sh(&format!("seq 200000 | cmp - <(pi-bg logs {job})"));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_kill_that_cannot_get_through_fails_and_is_carried_out_later_and_a_timeout_holds_there() {
    let (local, remote) = pair();
    let start = |name, limit| {
        on_box(
            &local,
            &["--name", name, "--timeout", limit, "echo $$ >> work/pids; exec sleep 600"],
        )
    };
    let jobs = [start("killed", "600"), start("abandoned", "600")];
    remote.machine.pids(2);
    let timed = start("timed", "6");
    let pids = remote.machine.pids(3);
    [&jobs[0], &jobs[1], &timed].iter().for_each(|job| local.shows(job, "/status", "running"));
    remote.cut();
    let failed = local.run(&["kill", &jobs[0]]).exits(1).stderr;
    assert_has(&failed, "may still be running: cannot reach box");
    local.run(&["kill", "--abandon", &jobs[1]]).ok();
    until("its time is up", || !is_running(pids[2]));
    assert_eq!(
        [&jobs[0], &jobs[1], &timed].map(|job| local.record(job)["status"].clone()),
        ["running", "lost", "running"]
    );
    signal(local.wrapper_pid(&jobs[0]), Signal::KILL);
    remote.restore();
    assert_eq!(
        [&jobs[0], &timed].map(|job| local.ended(job)["status"].clone()),
        ["killed", "timeout"]
    );
    assert_eq!(pids.into_iter().filter(|&pid| is_running(pid)).count(), 1);
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn after_a_reboot_here_it_is_found_again_and_after_one_there_it_is_lost() {
    let (local, remote) = pair();
    local.repo(&[]);
    let job = on_box(
        &local,
        &[
            "--parent",
            "p",
            &format!("echo one; {}; echo two; echo half > done; sleep 600", local.gate("more")),
        ],
    );
    local.printed(&job, "one");
    let wrapper = local.wrapper_pid(&job);
    local.tmux(&["kill-server"]);
    until("its wrapper is gone", || !is_running(wrapper));
    assert_eq!(local.run(&["recover"]).ok(), "There is nothing to recover.");
    local.processes().into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
    local.open("more");
    local.printed(&job, "two");
    until("it has written", || {
        remote.machine.sh("cat ~/.cache/pi-bg/trees/*/*/1/done || true") == "half"
    });
    remote.machine.tmux(&["kill-server"]);
    assert_fields(
        &local.ended(&job),
        json!({"status": "lost", "changes": [{"status": "A", "path": "done"}]}),
    );
    assert_eq!((local.log(&job).as_str(), local.pending().len()), ("one\ntwo\n", 1));
}
