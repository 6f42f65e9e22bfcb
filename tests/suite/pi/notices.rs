use serde_json::json;

use crate::support::pi::{Pi, set_up};
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_backlog_of_a_thousand_results_is_one_short_message_with_the_failures_first() {
    let (sandbox, model) = set_up();
    sandbox.wrapper_gone(&sandbox.launch(&["--parent", "s", "--name", "fine", "seq 1000 2000"]));
    let real = Sandbox::files_under(&sandbox.state().join("outbox")).remove(0);
    for n in 1..999 {
        let renamed = |text: &str| text.replace("pi-bg-fine-", &format!("pi-bg-fine{n}-"));
        sandbox.write(renamed(real.to_str().unwrap()), renamed(&sandbox.read(&real)));
    }
    sandbox.wrapper_gone(&sandbox.launch(&["--parent", "s", "echo THE' 'CAUSE; false"]));

    let pi = Pi::open(&sandbox, "s");
    let request = model.next();
    let news = request.news();
    assert!(
        news.len() < 20_000 && news.find("THE CAUSE").unwrap() < news.find("pi-bg-fine").unwrap(),
        "{news}"
    );
    ["1 failed, 999 done", "bg_status"].iter().for_each(|told| assert_has(&news, told));
    request.say("ok");
    pi.settles();
    pi.is_quiet(&sandbox, &model);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_model_hears_unasked_of_a_command_that_waits_at_a_prompt() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.next().call_all(vec![
        ("bg_bash", json!({"name": "silent", "command": "printf Building...; sleep 600"})),
        (
            "bg_bash",
            json!({"name": "asks", "command": "read -p 'Go on? [y/N] '", "interactive": true}),
        ),
    ]);
    model.next().say("started");
    let news = model.next().news();
    assert!(
        news.contains("Go on? [y/N]") && news.contains("bg_steer") && !news.contains("Building"),
        "{news}"
    );
}

#[test]
#[ignore = "needs the real pi and esbuild: run scripts/test"]
fn a_watcher_that_quits_for_want_of_input_points_to_interactive() {
    let (sandbox, model) = set_up();
    sandbox.write("a.js", "1");
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let command = format!("{RUNNERS}/.bin/esbuild a.js --outfile=b.js --watch");
    model.next().call("bg_bash", json!({"command": command, "wait": 30}));
    assert_has(&model.next().news(), "`interactive` keeps that open");
}
