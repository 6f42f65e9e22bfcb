//! `/btw` in each of its forms.

use serde_json::json;

use super::*;
use crate::support::model::Model;
use crate::support::pi::set_up;
use crate::support::{assert_count, until};

fn ask(view: &View, model: &Model, question: &str, reply: &str) {
    view.command(&format!("/btw {question}"));
    model.worker(question).say(reply);
    view.shows(&format!("\n   {}", reply.lines().next().unwrap()));
}

fn chat(view: &View, model: &Model, prompt: &str) -> String {
    view.enter(prompt);
    let request = model.parent();
    let (news, answer) = (request.news(), format!("Heard {prompt}"));
    request.say(&answer);
    view.idle_after(&answer);
    news
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_is_answered_during_a_wait_with_no_free_slot_and_the_model_never_hears_of_it() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"max_parallel": 1, "read_only_tools": ["bg_list"]}));
    job(&sandbox, "task", "hog", &["Hold the slot."]);
    let hog = model.worker("Hold the slot.");
    let view = View::open(&sandbox, "--model scripted/large");
    view.enter("the word is plum");
    let request = model.parent();
    let parents = request.body.clone();
    request.call("bg_wait", json!({"name": "hog"}));
    view.shows("Waiting for hog");

    view.command("/btw which word?");
    let side = model.worker("which word?");
    assert_eq!(side.body["model"], "large");
    side.assert_extends(&parents);
    assert_has(&side.heard(), "only these work now: read, bg_list.");
    assert_has(&side.heard(), "the word is plum\nThis call had not returned yet");
    view.line(&["● running", "btw", "which word?"]);
    side.say("SIDE says plum.");
    view.line(&["✓ done", "btw", "SIDE says plum."]);
    view.shows("btw 1 which word?");
    until("the notice is acknowledged", || sandbox.pending().is_empty());
    view.line(&["$0.500", "large"]);

    hog.say("Let go.");
    let request = model.parent();
    assert_has(&request.news(), "Let go.");
    request.call("bg_list", json!({}));
    let request = model.parent();
    assert!(!["SIDE", "btw", "which word"].iter().any(|word| request.heard().contains(word)));
    request.say("All done");
    // Three turns of the parent's, and one of each worker's.
    view.line(&["$1.250", "large"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn replies_survive_a_restart_and_add_hands_one_to_the_model() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"notify": false}));
    let view = View::open(&sandbox, "");
    view.command("/btw");
    view.shows("No side questions yet.");
    view.command("/btw add");
    view.shows("there is no such reply");
    chat(&view, &model, "hello");
    ask(&view, &model, "first thing?", "Reply ONE.");
    view.command("/btw add a test too?");
    let second = model.worker("add a test too?");
    assert!(!second.heard().contains("ONE"));
    view.command("/btw add");
    view.shows("side question 2 has no reply yet");

    view.restart();
    second.say("Reply TWO.");
    view.shows("\n   Reply TWO.");
    view.command("/btw");
    view.shows("Side questions, newest first");
    assert_eq!([view.line(&["btw 2 add a test too?"]), view.line(&["Reply ONE."])], [2, 6]);
    view.press("Escape");
    view.line(&["$0.750"]);
    assert_eq!(chat(&view, &model, "nothing added"), "nothing added");

    view.command("/btw add 1");
    view.shows("Gave the model reply 1: first thing?");
    let news = chat(&view, &model, "and now?");
    assert_has(&news, "Question: first thing?\n<output>\nReply ONE.\n</output>");
    assert_count(&news, "TWO", 0);

    view.enter("go on");
    let request = model.parent();
    view.command("/btw add");
    view.shows("after its present step");
    request.bash("true");
    assert_count(&model.parent().news(), "Reply TWO.", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_long_reply_can_be_read_in_the_panel_and_after_its_row_has_left() {
    let (sandbox, model) = set_up();
    let view = View::open(&sandbox, "");
    let reply: Vec<_> = (1..=30).map(|n| format!("Point {n}.")).collect();
    ask(&view, &model, "what are the points?", &reply.join("\n\n"));
    view.line(&["✓ done", "btw"]);
    view.open_first();
    view.shows("\n Point 1.");
    view.press("End");
    view.shows("\n Point 30.");
    view.press("Escape");
    view.shows(FOCUSED);

    view.hides("✓ done");
    assert_eq!(view.panel(), [""; 0]);
    view.command("/btw");
    view.shows("Side questions");
    view.press("End");
    view.shows("Point 30.");
    view.press("Escape");
    view.hides("Point 30.");
    view.press("C-o");
    view.shows("Point 30.");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_reply_outlasts_a_session_that_pi_had_not_written_yet() {
    let (sandbox, model) = set_up();
    let view = View::open(&sandbox, "");
    ask(&view, &model, "so early?", "Never too early.");
    view.restart();
    view.shows("btw 1 so early?");
    assert_eq!(chat(&view, &model, "hello"), "hello");
    until("the notice is acknowledged", || sandbox.pending().is_empty());
    view.line(&["$0.500"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn with_no_session_the_worker_has_the_conversation_and_leaves_no_copy_of_it() {
    let (sandbox, model) = set_up();
    let view = View::start(&sandbox, "pi --no-session");
    chat(&view, &model, "the word is plum");
    view.command("/btw which word?");
    let side = model.worker("which word?");
    let heard = side.heard();
    assert!(heard.starts_with("the word is plum\n") && heard.ends_with("\nwhich word?"), "{heard}");
    side.fail(400, "no such model");
    view.shows("Its worker failed after");
    assert!(Sandbox::files_under(&sandbox.state().join("sessions")).is_empty());
    view.command("/btw add");
    view.shows("side question 1 has no reply");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_is_shown_the_parents_tools_and_can_use_only_those_that_read() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"agents": {"read-only": {"model": "scripted/third"}}}));
    sandbox.write("notes", "PLUM");
    let view = View::open(&sandbox, "");
    chat(&view, &model, "hello");
    view.command("/btw which word?");
    let side = model.worker("which word?");
    assert_eq!(side.body["model"], "small");
    let first = side.body.clone();
    let calls = vec![
        ("bash", json!({"command": "touch made"})),
        ("write", json!({"path": "made", "content": ""})),
        ("bg_bash", json!({"command": "touch made"})),
        ("read", json!({"path": "notes"})),
    ];
    assert!(calls.iter().all(|(tool, _)| side.tools().contains(tool)));
    side.call_all(calls);
    let side = model.worker("which word?");
    side.assert_extends(&first);
    assert_count(&side.news(), "not found", 3);
    assert_has(&side.news(), "PLUM");
    assert!(!sandbox.work.join("made").exists() && sandbox.records().len() == 1);
}
