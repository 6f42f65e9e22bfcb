//! What a parent is told while a job runs, and what a notice shows of its output.

use serde_json::{Value, json};

use crate::support::*;

fn ack(sandbox: &Sandbox, notice: &Value) {
    sandbox.run(&["ack", "--parent", "p", notice["id"].as_str().unwrap()]).ok();
}

fn notice_of(sandbox: &Sandbox, script: &str) -> String {
    sandbox.launch(&["--parent", "p", "--name", "j", script]);
    sandbox.watch("p").json()["text"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs vitest: run scripts/test"]
fn a_watcher_that_goes_red_twice_is_told_of_twice_and_a_new_wait_ignores_the_first() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"repeat_interval": 0.1}));
    let save = |name: &str, passes: bool| {
        sandbox.write("a.test.js", format!("test('{name}', () => expect({passes}).toBe(true))"))
    };
    save("first", false);
    let (watch, vitest) = (sandbox.watch("p"), format!("{RUNNERS}/.bin/vitest --watch --globals"));
    let job = sandbox.launch(&["--parent", "p", "--notify-on", "FAIL .*>", "--repeat", &vitest]);
    let first = watch.json();
    assert_has(first["line"].as_str().unwrap(), "first");
    ack(&sandbox, &first);
    // Saved again until vitest's file watcher has started.
    until("it is green", || {
        save("fine", true);
        sandbox.run(&["wait", &job, "--pattern", "PASS", "--timeout", "3"]).code == Some(0)
    });

    sandbox.run(&["wait", &job, "--pattern", "FAIL .*>", "--new", "--timeout", "0.2"]).exits(124);
    save("second", false);
    let second = watch.json();
    assert_has(second["line"].as_str().unwrap(), "second");
    assert_ne!(first["id"], second["id"]);
}

#[test]
fn matches_wait_for_the_last_notice_to_be_acknowledged_and_then_come_as_a_count() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"repeat_interval": 0.05}));
    let script = format!(
        "printf 'hit 0'; {}; echo; seq -f 'hit %g' 900; {}; echo hit last",
        sandbox.gate("flood"),
        sandbox.gate("end")
    );
    let (watch, job) = (
        sandbox.watch("p"),
        sandbox.launch(&["--parent", "p", "--notify-on", "^hit", "--repeat", &script]),
    );
    let first = watch.json();
    sandbox.open("flood");
    sandbox.printed(&job, "hit 900");
    assert_eq!(sandbox.pending(), [format!("{job}.matched")]);
    ack(&sandbox, &first);
    let second = watch.json();
    assert_fields(
        &second,
        json!({"id": format!("{job}.matched-2"), "count": 900, "line": "hit 900"}),
    );
    assert_has(
        second["text"].as_str().unwrap(),
        "900 matching lines, which end with:\n<output>\nhit 896\n",
    );
    sandbox.open("end");
    assert_has(
        watch.json()["text"].as_str().unwrap(),
        "Since the last notice it printed 1 more matching line. The last: hit last",
    );
}

#[test]
fn a_wait_that_returns_a_held_back_match_covers_its_notice() {
    let sandbox = Sandbox::new();
    let script = format!("echo hit 1; {}; echo hit 2; sleep 600", sandbox.gate("more"));
    let job = sandbox.launch(&["--parent", "p", "--notify-on", "^hit", "--repeat", &script]);
    ack(&sandbox, &sandbox.watch("p").json());
    sandbox.open("more");
    let reply = sandbox.run(&["wait", &job, "--pattern", "hit 2", "--json"]).json();
    assert_eq!(reply["notices"], json!([format!("{job}.matched-2")]));
}

#[test]
fn an_error_is_not_hidden_by_a_heading_that_the_tail_repeats() {
    let notice = notice_of(
        &Sandbox::new(),
        "echo ERROR; echo 'a.c:1:1: the' cause; seq 100; echo ERROR; false",
    );
    assert_has(&notice, "a.c:1:1: the cause");
}

#[test]
fn a_silence_is_told_once_with_the_last_line() {
    let sandbox = Sandbox::new();
    let script =
        format!("echo thinking; {}; echo again; {}", sandbox.gate("more"), sandbox.gate("end"));
    let (watch, job) =
        (sandbox.watch("p"), sandbox.launch(&["--parent", "p", "--quiet-after", "1", &script]));
    assert_fields(&watch.json(), json!({"kind": "quiet", "status": "running", "line": "thinking"}));
    sandbox.open("more");
    sandbox.run(&["wait", &job, "--timeout", "1.5"]).exits(124);
    sandbox.open("end");
    assert_eq!(watch.json()["kind"], "finished");
}

#[test]
#[ignore = "needs vite: run scripts/test"]
fn a_server_shows_its_port_and_the_error_that_it_has_cleared_from_the_screen() {
    let sandbox = Sandbox::new();
    sandbox.write("index.html", "");
    let script =
        format!("echo 'Error: THE' CAUSE; {RUNNERS}/.bin/vite --host 127.0.0.1 --clearScreen");
    sandbox.write("vite.config.mjs", "export default {plugins: [{name: 'x', configureServer(s) { s.config.logger.clearScreen('info') }}]}");
    let job = sandbox.launch(&["--parent", "p", "--notify-on", "Local:", &script]);
    let ready = sandbox.watch("p").json();
    let port = &sandbox.record(&job)["ports"][0];
    assert_has(ready["line"].as_str().unwrap(), &format!(":{port}/"));
    let status = sandbox.run(&["status", &job]).ok();
    [ready["text"].as_str().unwrap(), &status]
        .iter()
        .for_each(|text| assert_has(text, &format!("It listens on port {port}.")));
    assert!(
        sandbox.log(&job).contains(&"\n".repeat(30))
            && status.contains("THE CAUSE")
            && !status.contains("\n\n\n"),
        "{status}"
    );
}

#[test]
fn a_redrawn_frame_shows_once() {
    let notice = notice_of(
        &Sandbox::new(),
        r"echo; echo; for n in $(seq 99); do printf '\e[2Aone %s\e[K\ntwo\e[K\n' $n; done",
    );
    assert!(notice.ends_with("<output>\none 99\ntwo\n</output>"), "{notice}");
}

#[test]
fn a_failures_notice_has_its_first_errors_and_its_tail_within_4_kb() {
    let noise = "seq -f 'compiling the module number %060g' 200";
    let notice = notice_of(
        &Sandbox::new(),
        &format!(
            "{noise}; printf 'a.c:3:1: err''or: no x\\n  3 | x = 1\\n'; {noise}; echo THE' 'END; false"
        ),
    );
    ["a.c:3:1: error: no x\n  3 | x = 1", "THE END"]
        .iter()
        .for_each(|told| assert_count(&notice, told, 1));
    assert!(notice.len() <= 4096, "{}", notice.len());
}
