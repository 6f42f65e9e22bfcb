use std::fs;
use std::process::Stdio;

use rustix::process::{Pid, Signal, test_kill_process};

use crate::support::*;

#[test]
fn a_notice_is_repeated_until_it_is_acknowledged() {
    let sandbox = Sandbox::new();
    let first = sandbox.launch(&["--parent", "p", "echo result; exit 2"]);
    sandbox.ended(&sandbox.launch(&["--parent", "other", "true"]));
    let notice = sandbox.watch("p").json();
    assert_eq!(
        [&notice["job"], &notice["kind"], &notice["status"]],
        [&first, "finished", "failed"]
    );
    assert_has(notice["text"].as_str().unwrap(), "<output>\nresult\n</output>");
    assert_eq!(sandbox.run(&["wait", &first, "--json"]).json()["notices"][0], notice["id"]);
    assert_eq!(sandbox.watch("p").json(), notice);

    for _ in 0..2 {
        sandbox.run(&["ack", "--parent", "p", notice["id"].as_str().unwrap()]).ok();
    }
    let watcher = sandbox.watch("p");
    let second = sandbox.launch(&["--parent", "p", "true"]);
    assert_eq!(watcher.json()["job"], second);
}

#[test]
fn a_repair_posts_a_missing_notice_but_never_an_acknowledged_one() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["--parent", "p", &sandbox.gate("end")]);
    let entry = sandbox.state().join("live").join(&job);
    let contents = fs::read(&entry).unwrap();
    sandbox.open("end");
    sandbox.wrapper_gone(&job);

    // As if the wrapper had died between the final record and the notice.
    fs::remove_dir_all(sandbox.state().join("outbox")).unwrap();
    fs::write(&entry, &contents).unwrap();
    assert_eq!(sandbox.watch("p").json()["status"], "done");
    sandbox.record(&job);

    // As if it had died just before its last step.
    sandbox.run(&["ack", "--parent", "p", &format!("{job}.finished")]).ok();
    fs::write(&entry, &contents).unwrap();
    assert_eq!(sandbox.record(&job)["status"], "done");
    assert!(sandbox.pending().is_empty() && !entry.exists());
}

#[test]
fn a_notice_is_clean_and_at_most_4_kb() {
    let sandbox = Sandbox::new();
    let script = r"for n in {1..99}; do printf '\e[31m%0300d\0\xff\n' $n; done; echo END";
    let job = sandbox.launch(&["--parent", "p", script]);
    let notice = sandbox.watch("p").json();
    let text = notice["text"].as_str().unwrap();
    assert!(text.len() <= 4096 && !text.contains(['\x1b', '\0']), "{text:?}");
    assert_has(text, &format!("cut; the log is {}/{job}.log", sandbox.state().display()));
    assert_has(text, "END");
}

#[test]
fn notify_on_tells_of_the_first_match_while_the_job_goes_on() {
    let sandbox = Sandbox::new();
    let watcher = sandbox.watch("p");
    let script = format!("echo boot; echo ready 1; {}; echo ready 2", sandbox.gate("end"));
    sandbox.launch(&["--parent", "p", "--notify-on", r"ready \d", &script]);
    let notice = watcher.json();
    assert_eq!(
        [&notice["kind"], &notice["status"], &notice["line"]],
        ["matched", "running", "ready 1"]
    );
    sandbox.open("end");
    assert_eq!(watcher.json()["kind"], "finished");
}

#[test]
fn notices_can_be_turned_off() {
    let sandbox = Sandbox::new();
    let job = sandbox.bg(&["bash", "--parent", "p", "true"]).env("PI_BG_NOTIFY", "0").run().ok();
    sandbox.wrapper_gone(&job);
    assert!(sandbox.pending().is_empty());
}

#[test]
fn a_watcher_ends_when_its_reader_is_gone() {
    let sandbox = Sandbox::new();
    let mut watcher =
        sandbox.bg(&["watch", "--parent", "p"]).stdout(Stdio::piped()).spawn().unwrap();
    watcher.stdout.take();
    until("the watcher exits", || watcher.try_wait().unwrap().is_some());
    assert!(watcher.wait().unwrap().success());
}

#[test]
fn a_watcher_outlives_the_state_directory() {
    let sandbox = Sandbox::new();
    let watcher = sandbox.watch("p");
    for name in ["before", "after"] {
        let job = sandbox.launch(&["--parent", "p", "--name", name, "true"]);
        assert_eq!(watcher.json()["job"], job);
        sandbox.wrapper_gone(&job);
        fs::remove_dir_all(sandbox.state()).ok();
    }
}

