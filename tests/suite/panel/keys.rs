//! Who gets which key, and the mouse.

use super::*;
use crate::support::pi::set_up;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn down_enters_the_arrows_select_and_x_twice_stops() {
    for mode in MODES {
        let (sandbox, _model) = set_up();
        let [one, two] = ["one", "two"].map(|name| gated(&sandbox, name));
        let view = View::open(&sandbox, mode);
        for way_out in ["Escape", "Left", "Up"] {
            view.focus();
            view.line(&["› ● running", "one"]);
            view.press(way_out);
            view.hides("›");
        }

        view.focus();
        view.press("x");
        view.shows("Press x again to stop one");
        view.press("Down");
        view.line(&["›", "two"]);
        view.press("x");
        view.shows("Press x again to stop two");
        view.press("x");
        view.line(&["› ■ killed", "two"]);
        assert_eq!(sandbox.record(&two)["status"], "killed");
        assert_eq!(sandbox.record(&one)["status"], "running");

        view.press("Up");
        view.line(&["›", "one"]);
        view.press("Right");
        view.shows(TRANSCRIPT);
        view.press("Left");
        view.shows(FOCUSED);
        view.write("hello x");
        assert_has(&view.editor_holds("hello x"), IDLE);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn down_is_left_to_history_to_completions_and_to_selectors() {
    for mode in MODES {
        let (sandbox, model) = set_up();
        sandbox.sh("touch alpha.txt beta.txt");
        gated(&sandbox, "one");
        let view = View::open(&sandbox, mode);
        view.enter("earlier prompt");
        model.next().say("Noted");
        view.idle_after("Noted");
        view.shows(IDLE);

        view.press("Up");
        view.editor_holds("earlier prompt");
        view.press("Down");
        assert_has(&view.editor_holds(""), IDLE);

        view.press("Tab");
        view.shows("→ alpha.txt");
        view.press("Down");
        view.shows("→ beta.txt");
        view.press("Escape");
        view.hides("beta.txt");

        gated(&sandbox, "two");
        view.command("/bg-kill");
        view.shows("→ two");
        view.press("Down");
        view.shows_without("→ one", FOCUSED);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn esc_in_the_view_does_not_interrupt_the_turn() {
    let (sandbox, model) = set_up();
    gated(&sandbox, "one");
    let view = View::open(&sandbox, "");
    view.enter("think");
    let thinking = model.next();
    view.open_first();
    view.press("Escape");
    view.shows(FOCUSED);
    view.press("Escape");
    view.shows(IDLE);
    thinking.say("Thought it through");
    view.shows("Thought it through");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_click_opens_a_job_and_the_draft_is_kept() {
    let (sandbox, _model) = set_up();
    gated(&sandbox, "one");
    gated(&sandbox, "two");
    let view = View::open(&sandbox, "");
    view.write("a draft");
    view.editor_holds("a draft");
    view.click(view.line(&["two says hi"]));
    view.shows_without("$ echo two says hi", "one says hi");
    view.press("Escape");
    view.hides(TRANSCRIPT);
    view.write(" goes on");
    view.editor_holds("a draft goes on");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_dialog_is_never_hidden_behind_a_transcript() {
    let (sandbox, model) = set_up();
    let asks = "export default (pi) => pi.on('tool_call', async (_, ctx) => {
        await ctx.ui.confirm('May it run?', '');
    })";
    sandbox.write(sandbox.agent_dir.join("extensions/asks.ts"), asks);
    gated(&sandbox, "one");
    let view = View::open(&sandbox, "");
    view.enter("go");
    let request = model.next();
    view.open_first();
    request.bash("echo it ran");
    view.shows("May it run?");
    view.hides(TRANSCRIPT);
    view.press("Enter");
    assert_has(&model.next().news(), "it ran");
}
