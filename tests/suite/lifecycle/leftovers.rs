//! What is gone is wholly gone, and what is not ours to remove stays.

use rustix::process::Signal;
use serde_json::json;

use crate::support::pi::{Pi, set_up, with_model};
use crate::support::*;

/// Each process lives only until it has started the next, which leaves its session.
#[cfg(target_os = "linux")]
fn kill_a_respawner(sandbox: &Sandbox, kill_wrapper: bool) {
    sandbox.write("hop", "[ -e stop ] && exit; echo $1 > n; setsid bash hop $(($1+1)) &");
    let job =
        sandbox.bg(&["bash", "bash hop 0; sleep 600"]).env("PI_BG_KILL_GRACE", "0.2").run().ok();
    let hops = || std::fs::read_to_string(sandbox.work.join("n")).ok()?.trim().parse::<u32>().ok();
    until("it hops", || hops() > Some(20));
    if kill_wrapper {
        signal(sandbox.wrapper_pid(&job), Signal::KILL);
    }
    let killed = sandbox.run(&["kill", &job, "--json"]);
    std::fs::remove_file(sandbox.work.join("n")).unwrap();
    // A survivor would hop at least once while this runs twenty processes of its own.
    sandbox.sh("for _ in {1..20}; do bash -c :; done; touch stop");
    if cfg!(feature = "portable") && killed.code != Some(0) {
        // The code for macOS catches it only by luck, and has to say so.
        return assert!(killed.exits(1).stderr.contains("could not be stopped"));
    }
    assert!(!sandbox.work.join("n").exists(), "it still hops: {killed:?}");
    assert_eq!(killed.exits(0).json()["jobs"][0]["survivors"], json!(null));
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_that_keeps_respawning_is_stopped_even_if_its_wrapper_has_died() {
    kill_a_respawner(&Sandbox::new(), false);
    kill_a_respawner(&Sandbox::new(), true);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "starts 500 jobs: run scripts/test"]
fn a_process_that_keeps_respawning_is_stopped_among_500_other_jobs() {
    let sandbox = Sandbox::new();
    for n in 0..500 {
        sandbox.launch(&["--name", &format!("other{n}"), "--", "sleep", "600"]);
    }
    kill_a_respawner(&sandbox, false);
    assert_eq!(sandbox.live().len(), 500);
    sandbox.tmux(&["kill-server"]).ok();
    until("the others have ended", || sandbox.live().is_empty());
}

#[test]
fn a_short_retention_in_one_launchers_environment_is_for_its_own_job_only() {
    let sandbox = Sandbox::new();
    let (kept, mut brief) = (sandbox.launch(&["true"]), sandbox.bg(&["bash", "true"]));
    sandbox.wrapper_gone(&kept);
    std::fs::remove_dir_all(sandbox.state().join("retention")).unwrap();
    brief.env("PI_BG_RETENTION", "0").run().ok();
    until("the second job is over", || sandbox.processes().is_empty());
    sandbox.run(&["clean"]).ok();
    assert_eq!(sandbox.records().iter().map(|job| &job["name"]).collect::<Vec<_>>(), [&kept]);
}

#[test]
fn a_lost_groups_members_do_not_show_as_running() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let node = |name| json!({"name": name, "cmd": "echo $$ >> ~/work/pids; exec sleep 600"});
    sandbox.write("../graph.json", json!({"nodes": [node("a"), node("b")]}).to_string());
    let job = sandbox.run(&["loop", "--graph", "../graph.json", "--name", "g"]).ok();
    let pids = sandbox.pids(2);
    sandbox.shows(&job, "/members/1/status", "running");
    signal(sandbox.wrapper_pid(&job), Signal::KILL);
    let record = sandbox.ended(&job);
    assert_eq!(record["status"], "lost");
    assert!(
        record["members"].as_array().unwrap().iter().all(|member| member["status"] == "killed"),
        "{record}"
    );
    assert!(!pids.into_iter().any(is_running));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_killed_or_lost_workers_question_is_withdrawn() {
    for is_lost in [false, true] {
        let (sandbox, model) = with_model();
        let job = sandbox.task(&["--parent", "me", "go"]);
        let watch = sandbox.bg(&["watch", "--parent", "me", "--withdrawals"]).start();
        model.next().call("ask_parent", json!({"question": "which?"}));
        let question = watch.json();
        if is_lost {
            signal(sandbox.wrapper_pid(&job), Signal::KILL);
        }
        sandbox.run(&["kill", &job]).ok();
        assert_eq!(watch.json(), json!({"withdrawn": question["id"]}));
        assert_eq!(sandbox.pending(), [format!("{job}.finished")]);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_model_that_was_busy_never_hears_a_question_that_has_been_withdrawn() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.parent().call("bg_task", json!({"name": "asker", "prompt": "ASKER"}));
    let busy = model.parent();
    model.worker("ASKER").call("ask_parent", json!({"question": "WHICH COLOUR?"}));
    sandbox.shows("asker", "/condition", "asking");
    busy.call("bg_kill", json!({"name": "asker"}));
    model.parent().say("stopped");
    pi.settles();
    assert_count(&pi.is_quiet(&sandbox, &model), "waits for an answer", 0);
}

#[test]
fn clean_all_leaves_no_file_socket_or_lock() {
    let sandbox = Sandbox::new();
    let launch = |script| {
        sandbox.bg(&["bash", "--parent", "p", script]).env("PI_BG_LOG", "debug").run().ok()
    };
    let [done, killed, lost] = ["true", "sleep 600", "sleep 600"].map(launch);
    signal(sandbox.wrapper_pid(&lost), Signal::KILL);
    sandbox.run(&["kill", &killed, &lost]).ok();
    sandbox.ended(&done);
    for step in 1..=3 {
        sandbox.bg(&["bash", "true"]).env("PI_BG_CRASH", format!("bash:{step}")).run();
    }
    until("all has ended", || sandbox.processes().is_empty());
    for notice in sandbox.pending() {
        sandbox.run(&["ack", "--parent", "p", &notice]).ok();
    }
    sandbox.run(&["clean", "--all"]).ok();
    let mut left =
        [Sandbox::files_under(&sandbox.state()), Sandbox::files_under(&sandbox.tmux_dir)].concat();
    left.retain(|file| !file.ends_with("retention/last-run"));
    assert!(left.is_empty(), "{left:#?}");
}

#[test]
fn the_diagnostic_log_is_written_only_on_request_and_has_no_secret() {
    let sandbox = Sandbox::new();
    sandbox.wrapper_gone(&sandbox.launch(&["true"]));
    assert!(!sandbox.state().join("debug.log").exists());

    let mut launch = sandbox.bg(&["bash", "--name", "j", "echo IN-THE-SCRIPT $API_KEY $PLAIN"]);
    let job = launch
        .envs([("PI_BG_LOG", "debug"), ("API_KEY", "sk-hush"), ("PLAIN", "quiet-please")])
        .run()
        .ok();
    sandbox.wrapper_gone(&job);
    let log = sandbox.diagnostics();
    ["launched", "the work has ended", "reported"].iter().for_each(|event| assert_has(&log, event));
    ["IN-THE-SCRIPT", "sk-hush", "quiet-please"]
        .iter()
        .for_each(|secret| assert_count(&log, secret, 0));
}
