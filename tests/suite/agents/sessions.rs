use serde_json::json;

use crate::support::pi::{Pi, with_model};
use crate::support::{Run, assert_fields, assert_has, expect};

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_resume_continues_the_conversation_with_its_settings_and_never_twice_at_once() {
    let (sandbox, model) = with_model();
    sandbox.write("sub/file", "");
    let old = sandbox
        .task(&["--name", "w", "--cwd", "sub", "--model", "large", "--tools", "bash", "FIRST"]);
    model.next().bash("sleep 600");
    sandbox.shows(&old, "/usage/tools", 1);
    sandbox.run(&["task", "--resume", "w", "more"]).is(expect![[r#"
        exit 2
        err| error: w is still working in that session
        err| hint: steer it, or wait for its end
    "#]]);
    sandbox.run(&["kill", &old]).ok();
    sandbox.wrapper_gone(&old);
    sandbox.run(&["task", "--resume", "w", "--cwd", ".", "more"]).is(expect![[r#"
        exit 2
        err| error: w can only go on in ~/work/sub
        err| hint: leave the directory and the worktree out
    "#]]);

    let resumes: Vec<_> = std::thread::scope(|scope| {
        let resume = || sandbox.run(&["task", "--resume", &old, "SECOND"]);
        [(); 4].map(|()| scope.spawn(resume)).map(|thread| thread.join().unwrap()).into()
    });
    let started: Vec<_> = resumes.into_iter().filter(|resume| resume.code == Some(0)).collect();
    assert_eq!(started.len(), 1);
    let request = model.next();
    assert!(request.heard().starts_with("FIRST") && request.heard().ends_with("SECOND"));
    assert_eq!((request.tools(), &request.body["model"]), (vec!["bash"], &json!("large")));
    request.say("both done");
    let expected = json!({"slug": "w", "result": "both done", "cwd": sandbox.work.join("sub"),
                          "usage": {"turns": 1}, "task": {"resumes": old}});
    assert_fields(&sandbox.ended(started[0].stdout.trim()), expected);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_job_that_never_ran_passes_its_prompt_on_and_a_restart_begins_anew() {
    let (sandbox, model) = with_model();
    let old = sandbox.task(&["--after", &sandbox.launch(&["false"]), "FIRST"]);
    assert_eq!(sandbox.ended(&old)["status"], "skipped");
    let resumed = sandbox.task(&["--resume", &old, "SECOND"]);
    let request = model.next();
    assert_eq!(request.heard(), "FIRST\n\nSECOND");
    request.say("ok");
    sandbox.ended(&resumed);

    let job = sandbox.task(&["THIRD"]);
    model.next().say("ok");
    sandbox.ended(&job);
    sandbox.run(&["restart", &job]).ok();
    assert_eq!(model.next().heard(), "THIRD");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_fork_starts_from_the_conversation_as_it_was_at_the_launch() {
    let (sandbox, model) = with_model();
    let pi = Pi::start(sandbox.command("pi").args(["--session", "parent.jsonl"]));
    let turn = |n: u32| {
        pi.prompt(&format!("QUESTION-{n}"));
        model.parent().bash(&format!("echo OUTPUT'-'{n}"));
        model.parent().say(&format!("ANSWER-{n}"));
        pi.settles();
    };
    (1..=2).for_each(turn);
    let gate = sandbox.launch(&[&sandbox.gate("start")]);
    sandbox.write("elsewhere/file", "");
    let fork = ["task", "--after", &gate, "--cwd", "elsewhere", "--fork", "parent.jsonl"];
    sandbox.bg(&fork).arg("WHOLE").run().ok();
    sandbox.bg(&fork).args(["--fork-turns", "1", "SHORT"]).run().ok();
    turn(3);
    let before = sandbox.read("parent.jsonl");
    sandbox.open("start");

    let whole = model.worker("WHOLE");
    assert_eq!(whole.heard(), "QUESTION-1\nOUTPUT-1\n\nQUESTION-2\nOUTPUT-2\n\nWHOLE");
    whole.bash("pwd");
    assert_has(&model.worker("WHOLE").news(), "/elsewhere");
    let short = model.worker("SHORT");
    assert_eq!(short.heard(), "QUESTION-2\nSHORT");
    assert_has(&short.body.to_string(), "ANSWER-2");
    assert_eq!(sandbox.read("parent.jsonl"), before);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_fork_repeats_its_parents_request_unless_its_options_need_another() {
    let (sandbox, model) = crate::support::pi::set_up();
    let models = sandbox.agent_dir.join("models.json");
    let keyed = r#""compat":{"promptCacheKeyMode":"enabled"},"api":"#;
    sandbox.write(&models, sandbox.read(&models).replace(r#""api":"#, keyed));
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let request = model.parent();
    let parents = request.body.clone();
    assert_eq!(parents["prompt_cache_key"], "s");
    request.call_all(vec![
        ("bg_task", json!({"prompt": "SAME", "context": "fork"})),
        ("bg_task", json!({"prompt": "SEARCHES", "context": "fork", "capability": "read-only"})),
    ]);
    let same = model.worker("SAME");
    same.assert_extends(&parents);
    assert_has(&same.news(), "Git belongs to the parent");
    same.bash("echo RA'N'");
    let same = model.worker("SAME");
    same.assert_extends(&parents);
    assert_has(&same.news(), "RAN");

    let searches = model.worker("SEARCHES");
    assert!(searches.tools().contains(&"grep") && !searches.tools().contains(&"bash"));
}
