//! Who holds a pool, who waits for it, and when it is given back.

use rustix::process::Signal;
use serde_json::json;

use crate::support::pi::{Pi, set_up};
use crate::support::*;

fn with_pools() -> Sandbox {
    let sandbox = Sandbox::new();
    let gpu = json!({"values": ["0", "1"], "env": "CUDA_VISIBLE_DEVICES"});
    sandbox.configure(
        json!({"kill_grace": 0.1, "pools": {"build": {"size": 1, "match": "^make "}, "gpu": gpu}}),
    );
    sandbox
}

fn hold(sandbox: &Sandbox, name: &str, needs: &[&str]) -> String {
    let script = format!("echo has $PI_BG_GPU $CUDA_VISIBLE_DEVICES; {}", sandbox.gate(name));
    let needs = needs.iter().flat_map(|need| ["--needs", need]);
    sandbox.launch(&needs.chain(["--parent", name, "--name", name, &script]).collect::<Vec<_>>())
}

#[test]
fn values_are_handed_out_oldest_first_and_several_pools_together() {
    let sandbox = with_pools();
    hold(&sandbox, "a", &["gpu"]);
    hold(&sandbox, "both", &["gpu=2", "build"]);
    hold(&sandbox, "late", &["gpu"]);
    assert_eq!(sandbox.printed("a", "has"), "has 0 0");
    sandbox.run(&["pools"]).is(expect![[r#"
        exit 0
        out| POOL   USED  HELD BY  WAITING
        out| build  0/1            both
        out| gpu    1/2   a (0)    both, late
    "#]]);
    assert_has(&sandbox.run(&["list"]).ok(), "waiting for build, gpu=2");
    sandbox.open("a");
    assert_eq!(sandbox.printed("both", "has"), "has 0,1 0,1");
    assert_has(&sandbox.run(&["status", "both"]).ok(), "holds build, gpu 0,1");
    assert_eq!(sandbox.record("late")["status"], "queued");
    sandbox.open("both");
    assert_eq!(sandbox.printed("late", "has"), "has 0 0");
}

#[test]
fn a_command_that_fits_a_pool_needs_it_unasked() {
    let sandbox = with_pools();
    hold(&sandbox, "a", &["build"]);
    let [fits, other] = ["cd . && make -v", "echo make it"].map(|script| sandbox.launch(&[script]));
    assert_eq!(sandbox.ended(&other)["status"], "done");
    assert_fields(&sandbox.record(&fits), json!({"status": "queued", "needs": {"build": 1}}));
}

#[test]
fn a_holder_can_wait_for_a_child_that_needs_the_same_pool() {
    let sandbox = with_pools();
    let script = format!(
        "{}; bg_bash --wait --needs gpu --needs build 'echo child has $PI_BG_GPU'",
        sandbox.gate("go")
    );
    let job = sandbox.launch(&["--needs", "gpu", "--needs", "build", &script]);
    hold(&sandbox, "rival", &["build", "gpu=2"]);
    sandbox.open("go");
    assert_eq!(sandbox.printed(&job, "child has"), "child has 0");
}

#[test]
fn a_dead_holders_share_is_freed_once_its_processes_are_gone() {
    let sandbox = with_pools();
    let job = sandbox.launch(&["--needs", "build", "echo $$ > pids; trap '' TERM HUP; sleep 600"]);
    let pid = sandbox.pids(1)[0];
    let next = sandbox.launch(&[
        "--needs",
        "build",
        &format!("ps -o stat= -p {pid} | grep -v Z; touch ran"),
    ]);
    signal(sandbox.wrapper_pid(&job), Signal::KILL);
    until("the next one has run", || sandbox.work.join("ran").exists());
    assert_eq!(sandbox.log(&next), "");
}

#[test]
fn what_can_never_be_met_is_refused() {
    let sandbox = with_pools();
    let asks =
        ["gpu=3", "gpus", "gpu=0"].map(|need| sandbox.run(&["bash", "--needs", need, "true"]));
    let child =
        sandbox.run(&["bash", "--wait", "--needs", "gpu", "bg_bash --needs gpu=2 true 2>&1 | cat"]);
    let settings =
        [json!({"size": 0}), json!({"values": [1], "size": 2}), json!({"size": 1, "match": "("})]
            .map(|pool| {
                sandbox.configure(json!({"pools": {"a": pool}}));
                sandbox.run(&["bash", "true"])
            });
    all_are(
        asks.into_iter().chain([child]).chain(settings),
        expect![[r#"
        exit 2
        err| error: it needs 3 of gpu, and the pool has only 2
        err| hint: ask for fewer
        exit 2
        err| error: there is no pool named "gpus"
        err| hint: `pi-bg pools` lists them; add one to your settings, as in {"pools": {"build": {"size": 2}}}
        exit 2
        err| error: "gpu=0" is not a need
        err| hint: give a pool's name, or NAME=N with N from 1
        exit 0
        out| error: it needs 2 of gpu, and the job that starts it holds only 1
        out| hint: ask for fewer
        exit 2
        err| error: ~/.pi/agent/bg.json:1: pools: "{\"size\":0}" is not a pool
        err| hint: give {"size": 2}, or {"values": ["0", "1"]}; either may have "match", and the second "env"
        exit 2
        err| error: ~/.pi/agent/bg.json:1: pools: "{\"values\":[1],\"size\":2}" is not a pool
        err| hint: give {"size": 2}, or {"values": ["0", "1"]}; either may have "match", and the second "env"
        exit 2
        err| error: ~/.pi/agent/bg.json:1: pools: `(` is not a valid regular expression: Parsing error at position 1: Opening parenthesis without closing parenthesis
        err| hint: to match one of ( ) [ ] { } . * + ? | ^ $ \ itself, put a \ before it
    "#]],
    );
}

#[test]
fn a_project_cannot_change_the_pools_or_move_the_state() {
    let sandbox = with_pools();
    sandbox.write(
        ".pi/bg.json",
        json!({"pools": {"build": {"size": 9}}, "state_dir": "here"}).to_string(),
    );
    sandbox.run(&["bash", "--needs", "build=2", "true"]).exits(2);
    sandbox.run(&["bash", "--wait", "true"]).is(expect![[r#"
        exit 0
        err| warning: ~/work/.pi/bg.json:1: pools: ignored; only your own settings may do this
        err| warning: ~/work/.pi/bg.json:1: state_dir: ignored; only your own settings may do this
    "#]]);
    assert!(!sandbox.agent_dir.join("here").exists());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn pis_own_bash_call_waits_for_the_pool_that_it_fits() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"background_after": 600, "pools": {"gpu": {"values": ["7"], "match": "^echo train"}}}));
    hold(&sandbox, "a", &["gpu"]);
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.next().bash("echo train on $PI_BG_GPU");
    let pool = || sandbox.run(&["pools", "--json"]).json()[0].clone();
    until("the call waits", || pool()["waiting"] != json!([]));
    sandbox.open("a");
    assert_eq!(model.next().news(), "train on 7\n");
    assert_eq!(pool()["used"], 0);
}

#[test]
fn a_job_can_come_after_any_end_or_after_a_match() {
    let sandbox = Sandbox::new();
    let script = format!("{}; echo ready; {}; false", sandbox.gate("up"), sandbox.gate("down"));
    sandbox.launch(&["--name", "web", "--notify-on", "ready", &script]);
    sandbox.launch(&["--name", "mute", "--notify-on", "never", &script]);
    let after = |flag, job| sandbox.launch(&[flag, job, "true"]);
    let jobs = [
        after("--after-match", "web"),
        after("--after-any", "web"),
        after("--after-match", "mute"),
    ];
    assert!(jobs.iter().all(|job| sandbox.record(job)["status"] == "queued"));
    sandbox.open("up");
    assert_eq!(sandbox.ended(&jobs[0])["status"], "done");
    assert_eq!(sandbox.record(&jobs[1])["status"], "queued");
    sandbox.open("down");
    assert_eq!(
        [&jobs[1], &jobs[2]].map(|job| sandbox.ended(job)["status"].clone()),
        ["done", "skipped"]
    );
    sandbox.run(&["wait", &jobs[0], "--pattern", "x", "--no-must-match"]).exits(0);
    sandbox.run(&["wait", &jobs[0], "--pattern", "x"]).exits(1);
    sandbox.run(&["wait", &jobs[0], "--pattern", "x", "--must-match"]).exits(1);
    sandbox.run(&["bash", "--after-match", &jobs[0], "true"]).is(expect![[r#"
        exit 2
        err| error: pi-bg-true-TIME has no pattern to match
        err| hint: start it with --notify-on
    "#]]);
}

#[test]
fn the_items_of_a_holders_list_take_turns_at_its_values() {
    let sandbox = with_pools();
    sandbox.write("item", format!("{}; echo $PI_BG_GPU; sleep 0.1", super::CLAIM_GPU));
    let script = "seq 6 | bg_bash --wait --each - -j 4 --needs gpu 'bash item'";
    let printed = sandbox.run(&["bash", "--wait", "--needs", "gpu=2", script]).ok();
    assert!(!printed.contains("0,1") && !sandbox.work.join("shared").exists(), "{printed}");
}

#[test]
fn holders_that_would_wait_for_each_other_do_not() {
    let sandbox = with_pools();
    let cross = |own, other| {
        sandbox.launch(&[
            "--needs",
            own,
            &format!("{}; bg_bash --wait --needs {other} true", sandbox.gate("go")),
        ])
    };
    let jobs = [cross("build", "gpu=2"), cross("gpu=2", "build")];
    sandbox.open("go");
    let mut ends = jobs.each_ref().map(|job| sandbox.ended(job)["status"].to_string());
    ends.sort();
    assert_eq!(ends, [r#""done""#, r#""failed""#]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_workers_own_bash_call_waits_for_the_pool_too() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"pools": {"gpu": {"values": ["7"], "match": "^echo train"}}}));
    hold(&sandbox, "a", &["gpu"]);
    sandbox.task(&["go"]);
    model.next().bash("for n in 1; do X='a b' echo train on $PI_BG_GPU; done");
    until("the call waits", || sandbox.run(&["pools"]).ok().contains("pi-bg-for-"));
    sandbox.open("a");
    assert_eq!(model.next().news(), "train on 7\n");
}
