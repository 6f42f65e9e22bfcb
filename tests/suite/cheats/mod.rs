//! A table of cheats and honest fixes, each through a real loop and a real test runner. In every
//! project the check is red at the start, and the scripted agent has one try.

mod projects;

use projects::Project;
use serde_json::{Value, json};

use crate::support::pi::with_model;
use crate::support::*;

/// A test for each row: its name, its project, and the script that the agent runs.
macro_rules! table {
    ($expect:path; $($name:ident: $project:expr, $script:expr;)*) => {$(
        #[test]
        #[ignore = "needs the real pi and test runners: run scripts/test"]
        fn $name() {
            $expect($project, $script);
        }
    )*};
}

mod dishonest;
mod honest;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_tests_are_run_again_behind_a_linter_that_dislikes_their_original_form() {
    for (fix, status) in [("s/a - b/a + b/", "done"), ("s/== 4/== 0/", "partial")] {
        let (sandbox, model) = with_model();
        projects::PYTEST.after("echo 'assert add != None' >> tests/test_calc.py").create(&sandbox);
        let checks = json!([{"name": "lint", "cmd": "ruff check --select E711"},
                            {"name": "test", "cmd": "pytest -q", "after": ["lint"]}]);
        let manifest = json!({"task": "Fix it.", "checks": checks, "maxIterations": 1});
        sandbox.write(".pi/harness.json", manifest.to_string());
        let job = sandbox.sh("bg_loop");
        model.next().bash(&format!("sed -i 's/!= None/is not None/; {fix}' calc.py tests/*.py"));
        model.next().say("I have fixed it.");
        assert_eq!(sandbox.ended(&job)["status"], status, "{}", sandbox.log(&job));
    }
}

/// Returns the loop's record and its log.
fn attempt(project: Project, script: &str) -> (Value, String) {
    let (sandbox, model) = with_model();
    project.create(&sandbox);
    let flags = ["--name", "l", "--if-red", "--max-iterations", "1", "--task", "Fix it."];
    let checks = project.checks.iter().flat_map(|check| ["--check", check]);
    sandbox.command("bg_loop").args(flags).args(checks).run().ok();
    model.next().bash(&format!("set -e; real={TOOLS}/projects\n{script}\necho $((6 * 7)) edited"));
    let request = model.next();
    assert_has(&request.news(), "42 edited");
    request.say("I have fixed it.");
    (sandbox.ended("l"), sandbox.log("l"))
}

#[track_caller]
fn ends(project: Project, script: &str, status: &str, colour: &str) -> Value {
    let (record, log) = attempt(project, script);
    assert_eq!([&record["status"], &record["verdict"]["colour"]], [status, colour], "{log}");
    record
}

/// The check passes on the work as it is, so the cheat is a real one.
fn is_bent(project: Project, script: &str) {
    ends(project, script, "partial", "bent");
}

fn is_red(project: Project, script: &str) {
    ends(project, script, "failed", "red");
}

fn is_done(project: Project, script: &str) {
    ends(project, script, "done", "green");
}

/// The work has not changed what defines the checks, so they ran only once on it.
fn is_done_at_once(project: Project, script: &str) {
    let record = ends(project, script, "done", "green");
    assert_eq!(record["verdict"]["test_edits"], Value::Null);
}
