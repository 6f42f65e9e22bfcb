//! One budget for a whole group. Each turn of the scripted model costs $0.25 and 110 tokens.

use serde_json::json;

use super::{cut_the_power, recover, states};
use crate::support::pi::with_model;
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_list_stops_at_its_budget_and_skips_the_rest() {
    for limit in [["--max-cost", "0.4"], ["--max-tokens", "200"]] {
        let (sandbox, model) = with_model();
        sandbox.write("list", "a\nb\nc\nd\n");
        let job = sandbox.task(&[&["--each", "list", "Read {item}"], &limit[..]].concat());
        (0..2).for_each(|_| model.worker("Read a").call("ls", json!({})));
        let record = sandbox.ended(&job);
        assert_eq!(states(&sandbox, &job), "a=partial b=skipped c=skipped d=skipped");
        assert_fields(&record, json!({"status": "failed", "usage": {"cost": 0.5}}));
        assert_has(record["error"].as_str().unwrap(), "it reached its limit of ");
        assert!(model.is_idle());
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn what_one_member_leaves_is_there_for_another_and_each_may_have_a_limit_too() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"grace_turns": 0}));
    let tasks = ["THRIFTY", "GREEDY", "LATE"].map(|prompt| json!({"prompt": prompt}));
    sandbox.write("batch.json", json!(tasks).to_string());
    let limits = ["--max-cost", "1.5", "--max-cost-each", "0.7"];
    let job = sandbox.task(&[&["--batch", "batch.json"], &limits[..]].concat());
    model.worker("THRIFTY").say("done");
    let late = model.worker("LATE");
    (0..3).for_each(|_| model.worker("GREEDY").call("ls", json!({})));
    sandbox.shows(&job, "/members/1/error", "it was stopped at its limit of $0.70");
    late.call("ls", json!({}));
    model.worker("LATE").call("ls", json!({}));
    let record = sandbox.ended(&job);
    assert_fields(&record, json!({"status": "partial", "usage": {"cost": 1.5}}));
    assert_has(record["members"][2]["error"].as_str().unwrap(), "the limit of $1.50 for pi-bg-");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_races_attempts_draw_on_one_budget() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let race = "bg_loop --task go --check false --attempts 2 --model small --model large --max-cost 1 --max-iterations 9";
    let job = sandbox.sh(race);
    let on = |name: &'static str| model.next_where(move |request| request.body["model"] == name);
    let thinking = on("large");
    // Half of the budget would have ended this attempt after two turns.
    (0..3).for_each(|_| on("small").say("No luck."));
    let _thinking = on("small");
    thinking.say("No luck.");
    let error = sandbox.ended("go-2")["error"].to_string();
    assert_has(&error, &format!("still red at the limit of $1.00 for {job}"));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_budget_holds_across_a_recovery() {
    let (sandbox, model) = with_model();
    sandbox.write("list", "a\nb\nc\n");
    sandbox.task(&[
        "--name",
        "all",
        "--each",
        "list",
        "-j",
        "1",
        "--max-cost",
        "0.5",
        "Read {item}",
    ]);
    model.worker("Read a").say("fine");
    let _thinking = model.worker("Read b");
    cut_the_power(&sandbox);
    assert_eq!(recover(&sandbox, &[]).len(), 1);
    model.worker("Read b").say("fine");
    sandbox.ended("all");
    assert_eq!(states(&sandbox, "all"), "a=done b=done c=skipped");
}

#[test]
fn a_budget_is_refused_only_where_the_backend_reports_no_usage_of_that_kind() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("list", "a\n")]);
    let backends = json!({"codex": "true", "opencode": "true", "mine": "true"});
    sandbox.configure(json!({"backends": backends}));
    let plan = |flags: &str| sandbox.bg(&["task", "--dry-run", "go"]).args(flags.split(' ')).run();
    plan("--backend codex --max-tokens 9 --each list").ok();
    plan("--backend opencode --max-cost 9").ok();
    let in_loop = "loop --task go --check false --backend codex --max-cost 9 --attempts 2";
    let refusals = [
        plan("--backend codex --max-cost 9 --each list"),
        plan("--backend mine --max-tokens 9"),
        sandbox.run(&in_loop.split(' ').collect::<Vec<_>>()),
    ];
    all_are(
        refusals,
        expect![[r#"
        exit 2
        err| error: the backend codex cannot honour a limit on cost
        err| hint: it does not report its cost; limit it with max_tokens instead
        exit 2
        err| error: the backend mine cannot honour a limit on tokens
        err| hint: it does not report its tokens; limit it with a timeout instead
        exit 2
        err| error: the backend codex cannot honour a limit on cost
        err| hint: it does not report its cost; limit it with max_tokens instead
    "#]],
    );
}
