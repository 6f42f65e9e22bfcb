//! One job for many items, and retries.

use serde_json::json;

use super::statuses;
use crate::support::pi::{Pi, set_up, with_model};
use crate::support::*;

#[test]
fn an_item_is_text_however_its_list_was_saved() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "\u{feff}$(touch ran)\r\n\r\n  two words ; * \r\n-n\r\n日本語");
    let job = sandbox.launch(&["--each", "list", "-j", "1", r#"printf '<%s>' "$1""#]);
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(
        sandbox.log(&job),
        "[1] <$(touch ran)>\n[2] <  two words ; * >\n[3] <-n>\n[4] <日本語>\n"
    );
    assert_eq!(sandbox.run(&["logs", &job, "--item", "3"]).ok(), "<-n>");
    assert!(!sandbox.work.join("ran").exists());
    sandbox.bg(&["bash", "--wait", "--each", "-", "--", "echo", "got"]).feed(b"a b\n").is(expect![
        [r#"
            exit 0
            out| [1] got a b
            out| 1 of 1 done.
        "#]
    ]);
}

#[test]
fn one_notice_has_the_totals_and_the_failures_and_only_those_run_again() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "good\nflaky\nbad\n");
    let script = "echo $1 >> ran; case $1 in flaky) ! mkdir once 2>/dev/null;; bad) echo the cause; test -e fixed;; esac";
    let job = sandbox.launch(&[
        "--parent",
        "p",
        "--name",
        "all",
        "--each",
        "list",
        "-j",
        "1",
        "--retries",
        "1",
        script,
    ]);
    assert_fields(
        &sandbox.ended(&job),
        json!({"status": "failed", "flaky": true, "items": {"done": 2, "failed": 1, "flaky": 1}}),
    );
    assert_eq!(sandbox.pending(), [format!("{job}.finished")]);
    let notice = sandbox.watch("p").json()["text"].as_str().unwrap().to_owned();
    Outcome { code: Some(0), stdout: notice, stderr: String::new() }.is(expect![[r#"
        exit 0
        out| pi-bg-all-TIME failed after SPAN (1 of 3 items failed).
        out| Command: echo $1 >> ran; case $1 in flaky) ! mkdir once 2>/dev/null;; bad) echo the cause; test -e fixed;; e…
        out| <output>
        out| 2 of 3 done, 1 flaky, 1 failed.
        out| Flaky, and done on a retry: 2 (flaky).
        out| Item 3 (bad): exit code 1
        out|   the cause
        out|   [pi-bg] exit code 1; trying again in SPAN
        out|   the cause
        out| `pi-bg items pi-bg-all-TIME` lists them, and `bg_kill {"name":"pi-bg-all-TIME","only_failed":true,"restart":true}` runs those that are not done.
        out| </output>
    "#]]);
    sandbox.run(&["items", &job]).is(expect![[r#"
        exit 0
        out| ITEM  STATUS  TEXT   NOTE
        out| 1     done    good
        out| 2     done    flaky  2 attempts
        out| 3     failed  bad    exit code 1; 2 attempts
    "#]]);
    sandbox.sh("touch fixed; rm ran");
    let again = sandbox.run(&["restart", "--failed", &job]).ok();
    assert_eq!(
        (sandbox.ended(&again)["status"].as_str(), sandbox.read("ran").as_str()),
        (Some("done"), "bad\n")
    );
    assert_has(&sandbox.run(&["logs", &again, "--item", "2"]).ok(), "trying again");
}

#[test]
fn a_command_that_succeeds_on_a_retry_is_called_flaky() {
    let sandbox = Sandbox::new();
    let run = |retries| {
        sandbox.run(&[
            "bash",
            "--wait",
            "--name",
            "j",
            "--retries",
            retries,
            "echo >> n; test $(wc -l < n) = 5",
        ])
    };
    all_are(
        [run("1"), run("9")],
        expect![[r#"
            exit 1
            out| [pi-bg] exit code 1; trying again in SPAN
            err| j failed after SPAN (exit code 1).
            err| It made 2 attempts.
            exit 0
            out| [pi-bg] exit code 1; trying again in SPAN
            out| [pi-bg] exit code 1; trying again in SPAN
            err| j is done after SPAN (exit code 0).
            err| It was flaky: it succeeded only on a retry.
            err| It made 3 attempts.
        "#]],
    );
}

#[test]
fn of_100_000_items_only_those_that_run_have_a_process_and_a_kill_stops_them() {
    let sandbox = Sandbox::new();
    sandbox.sh("seq 100000 > list; seq 100001 > long; : > empty");
    let job = sandbox.launch(&["--each", "list", "-j", "2", "echo $$ >> pids; exec sleep 600"]);
    let pids = sandbox.pids(2);
    assert_eq!(sandbox.tmux(&["list-panes", "-a"]).ok().lines().count(), 1);
    sandbox.run(&["kill", &job]).ok();
    assert!(!pids.into_iter().any(is_running));
    let statuses = statuses(&sandbox, &job);
    assert_eq!(
        (statuses.len(), &statuses[1..3]),
        (100_000, &["killed", "skipped"].map(String::from)[..])
    );
    all_are(
        ["long", "empty", "missing"].map(|list| sandbox.run(&["bash", "--each", list, "true"])),
        expect![[r#"
            exit 2
            err| error: a list has 1 to 100,000 items
            err| hint: give one on each line, and split a longer list
            exit 2
            err| error: a list has 1 to 100,000 items
            err| hint: give one on each line, and split a longer list
            exit 2
            err| error: cannot read the list missing: No such file or directory (os error 2)
            err| hint: give a file of UTF-8 text, of at most 32 MiB
        "#]],
    );
}

#[test]
fn an_item_gets_a_pane_when_someone_attaches() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "one\ntwo\n");
    let script =
        format!("echo begun $1; {}; echo more $1; {}", sandbox.gate("more"), sandbox.gate("end"));
    let job = sandbox.launch(&["--each", "list", "-j", "2", &script]);
    let screen = Screen::open(&sandbox, &format!("pi-bg attach {job} --item 2"));
    screen.shows("begun two");
    sandbox.open("more");
    assert!(!screen.shows("more two").contains("one"));
    sandbox.open("end");
    assert_eq!(sandbox.run(&["logs", "-f", &job, "--item", "1"]).ok(), "begun one\nmore one");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn each_item_gets_an_agent_and_the_parent_one_notice_with_the_answers() {
    let (sandbox, model) = with_model();
    sandbox.write("list", "a.rs\nb.rs\n");
    let job = sandbox.task(&["--parent", "p", "--each", "list", "Review {item} now"]);
    model.worker("Review b.rs now").fail(400, "too odd");
    model.worker("Review a.rs now").say("It is fine.");
    let notice = sandbox.watch("p").json();
    assert_fields(&notice, json!({"job": job, "status": "failed"}));
    ["1 of 2 done, 1 failed", "Item 2 (b.rs)", "too odd", "It is fine."]
        .iter()
        .for_each(|told| assert_has(notice["text"].as_str().unwrap(), told));
    assert_eq!(sandbox.pending().len(), 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_model_runs_a_list_in_one_call() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model
        .next()
        .call("bg_bash", json!({"command": "test $1 = a", "each": ["a", "b"], "parallel": 2}));
    assert_has(&model.next_hearing("1 of 2 done").heard(), "Item 2 (b): exit code 1");
}

#[test]
fn a_list_that_is_killed_or_lost_leaves_no_share_of_a_pool_behind() {
    for is_lost in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.configure(json!({"pools": {"gpu": {"values": ["0", "1"]}}}));
        sandbox.write("items", "a\nb\nc\n");
        let script = "echo $$ >> pids; exec sleep 600";
        let job = sandbox.launch(&["--each", "items", "-j", "3", "--needs", "gpu", script]);
        sandbox.pids(2);
        if is_lost {
            signal(sandbox.wrapper_pid(&job), rustix::process::Signal::KILL);
        } else {
            sandbox.run(&["kill", &job]).ok();
        }
        sandbox.ended(&job);
        until("nothing is live", || sandbox.live().is_empty());
    }
}
