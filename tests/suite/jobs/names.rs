//! What a job is called, and how that is shown.

use crate::support::*;

#[test]
fn a_command_is_named_after_its_program_and_a_pipe_does_not_hide_its_failure() {
    let sandbox = Sandbox::new();
    sandbox.script(".venv/bin/python", "echo 1 failed; exit 1");
    let job = sandbox.launch(&["--parent", "p", "SLOW=1 .venv/bin/python -m pytest 2>&1 | tail"]);
    assert_eq!(sandbox.ended(&job)["slug"], "pytest");
    let notice = sandbox.watch("p").json();
    assert_has(
        notice["text"].as_str().unwrap(),
        "(exit code 0, which is tail's; pytest may have failed).",
    );
}

#[test]
fn a_job_is_shown_under_its_slug_only_while_that_reaches_it() {
    let sandbox = Sandbox::new();
    let listed = |parent: &str| {
        let list = sandbox.bg(&["list", "--all"]).env("PI_SESSION_ID", parent).run().ok();
        let rows = list.lines().skip(1);
        rows.map(|row| row.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let old = sandbox.launch(&["--name", "build", "true"]);
    sandbox.ended(&old);
    assert_eq!(listed(""), ["build"]);
    let new = sandbox.launch(&["--name", "build", "echo $PI_BG_JOB; sleep 600"]);
    assert_eq!(listed(""), ["build", &old]);
    assert_eq!(listed("another"), [&*new, &old]);

    // Its output is not ours to shorten.
    assert_eq!(sandbox.run(&["wait", "build", "--pattern", "."]).ok(), new);
    assert_has(&sandbox.run(&["status", "build"]).ok(), &format!("--- output ---\n{new}"));
    assert!(sandbox.run(&["kill", &new]).ok().starts_with("build was killed"));
}
