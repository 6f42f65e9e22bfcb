//! Stopped means stopped, and a job is never misreported.

use rustix::process::Signal;

use crate::support::*;

/// A grandchild, a daemon, a child that ignores TERM, and a child with no environment.
const STUBBORN_FAMILY: &str = r#"
    member='echo $$ >> pids; exec sleep 600'
    bash -c "bash -c '$member' & wait" &
    (set -m; bash -c "$member" &)
    bash -c "trap '' TERM HUP; $member" &
    env -i /bin/sh -c "$member" &
    wait"#;

fn launch_family(sandbox: &Sandbox) -> (String, Vec<u32>) {
    let mut launch = sandbox.bg(&["bash", "--parent", "p", STUBBORN_FAMILY]);
    (launch.env("PI_BG_KILL_GRACE", "0.2").run().ok(), sandbox.pids(4))
}

#[test]
fn kill_returns_only_when_every_process_is_gone() {
    let sandbox = Sandbox::new();
    let (job, pids) = launch_family(&sandbox);
    let reply = sandbox.run(&["kill", &job, "--json"]).exits(0).json();
    assert!(!pids.into_iter().any(is_running));
    assert_eq!(
        (&reply["jobs"][0]["status"], &reply["jobs"][0]["exit_code"]),
        (&"killed".into(), &(-1).into())
    );
    assert_eq!(reply["notices"][0], format!("{job}.finished"));
}

#[test]
fn a_killed_job_gets_time_to_clean_up_and_its_last_words_are_logged() {
    let sandbox = Sandbox::new();
    let script = "trap 'seq 100000; exit' TERM; sleep 600 & echo ready; wait";
    let job = sandbox.bg(&["bash", script]).env("PI_BG_KILL_GRACE", "30").run().ok();
    sandbox.printed(&job, "ready");
    sandbox.run(&["kill", &job]).ok();
    assert!(sandbox.log(&job).ends_with("\n100000\n"));
}

#[test]
fn a_job_ends_with_its_process_and_the_notice_names_what_it_left() {
    let sandbox = Sandbox::new();
    let script = "sleep 600 & echo $! > pids; echo done";
    let job = sandbox.launch(&["--parent", "p", script]);
    assert_eq!(sandbox.ended(&job)["status"], "done");
    let pid = sandbox.pids(1)[0];
    assert!(!is_running(pid));
    let notice = sandbox.watch("p").json();
    assert_has(notice["text"].as_str().unwrap(), "Stopped what it left running:");
    assert_has(notice["text"].as_str().unwrap(), &format!("({pid})"));
}

#[test]
fn keep_background_runs_until_the_last_descendant_exits() {
    let sandbox = Sandbox::new();
    let script = format!("({}; echo late) & echo $$ > pids", sandbox.gate("end"));
    let job = sandbox.launch(&["--keep-background", &script]);
    let shell = sandbox.pids(1)[0];
    until("the shell has exited", || !is_running(shell));
    sandbox.run(&["wait", &job, "--timeout", "0.3"]).exits(124);
    sandbox.open("end");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(sandbox.log(&job), "late\n");
}

#[test]
fn a_killed_wrapper_is_noticed_unprompted_and_cleaned_up_after() {
    let sandbox = Sandbox::new();
    let watcher = sandbox.watch("p");
    let (job, pids) = launch_family(&sandbox);
    signal(sandbox.wrapper_pid(&job), Signal::KILL);
    let notice = watcher.json();
    assert_eq!([&notice["job"], &notice["status"]], [&job, "lost"]);
    assert!(!pids.into_iter().any(is_running));
    assert_eq!(sandbox.pending().len(), 1);
}

#[test]
fn waiters_return_when_the_wrapper_is_killed() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["--parent", "p", "echo $$ > pids; echo up; exec env -i sleep 600"]);
    let waiters = [(); 3].map(|()| sandbox.bg(&["wait", &job, "--json"]).start());
    let mut follower = sandbox.bg(&["logs", "-f", &job]).start();
    assert_eq!(follower.line(), "up");
    signal(sandbox.wrapper_pid(&job), Signal::KILL);
    for mut waiter in waiters {
        assert_eq!(waiter.json()["jobs"][0]["status"], "lost");
        assert_eq!(waiter.exit_code(), Some(1));
    }
    assert_eq!(follower.exit_code(), Some(0));
    assert!(!is_running(sandbox.pids(1)[0]));
    assert_eq!(sandbox.pending().len(), 1);
}

#[test]
fn a_killed_tmux_server_ends_its_jobs_with_one_notice_each() {
    let sandbox = Sandbox::new();
    let watcher = sandbox.watch("p");
    let (job, pids) = launch_family(&sandbox);
    signal(sandbox.tmux(&["display", "-p", "#{pid}"]).ok().parse().unwrap(), Signal::KILL);
    assert_eq!(watcher.json()["status"], "killed");
    assert!(!pids.into_iter().any(is_running));
    sandbox.wrapper_gone(&job);
    assert_eq!(sandbox.pending().len(), 1);
    sandbox.run(&["bash", "--wait", "true"]).ok();
}

#[test]
fn closing_the_session_by_hand_kills_the_job() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["sleep 600"]);
    sandbox.tmux(&["kill-session", "-t", &job]).ok();
    assert_eq!(sandbox.ended(&job)["status"], "killed");
}

