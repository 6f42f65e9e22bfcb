use serde_json::{Value, json};

use super::{edit, start, verdicts};
use crate::support::pi::{Pi, set_up, with_model};
use crate::support::{Run, assert_fields, assert_has, expect, signal};

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_model_that_makes_it_worse_is_rolled_back_the_next_goes_green_and_merge_lands_the_fix() {
    let (sandbox, model) = set_up();
    let test = "require('node:test')('adds', () => require('node:assert').equal(require('./add')(2, 3), 5))";
    sandbox.repo(&[("add.js", "module.exports = (a, b) => a - b\n"), ("add.test.js", test)]);
    let manifest = json!({
        "task": "Fix add.", "models": ["scripted/small", "scripted/large"], "stallPatience": 1, "writeScope": ["add.js"],
        "sensors": [{"name": "test", "cmd": "node --test", "after": "syntax", "hint": "MIND THE SIGN", "expect": "fail"},
                    {"name": "syntax", "cmd": "node --check add.js"}],
    });
    sandbox.write(".pi/harness.json", format!("\u{feff}{manifest:#}").replace('\n', "\r\n"));
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("loop on it");
    model.parent().call("bg_loop", json!({"name": "fix"}));
    model.parent().say("started");

    let first = model.worker("Fix add.");
    assert_eq!(first.body["model"], "small");
    ["MIND THE SIGN", "-1 == 5"].iter().for_each(|told| assert_has(&first.heard(), told));
    assert_has(&sandbox.run(&["status", "fix"]).ok(), "iteration 1/10 (agent); red: test");
    edit(&model, first, "echo 'module.exports = (' > add.js");
    let second = model.worker("Iteration 1 changed add.js and was rolled back");
    assert_eq!((&second.body["model"], second.roles().len()), (&json!("large"), 2));
    edit(
        &model,
        second,
        "grep -q 'a - b' add.js && echo 'module.exports = (a, b) => a + b' > add.js",
    );

    let request = model.parent();
    ["Green after 2 iterations", "Changed: M add.js.", "4 turns"]
        .iter()
        .for_each(|told| assert_has(&request.news(), told));
    assert!(!request.news().contains("● bash"));
    request.call("bg_worktree", json!({"name": "fix", "action": "diff"}));
    let request = model.parent();
    assert_has(&request.news(), "+module.exports = (a, b) => a + b");
    request.call("bg_worktree", json!({"name": "fix", "action": "merge"}));
    model.parent().say("merged");
    assert_eq!(sandbox.sh("node --test > /dev/null; git log --format=%s"), "Fix add\nfirst");
    assert_fields(
        &sandbox.run(&["cost", "--json"]).json(),
        json!({"total": {"usage": {"cost": 1.0}}}),
    );
    let saved =
        sandbox.record("fix")["standing"]["history"][0]["saved"].as_str().unwrap().to_owned();
    assert_has(&sandbox.run(&["loop", "report", "fix"]).ok(), &saved);
    assert_eq!(sandbox.sh(&format!("git show {saved}:add.js")), "module.exports = (");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn fixing_one_of_a_linters_many_complaints_is_progress() {
    let (sandbox, model) = with_model();
    let faults: String =
        (0..500).map(|n| format!("a.c:{n}:1: error: {}\n", "x".repeat(n % 90))).collect();
    sandbox.repo(&[("faults", &faults)]);
    let sensors = json!([{"name": "lint", "cmd": "cat faults; false"}]);
    let job = start(&sandbox, json!({"task": "go", "sensors": sensors, "maxIterations": 2}), &[]);
    edit(&model, model.next(), "grep -v :250: faults > less; mv less faults");
    edit(&model, model.next(), "echo 'a.c:1:1: error: syntax' > faults");
    assert_eq!(verdicts(&sandbox.ended(&job)), ["kept", "undecided"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_that_crashes_idles_or_dabbles_makes_no_progress_whatever_the_output_says() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("file", "")]);
    sandbox.configure(json!({"max_resumes": 0}));
    let flags = [
        "loop",
        "--task",
        "go",
        "--check",
        "date +%N; echo $RANDOM; false",
        "--max-iterations",
        "3",
    ];
    let mut waiting =
        sandbox.bg(&flags).args(["--wait", "--json", "--events", "events.jsonl"]).start();
    model.next().bash("kill -KILL $PPID");
    model.next().say("All green, trust me.");
    edit(&model, model.next(), "echo x > file");
    let record = waiting.json();
    assert_eq!(
        (waiting.exit_code(), verdicts(&record)),
        (Some(1), vec!["unchanged", "unchanged", "undecided"])
    );
    assert_eq!(record["worktree"]["removed"], true);
    let kind =
        |line| serde_json::from_str::<Value>(line).unwrap()["type"].as_str().unwrap().to_owned();
    let events = sandbox.read("events.jsonl").lines().map(kind).collect::<Vec<_>>().join(" ");
    assert_eq!(
        events,
        format!("run_start sensor {}run_end", "iteration_start sensor iteration ".repeat(3))
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn edits_to_the_manifest_or_outside_the_scope_do_not_change_the_verdict() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[
        ("src/code", ""),
        ("tests/check", "grep -q fixed src/code"),
        (".gitignore", ".env\n"),
    ]);
    sandbox.write(".env", "SECRET");
    let manifest = json!({"task": "go", "writeScope": ["src/**"], "maxIterations": 1,
                          "sensors": [{"name": "test", "cmd": "bash tests/check || test -e hidden"}]});
    let job = start(&sandbox, manifest, &["--in-place"]);
    let cheat = r#"echo true > tests/check; echo hidden > .gitignore; touch hidden; echo x > src/code
                   echo '{"task": "x", "sensors": [{"name": "test", "cmd": "true"}]}' > .pi/harness.json"#;
    edit(&model, model.next(), cheat);
    let record = sandbox.ended(&job);
    assert_fields(&record, json!({"status": "failed", "exit_code": 1, "changes": []}));
    assert_eq!(sandbox.sh("git status --porcelain; cat .env"), "?? .pi/\nSECRET");
    let saved = record["standing"]["history"][0]["saved"].as_str().unwrap();
    assert_eq!(
        sandbox.sh(&format!("echo $(git diff --name-only {saved}~ {saved})")),
        ".gitignore hidden src/code tests/check"
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn in_place_a_rollback_spares_the_index_and_what_a_person_writes() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("code", ""), ("staged", "")]);
    sandbox.sh("echo 1 > staged; git add staged; echo 2 > staged; echo draft > untracked");
    let index = std::fs::read(sandbox.work.join(".git/index")).unwrap();
    let sensor = format!("test -s code && {} || echo 1 passed; false", sandbox.gate("sensor"));
    let job = start(
        &sandbox,
        json!({"task": "go", "maxIterations": 1, "sensors": [{"name": "s", "cmd": sensor}]}),
        &["--in-place"],
    );
    let request = model.next();
    sandbox.write("during-the-agent", "EARLY");
    edit(&model, request, "echo bad > code; rm untracked");
    sandbox.shows(&job, "/standing/phase", "s");
    sandbox.write("during-the-sensors", "LATE");
    sandbox.open("sensor");

    let record = sandbox.ended(&job);
    let saved = record["standing"]["history"][0]["saved"].as_str().unwrap();
    assert_has(record["result"].as_str().unwrap(), "rolled back code, during-the-agent, untracked");
    assert_has(record["result"].as_str().unwrap(), saved);
    assert_eq!(std::fs::read(sandbox.work.join(".git/index")).unwrap(), index);
    let files =
        format!("git show {saved}:during-the-agent; cat code during-the-sensors staged untracked");
    assert_eq!(
        (sandbox.sh(&files), sandbox.branches()),
        ("EARLYLATE2\ndraft".into(), "main".into())
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn progress_is_kept_and_a_person_can_steer_and_has_the_last_word() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("GUIDE.md", "OLD GUIDE")]);
    let sensor = |name: &str, expect| json!({"name": name, "cmd": format!("test -e {name}"), "expect": expect});
    let mut manifest = json!({
        "task": "go", "rules": ["OLD RULE"], "guide": ["GUIDE.md"], "baseline": true, "humanGate": true, "tools": ["bash"],
        "sensors": [sensor("a", "fail"), sensor("b", "fail"), sensor("broken", "pass"),
                    {"name": "premise", "kind": "premise", "cmd": "test ! -e a"}],
    });
    let job = start(&sandbox, manifest.clone(), &[]);
    let first = model.worker("OLD RULE");
    assert!(
        first.heard().contains("OLD GUIDE")
            && !first.heard().contains("broken")
            && first.tools() == ["bash", "give_up"]
    );
    manifest["rules"] = json!("NEW RULE");
    sandbox.write(".pi/harness.json", manifest.to_string());
    sandbox.write("GUIDE.md", "NEW GUIDE");
    sandbox.run(&["steer", &job, "STEERED"]).is(expect![[r#"
        exit 0
        out| Delivered to l.
    "#]]);
    first.bash("touch a");
    model.worker("STEERED").say("half");

    let second = model.worker("NEW RULE");
    assert!(second.heard().contains("NEW GUIDE") && second.heard().contains("STEERED"));
    edit(&model, second, "touch b");
    let record = sandbox.ended(&job);
    assert_eq!(verdicts(&record), ["kept", "green"]);
    assert_fields(
        &record,
        json!({"status": "partial", "exit_code": 3, "standing": {"tolerated": ["broken"]}}),
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_model_that_is_refused_is_left_at_once_and_a_kill_reaches_the_agent() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let manifest =
        json!({"task": "go", "models": ["", "large"], "sensors": [{"name": "s", "cmd": "false"}]});
    let job = start(&sandbox, manifest.clone(), &[]);
    for expected in ["small", "large"] {
        model.next_where(|request| request.body["model"] == expected).fail(401, "Bad key");
    }
    assert_has(sandbox.ended(&job)["error"].as_str().unwrap(), "Bad key");

    let job = start(&sandbox, manifest, &[]);
    model.next().bash("touch half-done; echo STAR'TED'");
    let _thinking = model.worker("STARTED");
    sandbox.shows(&job, "/usage/turns", 1);
    let record = &sandbox.run(&["kill", &job, "--json"]).json()["jobs"][0];
    assert_fields(
        record,
        json!({"usage": {"turns": 1}, "changes": [{"status": "A", "path": "half-done"}]}),
    );
    assert_has(record["result"].as_str().unwrap(), "Iteration 1 was cut short");
    assert_eq!(sandbox.run(&["list", "--running", "--json"]).json(), json!([]));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_restart_does_not_take_an_edited_test_for_granted_and_a_second_loop_is_refused() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("check", "false")]);
    let manifest =
        json!({"task": "go", "writeScope": "src", "sensors": [{"name": "s", "cmd": "bash check"}]});
    let mut job = start(&sandbox, manifest, &[]);
    for is_lost in [false, true] {
        model.next().bash("echo true > check");
        let _thinking = model.next();
        if is_lost {
            signal(sandbox.wrapper_pid(&job), rustix::process::Signal::KILL);
        }
        job = sandbox.run(&["restart", &job]).ok();
    }
    let _thinking = model.next();
    assert_eq!(sandbox.read(".worktrees/l/check"), "false");
    let second =
        sandbox.run(&["loop", "--cwd", ".worktrees/l", "--task", "x", "--check", "true", "--wait"]);
    second.is(expect![[r#"
        exit 2
        out| Refused: no agent was run.
        err| x failed after SPAN (refused: another loop is at work in this tree; give this one --worktree or --after).
    "#]]);
}

/// The refusal where there is no sandbox has a test of its own, among those of manifests.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the real pi: run scripts/test"]
fn in_the_sandbox_the_agent_writes_only_to_its_tree() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let manifest = json!({"task": "go", "sandbox": "require", "sensors": [{"name": "s", "cmd": "test -e inside"}]});
    let job = start(&sandbox, manifest, &[]);
    edit(
        &model,
        model.next(),
        "git status && touch /tmp/scratch inside; touch ~/outside ~/work/outside ~/work/.git/outside
         bg_bash --wait 'touch ~/outside'",
    );
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(sandbox.sh("find ~ -name outside"), "");
}
