//! An undo costs the model no job's result, and gives it none twice.

use serde_json::json;

use super::{Call, Chat, write};
use crate::support::*;

/// A job that prints `RESULT-build` when its gate opens. That word is not in its script.
fn build(chat: &Chat) -> Call {
    let command = format!("{}; echo RESULT'-'build", chat.sandbox.gate("build"));
    ("bg_bash", json!({"name": "build", "command": command}))
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_job_that_the_turn_started_goes_on_and_reports() {
    let chat = Chat::new();
    chat.turn("build it", [build(&chat)]);
    assert_has(&chat.undo().text, "Still running: pi-bg-build-");

    chat.sandbox.open("build");
    assert_has(&chat.finish(), "RESULT-build");
    assert_count(&chat.heard(), "RESULT-build", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_notice_in_the_turn_stays_through_two_undos_and_a_restart() {
    let chat = Chat::new();
    chat.turn("build it", [build(&chat)]);
    chat.turn("meanwhile", []);
    chat.sandbox.open("build");
    chat.model.next().call_all(vec![write("fix", "text")]);
    chat.finish();

    let undone = chat.undo();
    assert_eq!(undone.editor, "meanwhile");
    assert_has(&undone.text, "Removed: fix");
    assert_eq!(chat.undo().editor, "build it");
    let chat = chat.restart();
    chat.pi.prompt("and now?");
    let heard = chat.finish();
    assert_count(&heard, "RESULT-build", 1);
    assert_count(&heard, "meanwhile", 0);
    assert!(heard.ends_with("and now?"), "{heard}");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_result_that_a_tool_returned_in_the_turn_stays() {
    let chat = Chat::new();
    chat.turn("build it", [build(&chat)]);
    chat.pi.prompt("wait for it");
    chat.model.next().call("bg_wait", json!({"name": "build"}));
    chat.pi.event("tool_execution_update");
    chat.sandbox.open("build");
    assert_has(&chat.finish(), "RESULT-build");

    chat.undo();
    chat.pi.prompt("and now?");
    let news = chat.finish();
    assert_has(&news, "not the user's words");
    assert_has(&news, "RESULT-build");
    assert_count(&chat.heard(), "RESULT-build", 1);
}