#[test]
fn hosts_get_their_own_jobs_notices_and_inherit_those_of_one_that_leaves() {
    let sandbox = Sandbox::new();
    let launch =
        |host| sandbox.bg(&["bash", "--parent", "p", "true"]).env("PI_BG_HOST", host).run().ok();
    let watch = |host| sandbox.bg(&["watch", "--parent", "p", "--host", host]).start();
    let (a, job_a) = (watch("a"), launch("a"));
    assert_eq!(a.json()["job"], job_a);
    let b = watch("b");
    sandbox.run(&["ack", "--parent", "p", &format!("{job_a}.finished")]).ok();

    let second_a = launch("a");
    sandbox.ended(&second_a);
    let job_b = launch("b");
    assert_eq!(b.json()["job"], job_b);
    drop(a);
    assert_eq!(b.json()["job"], second_a);
}

/// The kernel's limit is shared with the rest of the machine, so the refusal is planted.
#[test]
#[cfg(target_os = "linux")]
fn notices_arrive_when_no_file_watch_can_be_created() {
    let sandbox = Sandbox::new();
    let source = "#include <errno.h>\n#include <fcntl.h>\n#include <unistd.h>\n\
        int inotify_init1(int flags) { close(creat(\"refused\", 0600)); errno = EMFILE; return -1; }";
    sandbox.write("full.c", source);
    sandbox.command("cc").args(["-shared", "-fPIC", "-o", "full.so", "full.c"]).run().ok();
    let mut watch = sandbox.bg(&["watch", "--parent", "p"]);
    let watcher = watch.env("LD_PRELOAD", sandbox.work.join("full.so")).start();
    until("the watch is refused", || sandbox.work.join("refused").exists());
    let job = sandbox.launch(&["--parent", "p", "true"]);
    assert_eq!(watcher.json()["job"], job);
}

#[test]
fn on_finish_gets_each_final_record_and_cannot_set_itself_off() {
    let sandbox = Sandbox::new();
    let script = "cat > ~/draft; bg_bash --wait --name alert true; mv ~/draft ~/work/alerted";
    sandbox.configure(serde_json::json!({"on_finish": script}));
    let alerted = || {
        until("the command has run", || sandbox.work.join("alerted").exists());
        let record: serde_json::Value = serde_json::from_str(&sandbox.read("alerted")).unwrap();
        std::fs::remove_file(sandbox.work.join("alerted")).unwrap();
        record["status"].clone()
    };
    sandbox.launch(&["exit 3"]);
    assert_eq!(alerted(), "failed");
    let job = sandbox.launch(&["sleep 600"]);
    signal(sandbox.wrapper_pid(&job), Signal::KILL);
    sandbox.ended(&job);
    assert_eq!((alerted(), sandbox.records().len()), ("lost".into(), 4));
}

#[test]
fn a_lost_jobs_on_finish_outlives_the_job_that_noticed() {
    let sandbox = Sandbox::new();
    let script = format!("{}; touch ~/work/alerted", sandbox.gate("alert"));
    let lost = sandbox.bg(&["bash", "sleep 600"]).env("PI_BG_ON_FINISH", script).run().ok();
    let next = sandbox.launch(&["--after", &lost, "true"]);
    signal(sandbox.wrapper_pid(&lost), Signal::KILL);
    sandbox.wrapper_gone(&next);
    assert_eq!(sandbox.record(&next)["status"], "skipped");
    sandbox.open("alert");
    until("the command has run", || sandbox.work.join("alerted").exists());
}

#[test]
fn a_watcher_keeps_no_zombie_of_a_lost_jobs_on_finish() {
    let sandbox = Sandbox::new();
    let watcher = sandbox.watch("p");
    let script = format!("printf '%s\\n' $PPID $$ >> ~/work/pids; {}", sandbox.gate("alert"));
    let mut launch = sandbox.bg(&["bash", "--parent", "p", "sleep 600"]);
    let lost = launch.env("PI_BG_ON_FINISH", script).run().ok();
    signal(sandbox.wrapper_pid(&lost), Signal::KILL);
    let pids = sandbox.pids(2);
    // Elsewhere it is an orphan from the start.
    if cfg!(all(target_os = "linux", not(feature = "portable"))) {
        assert_eq!(pids[0], watcher.child.id());
    }
    sandbox.open("alert");
    let alert = Pid::from_raw(pids[1] as i32).unwrap();
    until("the command has been reaped", || test_kill_process(alert).is_err());
}
