//! What the dashboard does to the terminal, and what it leaves behind.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::{UI, open, past, running};
use crate::support::*;

/// Lets `end` end the dashboard, checks the terminal, and returns what it shows then.
fn ended_by(code: u8, end: impl Fn(&Sandbox, &Screen)) -> String {
    let sandbox = Sandbox::new();
    let script = format!("echo before; stty -g > was; {UI}; code=$?; stty -g > is; (exit $code)");
    let screen = Screen::open(&sandbox, &script);
    screen.shows("No jobs yet.");
    end(&sandbox, &screen);
    let shown = screen.shows(&format!("[exit {code}]"));
    assert!(shown.starts_with("before\n"), "{shown}");
    assert_eq!(sandbox.read("is"), sandbox.read("was"));
    assert_eq!(screen.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1");
    screen.paste("pasted");
    screen.shows("]\npasted");
    shown
}

#[test]
fn the_terminal_is_restored_after_q_and_ctrl_c() {
    ended_by(0, |_, screen| screen.press("q"));
    ended_by(0, |_, screen| {
        screen.on("/", "filter:");
        screen.press("C-c");
    });
}

#[test]
fn the_terminal_is_restored_after_a_signal() {
    for (code, sent) in [(129, Signal::HUP), (131, Signal::QUIT), (143, Signal::TERM)] {
        ended_by(code, |sandbox, _| signal(sandbox.pids(1)[0], sent));
    }
}

#[test]
fn the_terminal_is_restored_after_a_signal_while_attached() {
    ended_by(143, |sandbox, screen| {
        running(sandbox, "server", &[], ":");
        screen.selects("server");
        screen.on("a", "detach:");
        signal(sandbox.pids(1)[0], Signal::TERM);
    });
}

#[test]
fn the_terminal_is_restored_before_an_error_is_printed() {
    let shown = ended_by(1, |sandbox, _| {
        // Held still, or it would make the folder anew between the two steps.
        let moved = sandbox.home.join("moved");
        let pid = sandbox.pids(1)[0];
        signal(pid, Signal::STOP);
        fs::rename(sandbox.state(), &moved).unwrap();
        fs::write(sandbox.state(), "").unwrap();
        fs::write(moved.join("stir"), "").unwrap();
        signal(pid, Signal::CONT);
    });
    assert_has(&shown, "error: cannot list the records");
}

#[test]
fn it_ends_with_its_terminal() {
    let sandbox = Sandbox::new();
    // The shell outlives the hang-up, so no SIGHUP is passed on.
    let screen = Screen::open(&sandbox, &format!("trap : HUP; {UI}; exit"));
    screen.shows("q quit");
    let pid = sandbox.pids(1)[0];
    screen.tmux(&["kill-server"]);
    until("the dashboard exits", || !is_running(pid));
}

#[test]
fn without_a_terminal_it_refuses() {
    let sandbox = Sandbox::new();
    sandbox.run(&["ui"]).is(expect![[r#"
        exit 2
        err| error: the dashboard needs a terminal
        err| hint: `pi-bg list --all` shows the jobs without one
    "#]]);
    let screen = Screen::open(&sandbox, "pi-bg ui | cat; TERM=dumb pi-bg ui");
    assert_count(&screen.shows("[exit 2]"), "needs a terminal", 2);
}

#[test]
fn a_jobs_escapes_never_reach_the_terminal() {
    let sandbox = Sandbox::new();
    let screen = open(&sandbox);
    screen.tmux(&["pipe-pane", &format!("cat > {}/sent", sandbox.work.display())]);
    sandbox.write("sent", "");
    let escapes = "\x1b]2;TITLE\x07\x1b]52;c;Q0xJUA==\x07\x1b[?1049l\x1b[45m\u{9b}\x1bPDCS\x1b\\";
    let text = format!("a{escapes}b");
    let job = past(&sandbox, "draft", 0, json!({}));
    screen.selects("draft");
    fs::write(sandbox.state().join("pi-bg-rude-1700000000.log"), format!("5%\rout {text}\n"))
        .unwrap();
    let fields = ["command", "parent", "cwd", "model", "error", "log_error"];
    past(&sandbox, "rude", 1, fields.iter().map(|&field| (field, text.clone())).collect());
    screen.shows("✓ rude");
    screen.on("Up", "\n out ab");
    screen.row(&["command  ab"]);
    screen.on("Down", &job);
    screen.on("?", "Move");
    let sent = eventually("all is copied", || {
        let sent = String::from_utf8_lossy(&fs::read(sandbox.work.join("sent")).ok()?).into_owned();
        sent.contains("Move").then_some(sent)
    });
    for part in ["TITLE", "\x1b]", "\x07", "?1049l", "[45m", "\u{9b}", "DCS", "5%"] {
        assert!(!sent.contains(part), "{part:?} in {sent:?}");
    }
}

#[test]
fn no_color_leaves_marks_and_the_selection() {
    let colour = fancy_regex::Regex::new(r"\x1b\[(\d+;)*(3[0-8]|4[0-8]|9\d)[;m]").unwrap();
    for (setting, has_colour) in [("NO_COLOR=", true), ("NO_COLOR=1", false)] {
        let sandbox = Sandbox::new();
        past(&sandbox, "bad", 0, json!({"status": "failed"}));
        past(&sandbox, "good", 1, json!({}));
        let screen = Screen::open(&sandbox, &format!("{setting} {UI}"));
        screen.shows("✗ bad");
        let styled = screen.tmux(&["capture-pane", "-p", "-e"]);
        assert_eq!(colour.is_match(&styled).unwrap(), has_colour, "{styled:?}");
        assert_has(&styled.replace("\x1b[39m", "").replace("\x1b[49m", ""), "7m› ✓ good");
    }
}

#[test]
fn ctrl_l_paints_over_what_another_program_wrote() {
    let sandbox = Sandbox::new();
    let screen = open(&sandbox);
    fs::write(screen.tmux(&["display", "-p", "#{pane_tty}"]), "\x1b[3;3Hlitter").unwrap();
    screen.shows("litter");
    screen.press("C-l");
    screen.hides("litter");
    screen.shows("No jobs yet.");
}
