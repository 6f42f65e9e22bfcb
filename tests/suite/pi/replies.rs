//! What the model is told: which jobs there are, what they are called, and what to do next.

use serde_json::json;

use super::gated;
use crate::support::pi::{Pi, set_up};
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_server_whose_ready_line_was_guessed_wrong_is_reported_once_with_its_port() {
    let (sandbox, model) = set_up();
    let server = "net.createServer().listen(0, '127.0.0.1', () => console.log('Serving on'))";
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("start the server and say when it is up");
    let command = format!("node -e {server:?}");
    model.next().call("bg_bash", json!({"name": "web", "command": command, "notify_on": "ready"}));
    let told = model.next_hearing("listens on port");
    let port = &sandbox.record("web")["ports"][0];
    assert_has(&told.heard(), &format!("listens on port {port}, though no line has matched"));
    assert_has(&told.heard(), "<output>\nServing on\n</output>");
    told.say("It is up.");
    until("the notice is acknowledged", || sandbox.pending().is_empty());
    sandbox.run(&["kill", "web"]).ok();
    assert_count(&model.next_hearing("was killed").heard(), "listens on port", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_list_has_counts_and_live_jobs_first_and_folds_parts_and_marks_unlanded_work() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[("a", "a")]);
    sandbox.configure(json!({"notify": false}));
    let graph = json!({"nodes": [{"name": "x", "cmd": "true"}, {"name": "y", "cmd": "true"}]});
    sandbox.write("../graph.json", graph.to_string());
    sandbox.sh("export PI_SESSION_ID=s
                bg_bash --name server 'sleep 600'
                bg_bash --name edit --worktree --wait 'echo b > a'
                bg_loop --name graph --graph ~/graph.json --wait
                bg_bash --name last --wait 'echo THE END'");
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("what is running?");
    model.next().call("bg_list", json!({}));
    Outcome { code: Some(0), stdout: model.next().news(), stderr: String::new() }.is(expect![[
        r#"
        exit 0
        out| 1 running, 3 done.
        out| server  running  SPAN  $ sleep 600
        out| edit  done  SPAN  unlanded: 1 file · $ echo b > a
        out| last  done  SPAN  THE END
        out| graph  done  SPAN  2 of 2 ended
        out| bg_worktree shows or lands unlanded work.
    "#
    ]]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn advice_is_in_the_syntax_of_whoever_gets_it() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[("a", "a")]);
    sandbox.write("a", "uncommitted");
    assert_has(&sandbox.run(&["bash", "--worktree", "true"]).stderr, "with --include-wip");
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.next().call("bg_bash", json!({"command": "true", "options": {"worktree": true}}));
    let refused = model.next();
    assert_has(&refused.news(), "with `include_wip`");
    assert_count(&refused.news(), "--", 0);

    let options = json!({"include_wip": true});
    refused.call(
        "bg_bash",
        json!({"name": "w", "command": "touch b", "wait": 60, "options": options}),
    );
    let ended = model.next();
    let name = &sandbox.record("w")["name"];
    assert_has(&ended.news(), &format!(r#"`bg_worktree {{"action":"diff","name":{name}}}`"#));
    let in_shell = sandbox.run(&["wait", "w"]).ok();
    assert_has(&in_shell, "`pi-bg worktree diff w`");
    assert_count(&in_shell, "bg_worktree", 0);

    ended.call("bg_bash", json!({"command": "false", "wait": 60, "options": {"each": ["a"]}}));
    assert_has(&model.next().news(), r#""only_failed":true,"restart":true}`"#);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn similar_tasks_get_distinct_names() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let prompts = ["parser", "lexer", "printer"].map(|it| format!("Review the file src/{it}.rs"));
    model.next().call_all(prompts.iter().map(|it| ("task", json!({"prompt": it}))).collect());
    prompts.iter().for_each(|prompt| model.worker(prompt).say("fine"));
    model.parent().call("bg_bash", gated(&sandbox, "last"));
    model.parent();
    let slugs: Vec<_> = sandbox.records().iter().map(|job| job["slug"].clone()).collect();
    assert_eq!(
        slugs,
        ["last", "review-the-file-printer", "review-the-file-lexer", "review-the-file"]
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_wait_for_a_ready_line_that_was_guessed_wrong_ends_with_the_port() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let command = r#"node -e "net.createServer().listen(0, '127.0.0.1')""#;
    model.next().call("bg_bash", json!({"command": command, "notify_on": "ready", "wait": 600}));
    let request = model.next();
    assert_has(&request.news(), "It listens on port ");
    request.say("It is up.");
    pi.settles();
    assert_count(&pi.is_quiet(&sandbox, &model), "listens on port", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_person_chooses_a_job_to_stop_by_its_row_and_is_told_of_no_tool() {
    let (sandbox, _model) = set_up();
    sandbox.repo(&[("a", "a")]);
    sandbox.configure(json!({"notify": false}));
    sandbox.sh("export PI_SESSION_ID=s
                bg_bash --name server 'sleep 600'
                bg_bash --name edit --worktree --wait 'echo b > a'");
    let pi = Pi::open(&sandbox, "s");
    let dialog = |method: &str| pi.event_where(|event| event["method"] == method);
    let told = || dialog("notify")["message"].as_str().unwrap().to_owned();
    pi.prompt("/bg-list");
    let list = told();
    assert!(list.contains("unlanded") && !list.contains("bg_worktree"), "{list}");

    pi.prompt("/bg-kill");
    let choice = dialog("select");
    let row = &choice["options"][0];
    assert!(row.as_str().unwrap().starts_with("server  running"), "{choice}");
    pi.send(json!({"type": "extension_ui_response", "id": choice["id"], "value": row}));
    assert!(told().starts_with("server was killed"));
}
