//! What a turn is, and where `/undo` is offered.

use serde_json::json;

use super::{Chat, bash, command, store, write};
use crate::support::pi::set_up;
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_steer_belongs_to_the_turn_and_comes_back_with_the_prompt() {
    let chat = Chat::new();
    chat.turn("earlier", []);
    chat.pi.prompt("write a");
    let thinking = chat.model.next();
    chat.pi.ask(json!({"type": "steer", "message": "and b"}));
    thinking.call_all(vec![write("a", "text")]);
    chat.model.next().call_all(vec![write("b", "text")]);
    chat.finish();

    let undone = chat.undo();
    assert_eq!(undone.editor, "write a\n\nand b");
    assert_has(&undone.text, "Removed: a, b");
    assert_eq!(chat.heard(), "earlier\nanything else?");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_prompt_after_an_aborted_tool_is_a_turn_of_its_own() {
    let chat = Chat::new();
    chat.pi.prompt("first");
    chat.model.next().call_all(vec![bash(&chat.sandbox.gate("never"))]);
    chat.pi.event("tool_execution_start");
    chat.pi.send(json!({"type": "abort"}));
    chat.pi.settles();
    chat.turn("second", []);
    assert_eq!(chat.undo().editor, "second");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_compaction_after_the_prompt_is_taken_back_too() {
    let chat = Chat::with(|sandbox, _| {
        let file = sandbox.agent_dir.join("settings.json");
        let mut settings: serde_json::Value = sandbox.read(&file).parse().unwrap();
        settings["compaction"] = json!({"keepRecentTokens": 1});
        sandbox.write(file, settings.to_string());
        let summarise = "export default (pi) => pi.on('session_before_compact', (event) =>
            ({ compaction: { ...event.preparation, summary: 'in short' } }))";
        sandbox.write(sandbox.agent_dir.join("extensions/summarise.ts"), summarise);
    });
    chat.turn("earlier", []);
    chat.turn("go", [write("file", "text")]);
    chat.pi.ask(json!({"type": "compact"}));

    assert_has(&chat.undo().text, "Removed: file");
    assert_eq!(chat.heard(), "earlier\nanything else?");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_fork_can_undo_the_turns_that_it_inherited() {
    let chat = Chat::new();
    chat.sandbox.write("file", "old");
    chat.turn("first", [write("file", "new")]);
    chat.turn("second", []);
    let second = chat.pi.ask(json!({"type": "get_fork_messages"}))["messages"][1].clone();
    chat.pi.ask(json!({"type": "fork", "entryId": second["entryId"]}));

    assert_eq!(chat.undo().editor, "first");
    assert_eq!(chat.sandbox.read("file"), "old");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn files_of_a_branch_that_was_left_with_tree_are_not_touched() {
    let chat =
        Chat::beside("pi.registerCommand('back', { handler: (id, ctx) => ctx.navigateTree(id) })");
    chat.turn("first", [write("a", "first"), write("both", "first")]);
    chat.turn("second", [write("b", "second"), write("both", "second")]);
    let second = chat.pi.ask(json!({"type": "get_fork_messages"}))["messages"][1].clone();
    let back = format!("/back {}", second["entryId"].as_str().unwrap());
    chat.pi.send(json!({"type": "prompt", "id": "back", "message": back}));
    chat.pi.event_where(|event| event["id"] == "back");

    assert_has(&chat.undo().warning, "Skipped both: changed after");
    assert_eq!(chat.shell("echo *; cat both"), "b both\nsecond");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_undo_that_pi_died_in_can_be_typed_again() {
    let mut chat = Chat::beside(
        "pi.on('session_tree', () => {
            if (!fs.existsSync('died')) { fs.mkdirSync('died'); process.kill(process.pid, 9) } })",
    );
    chat.turn("go", [write("a", "text"), write("b", "text")]);
    chat.pi.prompt("/undo");
    assert_eq!(chat.pi.0.exit_code(), None);
    // As if it had got this far.
    chat.shell("rm a");

    let undone = chat.restart().undo();
    assert_eq!((&*undone.editor, &*undone.warning), ("go", ""));
    assert_has(&undone.text, "Removed: b");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn print_mode_captures_but_refuses_to_undo() {
    let (sandbox, model) = set_up();
    let print = |prompt| {
        let mut pi = command(&sandbox, "pi");
        pi.args(["--session-id", "s", "-p", prompt]);
        pi
    };
    let mut pi = print("go").start();
    pi.child.stdin.take();
    model.next().call_all(vec![write("file", "text")]);
    model.next().say("done");
    assert_eq!(pi.exit_code(), Some(0));

    assert_has(&print("/undo").run().stderr, "/undo needs pi's interface");
    assert_eq!(sandbox.read("file"), "text");
    let pi = pi::Pi::start(command(&sandbox, "pi").args(["--session-id", "s"]));
    assert_has(&Chat { pi, model, sandbox }.undo().text, "Removed: file");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_worker_captures_nothing() {
    let (sandbox, model) = set_up();
    let job = command(&sandbox, "pi-bg").args(["task", "write it"]).run().ok();
    model.worker("write it").call_all(vec![write("file", "text")]);
    model.worker("write it").say("done");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(sandbox.read("file"), "text");
    assert!(!store(&sandbox).exists());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn one_variable_turns_it_off() {
    let chat = Chat::with(|_, pi| {
        pi.env("PI_NO_SESSION_UNDO", "1");
    });
    chat.turn("go", [write("file", "text")]);
    let commands = chat.pi.ask(json!({"type": "get_commands"})).to_string();
    assert_has(&commands, r#""name":"bg-list""#);
    assert_count(&commands, r#""name":"undo""#, 0);
    assert!(!store(&chat.sandbox).exists());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn another_keeps_only_the_conversation_part() {
    let chat = Chat::with(|_, pi| {
        pi.env("PI_FILE_UNDO_OFF", "1");
    });
    chat.turn("first", [write("a", "text")]);
    chat.turn("second", [write("b", "text")]);
    let undone = chat.undo();
    assert_eq!(undone.editor, "second");
    assert_has(&undone.text, "Files are left as they are");
    assert!(!store(&chat.sandbox).exists());

    let chat = chat.restart();
    assert_eq!(chat.undo().warning, "Not undone: whatever 1 uncaptured file-tool call changed");
    assert_eq!(chat.shell("echo *"), "a b");
}
