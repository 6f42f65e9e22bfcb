//! Waiting in line: who is woken, who notices a death, and waits that could never end.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

fn with_gpus(values: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"kill_grace": 0.1, "pools": {"gpu": {"values": values}}}));
    sandbox
}

/// A job that holds a GPU, and runs `then` once the gate of its name is opened.
fn hold(sandbox: &Sandbox, name: &str, then: &str) -> String {
    let script = format!("echo has $PI_BG_GPU; {}; {then}", sandbox.gate(name));
    sandbox.launch(&["--name", name, "--needs", "gpu", &script])
}

fn waiting(sandbox: &Sandbox) -> usize {
    sandbox.run(&["pools", "--json"]).json()[0]["waiting"].as_array().unwrap().len()
}

#[test]
fn a_death_is_noticed_whoever_else_has_left_the_line() {
    let sandbox = with_gpus(&["0", "1"]);
    let [a, _b, _c, killed, dead] = ["a", "b", "c", "d", "e"].map(|name| hold(&sandbox, name, ""));
    sandbox.launch(&["--needs", "gpu", "touch ran"]);
    let [a, dead] = [a, dead].map(|job| sandbox.wrapper_pid(&job));
    sandbox.open("b");
    sandbox.printed("c", "has");
    sandbox.run(&["kill", &killed]).ok();
    // From here on no command runs, since any might repair the dead.
    signal(dead, Signal::KILL);
    signal(a, Signal::KILL);
    until("the last one has run", || sandbox.work.join("ran").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_hand_off_leaves_the_rest_of_the_line_asleep() {
    let sandbox = with_gpus(&["0"]);
    let jobs = ["a", "b", "c", "d", "e"].map(|name| hold(&sandbox, name, ""));
    let sleepers = [&jobs[3], &jobs[4]];
    // Each look at the table makes a new socket.
    let last_look = |job: &String| {
        let socket = sandbox.state().join(format!("sockets/{job}.turn"));
        eventually("it sleeps", || socket.metadata().ok()).modified().unwrap()
    };
    let before = sleepers.map(last_look);
    sandbox.open("a");
    sandbox.printed("b", "has");
    sandbox.wrapper_gone(&jobs[0]);
    assert_eq!(sleepers.map(last_look), before);
}

#[test]
fn a_holders_children_take_turns_also_after_it_has_ended() {
    let sandbox = with_gpus(&["0"]);
    sandbox.write("child", format!("{}; {}", super::CLAIM_GPU, sandbox.gate("go")));
    let script = "for n in 1 2 3 4 5; do bg_bash --needs gpu 'bash child'; done";
    let children =
        sandbox.run(&["bash", "--wait", "--needs", "gpu", &format!("{script} 2>&-")]).ok();
    assert_eq!(waiting(&sandbox), 4);
    sandbox.open("go");
    sandbox.bg(&["wait"]).args(children.lines()).run().ok();
    assert!(!sandbox.work.join("shared").exists());
}

#[test]
fn a_holder_cannot_wait_for_a_job_that_is_queued_for_its_pool() {
    let sandbox = with_gpus(&["0"]);
    hold(&sandbox, "holder", "bg_wait --timeout 0 late > /dev/null 2>&1; echo $?; bg_wait late");
    sandbox.launch(&["--name", "late", "--needs", "gpu", "true"]);
    sandbox.open("holder");
    assert_eq!(sandbox.ended("holder")["status"], "failed");
    assert_eq!(sandbox.ended("late")["status"], "done");
    sandbox.run(&["logs", "--plain", "holder"]).is(expect![[r#"
        exit 0
        out| has 0
        out| 124
        out| error: this wait would never end: late is queued for gpu, which is held by holder; holder waits for late
        out| hint: wait from outside the job, or use --after
    "#]]);
}

#[test]
fn nor_for_one_that_comes_after_it_or_is_a_list_of_such() {
    for wait in ["bg_bash --wait --after late true", "bg_wait list", "bg_wait --pattern x late"] {
        let sandbox = with_gpus(&["0"]);
        hold(&sandbox, "holder", wait);
        sandbox.launch(&["--name", "late", "--needs", "gpu", "true"]);
        sandbox.sh("seq 2 | bg_bash --name list --each - -j 2 --needs gpu true");
        until("all wait", || waiting(&sandbox) == 3);
        sandbox.open("holder");
        assert_has(&sandbox.printed("holder", "never end"), "is queued for gpu");
        sandbox.run(&["wait", "late", "list"]).ok();
    }
}

#[test]
fn a_job_that_joins_the_queue_while_the_holder_waits_for_it_fails() {
    let sandbox = with_gpus(&["0"]);
    let first = sandbox.launch(&[&sandbox.gate("first")]);
    hold(&sandbox, "holder", "bg_wait late");
    sandbox.launch(&["--name", "late", "--after", &first, "--needs", "gpu", "true"]);
    sandbox.open("holder");
    until("the holder waits", || !Sandbox::files_under(&sandbox.state().join("waits")).is_empty());
    sandbox.open("first");
    assert_has(sandbox.ended("late")["error"].as_str().unwrap(), "it would wait for ever");
    sandbox.ended("holder");
}

#[test]
fn an_item_cannot_wait_for_a_job_that_is_queued_behind_it() {
    let sandbox = with_gpus(&["0"]);
    let script = format!("echo has; {}; bg_wait late", sandbox.gate("go"));
    sandbox
        .bg(&["bash", "--name", "list", "--each", "-", "--needs", "gpu", &script])
        .feed(b"1")
        .ok();
    sandbox.printed("list", "has");
    sandbox.launch(&["--name", "late", "--needs", "gpu", "true"]);
    sandbox.open("go");
    assert_eq!(sandbox.ended("late")["status"], "done");
    assert_has(&sandbox.log("list"), "this wait would never end");
}

#[test]
fn a_holder_may_wait_for_a_job_that_another_holder_will_let_in() {
    let sandbox = with_gpus(&["0", "1"]);
    hold(&sandbox, "holder", "bg_wait late");
    hold(&sandbox, "other", "");
    sandbox.launch(&["--name", "late", "--needs", "gpu", "true"]);
    sandbox.open("holder");
    until("the holder waits", || !Sandbox::files_under(&sandbox.state().join("waits")).is_empty());
    sandbox.open("other");
    assert_eq!(sandbox.ended("holder")["status"], "done");
}

#[test]
fn a_match_counts_after_the_log_has_dropped_it() {
    let sandbox = Sandbox::new();
    let script = format!(
        "seq 12000; echo ready; {}; seq 300000; echo end; sleep 600",
        sandbox.gate("flood")
    );
    let mut launch = sandbox.bg(&["bash", "--notify-on", "ready", &script]);
    let server = launch.env("PI_BG_MAX_LOG_BYTES", "100000").run().ok();
    sandbox.shows(&server, "/matched", true);
    sandbox.open("flood");
    sandbox.printed(&server, "end");
    until("the line is gone", || !sandbox.log(&server).contains("ready"));
    sandbox.run(&["bash", "--wait", "--after-match", &server, "true"]).ok();
}

#[test]
fn a_match_does_not_count_once_its_job_has_died_but_does_if_that_is_done() {
    let sandbox = with_gpus(&["0"]);
    hold(&sandbox, "holder", "");
    let [server, build] = ["echo ready; sleep 600", "echo ready"]
        .map(|script| sandbox.launch(&["--notify-on", "ready", script]));
    let early = sandbox.launch(&["--after-match", &server, "--needs", "gpu", "true"]);
    until("it waits only for the pool", || waiting(&sandbox) == 1);
    sandbox.run(&["kill", &server]).ok();
    sandbox.ended(&build);
    sandbox.open("holder");
    let [late, after_build] =
        [&server, &build].map(|job| sandbox.launch(&["--after-match", job, "true"]));
    let ends = [early, late, after_build].map(|job| sandbox.ended(&job)["status"].clone());
    assert_eq!(ends, ["skipped", "skipped", "done"]);
}

#[test]
fn a_list_or_a_graph_counts_once_towards_max_jobs() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.configure(json!({"max_jobs": 3, "pools": {"gpu": {"size": 1}}}));
    sandbox.sh("seq 10 | bg_bash --each - -j 10 --needs gpu 'sleep 600'");
    until("the items wait", || waiting(&sandbox) == 9);
    let node = |name| json!({"name": name, "cmd": "echo $$ >> ~/work/pids; sleep 600"});
    let nodes = ["a", "b", "c"].map(node);
    sandbox.write("../graph.json", json!({"nodes": nodes}).to_string());
    sandbox.run(&["loop", "--graph", "../graph.json"]).ok();
    sandbox.pids(3);
    sandbox.launch(&["sleep 600"]);
    assert_has(&sandbox.run(&["bash", "true"]).exits(2).stderr, "max_jobs");
}

#[test]
fn a_value_may_be_there_twice() {
    let sandbox = with_gpus(&["0", "0", "1", "1"]);
    let jobs = ["a", "b", "c", "d", "e"].map(|name| hold(&sandbox, name, ""));
    let values = [0, 1, 2, 3].map(|at| sandbox.printed(&jobs[at], "has"));
    assert_eq!(values, ["has 0", "has 1", "has 0", "has 1"]);
    assert_eq!(sandbox.record("e")["status"], "queued");
    sandbox.open("b");
    assert_eq!(sandbox.printed("e", "has"), "has 1");
}
