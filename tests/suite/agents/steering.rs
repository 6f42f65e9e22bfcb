use serde_json::json;

use crate::support::pi::with_model;
use crate::support::{Screen, assert_count, assert_fields, assert_has, expect};

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_steer_reaches_the_model_once_whenever_it_comes() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["go"]);
    model.next().bash(&sandbox.gate("tool"));
    sandbox.shows(&job, "/usage/tools", 1);
    sandbox.run(&["steer", &job, "/etc is off limits"]).is(expect![[r#"
        exit 0
        out| The message is queued until this call of go ends: bash until [ -e ~/tool.open ]; do sleep 0.05; done (for SPAN; no output)
        out| --now interrupts the call.
    "#]]);
    sandbox.open("tool");

    let mut last = model.next();
    assert_count(&last.news(), "/etc is off limits", 1);
    last.begin("The answer");
    sandbox.run(&["steer", &job, "and be polite"]).ok();
    last.say(" is 4.");
    let extra = model.next();
    assert_eq!(extra.news(), "and be polite");
    assert_count(&extra.heard(), "off limits", 1);
    extra.say("Please.");

    let expected =
        json!({"status": "done", "result": "The answer is 4.\n\nPlease.", "undelivered": null});
    assert_fields(&sandbox.ended(&job), expected);
    assert_has(&sandbox.log(&job), "» and be polite\n");
    assert_count(&sandbox.read(sandbox.state().join(format!("jobs/{job}/inbox.jsonl"))), "\n", 2);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_steer_continues_an_ended_agent_under_its_name_and_in_its_worktree() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let first = sandbox.task(&["--parent", "p", "--name", "fix", "--worktree", "THE TASK"]);
    model.next().bash("echo FIRST > code");
    model.next().say("Fixed.");
    let old = sandbox.ended(&first);
    sandbox.run(&["worktree", "diff", "fix", "--since-steer"]).exits(2);
    sandbox.run(&["steer", "fix", "Add the docs."]).is(expect![[r#"
        exit 0
        out| fix goes on where it had ended.
    "#]]);
    let request = model.next();
    assert_eq!(request.news(), "Add the docs.");
    assert_has(&request.heard(), "THE TASK");
    // The old job's full name reaches the one that has gone on from it.
    assert_has(&sandbox.run(&["steer", &first, "Briefly."]).ok(), "Delivered");
    request.bash("echo SECOND > docs");
    model.worker("Briefly.").say("Added.");

    let new = sandbox.ended("fix");
    assert_fields(&new, json!({"status": "done", "parent": "p", "cwd": old["cwd"]}));
    assert_eq!(sandbox.record(&first)["successor"], new["name"]);
    let since = sandbox.run(&["worktree", "diff", "fix", "--since-steer"]).ok();
    assert!(since.contains("+SECOND") && !since.contains("+FIRST"), "{since}");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_steer_continues_a_green_loop_and_its_checks_run_again() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let first =
        sandbox.run(&["loop", "--name", "l", "--task", "THE TASK", "--check", "test -e it"]).ok();
    model.next().bash("echo FIRST > it");
    model.next().say("Made.");
    let old = sandbox.ended(&first);
    assert_has(&sandbox.run(&["summary"]).ok(), "l: green; 1 file, 1 line\n    > THE TASK\n");

    assert_has(&sandbox.run(&["steer", "l", "THE COMMENT"]).ok(), "l goes on");
    let request = model.worker("THE COMMENT");
    assert_has(&request.heard(), "THE TASK");
    request.bash("rm it");
    model.next().say("Broke it.");
    model.worker("THE COMMENT").bash("echo FIRST > it; echo SECOND > docs");
    model.next().say("Mended.");
    let new = sandbox.ended("l");
    assert_fields(
        &new,
        json!({"status": "done", "cwd": old["cwd"], "verdict": {"colour": "green"}}),
    );
    assert_ne!(new["verdict"]["tree"], old["verdict"]["tree"]);
    let since = sandbox.run(&["worktree", "diff", "l", "--since-steer"]).ok();
    assert!(since.contains("+SECOND") && !since.contains("+FIRST"), "{since}");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_steer_that_races_the_end_is_heard_or_continues_the_job() {
    let (sandbox, model) = with_model();
    for round in 0..4 {
        let job = sandbox.task(&["go"]);
        let request = model.next();
        let steered = std::thread::scope(|scope| {
            let steer = scope.spawn(|| sandbox.run(&["steer", &job, "one more thing"]));
            (0..round).for_each(|_| drop(sandbox.record(&job)));
            request.say("answer");
            steer.join().unwrap()
        });
        let has_continued = steered.ok().contains("goes on where");
        model.worker("one more thing").say("noted");
        let result = if has_continued { "noted" } else { "answer\n\nnoted" };
        assert_fields(&sandbox.ended("go"), json!({"status": "done", "result": result}));
        assert!(model.is_idle());
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_steer_waits_out_the_queue_and_a_fault_and_is_reported_if_never_heard() {
    let (sandbox, model) = with_model();
    let gate = sandbox.launch(&[&sandbox.gate("start")]);
    let job = sandbox.task(&["--after", &gate, "go"]);
    assert_has(&sandbox.run(&["steer", &job, "EARLY"]).ok(), "Not delivered yet");
    sandbox.open("start");
    let first = model.next();
    assert_eq!(first.heard(), "go\n\nEARLY");
    sandbox.run(&["steer", &job, "MIDWAY"]).ok();
    first.fail(402, "in_flight_budget_exhausted");

    let request = loop {
        match model.next() {
            request if request.heard().contains("MIDWAY") => break request,
            request => request.bash("true"),
        }
    };
    assert_count(&request.heard(), "EARLY", 1);
    assert_count(&request.heard(), "MIDWAY", 1);
    request.bash("sleep 600");
    sandbox.shows(&job, "/last_tool", "bash sleep 600");
    sandbox.run(&["steer", &job, "UNHEARD"]).ok();
    sandbox.run(&["kill", &job]).ok();
    assert_eq!(sandbox.record(&job)["undelivered"], json!(["UNHEARD"]));
    assert_has(&sandbox.run(&["status", &job]).ok(), "never reached it: UNHEARD");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_line_typed_in_the_pane_steers() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["paint the shed"]);
    let mut request = model.next();
    request.begin("Mixing the paint");
    let screen = Screen::open(&sandbox, &format!("pi-bg attach {job}"));
    assert_has(&screen.shows("Mixing the paint"), "paint the shed");
    screen.enter("make it grün");
    screen.shows("» make it grün");
    // Behind the typed one, so that both are with pi when it returns.
    sandbox.run(&["steer", &job, "please"]).ok();
    request.bash("true");
    assert_has(&model.next().news(), "make it grün");
}
