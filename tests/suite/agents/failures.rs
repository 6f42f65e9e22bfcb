use serde_json::json;

use crate::support::pi::with_model;
use crate::support::{Run, assert_count, assert_fields, assert_has};

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_refusal_by_the_provider_fails_at_once_with_its_words_and_keeps_the_text() {
    let (sandbox, model) = with_model();
    for (status, message) in
        [(401, "Invalid key"), (403, "Not in your region"), (404, "No such model")]
    {
        let job = sandbox.task(&["--fallback-model", "large", "go"]);
        let mut request = model.next();
        request.begin("I found the cause.");
        request.bash("true");
        model.next().fail(status, message);
        let record = sandbox.ended(&job);
        assert_fields(
            &record,
            json!({"status": "failed", "attempts": 1, "result": "I found the cause."}),
        );
        assert_has(record["error"].as_str().unwrap(), message);
        assert!(model.is_idle());
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn pi_is_not_left_to_retry_a_400_by_its_wording() {
    let (sandbox, model) = with_model();
    let settings = json!({"defaultProvider": "scripted", "defaultModel": "small", "retry": {"baseDelayMs": 50_000}});
    sandbox.write("../.pi/agent/settings.json", settings.to_string());
    let job = sandbox.task(&["go"]);
    model.next().fail(400, "unknown parameter: timeout");
    assert_fields(&sandbox.ended(&job), json!({"status": "failed", "attempts": 1}));
    assert!(model.is_idle());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn one_server_error_goes_unnoticed() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["--parent", "me", "go"]);
    model.next().fail(503, "overloaded");
    model.next().say("fine");
    assert_fields(
        &sandbox.ended(&job),
        json!({"status": "done", "result": "fine", "usage": {"turns": 1}}),
    );
    assert_eq!(sandbox.pending(), [format!("{job}.finished")]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn when_pi_gives_up_the_same_session_goes_on_with_the_next_model() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["--fallback-model", "scripted/large", "THE TASK"]);
    model.next().bash("echo line >> file");
    let request = loop {
        match model.next() {
            request if request.body["model"] == "large" => break request,
            request => request.fail(429, "slow down"),
        }
    };
    assert_count(&request.heard(), "THE TASK", 1);
    assert!(request.roles().contains(&"tool") && request.is_worker());
    request.say("done");
    let models = ["scripted/small", "scripted/large"];
    assert_fields(
        &sandbox.ended(&job),
        json!({"status": "done", "attempts": 2, "models_tried": models, "usage": {"turns": 2, "tools": 1}}),
    );
    assert_eq!(sandbox.read("file"), "line\n");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn resumes_are_bounded_and_a_back_off_can_be_seen_and_killed() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["--max-resumes", "1", "go"]);
    (0..2).for_each(|_| model.next().fail(402, "in_flight_budget_exhausted"));
    assert_fields(&sandbox.ended(&job), json!({"status": "failed", "attempts": 2}));

    let job = sandbox.bg(&["task", "go"]).env("PI_BG_RETRY_BACKOFF", "1h").run().ok();
    model.next().fail(402, "in_flight_budget_exhausted");
    assert_has(&sandbox.printed(&job, "resuming"), "resuming in 3m00s");
    assert_eq!(sandbox.record(&job)["condition"], "retrying");
    assert_has(&sandbox.run(&["steer", &job, "hello"]).ok(), "Not delivered yet");
    sandbox.run(&["kill", &job]).ok();
    assert_fields(&sandbox.record(&job), json!({"status": "killed", "attempts": 1}));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_empty_or_cut_answer_is_never_done_and_a_killed_worker_keeps_its_words() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["go"]);
    model.next().say(" \n");
    assert_fields(
        &sandbox.ended(&job),
        json!({"status": "failed", "error": "the agent ended with an empty answer"}),
    );

    let job = sandbox.task(&["go"]);
    let mut request = model.next();
    request.begin("In the middle of a sen");
    sandbox.printed(&job, "a sen");
    sandbox.run(&["kill", &job]).ok();
    assert_fields(
        &sandbox.record(&job),
        json!({"status": "killed", "result": "In the middle of a sen"}),
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_crash_at_start_up_is_retried_and_a_wrong_model_is_not() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["--model", "no-such-model", "go"]);
    let record = sandbox.ended(&job);
    assert_fields(&record, json!({"status": "failed", "attempts": 1}));
    assert_has(record["error"].as_str().unwrap(), "no-such-model");

    let flaky =
        sandbox.script("flaky", "mkdir crashed 2>/dev/null && kill -SEGV $$; exec pi \"$@\"");
    sandbox.configure(json!({"pi_bin": flaky}));
    let job = sandbox.task(&["THE TASK"]);
    let request = model.next();
    assert_eq!(request.heard(), "THE TASK");
    request.say("fine");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "attempts": 2}));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_key_that_is_missing_for_a_moment_is_found_and_one_that_is_missing_fails_promptly() {
    let (sandbox, model) = with_model();
    let keyless = sandbox.read("../.pi/agent/models.json").replace(r#""none""#, r#""$THE_KEY""#);
    sandbox.write("../.pi/agent/models.json", keyless);
    let start = |job: &str| {
        let mut command =
            sandbox.bg(&["task", "--model", "scripted/small", "--max-resumes", "0", job]);
        command.env("PI_BG_RETRY_BACKOFF", "1h").run().ok()
    };
    let record = sandbox.ended(&start("never"));
    assert_eq!(record["status"], "failed");
    assert_has(record["error"].as_str().unwrap(), "No API key");

    let late =
        sandbox.script("late", "mkdir tried 2>/dev/null || export THE_KEY=1; exec pi \"$@\"");
    sandbox.configure(json!({"pi_bin": late, "max_parallel": 8, "max_agents": 8}));
    // Eight run together, and the first finds no key.
    let jobs = ["soon"; 8].map(start);
    for request in jobs.each_ref().map(|_| model.next()) {
        request.say("fine");
    }
    let mut records = jobs.map(|job| sandbox.ended(&job));
    records.sort_by_key(|record| record["attempts"].as_u64());
    let [others @ .., retried] = &records;
    assert_fields(retried, json!({"status": "done", "attempts": 2}));
    for record in others {
        assert_eq!(record["status"], "done");
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_worker_that_dies_midway_is_resumed_whatever_it_warned_of() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["--model", "scripted/unlisted", "go"]);
    model.next().bash("kill -KILL $PPID");
    model.next().say("fine");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "attempts": 2}));
}
