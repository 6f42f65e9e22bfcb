use serde_json::json;

use crate::support::*;

/// It backtracks for as long as it is allowed to on each of `COSTLY_LINES`.
const COSTLY: &str = r"^(a+)+\1$";
const COSTLY_LINES: &str = "yes aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa! | head -300000";

/// Searching these lines would take hours.
#[test]
fn a_costly_pattern_holds_up_neither_a_job_nor_its_timeout_nor_a_kill() {
    let sandbox = Sandbox::new();
    let launch = |flags: &[&str], end: &str| {
        let script = format!("{COSTLY_LINES}; echo printed; {end}");
        sandbox.launch(&[flags, &["--parent", "p", "--notify-on", COSTLY, &script]].concat())
    };
    assert_eq!(sandbox.ended(&launch(&[], "true"))["status"], "done");
    assert_eq!(sandbox.ended(&launch(&["--timeout", "1"], "sleep 600"))["status"], "timeout");

    let job = launch(&[], "sleep 600");
    sandbox.printed(&job, "printed");
    until("the record admits to lines that were not searched", || {
        sandbox.record(&job)["unsearched_lines"].as_u64() > Some(0)
    });
    assert_eq!(sandbox.run(&["kill", &job, "--json"]).json()["jobs"][0]["status"], "killed");
}

#[test]
fn a_wait_keeps_its_bound_whatever_its_pattern_costs() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&[&format!("{COSTLY_LINES}; echo printed; sleep 600")]);
    sandbox.printed(&job, "printed");
    sandbox.run(&["wait", &job, "--pattern", COSTLY, "--timeout", "0.1"]).exits(124);
}

#[test]
fn a_line_that_was_too_costly_to_search_is_never_passed_off_as_no_match() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["echo $(seq 3000) Listening"]);
    let reply =
        sandbox.run(&["wait", &job, "--pattern", r"(\d+) .*\1x|Listening", "--json"]).json();
    assert_eq!(reply["result"], "exited");
    expect!["The pattern was too costly to try on 1 line, so it may have missed a match. Use fewer back-references and look-arounds."].assert_eq(reply["warning"].as_str().unwrap());
}

#[test]
fn a_line_that_is_cut_from_the_log_at_once_still_reaches_a_wait_and_a_monitor() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"max_log_bytes": 1 << 20}));
    let script = format!("{}; seq 1000000; echo NEEDLE; seq 1000000", sandbox.gate("print"));
    let job = sandbox.launch(&["--parent", "p", "--notify-on", "NEEDLE", &script]);
    let mut wait = sandbox.bg(&["wait", &job, "--pattern", "NEEDLE", "--json"]);
    let waiting = wait.env("PI_BG_LOG", "debug").start();
    until("the wait has begun", || sandbox.diagnostics().contains("searching"));
    sandbox.open("print");
    assert_fields(&waiting.json(), json!({"result": "matched", "line": "NEEDLE"}));
    until("the monitor has matched", || sandbox.pending().contains(&format!("{job}.matched")));
    sandbox.wrapper_gone(&job);
    assert!(!sandbox.log(&job).contains("NEEDLE"));
}
