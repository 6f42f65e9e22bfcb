//! `--in JOB`, and looking into a worktree while its job runs.

use serde_json::json;

use crate::support::*;

#[test]
fn a_command_runs_in_another_jobs_directory_with_its_pool_values() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("app/file", "old\n")]);
    let pool = json!({"values": ["3001", "3002"], "env": "PORT", "match": "^echo"});
    sandbox.configure(json!({"pools": {"port": pool}}));
    let serve = |name: &str| {
        let script = format!("echo {name} > file; echo up; sleep 600");
        let job = sandbox.launch(&["--name", name, "--cwd", "app", "--worktree", &script]);
        sandbox.printed(&job, "up");
    };
    ["a", "b"].into_iter().for_each(serve);
    let look = "echo $PORT $PI_BG_PORT $(cat file)";
    let within = |job: &str| sandbox.launch(&["--in", job, "--wait", "--no-tty", look]);
    assert_eq!([within("a"), within("b")], ["3001 3001 a", "3002 3002 b"]);
    assert_has(&sandbox.run(&["worktree", "diff", "b"]).ok(), "-old\n+b");

    // Its value may be another job's by now.
    sandbox.run(&["kill", "b"]).ok();
    let after =
        sandbox.launch(&["--in", "b", "--wait", "--no-tty", "cat file; printenv PORT || :"]);
    assert_eq!(after, "b");
    sandbox.run(&["worktree", "discard", "b"]).ok();
    let refused: [&[&str]; 3] = [&["b"], &["a", "--worktree"], &["a", "--cwd", "."]];
    all_are(
        refused.map(|args| sandbox.bg(&["bash", "--in"]).args(args).arg("true").run()),
        expect![[r#"
            exit 2
            err| error: the worktree of b is not there
            err| hint: restart it first
            exit 2
            err| error: it cannot run both in another job and somewhere else
            err| hint: leave out the directory, the worktree and the machine
            exit 2
            err| error: it cannot run both in another job and somewhere else
            err| hint: leave out the directory, the worktree and the machine
        "#]],
    );
}

#[test]
fn it_waits_for_a_queued_jobs_values_and_a_restart_gets_them_anew() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"pools": {"port": {"values": ["3001"]}}}));
    sandbox.launch(&["--needs", "port", &sandbox.gate("free")]);
    sandbox.launch(&["--name", "web", "--needs", "port", "sleep 600"]);
    let test = sandbox.launch(&["--name", "test", "--in", "web", "echo at $PI_BG_PORT"]);
    sandbox.open("free");
    assert_eq!(sandbox.printed(&test, "at"), "at 3001");
    sandbox.configure(json!({"pools": {"port": {"values": ["3002"]}}}));
    sandbox.run(&["restart", "web"]).ok();
    assert_eq!(sandbox.printed(&sandbox.run(&["restart", "test"]).ok(), "at"), "at 3002");
}

#[test]
fn it_does_not_run_without_the_values_of_a_job_that_never_starts() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"pools": {"port": {"values": ["3001"]}}}));
    let build = sandbox.launch(&[&format!("{}; false", sandbox.gate("built"))]);
    sandbox.launch(&["--name", "web", "--needs", "port", "--after", &build, "sleep 600"]);
    let test = sandbox.launch(&["--in", "web", "true"]);
    sandbox.open("built");
    assert_has(sandbox.ended(&test)["error"].as_str().unwrap(), "holds no pool values");
    let late = sandbox.run(&["bash", "--in", "web", "true"]).exits(0);
    assert_has(&late.stderr, "holds no pool values");
}
