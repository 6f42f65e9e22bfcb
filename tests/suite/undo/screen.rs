//! The interactive pi, at 80×24.

use super::{bash, edit, state_home, write};
use crate::support::pi::set_up;
use crate::support::*;

fn open<'a>(sandbox: &'a Sandbox, arguments: &str) -> Screen<'a> {
    let state = state_home(sandbox);
    Screen::open(sandbox, &format!("XDG_STATE_HOME={} pi {arguments}", state.display()))
}

/// Types `/undo` once pi shows the answer and has stopped working.
fn undo_after(screen: &Screen, answer: &str) {
    screen.idle_after(answer);
    screen.enter("/undo");
}

/// Waits until this is the text between the editor's two rules.
#[track_caller]
fn editor_holds(screen: &Screen, text: &str) {
    until("the editor holds the text", || {
        let shown = screen.shows(text);
        let lines = shown.lines().rev().skip_while(|line| !line.starts_with('─')).skip(1);
        lines.take_while(|line| !line.starts_with('─')).map(str::trim).eq([text])
    });
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_files_and_the_conversation_go_back_and_the_prompt_can_be_sent_again() {
    let (sandbox, model) = set_up();
    sandbox.write("main.rs", "old");
    let screen = open(&sandbox, "'rename it'");
    model.next().call_all(vec![edit("main.rs", "old", "new"), write("docs/a/new.md", "text")]);
    model.next().say("All renamed");
    undo_after(&screen, "All renamed");

    let shown = screen.shows("Removed: docs/a/new.md");
    assert_has(&shown, "Restored: main.rs");
    assert!(!shown.contains("All renamed") && !shown.contains("Warning: Skipped"), "{shown}");
    assert_eq!(sandbox.read("main.rs"), "old");
    assert!(!sandbox.work.join("docs").exists());
    editor_holds(&screen, "rename it");
    screen.enter(" gently");
    assert_eq!(model.next().heard(), "rename it gently");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn what_stays_is_named_in_a_warning() {
    let (sandbox, model) = set_up();
    sandbox.write("notes", "first");
    sandbox.write(
        "../.pi/agent/skills/tidy/SKILL.md",
        "---\nname: tidy\ndescription: x\n---\nAll of it",
    );
    let screen = open(&sandbox, "'/skill:tidy up'");
    model.next().call_all(vec![write("notes", "the agent's"), bash("touch built")]);
    model.next().say("All tidy");
    sandbox.write("notes", "the person's");
    undo_after(&screen, "All tidy");

    let shown = screen.shows("Warning: Skipped notes: changed after the agent wrote it");
    assert_has(&shown, "Not undone: whatever 1 shell command changed");
    editor_holds(&screen, "/skill:tidy up");
    assert_eq!(sandbox.read("notes"), "the person's");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_waits_for_esc_and_goes_on_turn_by_turn_after_a_restart() {
    let (sandbox, model) = set_up();
    let screen = open(&sandbox, "--session-id s 'step one'");
    model.next().call_all(vec![write("file", "one")]);
    model.next().say("Did one");
    screen.idle_after("Did one");
    screen.enter("step two");
    model.next().call_all(vec![write("file", "two")]);
    let mut reply = model.next();
    reply.begin("Doing two");
    screen.shows("Doing two");
    screen.enter("/undo");
    screen.shows("Press Esc, then type /undo again");
    assert_eq!(sandbox.read("file"), "two");
    screen.press("Escape");
    undo_after(&screen, "aborted");
    screen.shows("Restored: file");
    assert_eq!(sandbox.read("file"), "one");
    editor_holds(&screen, "step two");

    screen.press("C-u");
    screen.press("C-d");
    screen.shows("[exit 0]");
    let again = format!("XDG_STATE_HOME={} pi --session-id s", state_home(&sandbox).display());
    screen.tmux(&["respawn-pane", "-k", "bash", "-c", &again]);
    screen.shows_without("Did one", "step two");
    undo_after(&screen, "Did one");
    screen.shows("Removed: file");
    editor_holds(&screen, "step one");
    screen.press("C-u");
    screen.enter("/undo");
    screen.shows("Nothing to undo.");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn text_that_was_cut_inside_a_character_is_no_obstacle() {
    let (sandbox, model) = set_up();
    let cuts = r"export default (pi) =>
        pi.on('tool_result', () => ({ content: [{ type: 'text', text: 'cut \ud83d' }] }))";
    sandbox.write(sandbox.agent_dir.join("extensions/cuts.ts"), cuts);
    let screen = open(&sandbox, "go");
    model.next().call_all(vec![write("file", "text")]);
    model.next().say("All written");
    undo_after(&screen, "All written");
    screen.shows("Removed: file");
}
