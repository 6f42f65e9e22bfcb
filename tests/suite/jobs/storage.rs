//! Logs, retention, and records that others wrote.

use std::fs;
use std::time::UNIX_EPOCH;

use serde_json::json;

use crate::support::*;

fn plant(sandbox: &Sandbox, name: &str, fields: serde_json::Value) -> std::path::PathBuf {
    let slug = name.split('-').nth(2);
    let mut record =
        json!({"name": name, "slug": slug, "kind": "bash", "cwd": "/", "started_at": 1000});
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    sandbox.write(sandbox.state().join(format!("{name}.json")), record.to_string())
}

#[test]
fn a_capped_log_keeps_its_start_and_its_end_and_marks_the_cut() {
    let sandbox = Sandbox::new();
    let mut launch = sandbox.bg(&[
        "bash",
        "echo error: FIRST; yes $(printf %099d 0) | head -c 50000000; echo END; false",
    ]);
    let job = launch.env("PI_BG_MAX_LOG_BYTES", "1000000").run().ok();
    assert_eq!(sandbox.printed(&job, "^END"), "END");
    assert_eq!(sandbox.ended(&job)["output_bytes"], 50_000_017);
    let log = sandbox.log(&job);
    assert!((400_000..=1_000_000).contains(&log.len()), "{}", log.len());
    assert!(log.starts_with("error: FIRST\n") && log.ends_with("0\nEND\n"));
    assert_count(&log, "\n[pi-bg: the log reached its cap", 1);
    assert_eq!(sandbox.printed(&job, "FIRST"), "error: FIRST");
}

#[test]
fn logs_prints_the_last_lines_and_follows() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&[&format!("seq 3; {}; printf 4", sandbox.gate("end"))]);
    sandbox.printed(&job, "3");
    let mut follower = sandbox.bg(&["logs", "-f", "-n", "1", &job]).start();
    assert_eq!(follower.line(), "3");
    sandbox.open("end");
    assert_eq!((follower.line().as_str(), follower.exit_code()), ("4", Some(0)));
    let last = ["0", "2", "9"].map(|lines| sandbox.run(&["logs", "-n", lines, &job]).stdout);
    assert_eq!(last, ["", "3\n4", "1\n2\n3\n4"]);
}

#[test]
fn retention_runs_by_itself_and_keeps_what_is_undelivered_or_recent() {
    let sandbox = Sandbox::new();
    let undelivered = sandbox.launch(&["--parent", "p", "true"]);
    sandbox.wrapper_gone(&undelivered);
    let long_ago = json!({"version": 1, "status": "done", "completed_at": 2000, "parent": "p"});
    let undelivered = plant(&sandbox, &undelivered, long_ago.clone());
    let expired = plant(&sandbox, "pi-bg-old-1", long_ago);
    let log = sandbox.write(expired.with_extension("log"), "old output");
    let legacy = plant(&sandbox, "pi-bg-legacy-1", json!({"completed_at": 2000, "exit_code": 0}));
    fs::remove_dir_all(sandbox.state().join("retention")).unwrap();

    let recent = sandbox.launch(&["true"]);
    sandbox.wrapper_gone(&recent);
    assert_eq!(
        [expired, log, undelivered, legacy].map(|file| file.exists()),
        [false, false, true, true]
    );
    assert_eq!(sandbox.record(&recent)["status"], "done");
}

