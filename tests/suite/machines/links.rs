//! The link drops, and either machine goes down.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{link_pid, on_box, pair};
use crate::support::sshd::{Remote, share_connection};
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
            &["--name", name, "--timeout", limit, "echo $$ >> ~/work/pids; exec sleep 600"],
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

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_shared_connection_that_hangs_is_noticed_and_a_kill_returns() {
    let (local, remote) = pair();
    let master = share_connection(&local);
    let job = on_box(&local, &["echo up; sleep 600"]);
    local.printed(&job, "up");
    remote.hang();
    let failed = local.run(&["kill", &job]).exits(1).stderr;
    assert_has(&failed, "may still be running: cannot reach box: it has stopped answering");
    assert_eq!(local.record(&job)["condition"], "unreachable");
    drop(master);
    remote.restore();
    assert_eq!(local.ended(&job)["status"], "killed");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_refused_key_is_not_tried_again_and_again() {
    let (local, remote) = pair();
    let script = format!("echo up; {}", local.gate("end"));
    let jobs = [(); 4].map(|()| on_box(&local, &[&script]));
    jobs.iter().for_each(|job| drop(local.printed(job, "up")));
    assert_eq!(remote.connections(), 1);
    remote.machine.sh("mv ~/user.pub ~/other.pub");
    kill_process(link_pid(&local).unwrap(), Signal::KILL).unwrap();
    for job in &jobs {
        let reason = || local.record(job)["far"]["reason"].to_string();
        until("its key has been refused", || reason().contains("Permission denied"));
        // Each of these has its wrapper try again at once.
        local.run(&["kill", job]).exits(1);
    }
    assert_eq!(remote.connections(), 2);
    let launches = [(); 5].map(|()| local.run(&["bash", "--on", "box", "true"]).exits(1).stderr);
    assert_has(&launches[4], "so that you are not banned");
    assert_eq!(remote.connections(), 4);

    remote.machine.sh("mv ~/other.pub ~/user.pub");
    local.run(&["recover"]).ok();
    jobs.iter().for_each(|job| assert_eq!(local.ended(job)["status"], "killed"));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs sshd: run scripts/test"]
fn another_login_node_cannot_end_a_job() {
    let (local, machine) = (Sandbox::new(), Sandbox::new());
    let other =
        "PI_BG_STATE_DIR=~/other-node exec bwrap --dev-bind / / --unshare-uts --hostname other sh";
    let login = machine.script("../login", &format!("[ -e ~/elsewhere ] && {other}; exec sh"));
    let remote = Remote::with_config(&local, machine, &format!("ForceCommand {login}"));
    let job = on_box(&local, &[&format!("echo up; {}", local.gate("end"))]);
    local.printed(&job, "up");
    remote.machine.write("../elsewhere", "");
    remote.cut();
    remote.restore();
    let reason = || local.record(&job)["far"]["reason"].to_string();
    until("it has reached the other", || reason().contains("the link leads to other"));
    local.open("end");
    remote.machine.sh("rm ~/elsewhere");
    assert_eq!(local.ended(&job)["status"], "done");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_forwarded_agent_works_after_the_link_has_dropped() {
    let (local, remote) = pair();
    let socket = local.home.join("agent");
    let _agent = local.command("ssh-agent").arg("-Da").arg(&socket).start();
    until("the agent listens", || socket.exists());
    let key = remote.machine.home.join("user");
    local.command("ssh-add").env("SSH_AUTH_SOCK", &socket).arg(key).run().exits(0);
    local.write("../ssh_config", format!("ForwardAgent yes\n{}", local.read("../ssh_config")));
    let script = format!("ssh-add -l; {}; ssh-add -l", local.gate("again"));
    let job = local.bg(&["bash", "--on", "box", &script]).env("SSH_AUTH_SOCK", &socket).run().ok();
    local.printed(&job, "ED25519");
    remote.cut();
    local.shows(&job, "/condition", "unreachable");
    remote.restore();
    until("it is reached", || local.record(&job)["condition"].is_null());
    local.open("again");
    assert_eq!(local.ended(&job)["status"], "done", "{}", local.log(&job));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_kill_fails_and_names_a_remote_child_that_it_cannot_reach() {
    let (local, remote) = pair();
    let job = local.launch(&["bg_bash --on box --name child 'echo up; sleep 600'; sleep 600"]);
    let child = local.printed(&job, "pi-bg-child");
    local.printed(&child, "up");
    remote.cut();
    assert_has(&local.run(&["kill", &job]).exits(1).stderr, "child may still be running");
    remote.restore();
    assert_eq!(local.ended(&child)["status"], "killed");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_remote_monitor_goes_on_after_a_reboot_here() {
    let (local, _remote) = pair();
    let script = format!("echo FAIL 1; {}; echo FAIL 2; sleep 600", local.gate("more"));
    let job = on_box(&local, &["--parent", "p", "--notify-on", "FAIL", "--repeat", &script]);
    let first = local.watch("p").json();
    assert_fields(&first, json!({"line": "FAIL 1", "count": 1}));
    local.run(&["ack", "--parent", "p", first["id"].as_str().unwrap()]).ok();
    signal(local.wrapper_pid(&job), Signal::KILL);
    local.open("more");
    assert_fields(&local.watch("p").json(), json!({"line": "FAIL 2", "count": 1}));
}
