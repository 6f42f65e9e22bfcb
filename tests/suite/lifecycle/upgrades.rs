//! This build, on the jobs and the state of the first release, which `scripts/test` builds.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::pi::with_model;
use crate::support::*;

const RELEASE_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/release-1/bin/pi-bg");

fn old(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.command(RELEASE_1);
    command.args(args);
    command
}

/// Every field that the old build shows, this one shows the same.
#[track_caller]
fn assert_whole(sandbox: &Sandbox) {
    let released = old(sandbox, &["list", "--all", "--json"]).run().json();
    for record in released.as_array().unwrap() {
        assert_fields(&sandbox.record(record["name"].as_str().unwrap()), record.clone());
    }
}

#[test]
#[ignore = "needs the first release: run scripts/test"]
fn its_live_commands_can_be_awaited_steered_and_killed() {
    let sandbox = Sandbox::new();
    let launch = |args: &[&str]| old(&sandbox, &["bash", "--parent", "p"]).args(args).run().ok();
    let asking = launch(&["--interactive", "--name", "ビルド1", "echo name?; read a; echo got $a"]);
    let [server, doomed] = [0, 1].map(|_| launch(&["echo $$ >> pids; exec sleep 600"]));
    let pids = sandbox.pids(2);
    let after = sandbox.launch(&["--after", &asking, "true"]);

    sandbox.printed(&asking, r"name\?");
    sandbox.run(&["steer", "ビルド1", "yes"]).ok();
    assert_eq!(sandbox.printed(&asking, "got"), "got yes");
    assert_eq!(sandbox.ended(&after)["status"], "done");

    sandbox.run(&["kill", &server]).ok();
    signal(sandbox.wrapper_pid(&doomed), Signal::KILL);
    let states = [&server, &doomed].map(|job| sandbox.ended(job)["status"].clone());
    assert_eq!(states, ["killed", "lost"]);
    assert!(!pids.into_iter().any(is_running));
    assert_eq!(sandbox.pending().len(), 3);
}

#[test]
#[ignore = "needs the first release: run scripts/test"]
fn its_records_notices_and_worktrees_open_whole() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let script = "echo work > file; echo ready; exit 3";
    let launch =
        ["bash", "--parent", "p", "--worktree", "--notify-on", "ready", "--timeout", "1h", script];
    let job = old(&sandbox, &launch).run().ok();
    old(&sandbox, &["wait", &job]).run().exits(1);
    assert_whole(&sandbox);
    let notices = |watch: Running| -> [Value; 2] { [watch.json(), watch.json()] };
    assert_eq!(
        notices(sandbox.watch("p")),
        notices(old(&sandbox, &["watch", "--parent", "p"]).start())
    );

    assert_eq!(sandbox.log(&job), "ready\n");
    sandbox.run(&["worktree", "merge", &job]).ok();
    assert_eq!(sandbox.read("file"), "work\n");
    assert_eq!(sandbox.ended(&sandbox.run(&["restart", &job]).ok())["exit_code"], 3);
}

#[test]
#[ignore = "needs the first release and the real pi: run scripts/test"]
fn its_agents_can_be_steered_and_killed_and_their_conversations_resumed() {
    let (sandbox, model) = with_model();
    let job = old(&sandbox, &["task", "--max-turns", "9", "FIRST"]).run().ok();
    let request = model.next();
    sandbox.run(&["steer", &job, "STEERED"]).ok();
    request.bash("true");
    model.worker("STEERED").say("answer");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "result": "answer"}));

    let doomed = old(&sandbox, &["task", "DOOMED"]).run().ok();
    let _thinking = model.worker("DOOMED");
    assert_eq!(sandbox.run(&["kill", &doomed, "--json"]).json()["jobs"][0]["status"], "killed");
    assert_whole(&sandbox);

    let resumed = sandbox.task(&["--resume", &job, "SECOND"]);
    let request = model.worker("SECOND");
    ["FIRST", "STEERED"].iter().for_each(|told| assert_has(&request.heard(), told));
    request.say("more");
    assert_fields(&sandbox.ended(&resumed), json!({"result": "more", "task": {"max_turns": 9}}));
}

/// An old wrapper starts its later parts with whatever binary is at its path by then.
#[test]
#[ignore = "needs the first release and the real pi: run scripts/test"]
fn its_groups_and_loops_go_on_when_their_binary_is_replaced() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    sandbox.write(
        "../chain.json",
        json!({"chain": true, "tasks": [{"prompt": "ONE"}, {"prompt": "TWO"}]}).to_string(),
    );
    sandbox.sh(&format!("cp {RELEASE_1} ~/pi-bg"));
    let chain = sandbox.sh("~/pi-bg task --batch ../chain.json");
    let looping = sandbox.sh("~/pi-bg loop --task LOOP --check 'test -e fixed'");
    let (one, idle) = (model.worker("ONE"), model.worker("LOOP"));
    sandbox.sh(&format!("cp {PI_BG} ~/new; mv ~/new ~/pi-bg"));

    one.say("one");
    model.worker("TWO").say("two");
    idle.say("nothing");
    model.worker("LOOP").bash("touch fixed");
    model.worker("LOOP").say("fixed");
    for job in [&chain, &looping] {
        assert_eq!(sandbox.ended(job)["status"], "done", "{}", sandbox.log(job));
    }
    assert_whole(&sandbox);
    sandbox.run(&["worktree", "apply", &looping]).ok();
    assert!(sandbox.work.join("fixed").exists());
}
