//! Our tool calls and notices, collapsed and expanded.

use serde_json::json;

use super::*;
use crate::support::pi::set_up;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_call_takes_two_lines_and_a_notice_one_until_they_are_expanded() {
    for mode in MODES {
        let (sandbox, model) = set_up();
        sandbox
            .write("make", format!("{}; echo first; echo second; exit 2", sandbox.gate("build")));
        let view = View::open(&sandbox, mode);
        view.enter("build it");
        let command = "sh make # \x1b]2;EVIL\x07all";
        model.next().call("bg_bash", json!({"name": "build", "command": command, "timeout": 900}));
        model.next().say("Under way");
        let call = "bg_bash build sh make # all timeout=900";
        view.shows("Under way");
        assert_eq!(view.line(&["Started build."]), view.line(&[call]) + 1);

        sandbox.open("build");
        model.next_hearing("second").say("It broke");
        view.line(&["✗ build failed after", "(exit code 2). (ctrl+o)"]);
        view.lines(&["(exit code 2). (ctrl+o)", "", "It broke"]);
        view.hides("first");

        view.tmux(&["resize-window", "-y", "60"]);
        view.press("C-o");
        view.shows("command: sh make # all");
        view.shows("   first");
        view.press("C-o");
        view.hides("   first");
        if mode == MODES[0] {
            view.click(view.line(&["✗ build failed after"]));
            view.shows_without("   first", "command: sh make");
        }
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_refusal_and_a_matched_line_say_what_matters_unexpanded() {
    let (sandbox, model) = set_up();
    let view = View::open(&sandbox, "");
    view.enter("go");
    let command = format!("{}; echo ready on 3000; {}", sandbox.gate("up"), sandbox.gate("never"));
    model.next().call_all(vec![
        ("bg_status", json!({"name": "nothing"})),
        ("bg_bash", json!({"name": "web", "command": command, "notify_on": "ready"})),
    ]);
    model.next().say("Waiting");
    view.shows("✗ no job named \"nothing\"");
    sandbox.open("up");
    view.shows("● web printed a matching line: ready on 3000");
}
