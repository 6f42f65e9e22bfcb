//! Slow calls in the interactive pi.

use serde_json::json;

use super::{IDLE, TRANSCRIPT, View};
use crate::support::pi::set_up;
use crate::support::{assert_count, assert_has, until};

const HINT: &str = "alt+m moves it to the background";

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_message_moves_a_slow_suite_whose_failure_then_arrives_once_with_its_first_error() {
    let (sandbox, model) = set_up();
    let view = View::open(&sandbox, "");
    view.enter("run the suite");
    model.next().bash(&format!(
        "echo 'a.c:1:1: error: FIRST''-ERROR'; seq 200; {}; exit 1",
        sandbox.gate("suite")
    ));
    view.shows(HINT);
    view.enter("meanwhile, write the note");
    let request = model.next();
    ["goes on as the job", "meanwhile, write the note"]
        .iter()
        .for_each(|told| assert_has(&request.news(), told));
    request.bash("echo done > note");
    model.next().say("The note is written.");
    view.idle_after("The note is written.");
    assert_eq!(sandbox.read("note"), "done\n");

    sandbox.open("suite");
    let request = model.next();
    assert_count(&request.news(), "FIRST-ERROR", 1);
    request.say("The suite has failed.");
    view.idle_after("The suite has failed.");
    until("the notice is acknowledged", || sandbox.pending().is_empty());
    view.enter("anything else?");
    assert_count(&model.next().heard(), "(exit code 1)", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_message_ends_a_wait_and_the_result_still_arrives() {
    let (sandbox, model) = set_up();
    let view = View::open(&sandbox, "");
    view.enter("build it");
    let command = format!("{}; echo BUILD'-'OUTPUT", sandbox.gate("build"));
    model.next().call("bg_bash", json!({"name": "build", "command": command}));
    model.next().call("bg_wait", json!({"name": "build"}));
    view.shows(HINT);
    view.enter("one more thing");
    let request = model.next();
    ["will be sent to you", "one more thing"]
        .iter()
        .for_each(|told| assert_has(&request.news(), told));
    request.say("Noted.");
    view.idle_after("Noted.");
    sandbox.open("build");
    assert_count(&model.next().heard(), "BUILD-OUTPUT", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_key_frees_a_command_and_a_blocking_task() {
    let (sandbox, model) = set_up();
    let view = View::open(&sandbox, "");
    view.enter("go");
    model.parent().call_all(vec![
        ("bash", json!({"command": "touch begun; sleep 600"})),
        ("task", json!({"prompt": "LOOK"})),
    ]);
    let worker = model.worker("LOOK");
    view.shows("Waiting for");
    view.shows(HINT);
    view.press("M-m");
    let request = model.parent();
    assert_count(&request.news(), "will be sent to you", 2);
    request.say("Both go on.");
    view.hides(HINT);
    worker.say("FOUND");
    assert_has(&model.next_hearing("FOUND").news(), "is done");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_batchs_members_can_be_opened_and_steered_and_a_servers_port_shows() {
    let (sandbox, model) = set_up();
    sandbox.write(
        "batch.json",
        json!([{"name": "left", "prompt": "LEFT"}, {"name": "right", "prompt": "RIGHT"}])
            .to_string(),
    );
    let view = View::open(&sandbox, "");
    sandbox.task(&["--parent", "s", "--name", "b", "--batch", "batch.json"]);
    let (left, right) = (model.worker("LEFT"), model.worker("RIGHT"));
    let serve = "node -e 'require(\"net\").createServer().listen(0, \"127.0.0.1\")'";
    sandbox.launch(&["--parent", "s", "--name", "web", serve]);
    view.lines(&[" b ", "b-left", "b-right", "port "]);
    view.shows(IDLE);
    ["Down", "Down", "Down", "Enter"].iter().for_each(|key| view.press(key));
    view.shows(TRANSCRIPT);
    view.enter("CLOSER");
    view.shows("Delivered");
    right.bash("true");
    assert_has(&model.worker("CLOSER").heard(), "RIGHT");
    left.bash("true");
    assert_count(&model.worker("LEFT").heard(), "CLOSER", 0);
}
