//! A job's transcript: following, scrolling, steering, floods and escapes.

use super::*;
use crate::support::pi::set_up;
use crate::support::until;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_follows_the_output_but_holds_still_while_scrolled() {
    for mode in MODES {
        let (sandbox, _model) = set_up();
        let [more, end] = ["more", "end"].map(|name| sandbox.gate(name));
        let script = format!("seq -f 'row %g.' 100; {more}; seq -f 'late %g.' 20000; {end}");
        job(&sandbox, "bash", "rows", &[&script]);
        let view = View::open(&sandbox, mode);
        view.open_first();
        view.shows_without(" row 81.", "Type to steer");
        for (key, first) in [("Up", 80), ("PPage", 61), ("Down", 62), ("PPage", 43), ("NPage", 62)]
        {
            view.press(key);
            let first = format!(" row {first}.");
            view.until(&first, |screen| screen.lines().nth(2) == Some(&first));
        }

        sandbox.open("more");
        view.line(&["● running", "late 20000."]);
        assert_eq!(view.line(&["row 62."]), 2);
        view.shows("↓ more below");
        view.press("Home");
        view.shows("$ seq -f");
        view.press("End");
        view.shows("late 19999.");
        if mode == MODES[0] {
            view.write("\x1b[<64;10;10M");
            view.shows("↓ more below");
        }
        sandbox.open("end");
        assert_eq!(view.line(&["✓ done", "rows"]), 0);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_is_watched_as_it_writes_and_steered() {
    let (sandbox, model) = set_up();
    job(&sandbox, "task", "review", &["Review the lock."]);
    let view = View::open(&sandbox, "");
    view.open_first();
    view.shows("» Review the lock.");
    let mut request = model.worker("Review");
    request.begin("Half a sent");
    view.shows("Half a sent");
    view.write("mind the fix");
    view.press("Left");
    view.press("Home");
    view.write("do ");
    view.shows("» do mind the fix");
    view.press("Enter");
    view.shows("Delivered to review.");
    request.say("ence.");
    let steered = model.worker("Review");
    assert_eq!(steered.news(), "do mind the fix");
    steered.say("Minded.");
    view.line(&["✓ done", "review", "2 turns"]);
    assert_has(&view.shows("Half a sentence."), "Type to steer");
    view.enter("and the docs");
    view.shows("goes on where it had ended");
    assert_eq!(model.worker("Review").news(), "and the docs");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_line_is_typed_into_an_interactive_command() {
    let (sandbox, _model) = set_up();
    job(&sandbox, "bash", "ask", &["--interactive", r#"read -p 'Who''? ' who; echo "hi, $who""#]);
    let view = View::open(&sandbox, "");
    view.open_first();
    view.shows("\n Who?");
    view.enter("Ada");
    view.shows("\n hi, Ada");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn keys_get_through_a_flood() {
    for mode in MODES {
        let (sandbox, _model) = set_up();
        sandbox.configure(serde_json::json!({"max_log_bytes": "20MB"}));
        let flood = job(&sandbox, "bash", "flood", &["--no-tty", "nice seq -f 'line %.0f' 1e12"]);
        let view = View::open(&sandbox, mode);
        let printed = || sandbox.record(&flood)["output_bytes"].as_u64().unwrap();
        until("the log has been cut", || printed() > 21_000_000);
        view.line(&["● running", "flood", "line "]);
        view.write("still typing");
        view.editor_holds("still typing");
        view.press("C-u");

        view.open_first();
        let body = |screen: &str| screen.lines().nth(5).map(String::from);
        let before = body(&view.shows("\n line "));
        view.until("the transcript has moved on", |screen| body(screen) != before);
        view.press("Home");
        view.shows("Output is left out here. See: pi-bg logs pi-bg-flood");
        view.press("Escape");
        view.shows(FOCUSED);
        view.write("xx");
        view.line(&["■ killed", "flood"]);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn escapes_in_the_output_never_reach_the_terminal() {
    let (sandbox, _model) = set_up();
    let raw =
        "\x1b]2;EVIL\x07\x1b[2J\x1b[?1049l\x1b[38;5;201mpink\u{9b}\x1bP+q\x1b\\\n1%\r字 99%\tend";
    sandbox.write("raw", raw);
    job(&sandbox, "bash", "noisy", &[&format!("cat raw; {} # {raw}", sandbox.gate("never"))]);
    let view = View::start(&sandbox, "PI_TUI_WRITE_LOG=written pi --session-id s");
    view.line(&["noisy", "字 99% end"]);
    view.open_first();
    view.shows("\n 字 99%    end");
    view.until("pi has logged that", |_| sandbox.read("written").contains("pink"));
    let written = sandbox.read("written");
    for part in ["EVIL", "38;5;201", "\x1b[?1049l", "\u{9b}", "\x1bP+q"] {
        assert!(!written.contains(part), "{part:?} was written");
    }
}
