//! A worker that is stuck: `steer --now`, `tool_silence` and `takeover`.

use serde_json::json;

use crate::support::pi::with_model;
use crate::support::*;

const STUCK: &str = "echo $$ >> pids; echo waiting for lock; exec sleep 600";

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_stuck_call_is_shown_and_only_an_urgent_steer_gets_past_it() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["go"]);
    model.next().bash("sleep 600 > /dev/null 2>&1 & echo $! >> pids");
    model
        .next()
        .call_all(vec![("bash", json!({"command": "true"})), ("bash", json!({"command": STUCK}))]);
    sandbox.shows(&job, "/tool_call/last_line", "waiting for lock");
    let pids = sandbox.pids(2);
    let status = sandbox.run(&["status", &job]).ok();
    assert_has(&status, &format!("in a call  bash {STUCK} (for "));
    assert_has(&status, "last line: waiting for lock)");
    sandbox.run(&["steer", &job, "PATIENT"]).is(expect![[r#"
        exit 0
        out| The message is queued until this call of go ends: bash echo $$ >> pids; echo waiting for lock; exec sleep 600 (for SPAN; last line: waiting for lock)
        out| --now interrupts the call.
    "#]]);

    assert_has(&sandbox.run(&["steer", "--now", &job, "URGENT"]).ok(), "Delivered");
    let mut request = model.next();
    for told in ["PATIENT", "URGENT", "was stopped, and may be half done"] {
        assert_count(&request.heard(), told, 1);
    }
    assert_eq!(pids.into_iter().map(is_running).collect::<Vec<_>>(), [true, false]);

    request.begin("Thinking for ever");
    sandbox.printed(&job, "Thinking for ever");
    sandbox.run(&["steer", "--now", &job, "AGAIN"]).ok();
    let last = model.next();
    assert_has(&last.news(), "AGAIN");
    assert_count(&last.heard(), "URGENT", 1);
    last.say("Done.");
    let expected = json!({"status": "done", "result": "Done.", "attempts": 1, "undelivered": null, "tool_call": null});
    assert_fields(&sandbox.ended(&job), expected);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loop_shows_its_agents_call_and_passes_an_urgent_steer_on() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = sandbox.run(&["loop", "--task", "Make it.", "--check", "test -e it"]).ok();
    model.next().bash("echo waiting for lock; sleep 600");
    sandbox.shows(&job, "/tool_call/last_line", "waiting for lock");
    assert_has(&sandbox.run(&["steer", &job, "PATIENT"]).ok(), "queued");
    sandbox.run(&["steer", "--now", &job, "URGENT"]).ok();
    model.worker("URGENT").bash("touch it");
    model.next().say("Made.");
    assert_eq!(sandbox.ended(&job)["status"], "done");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_silent_call_is_ended_and_the_model_is_told() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"tool_silence": "2s"}));
    let job = sandbox.task(&["go"]);
    model.next().bash(STUCK);
    let request = model.next();
    assert_has(&request.news(), "A tool call printed nothing for 2s");
    assert_has(&request.news(), "Its last line was \"waiting for lock\"");
    assert!(!is_running(sandbox.pids(1)[0]));
    request.say("Gave up on the lock.");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "attempts": 1}));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_call_that_computes_waits_asks_or_has_a_timeout_may_be_silent() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"tool_silence": "2s"}));
    let job = sandbox.task(&["--parent", "p", "go"]);
    let calls = [
        ("bash", json!({"command": "while ((SECONDS < 5)); do /bin/true; done; echo SPARED"})),
        ("bash", json!({"command": "sleep 3; echo SPARED", "timeout": 600})),
        (
            "bash",
            json!({"command": "bg_wait $(bg_bash 'sleep 3' 2> /dev/null) > /dev/null; echo SPARED"}),
        ),
    ];
    let mut request = model.next();
    for (tool, args) in calls {
        request.call(tool, args.clone());
        request = model.next();
        assert_eq!(request.news().trim(), "SPARED", "{args}");
    }
    request.call("ask_parent", json!({"question": "May I?"}));
    sandbox.shows(&job, "/condition", "asking");
    sandbox.ended(&sandbox.launch(&["sleep 3"]));
    assert_has(&sandbox.run(&["steer", &job, "SPARED"]).ok(), "Delivered");
    assert_eq!(model.next().news(), "SPARED");
}

