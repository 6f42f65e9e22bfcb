//! The link drops, and either machine goes down.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{on_box, pair};
use crate::support::*;

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn the_job_goes_on_and_its_log_has_no_gap_and_no_repeat() {
    let (near, remote) = pair();
    let job =
        on_box(&near, &[&format!("seq 100000; {}; seq 100001 200000; exit 3", near.gate("more"))]);
    near.printed(&job, "^100000");
    remote.cut();
    near.shows(&job, "/condition", "unreachable");
    near.open("more");
    remote.far.ended(near.record(&job)["far"]["job"].as_str().unwrap());
    assert_eq!(near.record(&job)["status"], "running");
    remote.restore();
    assert_fields(
        &near.ended(&job),
        json!({"status": "failed", "exit_code": 3, "condition": null}),
    );
    near.sh(&format!("seq 200000 | cmp - <(pi-bg logs {job})"));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_kill_that_cannot_get_through_fails_and_is_carried_out_later_and_a_timeout_holds_there() {
    let (near, remote) = pair();
    let start = |name, limit| {
        on_box(&near, &["--name", name, "--timeout", limit, "echo $$ >> work/pids; exec sleep 600"])
    };
    let jobs = [start("killed", "600"), start("abandoned", "600")];
    remote.far.pids(2);
    let timed = start("timed", "6");
    let pids = remote.far.pids(3);
    [&jobs[0], &jobs[1], &timed].iter().for_each(|job| near.shows(job, "/status", "running"));
    remote.cut();
    let failed = near.run(&["kill", &jobs[0]]).exits(1).stderr;
    assert_has(&failed, "may still be running: cannot reach box");
    near.run(&["kill", "--abandon", &jobs[1]]).ok();
    until("its time is up", || !is_running(pids[2]));
    assert_eq!(
        [&jobs[0], &jobs[1], &timed].map(|job| near.record(job)["status"].clone()),
        ["running", "lost", "running"]
    );
    signal(near.wrapper_pid(&jobs[0]), Signal::KILL);
    remote.restore();
    assert_eq!(
        [&jobs[0], &timed].map(|job| near.ended(job)["status"].clone()),
        ["killed", "timeout"]
    );
    assert_eq!(pids.into_iter().filter(|&pid| is_running(pid)).count(), 1);
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn after_a_reboot_here_it_is_found_again_and_after_one_there_it_is_lost() {
    let (near, remote) = pair();
    near.repo(&[]);
    let job = on_box(
        &near,
        &[
            "--parent",
            "p",
            &format!("echo one; {}; echo two; echo half > done; sleep 600", near.gate("more")),
        ],
    );
    near.printed(&job, "one");
    let wrapper = near.wrapper_pid(&job);
    near.tmux(&["kill-server"]);
    until("its wrapper is gone", || !is_running(wrapper));
    assert_eq!(near.run(&["recover"]).ok(), "There is nothing to recover.");
    near.processes().into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
    near.open("more");
    near.printed(&job, "two");
    until("it has written", || {
        remote.far.sh("cat ~/.cache/pi-bg/trees/*/*/1/done || true") == "half"
    });
    remote.far.tmux(&["kill-server"]);
    assert_fields(
        &near.ended(&job),
        json!({"status": "lost", "changes": [{"status": "A", "path": "done"}]}),
    );
    assert_eq!((near.log(&job).as_str(), near.pending().len()), ("one\ntwo\n", 1));
}
