use rustix::process::Signal;
use serde_json::json;

use crate::support::pi::{Pi, set_up, with_model};
use crate::support::{assert_count, assert_has, until};

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_question_frees_a_parent_that_is_blocked_in_task_or_in_bg_wait() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"stall_after": 0.1}));
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let task = |name: &str| {
        (
            "task",
            json!({"name": name, "prompt": name.to_uppercase(), "minimal": true, "tools": ["read"]}),
        )
    };
    model.parent().call_all(vec![task("asker"), task("other")]);
    let other = model.worker("OTHER");
    pi.signal_watcher(Signal::STOP);
    model.worker("ASKER").call("ask_parent", json!({"question": "WHICH COLOUR?"}));

    let request = model.parent();
    pi.signal_watcher(Signal::CONT);
    assert_count(&request.news(), "WHICH COLOUR?", 1);
    assert_has(&sandbox.run(&["status", "asker"]).ok(), "asking");
    request.call_all(vec![
        ("bg_steer", json!({"name": "asker", "message": "BLUE"})),
        ("bg_wait", json!({"name": "asker"})),
    ]);
    let answered = model.worker("ASKER");
    assert_eq!((answered.news(), answered.roles().last()), ("BLUE".into(), Some(&"tool")));
    answered.call("ask_parent", json!({"question": "WHICH SHADE?"}));
    model
        .next_hearing("WHICH SHADE?")
        .call("bg_steer", json!({"name": "asker", "message": "NAVY"}));
    model.worker("NAVY").say("PAINTED");
    other.say("SURVIVED");
    let log = sandbox.printed("asker", "PAINTED") + &sandbox.log("asker");
    assert_has(&log, "« WHICH COLOUR?\n» BLUE\n");
    assert_eq!(sandbox.ended("other")["result"], "SURVIVED");
    assert_count(&model.next_hearing("SURVIVED").heard(), "WHICH COLOUR?", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_message_does_not_hold_the_worker_up_and_a_question_times_out() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"ask_timeout": 0.1}));
    let watch = sandbox.watch("me");
    let job = sandbox.task(&["--parent", "me", "go"]);
    model
        .next()
        .call_all(["ONE", "TWO"].map(|text| ("message_parent", json!({"message": text}))).into());
    let notices = [watch.json(), watch.json()];
    assert!(
        notices.iter().all(|notice| notice["kind"] == "message")
            && notices[0]["id"] != notices[1]["id"]
    );
    model.next().call("ask_parent", json!({"question": "anyone?"}));
    let request = model.next();
    assert_has(&request.news(), "No answer came");
    until("it is no longer asking", || sandbox.record(&job)["condition"].is_null());
    assert_eq!(sandbox.pending().len(), 2);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn peers_are_the_same_parents_other_workers_and_cannot_answer_for_it() {
    let (sandbox, model) = with_model();
    let [_, bob, stranger] =
        [("me", "ann"), ("me", "bob"), ("other", "cat")].map(|(parent, name)| {
            sandbox.task(&["--parent", parent, "--name", name, &name.to_uppercase()])
        });
    model.worker("BOB").call("ask_parent", json!({"question": "may I?"}));
    sandbox.shows(&bob, "/condition", "asking");
    let tell = |name: &str| ("message_peer", json!({"name": name, "message": "PSST"}));
    model.worker("ANN").call_all(vec![
        ("list_peers", json!({})),
        tell("ann"),
        tell(&stranger),
        tell("bob"),
    ]);
    let news = model.worker("ANN").news();
    assert!(news.starts_with(&format!("{bob}  asking  BOB\n\"ann\"")), "{news}");
    assert_count(&news, "does not name exactly one of your peers", 2);

    sandbox.run(&["steer", &bob, "YES"]).ok();
    let request = model.worker("YES");
    assert!(
        request.news().starts_with("YES\n[pi-bg] A message from your peer pi-bg-ann-"),
        "{}",
        request.news()
    );
    assert_has(&sandbox.log(&bob), "» PSST");
}
