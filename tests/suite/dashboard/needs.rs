//! What needs the person: its place in the list, the bell, and dismissing it.

use serde_json::json;

use super::{open, running};
use crate::support::pi::with_model;
use crate::support::*;

#[track_caller]
fn assert_order(screen: &str, parts: &[&str]) {
    let places: Vec<_> = parts.iter().map(|part| screen.find(part)).collect();
    assert!(places.is_sorted() && places[0].is_some(), "expected {parts:?} in order:\n{screen}");
}

#[test]
fn a_prompt_comes_first_and_rings_and_this_project_comes_before_others() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let script = format!("{}; read -p 'Overwrite? [y/N] '", sandbox.gate("ask"));
    running(&sandbox, "copy", &["--interactive", "--cwd", "../tmp"], &script);
    sandbox.ended(&sandbox.launch(&["--name", "work", "--worktree", "touch new"]));
    sandbox.ended(&sandbox.launch(&["--name", "broken", "false"]));
    sandbox.ended(&sandbox.launch(&["--name", "fine", "true"]));
    running(&sandbox, "here", &[], ":");
    running(&sandbox, "there", &["--cwd", "../tmp"], ":");
    let screen = open(&sandbox);
    let order = ["● here", "✗ broken", "✓ work", "✓ fine", "● there", "● copy"];
    assert_order(&screen.shows("● copy"), &order);

    let raw = sandbox.write("../raw", "");
    screen.tmux(&["pipe-pane", &format!("cat >> {}", raw.display())]);
    sandbox.open("ask");
    let shown = screen.row(&["! copy", "prompting", "Overwrite? [y/N]"]);
    assert_order(&shown, &["! copy", "● here"]);
    let ring = "\x1b]9;pi-bg: copy waits at a prompt: Overwrite? [y/N]\x1b\\\x07";
    until("it rings", || {
        std::fs::read(&raw).is_ok_and(|it| String::from_utf8_lossy(&it).contains(ring))
    });

    screen.press("Down");
    screen.selects("broken");
    screen.on("z", "Dismissed broken.");
    screen.until("the failure among the rest", |all| all.find("✓ fine") < all.find("✗ broken"));
    screen.on("/", "filter:");
    screen.enter("to land");
    screen.selects("work");
    screen.hides("fine");
    assert_count(&String::from_utf8_lossy(&std::fs::read(&raw).unwrap()), "\x07", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_lists_items_are_in_order_and_one_that_asks_lifts_the_list() {
    let (sandbox, model) = with_model();
    sandbox.write("items", "one\ntwo\nthree\n");
    sandbox.task(&["--parent", "p", "--name", "read", "--each", "items", "Read {item}"]);
    running(&sandbox, "newer", &[], ":");
    let screen = open(&sandbox);
    let [_one, two, _three] = ["one", "two", "three"].map(|it| model.worker(&format!("Read {it}")));
    two.call("ask_parent", json!({"question": "Which edition?"}));
    let shown = screen.row(&["! item 2", "asking", "Which edition?"]);
    assert_order(&shown, &["! read", "● item 1", "! item 2", "● item 3", "● newer"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn from_the_diff_a_comment_continues_the_agent_and_its_work_is_merged() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    sandbox.task(&["--name", "fix", "--worktree", "Fix it."]);
    model.next().bash("echo FIRST > code");
    let thinking = model.next();
    let screen = open(&sandbox);
    screen.on("d", "+FIRST");
    thinking.say("Fixed.");
    screen.shows("M merge");
    screen.on("s", "steer fix:");
    screen.enter("Add the docs.");
    screen.shows("goes on where it had ended");
    model.worker("Add the docs.").bash("echo SECOND > docs");
    model.next().say("Added.");
    screen.row(&["› ✓ fix", "± 2 files"]);
    screen.shows("1 to land");
    assert!(!screen.on("c", "+SECOND").contains("+FIRST"));
    assert_has(&screen.on("c", "+FIRST"), "+SECOND");
    screen.on("M", "Merge the work of fix into");
    screen.press("y");
    screen.hides("to land");
    assert_eq!(sandbox.sh("git ls-tree --name-only HEAD"), "code\ndocs");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_is_interrupted_and_taken_over() {
    let (sandbox, model) = with_model();
    sandbox.task(&["--name", "stuck", "THE TASK"]);
    model.next().bash("echo waiting for lock; sleep 600");
    let screen = open(&sandbox);
    screen.row(&["call ", "sleep 600 (for "]);
    screen.on("S", "interrupt stuck:");
    screen.enter("Skip the lock.");
    let _thinking = model.worker("Skip the lock.");
    screen.press("t");
    screen.hides("q quit");
    screen.shows("Skip the lock.");
    screen.on("C-d", "go on in the background?");
    screen.on("Enter", "q quit");
    model.worker("A person paused you").say("Done.");
    screen.shows("✓ stuck");
}