#[test]
fn clean_removes_only_ended_and_delivered_jobs() {
    let sandbox = Sandbox::new();
    let [ended, undelivered] =
        [&["true"][..], &["--parent", "p", "true"]].map(|args| sandbox.launch(args));
    sandbox.launch(&["sleep 600"]);
    sandbox.run(&["wait", &ended, &undelivered]).ok();
    sandbox.run(&["clean"]).is(expect![[r#"
        exit 0
        out| Removed 0 jobs.
        out| Kept 2 jobs that ended recently; --all removes those too.
    "#]]);
    let cleaned = sandbox.run(&["clean", "--all", "--json"]).json();
    assert_fields(
        &cleaned,
        json!({"removed": [ended], "recent": 0, "undelivered": 1, "with_worktree": 0, "in_use": 0}),
    );
    assert_eq!(sandbox.records().len(), 2);
}

#[test]
fn the_older_extensions_records_show_correctly_and_stay_untouched() {
    let sandbox = Sandbox::new();
    let agent =
        json!({"kind": "pi", "prompt": "hi", "model": "m", "completed_at": 4000, "exit_code": 0});
    let files = [
        plant(&sandbox, "pi-bg-done-1", agent),
        plant(&sandbox, "pi-bg-failed-1", json!({"completed_at": 2000, "exit_code": 2})),
        plant(&sandbox, "pi-bg-killed-1", json!({"completed_at": 2000, "exit_code": -1})),
        plant(&sandbox, "pi-bg-lost-1", json!({})),
    ];
    let before = files.each_ref().map(|file| fs::read(file).unwrap());
    let records = sandbox.records();
    assert!(records.len() == 4 && records.iter().all(|r| r["status"] == r["slug"]), "{records:?}");
    assert_eq!(sandbox.record("done")["model"], "m");
    assert_has(&sandbox.run(&["status", "done"]).ok(), "done  3s");
    sandbox.run(&["kill", "lost"]).ok();
    assert_eq!(files.map(|file| fs::read(file).unwrap()), before);
}

#[test]
fn a_record_left_running_by_a_reboot_is_lost_and_keeps_its_unknown_fields() {
    let sandbox = Sandbox::new();
    let fields = json!({"version": 1, "status": "running", "parent": "p", "pid": 1, "theirs": [1]});
    let file = plant(&sandbox, "pi-bg-old-1", fields);
    assert_eq!(sandbox.records()[0]["status"], "lost");
    assert_has(&fs::read_to_string(file).unwrap(), "theirs");
    assert_eq!(sandbox.pending(), ["pi-bg-old-1.finished"]);
}

#[test]
fn an_unreadable_record_is_named_left_alone_and_breaks_nothing() {
    let sandbox = Sandbox::new();
    let broken = sandbox.write(sandbox.state().join("pi-bg-true-1.json"), "{\"name\":");
    sandbox.ended(&sandbox.launch(&["true"]));
    let list = sandbox.run(&["list", "--json"]).exits(0);
    assert_eq!(list.json().as_array().unwrap().len(), 1);
    assert_has(&list.stderr, &format!("warning: cannot read the record {}", broken.display()));
    sandbox.run(&["clean", "--all"]).ok();
    assert_eq!(fs::read_to_string(broken).unwrap(), "{\"name\":");
}

/// Speed is the benchmark's business. This shows why history costs nothing: it is never read.
#[test]
fn launch_wait_and_watch_never_open_finished_records() {
    let sandbox = Sandbox::new();
    sandbox.wrapper_gone(&sandbox.launch(&["--name", "job", "true"]));
    // Whoever opens this record hangs.
    sandbox.command("mkfifo").arg(sandbox.state().join("pi-bg-job-1.json")).run().ok();
    for parent in ["", "p"] {
        let job = sandbox.launch(&["--name", "job", "--parent", parent, "true"]);
        sandbox.wrapper_gone(&job);
        assert_has(&sandbox.run(&["wait", "job", "--parent", parent, "--json"]).ok(), &job);
    }
    assert_eq!(sandbox.watch("p").json()["status"], "done");
}

#[test]
fn clean_keeps_the_ended_parts_of_a_live_job() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let last = format!("echo $$ > ~/work/pids; {}", sandbox.gate("end"));
    let nodes = json!([{"name": "a", "cmd": "true"}, {"name": "b", "cmd": last, "after": "a"}]);
    sandbox.write("../graph.json", json!({"nodes": nodes}).to_string());
    sandbox.run(&["loop", "--graph", "../graph.json"]).ok();
    sandbox.pids(1);
    let cleaned = sandbox.run(&["clean", "--all", "--json"]).json();
    assert_eq!((&cleaned["removed"], &cleaned["in_use"]), (&json!([]), &json!(1)));
}

/// A wrapper that dies before it has written a record leaves only its entry.
#[test]
fn a_name_is_not_used_again_while_its_repair_is_due() {
    let sandbox = Sandbox::new();
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    for second in now..=now + WAIT_TIMEOUT.as_secs() {
        sandbox.write(sandbox.state().join(format!("live/pi-bg-job-{second}")), "");
    }
    let job = sandbox.launch(&["--name", "job", "true"]);
    assert!(job.ends_with("-2"), "{job}");
    assert_eq!(sandbox.records().len(), 1);
}