/// Opens the job's conversation, once pi is ready for keys.
fn take_over<'a>(sandbox: &'a Sandbox, job: &str, shown: &str) -> Screen<'a> {
    let screen = Screen::open(sandbox, &format!("unset TMUX; pi-bg takeover {job}"));
    screen.shows(shown);
    screen
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_person_takes_over_in_the_worktree_and_lets_the_job_go_on() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = sandbox.task(&["--name", "w", "--worktree", "THE TASK"]);
    model.next().bash("echo waiting for lock; sleep 600");
    sandbox.shows(&job, "/tool_call/last_line", "waiting for lock");
    assert_has(&sandbox.run(&["takeover", "w"]).exits(2).stderr, "needs a terminal");

    let screen = take_over(&sandbox, "w", "sleep 600");
    assert_fields(&sandbox.record(&job), json!({"status": "running", "condition": "paused"}));
    assert_has(&sandbox.run(&["steer", "w", "MEANWHILE"]).ok(), "is paused");
    assert_has(&sandbox.run(&["summary"]).ok(), "Paused");
    screen.enter("FROM THE PERSON");
    let request = model.next();
    assert_has(&request.heard(), "THE TASK");
    request.bash("touch by-hand");
    model.next().say("Understood.");
    screen.idle_after("Understood.");
    screen.press("C-d");
    screen.shows("Let w go on in the background? [Y/n]");
    screen.press("Enter");
    screen.shows("w goes on.");

    let request = model.next();
    assert!(request.is_worker());
    assert_has(&request.heard(), "FROM THE PERSON");
    assert_has(&request.news(), "A person paused you");
    assert_has(&request.news(), "MEANWHILE");
    request.say("Finished.");
    let changes = json!([{"status": "A", "path": "by-hand"}]);
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "changes": changes}));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn after_a_takeover_the_job_can_stay_paused_or_stop_and_an_ended_one_can_go_on() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["--name", "w", "THE TASK"]);
    let _thinking = model.next();
    let script = "unset TMUX; for round in 1 2 3; do pi-bg takeover w; read; clear; done";
    let screen = Screen::open(&sandbox, script);
    let quit_and = |answer: &str, outcome: &str| {
        screen.shows("THE TASK");
        screen.press("C-d");
        screen.shows("go on in the background?");
        screen.tmux(&[&["send-keys"], &answer.split(' ').collect::<Vec<_>>()[..]].concat());
        screen.shows(outcome);
    };
    let next_round = |earlier: &str| {
        screen.press("Enter");
        until("the next round begins", || !screen.shows("").contains(earlier));
    };
    quit_and("C-d", "w stays paused");
    assert_eq!(sandbox.record(&job)["condition"], "paused");
    next_round("stays paused");
    quit_and("n Enter", "w is stopped");
    assert_eq!(sandbox.record(&job)["status"], "killed");
    next_round("is stopped");
    screen.shows("THE TASK");
    assert_has(
        &sandbox.run(&["steer", "w", "no"]).exits(2).stderr,
        "a person has that conversation",
    );
    quit_and("y Enter", "goes on where it had ended");
    model.worker("from where we are now").say("Finished.");
    assert_eq!(sandbox.ended("w")["status"], "done");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loop_that_is_taken_over_keeps_its_files_and_its_steers_through_a_crash() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    sandbox.configure(json!({"pools": {"port": {"values": ["3001"]}}}));
    let job = sandbox.sh("bg_loop --name fix --needs port --task 'THE TASK' --check false");
    model.next().bash("echo waiting for lock; sleep 600");
    sandbox.shows(&job, "/tool_call/last_line", "waiting for lock");
    let screen = take_over(&sandbox, "fix", "sleep 600");
    screen.enter("!echo $PI_BG_PORT > mine");
    until("it has written", || sandbox.sh("cat .worktrees/fix/mine 2>&- || true") == "3001");
    sandbox.run(&["steer", "fix", "MEANWHILE"]).ok();

    sandbox.tmux(&["kill-server"]);
    sandbox.wrapper_gone(&job);
    for args in [&["recover"][..], &["worktree", "discard", "fix"]] {
        let refused = sandbox.run(args);
        assert_has(&(refused.stdout + &refused.stderr), "a person has taken over");
    }
    assert_eq!(sandbox.read(".worktrees/fix/mine"), "3001\n");
    screen.press("C-d");
    screen.shows("go on in the background?");
    sandbox.run(&["recover"]).ok();
    assert_has(&model.next().heard(), "MEANWHILE");
}