#[test]
fn a_killed_queued_job_never_starts() {
    let sandbox = Sandbox::new();
    let first = sandbox.launch(&[&sandbox.gate("end")]);
    let queued = sandbox.launch(&["--after", &first, "touch ran"]);
    sandbox.run(&["kill", &queued]).ok();
    sandbox.open("end");
    sandbox.ended(&first);
    sandbox.wrapper_gone(&queued);
    assert!(!sandbox.work.join("ran").exists());
}

#[test]
fn killing_a_job_kills_the_jobs_that_it_started_even_through_an_ended_one() {
    let sandbox = Sandbox::new();
    let script = r#"bg_bash --wait "bg_bash --name inner 'sleep 600'"; echo ready; sleep 600"#;
    let outer = sandbox.launch(&[script]);
    sandbox.printed(&outer, "^ready");
    assert_eq!(sandbox.record("inner")["status"], "running");
    sandbox.run(&["kill", &outer]).ok();
    assert_eq!(sandbox.record("inner")["status"], "killed");
}

#[test]
fn a_normal_end_leaves_a_child_job_running_even_on_a_server_that_the_job_started() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["bash", "--wait", "PI_BG_TMUX_SOCKET=other bg_bash --name inner 'sleep 600'"])
        .ok();
    assert_eq!(sandbox.record("inner")["status"], "running");
}

#[test]
fn a_slug_means_the_callers_own_job() {
    let sandbox = Sandbox::new();
    let mine = sandbox.launch(&["--name", "build", "--parent", "me", "true"]);
    let theirs = sandbox.launch(&["--name", "build", "--parent", "them", "sleep 600"]);
    sandbox.ended(&mine);
    sandbox.bg(&["kill", "build"]).env("PI_SESSION_ID", "me").run().is(expect![[r#"
        exit 0
        out| build is done after SPAN (exit code 0).
    "#]]);
    sandbox.bg(&["kill", "build"]).env("PI_SESSION_ID", "third").run().is(expect![[r#"
        exit 2
        err| error: no job named "build"
        err| hint: pi-bg-build-TIME belongs to another parent; its full name reaches it
    "#]]);
    assert_eq!(sandbox.record(&theirs)["status"], "running");
}

#[test]
fn killing_a_lost_job_kills_the_jobs_that_it_started() {
    let sandbox = Sandbox::new();
    let outer = sandbox.launch(&["bg_bash --name inner 'sleep 600'; echo ready; sleep 600"]);
    sandbox.printed(&outer, "^ready");
    signal(sandbox.wrapper_pid(&outer), Signal::KILL);
    assert_eq!(sandbox.ended(&outer)["status"], "lost");
    sandbox.run(&["kill", &outer]).ok();
    assert_eq!(sandbox.record("inner")["status"], "killed");
}

#[test]
fn kill_spares_a_wrapper_that_cannot_write_its_result_yet() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["--parent", "p", "sleep 600"]);
    // A file where the outboxes belong stops even root.
    let obstacle = sandbox.write(sandbox.state().join("outbox"), "");
    let refused = sandbox.run(&["kill", &job]);
    std::fs::remove_file(obstacle).unwrap();
    refused.is(expect![[r#"
        exit 1
        err| error: sleep-600 has ended, but cannot post a notice in ~/.pi/agent/bg-tasks: Not a directory (os error 20) at path "~/.pi/agent/bg-tasks/outbox/148de9c5a7a44d19e56cd9ae/.tmp"
        err| hint: make it a writable directory with free space, or move it with PI_BG_STATE_DIR or PI_CODING_AGENT_DIR
    "#]]);
    assert_eq!(sandbox.watch("p").json()["status"], "killed");
}

#[test]
fn a_scripts_last_background_work_is_finished_and_an_earlier_server_is_stopped() {
    let sandbox = Sandbox::new();
    // Longer than the time that any leftover process gets. Like ssh, `lean` closes what it inherits.
    let start =
        "set -euo pipefail; work() { sleep 0.3; echo $1; }; lean() { exec 197>&-; work $1; }
        trap 'echo end' EXIT; sleep 600 & echo $! > pids";
    let long = format!("# {}\nwork a & work b &", "x".repeat(110_000));
    sandbox.script("sub/both.sh", "for f in a b; do sleep 0.3 && echo $f & done");
    let endings = [
        "for f in a b; do work $f & done",
        "printf '%s\\n' a b | while read f; do lean $f & done # all at once",
        "(work a &); work b & disown",
        "cd sub && ./both.sh",
        &long,
    ];
    for ending in endings {
        let script = sandbox.write("script", format!("{start}\n{ending}"));
        let job = sandbox.sh(&format!("pi-bg bash - < {}", script.display()));
        assert_eq!(sandbox.ended(&job)["status"], "done");
        let log = sandbox.log(&job);
        assert!(["a\nb\nend\n", "b\na\nend\n"].contains(&log.as_str()), "{log}");
        assert!(!is_running(sandbox.pids(1)[0]));
    }
    let job = sandbox.launch(&["for f in a; do sleep 0.3 && echo $f & test -z $f; done"]);
    assert_eq!((&sandbox.ended(&job)["exit_code"], &*sandbox.log(&job)), (&1.into(), "a\n"));

    sandbox
        .sh("echo item | pi-bg bash --each - --wait 'sleep 0.3 && touch \"$1\" &'; test -e item");
}
