//! What the dashboard shows, and the keys that only move around in it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rustix::process::Signal;
use serde_json::json;

use super::{UI, open, past, running};
use crate::support::*;

#[test]
fn every_parents_jobs_come_change_and_go_with_no_key_pressed() {
    let sandbox = Sandbox::new();
    let screen = Screen::open(&sandbox, &format!("PI_SESSION_ID=mine {UI}"));
    screen.shows("No jobs yet.");
    let script = format!("echo one; {}; echo two; exit 3", sandbox.gate("go"));
    let build = sandbox.launch(&["--name", "build", "--parent", "theirs", &script]);
    screen.row(&["● build", "running", "one"]);
    screen.row(&["started", "in ~/work for theirs"]);
    let ship = sandbox.launch(&["--name", "ship", "--after", &build, "true"]);
    screen.row(&["○ ship", "queued", "after build"]);
    screen.shows("1 running · 1 queued");
    screen.selects("build");

    sandbox.open("go");
    screen.row(&["✗ build", "failed", "two"]);
    screen.row(&["reason", "exit code 3"]);
    screen.shows("1 failed · 1 skipped");
    sandbox.wrapper_gone(&ship);
    sandbox.run(&["clean", "--all"]).ok();
    screen.hides("ship");
}

#[test]
fn a_dead_wrapper_shows_as_lost_and_a_broken_record_is_named() {
    let sandbox = Sandbox::new();
    let job = running(&sandbox, "server", &[], "echo up");
    fs::write(sandbox.state().join("pi-bg-broken-1.json"), "{").unwrap();
    let screen = open(&sandbox);
    screen.shows("1 running · 1 unreadable");
    signal(sandbox.wrapper_pid(&job), Signal::KILL);
    screen.row(&["✗ server", "lost", "its wrapper died"]);
    screen.resize(200, 24);
    screen.on("?", "pi-bg-broken-1.json");
}

#[test]
fn a_thousand_jobs_can_be_walked_and_filtered() {
    let sandbox = Sandbox::new();
    for n in 0..1000 {
        past(&sandbox, &format!("job{n}"), n, json!({"parent": format!("Team{}", n % 100)}));
    }
    let screen = open(&sandbox);
    screen.shows("100 done · older ones below");
    screen.on("End", "1000 done");
    screen.press("Home");
    let walk = [("Down", 998), ("j", 997), ("k", 998), ("Up", 999), ("NPage", 990), ("End", 0)];
    for (key, job) in walk.into_iter().chain([("PPage", 9), ("Home", 999), ("G", 0), ("g", 999)]) {
        screen.press(key);
        screen.selects(&format!("job{job}"));
    }
    screen.on("/", "filter:");
    screen.paste("team42 job");
    screen.selects("job942");
    screen.press("Down");
    screen.selects("job842");
    assert_count(&screen.on("Enter", "/ “team42 job”"), "✓ job", 10);
    screen.on("Escape", "job843");
    screen.selects("job842");

    screen.press("/");
    screen.on("z", "No job matches “z”.");
    screen.on("Escape", "job999");
}

#[test]
fn output_is_followed_and_stands_still_while_scrolled_back() {
    let sandbox = Sandbox::new();
    let script = format!("seq -f 'line %g.' 2000; {}; echo later", sandbox.gate("go"));
    let job = running(&sandbox, "count", &[], &script);
    let screen = open(&sandbox);
    screen.shows("line 2000.");
    screen.on("Enter", "esc back");
    screen.on("Up", "↓ 1 more line ");
    screen.on("Home", "line 1.");
    sandbox.open("go");
    sandbox.printed(&job, "later");
    screen.press("Down");
    assert_has(&screen.hides("line 1."), "line 2.");
    screen.on("Space", "line 30.");
    screen.on("End", " later");
    screen.on("Escape", "q quit");
}

