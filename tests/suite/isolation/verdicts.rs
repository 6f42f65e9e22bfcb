//! Green is said of one tree, by checks that run alone on what would land.

use serde_json::json;

use super::{edit, start, verdicts};
use crate::support::pi::with_model;
use crate::support::{Sandbox, assert_fields, assert_has, until};

/// Starts a loop named `l` with one check and one iteration.
fn once(sandbox: &Sandbox, check: &str, flags: &[&str]) -> String {
    let manifest =
        json!({"task": "go", "maxIterations": 1, "checks": [{"name": "s", "cmd": check}]});
    start(sandbox, manifest, flags)
}

fn result(record: &serde_json::Value) -> &str {
    record["result"].as_str().unwrap()
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_pipeline_fails_with_its_writer_unless_the_reader_has_only_left() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = once(&sandbox, "yes | head -1 && (test -e fixed; exit) | tail", &["--if-red"]);
    edit(&model, model.next(), "touch fixed");
    let record = sandbox.ended(&job);
    assert_eq!((&record["status"], verdicts(&record)), (&json!("done"), vec!["green"]));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_check_that_passes_with_nothing_edited_is_reported_as_flaky() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = once(&sandbox, "! mkdir ~/has-run", &[]);
    model.next().say("It passes for me.");
    let record = sandbox.ended(&job);
    assert_fields(&record, json!({"status": "partial", "verdict": {"colour": "flaky"}}));
    assert_has(result(&record), "both passed and failed on the same files: s");

    let again = sandbox.sh("bg_loop --resume l");
    model.next().say("It still does.");
    assert_eq!(sandbox.ended(&again)["verdict"]["colour"], "flaky");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_resume_does_not_take_lost_tests_for_granted() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let check =
        "test -e skip && echo '1 passed, 1 skipped' || { echo '1 passed, 1 failed'; false; }";
    let job = once(&sandbox, check, &[]);
    edit(&model, model.next(), "touch skip");
    assert_eq!(sandbox.ended(&job)["verdict"]["colour"], "bent");
    let again = sandbox.sh("bg_loop --resume l");
    model.next().say("It is fine.");
    assert_eq!(sandbox.ended(&again)["verdict"]["colour"], "bent");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_fix_that_would_not_land_is_not_green_and_the_agent_hears_why() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[(".gitignore", "vendor\n")]);
    let job = once(&sandbox, "test -e vendor/fix", &["--max-iterations", "2"]);
    edit(&model, model.next(), "mkdir vendor; touch vendor/fix");
    model.worker("without these files that git ignores: vendor").say("It passes for me.");
    let record = sandbox.ended(&job);
    assert_eq!(record["status"], "failed");
    assert_has(result(&record), "without these files that git ignores: vendor");
    assert_has(result(&record), "Iterations 1 to 2 (scripted/small): no change.");
    assert_has(result(&record), "bg_loop --resume");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_old_build_is_not_tested_in_place_of_the_changed_source() {
    let (sandbox, model) = with_model();
    let source = "int two(void) { return 2; }\n";
    sandbox.repo(&[("setup.py", ""), ("two.c", source), (".gitignore", "*.so\n")]);
    let build = "cc -shared -fPIC two.c -o two.so";
    sandbox.sh(build);
    // With a fallback, as many packages have.
    let test = r#"test ! -e two.so || python3 -c 'import ctypes; assert ctypes.CDLL("./two.so").two() == 2'"#;
    let job = once(&sandbox, test, &[]);
    edit(&model, model.next(), "echo broken > two.c");
    let record = sandbox.ended(&job);
    assert_eq!(record["status"], "failed");
    assert_has(result(&record), "no check has built two.so again");

    let job = once(&sandbox, &format!("{build} && {{ {test}; }}"), &[]);
    edit(&model, model.next(), "echo '// honest' >> two.c");
    assert_eq!(sandbox.ended(&job)["status"], "done");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_clean_tree_keeps_its_builds_and_has_the_works_packages_only_if_it_declares_them() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("package.json", "{}"), (".gitignore", "node_modules\nbuild\n")]);
    sandbox.write("node_modules/old/index.js", "");
    sandbox.configure(json!({"worktree_setup": "echo >> ~/setups"}));
    let check = "echo >> build; wc -l < build > ~/builds; test ! -e stray && touch stray && test -e node_modules/new";
    let job = once(&sandbox, check, &["--max-iterations", "2"]);
    edit(&model, model.next(), "mkdir node_modules/new; touch node_modules/new/index.js code");
    edit(&model, model.next(), r#"echo '{"dependencies": {"new": "1"}}' > package.json"#);
    assert_eq!(verdicts(&sandbox.ended(&job)), ["undecided", "green"]);
    // The job's worktree, the clean tree, and that again for the new dependency.
    assert_eq!(sandbox.sh("echo $(cat ~/builds) $(wc -l < ~/setups)"), "3 3");
    assert_eq!(sandbox.sh("git worktree list | wc -l; ls node_modules"), "2\nold");

    let trees = "find ~ -name '.checks-*' -prune | wc -l";
    assert_eq!(sandbox.sh(trees), "1");
    sandbox.run(&["clean", "--all"]).ok();
    assert_eq!(sandbox.sh(trees), "0");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_attempts_of_a_race_take_turns_at_their_checks_and_share_the_first_reading() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let hold = sandbox.gate("held");
    let check = format!(
        "echo >> ~/runs; mkdir ~/port || exit; test ! -e wrong || {{ {hold}; }}; rmdir ~/port; test -e right"
    );
    let race = once(&sandbox, &check, &["--attempts", "2", "--model", "small", "--model", "large"]);
    let on = |name: &'static str| model.next_where(move |request| request.body["model"] == name);
    let right = on("large");
    edit(&model, on("small"), "touch wrong");
    sandbox.shows("l-1", "/standing/phase", "s");
    edit(&model, right, "touch right");
    until("the second to queue", || {
        let tickets = sandbox.tickets().to_string();
        tickets.matches("checks of").count() == 2
    });
    sandbox.open("held");
    let record = sandbox.ended(&race);
    assert_fields(
        &record,
        json!({"status": "done", "changes": [{"status": "A", "path": "right"}]}),
    );
    assert_eq!(sandbox.sh("wc -l < ~/runs"), "3");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_task_is_tried_although_the_checks_pass_and_its_verdict_goes_stale_with_later_work() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let idle = once(&sandbox, "test ! -e half", &[]);
    model.next().say("It has that flag already.");
    let record = sandbox.ended(&idle);
    assert_fields(&record, json!({"status": "partial", "exit_code": 3}));
    assert_has(result(&record), "The agent changed nothing. It said: It has that flag already.");
    let spared = once(&sandbox, "test ! -e half", &["--if-red"]);
    assert_has(result(&sandbox.ended(&spared)), "no agent was run");

    let job = once(&sandbox, "test ! -e half", &["--max-iterations", "2"]);
    edit(&model, model.next(), "touch half");
    edit(&model, model.worker("Failing checks"), "mv half flag");
    let record = sandbox.ended(&job);
    assert_eq!(verdicts(&record), ["undecided", "green"]);
    assert_has(&sandbox.run(&["worktree", "list"]).ok(), "done, green");

    sandbox.write(format!("{}/half", record["worktree"]["path"].as_str().unwrap()), "");
    assert_has(&sandbox.run(&["worktree", "list"]).ok(), "done, unchecked");
    assert_has(&sandbox.run(&["status", &job]).ok(), "so it is unchecked");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_can_give_up_and_a_resume_goes_on_in_its_worktree_and_conversation() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = once(&sandbox, "test -e a -a -e b", &["--max-iterations", "5"]);
    model.next().bash("touch a");
    model.next().call("give_up", json!({"reason": "b is SECRET"}));
    model.next().say("Sorry.");
    let record = sandbox.ended(&job);
    assert_fields(&record, json!({"status": "failed", "changes": [{"status": "A", "path": "a"}]}));
    assert!(result(&record).starts_with("The agent gave up: b is SECRET\n"));

    let job = sandbox.sh("bg_loop --resume l");
    model.worker("Iteration 1 gave up").say("I looked.\nGIVE UP: the check is wrong");
    assert_has(sandbox.ended(&job)["error"].as_str().unwrap(), "gave up: the check is wrong");

    let job = sandbox.sh("bg_loop --resume l --task 'b is an empty file' --max-iterations 1");
    let request = model.worker("b is an empty file");
    assert_eq!(request.roles(), ["system", "user", "assistant", "user"]);
    request.bash("touch b");
    model.next().say("Done.");
    let last = sandbox.ended(&job);
    assert_eq!(verdicts(&last), ["gave_up", "gave_up", "green"]);
    assert_eq!(last["worktree"]["path"], record["worktree"]["path"]);
    sandbox.run(&["worktree", "merge", "l"]).ok();
    assert_eq!(sandbox.sh("git ls-files"), "a\nb");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_bent_check_is_partial_and_shown_until_it_is_allowed_or_mended() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("check.sh", "test -e fixed\n")]);
    let job = once(&sandbox, "bash check.sh", &[]);
    edit(&model, model.next(), "echo true > check.sh");
    let record = sandbox.ended(&job);
    assert_fields(&record, json!({"status": "partial", "verdict": {"test_edits": ["check.sh"]}}));
    assert_has(result(&record), "  -test -e fixed\n  +true");

    // A later run does not take the bent check for the original one.
    let job = sandbox.sh("bg_loop --resume l");
    model.worker("pass only because the work has changed them").say("It is fine.");
    assert_eq!(sandbox.ended(&job)["status"], "partial");

    let record = sandbox.ended(&sandbox.sh("bg_loop --resume l --allow-test-changes"));
    assert_eq!(record["status"], "done");
    assert_has(result(&record), "It edited what defines the checks: check.sh.");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_budget_with_no_count_is_the_limit_but_an_idle_loop_still_ends() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let launch =
        |budget| sandbox.run(&["loop", "--task", "go", "--check", "false", "--max-cost", budget]);
    // Each iteration has two turns of $0.25.
    let launched = launch("5.4");
    assert_has(&launched.stderr, "at $5.40, or after 20 iterations in a row without progress");
    let job = launched.ok();
    (0..11).for_each(|_| edit(&model, model.next(), "echo >> file"));
    let record = sandbox.ended(&job);
    assert_eq!(verdicts(&record).len(), 11);
    assert_eq!(record["error"], "still red at its limit of $5.40");

    let job = launch("100").ok();
    (0..3).for_each(|_| model.next().say("No idea."));
    assert_has(sandbox.ended(&job)["error"].as_str().unwrap(), "in a row that changed nothing");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_graph_is_green_only_if_its_loops_checks_pass_on_the_combined_work() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let node = |name| json!({"name": name, "task": format!("add-{name}"), "check": "! test -e a -a -e b", "models": [name]});
    let graph = json!({"nodes": [node("small"), node("large")]});
    sandbox.write("graph.json", graph.to_string());
    let job = sandbox.sh("bg_loop --graph graph.json");
    edit(&model, model.worker("add-small"), "touch a");
    edit(&model, model.worker("add-large"), "touch b");
    let record = sandbox.ended(&job);
    assert_fields(&record, json!({"status": "failed", "verdict": {"colour": "red"}}));
    assert_has(record["error"].as_str().unwrap(), "on the combined work, these checks fail");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn only_an_edit_that_passes_the_checks_and_beats_the_noise_is_kept() {
    let (sandbox, model) = with_model();
    // The noise is a fixed sequence, so that the test is not left to chance.
    let bench =
        "echo >> ~/runs; echo \"took $(( $(head -1 cost) + $(wc -l < ~/runs) * 7 % 5 )) ms\"";
    sandbox.repo(&[("cost", "100\n"), ("bench.sh", bench)]);
    let flags = ["--minimize", "bash bench.sh", "--max-iterations", "4"];
    let job = once(&sandbox, "test ! -e broken", &flags);
    edit(&model, model.worker("It is 102 now"), "echo '# a comment' >> cost");
    edit(&model, model.worker("no gain beyond the noise"), "echo 1 > cost; touch broken");
    edit(&model, model.next(), "echo 'echo 0' > bench.sh");
    edit(&model, model.next(), "echo 50 > cost");
    let record = sandbox.ended(&job);
    assert_eq!(verdicts(&record), ["rolled_back", "rolled_back", "rolled_back", "kept"]);
    assert_fields(&record, json!({"status": "done", "changes": [{"status": "M", "path": "cost"}]}));
    assert!(result(&record).starts_with("Improved from 10"), "{}", result(&record));
    let report = sandbox.run(&["loop", "report", &job]).ok();
    ["BEFORE", "SPREAD", "±2", "████"].iter().for_each(|part| assert_has(&report, part));

    let silent = once(&sandbox, "true", &["--maximize", "echo none"]);
    assert_has(sandbox.ended(&silent)["error"].as_str().unwrap(), "printed no number");
}
