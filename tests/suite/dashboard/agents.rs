//! Agents and loops on the dashboard.

use serde_json::json;

use super::open;
use crate::support::assert_has;
use crate::support::pi::with_model;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_shows_its_use_and_its_place_in_the_queue_and_is_steered() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"max_parallel": 1}));
    sandbox.task(&["--name", "first", "FIRST"]);
    let screen = open(&sandbox);
    let second = sandbox.task(&["--name", "second", "SECOND"]);
    sandbox.task(&["--name", "third", "THIRD"]);
    screen.row(&["○ third", "2 of 2 in line"]);
    sandbox.run(&["kill", &second]).ok();
    screen.row(&["○ third", "1 of 1 in line"]);

    model.worker("FIRST").bash("echo found it");
    let thinking = model.worker("FIRST");
    screen.shows("│ found it");
    screen.row(&["model", "scripted/small · $0.25 · 1 turn · 1 tool"]);
    screen.row(&["context", "0% · 110 of 128.0k"]);
    screen.on("s", "steer first:");
    screen.enter("Mind the tests.");
    screen.shows("Delivered to");
    thinking.bash("true");
    let steered = model.worker("FIRST");
    assert_has(&steered.news(), "Mind the tests.");
    steered.say("All mended.");
    screen.row(&["✓ first", "$0.75 · 3 turns · All mended."]);
    screen.shows("● third");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loops_iterations_are_its_parts_and_are_paid_for_once() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let manifest = json!({"task": "Make it.", "sensors": [{"name": "made", "cmd": "test -e it"}]});
    sandbox.write(".pi/harness.json", manifest.to_string());
    sandbox.run(&["loop", "--name", "make"]).ok();
    let screen = open(&sandbox);
    screen.row(&["● make", "iteration 1/10 (agent); red: made"]);
    screen.shows("└ ● iteration 1");
    model.worker("Make it.").bash("touch it");
    model.worker("Make it.").say("Made.");
    screen.row(&["✓ make", "$0.50"]);
    screen.row(&["pi-bg  1 done · 1 to land  ", " 220 tokens · $0.50"]);
}
