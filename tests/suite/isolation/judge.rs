//! What a loop makes of evidence that is exact, and of none.

use serde_json::json;

use super::{edit, start, verdicts};
use crate::support::pi::with_model;
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn undecided_edits_stay_until_the_ladder_climbs_or_the_loop_ends_red() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let sensors =
        json!([{"name": "first", "cmd": "test -e proven"}, {"name": "rest", "cmd": "false"}]);
    let job = start(
        &sandbox,
        json!({"task": "go", "checks": sensors, "models": ["small", "large"], "maxIterations": 4}),
        &[],
    );
    for script in ["touch proven", "touch a", "test -e a && touch b"] {
        edit(&model, model.next(), script);
    }
    let request = model.next();
    assert_has(&request.heard(), "those edits have been taken back");
    assert_eq!(
        (&request.body["model"], sandbox.sh("ls .worktrees/l")),
        (&json!("large"), "proven".into())
    );
    edit(&model, request, "touch c");

    let record = sandbox.ended(&job);
    assert_eq!(verdicts(&record), ["kept", "undecided", "undecided", "undecided"]);
    assert_fields(
        &record,
        json!({"status": "failed", "changes": [{"status": "A", "path": "proven"}]}),
    );
    let saved = |at: usize| {
        let saved = &record["standing"]["history"][at]["taken_back"];
        sandbox.sh(&format!("echo $(git diff --name-only {saved}~ {saved})"))
    };
    assert_eq!([1, 2, 3].map(saved), ["a b", "a b", "c"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_metric_is_driven_down() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("size", "1,500")]);
    let sensor = json!({"name": "s", "cmd": "echo size: $(cat size) kB in 3 s; grep -qx 9 size", "metric": r"size: ([\d,.]+)"});
    let job = start(&sandbox, json!({"task": "go", "checks": [sensor]}), &[]);
    for size in ["900.5", "1,000", "9"] {
        edit(&model, model.next(), &format!("echo {size} > size"));
    }
    assert_eq!(verdicts(&sandbox.ended(&job)), ["kept", "rolled_back", "green"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_check_that_cannot_start_is_reported_before_any_agent_runs() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("package.json", "{}")]);
    for check in ["no-such-runner", "python3 -S -m pytest", "npm run test"] {
        let job = sandbox.run(&["loop", "--task", "go", "--check", check]).ok();
        let record = sandbox.ended(&job);
        assert_has(
            record["error"].as_str().unwrap(),
            &format!("the check {check:?} cannot start: "),
        );
        assert!(record["exit_code"] == 2 && model.is_idle());
    }
    let job = start(
        &sandbox,
        json!({"task": "go", "checks": [{"name": "s", "cmd": "bash new", "expect": "fail"}]}),
        &[],
    );
    edit(&model, model.next(), "touch new");
    assert_eq!(sandbox.ended(&job)["status"], "done");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn max_cost_bounds_all_iterations_together() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = start(
        &sandbox,
        json!({"task": "go", "checks": [{"name": "s", "cmd": "false"}]}),
        &["--max-cost", "0.7"],
    );
    edit(&model, model.next(), "true");
    model.next().bash("true");
    assert_fields(
        &sandbox.ended(&job),
        json!({"error": "still red at its limit of $0.70", "usage": {"cost": 0.75}}),
    );
    assert!(model.is_idle());
}

#[test]
#[ignore = "needs the real pi and pi-acp: run scripts/test"]
fn the_ladder_can_climb_to_another_backend() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    sandbox.script("../bin/npm", "exit 1");
    sandbox.configure(json!({"backends": {"acp": ["bash", "-c", "PATH=~/bin:$PATH exec pi-acp"]}}));
    sandbox.run(&["trust"]).ok();
    let manifest = json!({"task": "go", "models": ["large", "acp"], "stallPatience": 1, "sandbox": "off",
                          "checks": [{"name": "s", "cmd": "test -e fixed"}]});
    let job = start(&sandbox, manifest, &[]);
    model.next().say("I give up.");
    edit(&model, model.next(), "touch fixed");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(sandbox.record("l-2")["task"]["backend"], "acp");
}
