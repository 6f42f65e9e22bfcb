//! What the tools cost, and what becomes of a call's arguments.

use serde_json::json;

use crate::support::pi::{Pi, set_up};
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_tools_fit_in_5000_bytes_and_a_skill_explains_the_rest() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let request = model.next();
    let is_ours = |tool: &&serde_json::Value| {
        tool["function"]["name"]
            .as_str()
            .is_some_and(|name| name.starts_with("bg_") || name == "task")
    };
    let ours: Vec<_> = request.body["tools"].as_array().unwrap().iter().filter(is_ours).collect();
    assert!(
        ours.len() == 10 && json!(ours).to_string().len() <= 5000,
        "{}",
        json!(ours).to_string().len()
    );
    let skill = sandbox.agent_dir.join("extensions/pi-bg/SKILL.md");
    ["- bg_bash: ", skill.to_str().unwrap()]
        .iter()
        .for_each(|told| assert_has(&request.system(), told));
    let manual = sandbox.read(skill);
    ["`repeat` (boolean)", "`max_turns` (integer)", "`tasks` (array)"]
        .iter()
        .for_each(|option| assert_has(&manual, option));
    assert!(!manual.contains("): \n"), "an option is not explained:\n{manual}");

    sandbox.task(&["go"]);
    let offered = model.worker("go").tools().join(" ");
    assert!(
        offered.contains("bg_bash") && !offered.contains("task") && !offered.contains("bg_loop"),
        "{offered}"
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_unknown_argument_is_refused_with_the_right_one_and_an_option_works_in_both_places() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.next().call_all(vec![
        ("bg_task", json!({"prompt": "go", "isolation": "worktree"})),
        ("task", json!({"prompt": "go", "dry_run": true})),
        ("bg_bash", json!({"command": "true", "options": {"timout": 5}})),
        ("bg_bash", json!({"command": "true", "options": {"timeout": "soon"}})),
    ]);
    let request = model.next();
    expect![[r#"
        bad arguments for bg_task: there is no argument `isolation`, so nothing was run
        hint: did you mean `worktree` (boolean)?
        bad arguments for task: there is no argument `dry_run`, so nothing was run
        hint: only the shell's `bg_task --dry-run` checks a call without running it
        bad arguments for bg_bash: there is no argument `timout`, so nothing was run
        hint: did you mean `timeout` (number)?
        bad arguments for bg_bash: `timeout` must be of type number
        hint: nothing was run"#]]
    .assert_eq(&request.news());
    assert!(sandbox.records().is_empty());

    let command = "sleep 600";
    request.call_all(vec![
        ("bg_bash", json!({"command": command, "name": "top", "timeout": "70", "after": null, "wait": null, "options": null})),
        ("bg_bash", json!({"command": command, "name": "inside", "options": {"timeout": 70, "after": "top", "cwd": null}})),
        ("bg_bash", json!({"command": command, "name": "text", "options": "{\"timeout\": 70}"})),
    ]);
    assert_eq!(model.next().news().lines().count(), 3);
    assert!(
        ["top", "inside", "text"].iter().all(|job| sandbox.record(job)["timeout_ms"] == 70_000)
    );
    assert_eq!(sandbox.record("inside")["status"], "queued");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_model_can_restart_a_job_and_wait_for_several() {
    let (sandbox, model) = set_up();
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let gated = |name: &str| {
        (
            "bg_bash",
            json!({"name": name, "command": format!("{}; echo RESULT'-'{name}", sandbox.gate("end"))}),
        )
    };
    model.next().call_all(vec![gated("a"), gated("b")]);
    model.next().call("bg_kill", json!({"name": "a", "restart": true}));
    let request = model.next();
    assert_has(&request.news(), "Started pi-bg-a-");
    request.call("bg_wait", json!({"options": {"names": ["a", "b"]}}));
    pi.event("tool_execution_update");
    sandbox.open("end");
    model.next().say("both");
    pi.settles();
    let heard = pi.is_quiet(&sandbox, &model);
    [("RESULT-a", 1), ("RESULT-b", 1), ("was killed", 0)]
        .iter()
        .for_each(|(told, times)| assert_count(&heard, told, *times));
}
