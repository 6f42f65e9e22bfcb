//! A result belongs to its session, across pi's restarts and among several pis.

use std::fs;

use serde_json::json;

use super::{finish, gated, start_job};
use crate::support::pi::{Pi, set_up};
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_job_that_ends_while_pi_is_away_wakes_the_resumed_session_once() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    start_job(&pi, &sandbox, &model, "build");
    pi.quit();
    finish(&sandbox, "build");

    let pi = Pi::open(&sandbox, "s");
    model.next().say("welcome back");
    pi.settles();
    pi.quit();
    assert_count(&Pi::open(&sandbox, "s").is_quiet(&sandbox, &model), "RESULT-build", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_notice_that_was_saved_but_not_acknowledged_is_not_delivered_again() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    start_job(&pi, &sandbox, &model, "build");
    pi.quit();
    finish(&sandbox, "build");
    let notice = Sandbox::files_under(&sandbox.state().join("outbox")).remove(0);
    let contents = fs::read(&notice).unwrap();

    let pi = Pi::open(&sandbox, "s");
    model.next().say("noted");
    pi.settles();
    pi.quit();
    // As if pi had crashed between saving and acknowledging.
    fs::write(notice, contents).unwrap();
    assert_count(&Pi::open(&sandbox, "s").is_quiet(&sandbox, &model), "RESULT-build", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_result_waits_for_its_session_across_new_and_fork() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    for name in ["new", "fork"] {
        start_job(&pi, &sandbox, &model, name);
        let file = pi.ask(json!({"type": "get_state"}))["sessionFile"].clone();
        let entry = pi.ask(json!({"type": "get_fork_messages"}))["messages"][0]["entryId"].clone();
        pi.ask(
            json!({"type": if name == "new" { "new_session" } else { "fork" }, "entryId": entry}),
        );
        finish(&sandbox, name);
        pi.prompt("elsewhere");
        let elsewhere = model.next();
        assert_eq!(elsewhere.heard(), "elsewhere");
        elsewhere.say("ok");
        pi.settles();

        pi.ask(json!({"type": "switch_session", "sessionPath": file}));
        model.next().say("back again");
        pi.settles();
        assert_count(&pi.is_quiet(&sandbox, &model), &format!("RESULT-{name}"), 1);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_job_survives_reload_and_the_commands_list_and_kill() {
    let (sandbox, model) = set_up();
    let screen = Screen::open(&sandbox, "pi 'start two'");
    model
        .next()
        .call_all(["build", "server"].map(|name| ("bg_bash", gated(&sandbox, name))).into());
    model.next().say("both started");
    screen.idle_after("both started");
    screen.enter("/reload");
    screen.shows("Reloaded");

    sandbox.open("build");
    model.next().say("built");
    screen.shows("built");
    screen.enter("/bg-list");
    screen.shows("  running  ");
    screen.enter("/bg-kill server");
    let told = model.next();
    assert_has(&told.news(), "was killed");
    assert_count(&told.heard(), "RESULT-build", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn only_the_parent_that_started_a_job_is_told() {
    let (sandbox, model) = set_up();
    let (ours, theirs) = (Pi::open(&sandbox, "ours"), Pi::open(&sandbox, "theirs"));
    start_job(&ours, &sandbox, &model, "build");
    sandbox.open("build");
    model.next().say("noted");
    ours.settles();
    assert_count(&theirs.is_quiet(&sandbox, &model), "RESULT-build", 0);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn of_two_processes_on_one_session_the_launcher_is_told_while_it_lives() {
    let (sandbox, model) = set_up();
    let first = Pi::open(&sandbox, "s");
    start_job(&first, &sandbox, &model, "a");
    start_job(&first, &sandbox, &model, "b");
    let second = Pi::open(&sandbox, "s");
    start_job(&second, &sandbox, &model, "c");
    // Until its watcher has taken its lock, a pi counts as gone.
    until("both watch", || {
        let is_held = |path: &_| fs::File::open(path).is_ok_and(|f| f.try_lock_shared().is_err());
        Sandbox::files_under(&sandbox.state().join("locks")).into_iter().filter(is_held).count()
            >= 2
    });

    for (launcher, other, name) in [(&first, &second, "a"), (&second, &first, "c")] {
        sandbox.open(name);
        model.next().say("noted");
        launcher.settles();
        assert_count(&other.is_quiet(&sandbox, &model), &format!("RESULT-{name}"), 0);
    }
    drop(first);
    sandbox.open("b");
    model.next().say("inherited");
    second.settles();
    assert_count(&second.is_quiet(&sandbox, &model), "RESULT-b", 1);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn print_mode_stays_for_its_job_and_then_exits() {
    let (sandbox, model) = set_up();
    let mut pi = sandbox.command("pi").args(["-p", "build it"]).start();
    pi.child.stdin.take();
    // Through the shell tool, whose jobs count as pi's own too.
    let command = format!("bg_bash \"{}\"", gated(&sandbox, "build")["command"].as_str().unwrap());
    model.next().call("bash", json!({"command": command}));
    model.next().say("started");
    until("pi holds", || pi.children_running("__extension").len() == 1);
    sandbox.open("build");
    let woken = model.next();
    assert_count(&woken.heard(), "RESULT-build", 1);
    woken.say("all built");
    assert_eq!((pi.line().as_str(), pi.exit_code()), ("all built", Some(0)));
    assert!(sandbox.pending().is_empty());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn print_mode_gives_up_in_time_and_the_next_prompt_brings_the_result() {
    let (sandbox, model) = set_up();
    let print = |prompt| {
        let mut command = sandbox.command("pi");
        let mut pi = command
            .args(["--session-id", "s", "-p", prompt])
            .env("PI_BG_PRINT_WAIT", "0.2")
            .start();
        pi.child.stdin.take();
        pi
    };
    let mut pi = print("build it");
    model.next().call("bg_bash", gated(&sandbox, "build"));
    model.next().say("started");
    assert_eq!((pi.line().as_str(), pi.exit_code()), ("started", Some(0)));

    finish(&sandbox, "build");
    let mut pi = print("well?");
    let told = model.next_hearing("RESULT-build");
    assert_has(&told.heard(), "well?");
    assert_count(&told.heard(), "RESULT-build", 1);
    told.say("built");
    assert_eq!((pi.line().as_str(), pi.exit_code()), ("built", Some(0)));
}
