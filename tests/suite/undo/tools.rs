//! Calls that come from, or pass through, other extensions.

use serde_json::json;

use super::{Chat, edit, write};
use crate::support::*;

const ASKS_FIRST: &str = "pi.on('tool_call', async (_, ctx) =>
    ({ block: !(await ctx.ui.confirm('Allow?', '')) }))";

/// Runs one call, and does `meanwhile` while the other extension's dialog is open.
fn answer(chat: &Chat, call: super::Call, confirmed: bool, meanwhile: &str) {
    chat.model.next().call_all(vec![call]);
    let dialog = chat.pi.event_where(|event| event["method"] == "confirm");
    // pi tells extensions of the dialog before it reads another command.
    chat.pi.ask(json!({"type": "get_state"}));
    chat.shell(meanwhile);
    chat.pi
        .send(json!({"type": "extension_ui_response", "id": dialog["id"], "confirmed": confirmed}));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_edit_made_while_a_call_awaits_permission_is_never_taken_for_the_agents() {
    let chat = Chat::beside(ASKS_FIRST);
    chat.shell("for f in allowed blocked disturbed; do echo old > $f; done");
    chat.pi.prompt("go");
    answer(&chat, edit("allowed", "old", "new"), true, "true");
    answer(&chat, edit("blocked", "old", "new"), false, "echo mine >> blocked");
    answer(&chat, edit("disturbed", "old", "new"), true, "echo mine >> disturbed");
    answer(&chat, write("made/file", "new"), false, "mkdir made");
    chat.finish();

    let undone = chat.undo();
    assert_has(&undone.warning, "Skipped disturbed: changed while the agent's call waited");
    assert_count(&undone.warning, "blocked", 0);
    assert_eq!(chat.shell("cat allowed blocked disturbed"), "old\nold\nmine\nnew\nmine");
    assert!(chat.has("made"));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_call_that_pi_died_in_is_left_and_the_calls_before_it_are_undone() {
    let mut chat = Chat::beside(
        "pi.on('tool_result', (e) => { if (e.input.path == 'last') process.kill(process.pid, 9) })",
    );
    chat.shell("echo old > first; echo old > last");
    chat.pi.prompt("go");
    chat.model.next().call_all(vec![write("first", "new")]);
    chat.model.next().call_all(vec![write("last", "new")]);
    assert_eq!(chat.pi.0.exit_code(), None);

    let chat = chat.restart();
    assert_has(&chat.undo().warning, "Skipped last: the end of the agent's call was not captured");
    assert_eq!(chat.shell("cat first last"), "old\nnew");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_formatters_work_goes_with_the_call_and_a_redirected_call_is_reported() {
    let chat = Chat::beside(
        "pi.on('tool_call', (e) => { if (e.input.path == 'asked') e.input.path = 'actual' });
         pi.on('tool_result', (e) => { fs.appendFileSync(e.input.path, ' formatted') })",
    );
    chat.shell("echo old > file; echo old > actual");
    chat.turn("go", [write("file", "new"), write("asked", "new")]);

    assert_has(&chat.undo().warning, "Skipped actual: not captured before");
    assert_eq!(chat.shell("cat file actual"), "old\nnew formatted");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn calls_from_a_codemode_script_count() {
    let chat = Chat::with(|_, pi| {
        pi.args(["--tools", "+codemode"]);
    });
    chat.sandbox.write("file", "a b c");
    let code = "await Promise.all(['a', 'b', 'c'].map((oldText) =>
                  tools.edit({ path: 'file', edits: [{ oldText, newText: 'X' }] })));
                await tools.write({ path: 'new', content: 'text' });
                await tools.bash({ command: 'true' });";
    chat.turn("go", [("codemode", json!({"code": code}))]);
    assert_eq!(chat.sandbox.read("file"), "X X X");

    let undone = chat.undo();
    assert_has(&undone.text, "Restored: file\nRemoved: new");
    assert_has(&undone.warning, "whatever 1 shell command changed");
    assert_eq!(chat.sandbox.read("file"), "a b c");
}

/// Each tool does what its `effect` says, so that a test needs no real patcher.
const MORE_FILE_TOOLS: &str = "for (const name of ['apply_patch', 'write_stream']) pi.registerTool({
    name, label: name, description: name, parameters: { type: 'object', properties: {} },
    async execute(_, { effect }) { await pi.exec('sh', ['-c', effect]); return { content: [] } } })";

fn patch(headers: &str, effect: &str) -> super::Call {
    let input = format!("*** Begin Patch\n{headers}\n*** End Patch");
    ("apply_patch", json!({"input": input, "effect": effect}))
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn patches_and_streams_are_undone() {
    let chat = Chat::beside(MORE_FILE_TOOLS);
    chat.shell(
        "mkdir dir; for f in dir/gone from streamed; do echo $f > $f; done; chmod 700 dir/gone",
    );
    let headers = "*** Add File: added\n*** Delete File: dir/gone\n\
                   *** Update File: from\n*** Move to: to";
    let stream = |effect| ("write_stream", json!({"path": "streamed", "effect": effect}));
    let patched = patch(headers, "echo > added; rm -r dir; mv from to");
    chat.turn("go", [patched, stream("echo new > part"), stream("mv part streamed")]);

    assert_eq!(chat.undo().warning, "");
    assert_eq!(
        chat.shell("echo *; cat dir/gone from streamed"),
        "dir from streamed\ndir/gone\nfrom\nstreamed"
    );
    assert_eq!(chat.shell("ls -l dir/gone | cut -c1-10"), "-rwx------");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_file_that_was_moved_from_an_uncaptured_path_is_not_removed() {
    let chat = Chat::beside(MORE_FILE_TOOLS);
    chat.shell("git init -q; echo draft > .gitignore; echo precious > draft");
    chat.turn("go", [patch("*** Update File: draft\n*** Move to: final", "mv draft final")]);

    assert_has(&chat.undo().warning, "Skipped final: part of a move");
    assert_eq!(chat.sandbox.read("final"), "precious\n");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn nothing_changes_if_another_extension_forbids_the_rewind() {
    let chat = Chat::beside("pi.on('session_before_tree', () => ({ cancel: true }))");
    chat.turn("go", [write("file", "text")]);
    assert_has(&chat.undo().warning, "Nothing changed");
    assert!(chat.has("file"));
}
