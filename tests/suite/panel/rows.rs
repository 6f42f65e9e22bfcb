//! Which rows there are, and what they say.

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::support::pi::set_up;
use crate::support::{is_running, signal, until};

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_command_shows_its_last_line_and_how_it_ended() {
    let (sandbox, _model) = set_up();
    let view = View::open(&sandbox, "");
    assert_eq!(view.panel(), [""; 0]);
    sandbox.launch(&["--parent", "other", "--name", "foreign", &sandbox.gate("never")]);
    let script = format!("echo compiling; {}; echo 字 broke; exit 3", sandbox.gate("build"));
    let build = job(&sandbox, "bash", "build", &[&script]);
    job(&sandbox, "bash", "deploy", &["--after", &build, "true"]);
    view.line(&["● running", "build", "compiling"]);
    view.line(&["○ queued", "deploy", "after build"]);
    assert_eq!(view.panel().len(), 3);

    sandbox.open("build");
    view.line(&["✗ failed", "build", "exit code 3 · 字 broke"]);
    view.line(&["■ skipped", "deploy"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_shows_what_it_has_used_and_why_it_is_not_getting_on() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"max_parallel": 2}));
    let view = View::open(&sandbox, "");
    let start = |name: &str, variable: &str, value: &str| {
        let mut task = sandbox.bg(&["task", "--parent", "s", "--name", name, name]);
        task.env(variable, value).run().ok()
    };
    start("quiet", "PI_BG_STALL_AFTER", "1");
    model.worker("quiet").bash("echo hi");
    let _unanswered = model.worker("quiet");
    view.line(&["▲ stalled", "quiet", "1 turn · 1 tool · $0.25 · bash echo hi"]);

    start("unlucky", "PI_BG_RETRY_BACKOFF", "3m");
    (0..2).for_each(|_| model.worker("unlucky").fail(503, "overloaded"));
    view.line(&["▲ retrying", "unlucky"]);
    job(&sandbox, "task", "third", &["wait"]);
    view.line(&["○ queued", "third", "waiting for a slot"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loop_takes_one_row_and_a_group_is_followed_by_its_members() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[("file", "")]);
    let view = View::open(&sandbox, "");
    job(&sandbox, "loop", "mend", &["--task", "Mend it.", "--check", "false"]);
    let _working = model.worker("Mend it.");
    let node = |name| json!({"name": name, "cmd": format!("echo up; {}", sandbox.gate("never"))});
    sandbox.write("graph.json", json!({"nodes": [node("api"), node("ui")]}).to_string());
    job(&sandbox, "loop", "both", &["--graph", "graph.json"]);
    view.line(&["mend", "iteration 1/", "red: false"]);
    view.line(&["both", "0 of 2 ended; running: api, ui"]);
    view.line(&["both-api", "up"]);
    view.line(&["both-ui", "up"]);
    assert_eq!((sandbox.records().len(), view.panel().len()), (5, 5));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn many_jobs_scroll_in_a_few_lines() {
    let (sandbox, _model) = set_up();
    (1..=9).for_each(|n| drop(gated(&sandbox, &format!("job{n}"))));
    let view = View::open(&sandbox, "");
    view.shows_without("4 more: 4 running", "job9");
    view.focus();
    (0..10).for_each(|_| view.press("Down"));
    view.line(&["›", "job9"]);
    view.shows_without("9 of 9", "job1");
    assert_eq!(view.panel().len(), 6);
    view.tmux(&["resize-window", "-x", "30", "-y", "12"]);
    view.until("the panel has shrunk", |screen| screen.matches("● running").count() == 2);
    view.line(&["›", "job9"]);
}

/// The binary's processes that serve the panel of the pi on the screen.
fn streams(view: &View) -> Vec<u32> {
    let pi: u32 = view.tmux(&["display", "-p", "#{pane_pid}"]).parse().unwrap();
    let system = sysinfo::System::new_all().unwrap();
    let ours = system.processes().values().filter(|process| {
        process.parent().is_some_and(|parent| parent.as_u32() == pi)
            && process.cmd().contains(&"__extension".into())
    });
    ours.map(|process| process.pid().as_u32()).collect()
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_panel_follows_the_session_and_its_stream_ends_with_pi() {
    let (sandbox, model) = set_up();
    gated(&sandbox, "one");
    let view = View::start(&sandbox, "exec pi --session-id s");
    view.enter("first session");
    model.next().say("Saved");
    view.idle_after("Saved");
    view.command("/reload");
    view.shows("Reloaded");
    view.open_first();
    view.press("Escape");
    view.shows(FOCUSED);
    view.press("Escape");
    view.shows(IDLE);

    view.command("/new");
    view.shows("New session started");
    view.enter("second session");
    model.next().call("bg_bash", json!({"name": "two", "command": sandbox.gate("two")}));
    model.next().say("Going");
    view.line(&["● running", "two"]);
    assert_eq!(view.panel().len(), 2);

    view.command("/resume");
    view.shows("first session");
    view.write("first");
    view.shows("› first session");
    view.press("Enter");
    view.line(&["● running", "one says hi"]);
    assert_eq!(view.panel().len(), 2);

    until("one stream is left", || streams(&view).len() == 1);
    signal(streams(&view)[0], Signal::KILL);
    gated(&sandbox, "three");
    view.shows("three says hi");
    let stream = streams(&view)[0];
    let pi = view.tmux(&["set", "remain-on-exit", "on", ";", "display", "-p", "#{pane_pid}"]);
    signal(pi.parse().unwrap(), Signal::KILL);
    until("the stream has ended", || !is_running(stream));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_setting_turns_it_off_and_btw_still_answers() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"panel": false}));
    gated(&sandbox, "one");
    let view = View::open(&sandbox, "");
    view.command("/btw anyone there?");
    model.worker("anyone there?").say("Right here.");
    view.shows("Right here.");
    assert_eq!(view.panel(), [""; 0]);
}