#[test]
fn help_lists_the_keys_and_scrolls() {
    let sandbox = Sandbox::new();
    let screen = open(&sandbox);
    screen.on("?", "quit; the jobs go on");
    screen.on("?", "No jobs yet.");
    screen.resize(80, 10);
    screen.on("?", "more lines");
    screen.on("End", "quit; the jobs go on");
    screen.on("q", "No jobs yet.");
}

#[test]
fn a_groups_members_are_parts_of_one_job_and_fold_away_at_its_end() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let nodes = json!([{"name": "lint", "cmd": "echo clean"},
                       {"name": "test", "cmd": sandbox.gate("go"), "after": ["lint"]}]);
    sandbox.write("graph.json", json!({"nodes": nodes}).to_string());
    sandbox.run(&["loop", "--graph", "graph.json", "--name", "ci"]).ok();
    let screen = open(&sandbox);
    screen.row(&["● ci", "1 of 2 ended; running: test"]);
    screen.shows("├ ✓ lint");
    assert_eq!(screen.shows("└ ● test").lines().next(), Some(" pi-bg  1 running"));
    sandbox.open("go");
    screen.shows("✓ ci +2");
    for (unfold, fold) in [("Right", "Left"), ("l", "h")] {
        screen.on(unfold, "└ ✓ test");
        screen.on("Down", "› ├ ✓ lint");
        screen.on(fold, "› ✓ ci +2");
    }
}

#[test]
fn the_layout_follows_the_window_down_to_one_cell() {
    let sandbox = Sandbox::new();
    running(&sandbox, "server", &[], "echo listening");
    let screen = open(&sandbox);
    screen.resize(160, 40);
    screen.row(&["› ● server", "│ command"]);
    screen.row(&["│ listening"]);
    for (width, height) in [(1, 1), (2, 30), (120, 2), (12, 5)] {
        screen.resize(width, height);
        ["Enter", "?", "q", "x", "n", "/", "Enter"].iter().for_each(|key| screen.press(key));
    }
    screen.resize(40, 12);
    let narrow = screen.until("a stacked layout", |shown| {
        shown.lines().nth(1).is_some_and(|row| row.starts_with("› ● server  running"))
            && shown.lines().nth(11).is_some_and(|row| row.contains("q quit"))
    });
    assert_has(&narrow, "\n listening");
}

#[test]
fn wide_characters_wrap_and_are_cut_by_their_width() {
    let sandbox = Sandbox::new();
    let job = past(&sandbox, "wide", 0, json!({"command": "echo 日本語 🎉"}));
    fs::write(sandbox.state().join(format!("{job}.log")), "語".repeat(50) + "終\n").unwrap();
    let screen = open(&sandbox);
    screen.shows("echo 日本語 🎉");
    screen.row(&["✓ wide", "語語…"]);
    screen.shows(&format!("\n {}終", "語".repeat(11)));
    screen.press("/");
    screen.on("語", "filter: 語");
    assert_eq!(screen.tmux(&["display", "-p", "#{cursor_x}"]), "11");
}

#[test]
fn a_flood_and_a_huge_log_leave_it_quick_and_small() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"max_log_bytes": 20_000_000}));
    let huge = past(&sandbox, "huge", 0, json!({}));
    let log = File::create(sandbox.state().join(format!("{huge}.log"))).unwrap();
    log.write_all_at(b"\nthe very end\n", 1 << 30).unwrap();
    let flood = running(&sandbox, "flood", &[], "yes ''");
    let screen = open(&sandbox);
    screen.selects("flood");
    until("it has printed 30 MB", || {
        sandbox.record(&flood)["output_bytes"].as_u64() > Some(30 << 20)
    });
    screen.on("Down", "\n the very end");
    screen.press("Enter");
    screen.on("Home", "has the earlier output");
    let kilobytes = sandbox.sh(&format!("ps -o rss= -p {}", sandbox.pids(1)[0]));
    assert!(kilobytes.trim().parse::<u32>().unwrap() < 60_000, "{kilobytes} KB");
}
