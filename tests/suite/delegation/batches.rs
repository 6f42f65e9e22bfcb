use serde_json::{Value, json};

use crate::support::pi::{Pi, set_up, with_model};
use crate::support::{
    Outcome, Run, Sandbox, all_are, assert_count, assert_fields, assert_has, expect, until,
};

fn batch(sandbox: &Sandbox, batch: Value, flags: &[&str]) -> Outcome {
    sandbox.write("../batch.json", batch.to_string());
    sandbox.bg(&["task", "--name", "b", "--batch", "../batch.json"]).args(flags).run()
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn parallel_tasks_are_read_only_can_be_steered_and_are_folded_into_one_notice() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("fan out");
    // As a model that encodes twice would send it.
    let tasks = json!([{"name": "left", "prompt": "\"LEFT\\nside\""}, {"prompt": "RIGHT"}, {"prompt": "DOOMED"}]).to_string();
    model.parent().call("bg_task", json!({"name": "b", "tasks": tasks, "synthesis": "FOLD"}));
    let (left, right, doomed) =
        (model.worker("LEFT\nside"), model.worker("RIGHT"), model.worker("DOOMED"));
    assert!(!left.tools().contains(&"bash") && !left.tools().contains(&"write"));
    let request = model.parent();
    assert_has(&request.news(), "b-left, b-2, b-3, b-synthesis");
    request.call("bg_steer", json!({"name": "b-2", "message": "STEERED"}));
    model.parent().say("waiting");
    pi.settles();

    left.say("ANSWER-L");
    right.call("ls", json!({}));
    model.worker("STEERED").say("ANSWER-R");
    doomed.fail(401, "Bad key");
    let fold = model.worker("FOLD");
    ["ANSWER-L", "ANSWER-R", "3: failed"].iter().for_each(|told| assert_has(&fold.heard(), told));
    fold.say("THE WHOLE");
    let request = model.parent();
    assert_count(&request.news(), "THE WHOLE", 1);
    assert!(
        request.news().contains("Bad key") && !request.news().contains("ANSWER-L"),
        "{}",
        request.news()
    );
    request.say("ok");
    pi.settles();
    pi.is_quiet(&sandbox, &model);
    assert_fields(
        &sandbox.record("b"),
        json!({"kind": "group", "status": "partial", "usage": {"cost": 1.0}}),
    );
    assert_eq!(pi.ask(json!({"type": "get_session_stats"}))["cost"], 2.25);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_blocking_batch_returns_every_answer() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("fan out");
    model.parent().call("task", json!({"tasks": [{"prompt": "ONE"}, {"prompt": "TWO"}]}));
    model.worker("ONE").say(&"a long answer\n".repeat(9000));
    model.worker("TWO").say("ANSWER-2");
    let news = model.parent().news();
    assert!(news.contains("The rest is cut") && news.contains("ANSWER-2") && news.len() < 50_000);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_chain_passes_each_answer_on_in_one_worktree_and_stops_at_a_failure() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let steps = ["FIRST", "SECOND {previous_json}", "THIRD {previous}", "FOURTH"]
        .map(|prompt| json!({"prompt": prompt}));
    let job =
        batch(&sandbox, json!({"chain": true, "tasks": steps}), &["--worktree", "--parent", "me"])
            .ok();
    model.worker("FIRST").bash("echo made > file");
    model.worker("FIRST").say("```json\n{\"n\": 1}\n```");
    model.worker("SECOND {\"n\":1}").bash("cat file");
    model.worker("made").say("plain words");
    model.worker("THIRD plain words").fail(403, "No");
    let record = sandbox.ended(&job);
    assert_fields(
        &record,
        json!({"status": "failed", "changes": [{"status": "A", "path": "file"}]}),
    );
    assert_eq!(record["members"][3]["status"], "skipped");
    assert_has(record["result"].as_str().unwrap(), "plain words");
    assert!(model.is_idle() && sandbox.pending().len() == 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_worktree_that_one_step_asks_for_is_the_whole_chains() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let steps = json!([{"prompt": "WRITE", "worktree": true}, {"prompt": "CHECK"}]);
    let job = batch(&sandbox, json!({"chain": true, "tasks": steps}), &[]).ok();
    let writing = model.worker("WRITE");
    sandbox.run(&["steer", "b-2", "early"]).is(expect![[r#"
        exit 2
        err| error: "b-2" has not started yet
        err| hint: it is a member of b, and a job once its turn comes
    "#]]);
    writing.bash("echo made > file");
    model.worker("WRITE").say("written");
    model.worker("CHECK").bash("cat file");
    let checking = model.worker("CHECK");
    assert_eq!(checking.news().trim(), "made");
    checking.say("fine");
    assert_eq!(sandbox.ended(&job)["changes"], json!([{"status": "A", "path": "file"}]));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_batch_stands_for_the_members_that_have_work_to_land() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = batch(&sandbox, json!([{"prompt": "WRITE"}]), &["--worktree"]).ok();
    model.next().bash("touch file; echo the reason; false");
    model.next().say("written");
    sandbox.ended(&job);
    assert_has(&sandbox.log(&job), "✗ the reason\n");
    sandbox.run(&["worktree", "diff", &job]).is(expect![[r#"
        exit 0
        out| diff --git a/file b/file
        out| new file mode 100644
        out| index HASH..HASH
    "#]]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_kill_stops_the_whole_batch_queued_members_too() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"max_parallel": 1}));
    let job = batch(&sandbox, json!([{"prompt": "ONE"}, {"prompt": "TWO"}]), &[]).ok();
    let _thinking = model.worker("ONE");
    until("the batch says who waits", || {
        sandbox.run(&["status", &job]).ok().contains("running: 1; queued: 2")
    });
    sandbox.run(&["kill", &job]).ok();
    assert!(sandbox.records().iter().all(|record| record["status"] == "killed"));
    assert!(model.is_idle());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_steer_for_the_batch_is_not_taken_as_the_answer_to_two_questions() {
    let (sandbox, model) = with_model();
    let job =
        batch(&sandbox, json!([{"prompt": "ONE"}, {"prompt": "TWO"}]), &["--parent", "me"]).ok();
    for prompt in ["ONE", "TWO"] {
        model.worker(prompt).call("ask_parent", json!({"question": format!("{prompt}?")}));
    }
    for (slug, question) in [("b-1", "« ONE"), ("b-2", "« TWO")] {
        sandbox.shows(slug, "/condition", "asking");
        sandbox.printed(&job, question);
    }
    assert_eq!(
        sandbox.run(&["wait", &job, "--parent", "me", "--json"]).json()["result"],
        "interrupted"
    );
    sandbox.run(&["steer", &job, "yes"]).is(expect![[r#"
        exit 2
        err| error: several members are asking: b-1, b-2
        err| hint: answer each by its own name
    "#]]);
}

#[test]
fn a_batch_is_checked_whole_before_any_of_it_starts() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("a/file", ""), ("b/file", "")]);
    sandbox.configure(json!({"pi_bin": "true"}));
    sandbox.write("../session.jsonl", "{\"type\":\"session\"}\n");
    let (fine, writer) =
        (json!({"prompt": "go"}), |cwd| json!({"prompt": "go", "agent": "worker", "cwd": cwd}));
    let batches = [
        (json!([fine, {"prompt": "go", "agent": "nobody"}]), &[][..]),
        (json!({"capability": "read-only", "tasks": [fine]}), &[]),
        (json!([{"prompt": "go", "context": "fork"}]), &[]),
        (json!(vec![&fine; 9]), &[]),
        (json!([writer("."), writer("a")]), &[]),
        (json!([fine, fine]), &["--capability", "execute"]),
        (json!([fine, fine]), &["--fork", "../session.jsonl"]),
        (json!({"chain": true, "tasks": [{"prompt": "{previous}"}]}), &[]),
    ];
    all_are(
        batches.map(|(tasks, flags)| batch(&sandbox, tasks, flags)),
        expect![[r#"
            exit 2
            err| error: task 2: no agent named "nobody"
            err| hint: there are: general, explore, plan, review, verifier, worker, sidekick
            exit 2
            err| error: ../batch.json: a batch has no key "capability"
            err| hint: it has tasks, chain, synthesis, allow_shared_writes; give the rest in each task, or as flags
            exit 2
            err| error: task 1: there is no key `context`
            err| hint: there are: prompt, name, cwd, timeout, after, after_any, after_match, needs, on, env, send, fetch, sbatch, keep_background, worktree, include_wip, base, job_timeout, agent, backend, model, fallback_models, thinking, tools, disallowed_tools, capability, minimal, skills, extensions, context_files, spawns, system_prompt, output_schema, max_turns, max_cost, max_tokens, grace_turns, max_resumes, allow_git, each, parallel, tasks, chain, synthesis, allow_shared_writes, max_cost_each, fork_turns, resume
            exit 2
            err| error: a batch has 1 to 8 tasks
            err| hint: split a larger one, or raise the setting max_batch
            exit 2
            err| error: the tasks 1 and 2 could both write to ~/work/a
            err| hint: give each a worktree, or make them read-only or a chain; or set allow_shared_writes
            exit 2
            err| error: the tasks 1 and 2 could both write to ~/work
            err| hint: give each a worktree, or make them read-only or a chain; or set allow_shared_writes
            exit 2
            err| error: a fork or a resume cannot be fanned out
            err| hint: start one task, or put what each needs in its prompt
            exit 2
            err| error: the first task of a chain has no previous answer
            err| hint: take {previous} out of it
        "#]],
    );
    assert!(sandbox.records().is_empty());
    let unchained = batch(&sandbox, json!([fine, {"prompt": "{previous}"}]), &["--dry-run"]);
    assert_has(&unchained.stderr, "not a chain");
    batch(&sandbox, json!([writer("a"), writer("b"), fine]), &["--dry-run"]).ok();
    batch(&sandbox, json!([writer("."), writer(".")]), &["--dry-run", "--worktree"]).ok();
    batch(
        &sandbox,
        json!({"allow_shared_writes": true, "tasks": [writer("."), writer(".")]}),
        &["--dry-run"],
    )
    .ok();
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_task_can_be_steered_as_soon_as_its_batch_is_launched() {
    let (sandbox, _model) = with_model();
    batch(&sandbox, json!(vec![json!({"prompt": "Look."}); 4]), &[]).ok();
    assert_has(&sandbox.run(&["steer", "b-4", "Closer."]).ok(), "b-4");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_batch_can_come_through_a_pipe() {
    let (sandbox, _model) = with_model();
    let refusals = ["-", "/dev/stdin"].map(|file| {
        let mut launch = sandbox.bg(&["task", "--dry-run", "--batch", file]);
        assert!(launch.feed(br#"[{"prompt": "ONE"}, {"prompt": "TWO"}]"#).ok().contains("TWO"));
        launch.feed(b"[{\"prompt\": \"ONE\"},\n]")
    });
    all_are(
        refusals,
        expect![[r#"
        exit 2
        err| error: stdin is not valid: trailing comma at line 2 column 1
        err| hint: fix the JSON there; it allows no comments and no trailing commas
        exit 2
        err| error: /dev/stdin is not valid: trailing comma at line 2 column 1
        err| hint: fix the JSON there; it allows no comments and no trailing commas
    "#]],
    );
}
