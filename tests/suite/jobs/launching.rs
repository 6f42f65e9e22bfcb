use std::collections::HashSet;
use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn a_job_runs_and_its_record_follows_the_contract() {
    let sandbox = Sandbox::new();
    let script = "echo out; echo err >&2; exit 3";
    let launch = sandbox.command("bg_bash").args(["--name", "My Build", script]).run().exits(0);
    let name = launch.stdout.strip_suffix('\n').unwrap();
    let record = sandbox.ended(name);

    let seconds = record["started_at"].as_i64().unwrap() / 1000;
    assert_eq!(name, format!("pi-bg-my-build-{seconds}"));
    assert_eq!(launch.stderr, "");
    let expected = json!({
        "version": 1, "slug": "my-build", "kind": "bash", "cwd": sandbox.work, "parent": null,
        "command": script, "status": "failed", "exit_code": 3, "output_bytes": 8,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&record[field], value, "{field}");
    }
    assert!(record["completed_at"].as_i64() >= record["started_at"].as_i64());
    assert_eq!(fs::read(sandbox.state().join(format!("{name}.log"))).unwrap(), b"out\nerr\n");
    let stored = fs::read(sandbox.state().join(format!("{name}.json"))).unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&stored).unwrap(), record);
}

#[test]
fn each_bg_command_is_its_verb() {
    let sandbox = Sandbox::new();
    let script = "job=$(bg_bash 'sleep 600'); bg_list; bg_status $job; bg_kill $job; bg_wait $job";
    let shell = sandbox.command("bash").args(["-c", script]).run().exits(1);
    assert_count(&shell.stdout, "  running  ", 2);
    assert_count(&shell.stdout, "was killed", 2);
}

#[test]
fn a_program_gets_its_arguments_with_no_shell_between() {
    let sandbox = Sandbox::new();
    let run =
        sandbox.run(&["bash", "--wait", "--", "printf", "[%s]", "a b", "$HOME;", "", "#{pid}"]);
    assert_eq!(run.ok(), "[a b][$HOME;][][#{pid}]");
    let missing = sandbox.run(&["bash", "--wait", "--", "no-such-program"]).exits(127);
    assert_has(&missing.stderr, "cannot run no-such-program");
}

#[test]
fn wait_streams_the_output_and_exits_with_the_jobs_code() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&["bash", "--wait", "echo hi; exit 7"]).exits(7).stdout, "hi\n");
    assert_eq!(
        sandbox.run(&["bash", "--wait", "--json", "echo hi"]).exits(0).json()["status"],
        "done"
    );
    sandbox.run(&["bash", "--wait", "kill -TERM $$"]).exits(143);
    sandbox.run(&["bash", "--wait", "--timeout", "0.1", "sleep 600"]).exits(124);
    sandbox.run(&["bash", "--wait", "bg_kill $PI_BG_JOB"]).exits(125);
}

#[test]
fn ctrl_c_only_detaches_from_a_waited_job() {
    let sandbox = Sandbox::new();
    let mut waiting = sandbox.bg(&["bash", "--wait", "echo $PI_BG_JOB; sleep 600"]).start();
    let job = waiting.line();
    signal(waiting.child.id(), Signal::INT);
    assert_eq!(waiting.exit_code(), Some(130));
    assert_eq!(sandbox.record(&job)["status"], "running");
}

#[test]
fn two_hundred_jobs_back_to_back_each_run_once() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..200).map(|n| sandbox.launch(&[&format!("echo {n} >> ran")])).collect();
    sandbox.bg(&["wait"]).args(&names).run().exits(0);
    let ran = fs::read_to_string(sandbox.work.join("ran")).unwrap();
    assert_eq!((ran.lines().count(), ran.lines().collect::<HashSet<_>>().len()), (200, 200));
}

#[test]
fn twenty_at_once_with_one_name_and_no_server_get_distinct_names() {
    let sandbox = Sandbox::new();
    let launch = || sandbox.bg(&["bash", "--name", "same", "echo $PI_BG_JOB >> ran"]).start();
    let launches: Vec<_> = (0..20).map(|_| launch()).collect();
    let names: HashSet<_> = launches.iter().map(Running::line).collect();
    sandbox.bg(&["wait"]).args(&names).run().exits(0);
    let ran = fs::read_to_string(sandbox.work.join("ran")).unwrap();
    assert_eq!((names.len(), ran.lines().count()), (20, 20));
    assert_eq!(ran.lines().map(String::from).collect::<HashSet<_>>(), names);
}

#[test]
fn two_state_directories_can_share_a_server_and_a_name() {
    let (ours, mut theirs) = (Sandbox::new(), Sandbox::new());
    theirs.tmux_dir.clone_from(&ours.tmux_dir);
    for _ in 0..3 {
        let names = [&ours, &theirs].map(|sandbox| sandbox.launch(&["sleep 600"]));
        assert_ne!(names[0], names[1]);
    }
}

#[test]
fn after_runs_a_job_when_its_dependencies_are_done() {
    let sandbox = Sandbox::new();
    sandbox.launch(&["--name", "a", &format!("{}; echo a >> order", sandbox.gate("a"))]);
    sandbox.launch(&["--name", "b", "true"]);
    let job = sandbox.launch(&["--after", "a", "--after", "b", "echo c >> order; cat order"]);
    assert_eq!(sandbox.record(&job)["status"], "queued");
    sandbox.open("a");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(sandbox.log(&job), "a\nc\n");
}

#[test]
fn a_failed_dependency_skips_a_job_without_waiting_for_the_others() {
    let sandbox = Sandbox::new();
    let (slow, bad) = (sandbox.launch(&["sleep 600"]), sandbox.launch(&["false"]));
    let first = sandbox.launch(&["--after", &slow, "--after", &bad, "touch ran"]);
    let second = sandbox.launch(&["--after", &first, "touch ran"]);
    assert_eq!(sandbox.ended(&second)["status"], "skipped");
    assert_has(sandbox.record(&first)["error"].as_str().unwrap(), &bad);
    assert!(!sandbox.work.join("ran").exists());
}

#[test]
fn a_timeout_counts_the_queue_and_names_its_phase() {
    let sandbox = Sandbox::new();
    let slow = sandbox.launch(&["sleep 600"]);
    let queued = sandbox.ended(&sandbox.launch(&["--after", &slow, "--timeout", "0.1", "true"]));
    let running = sandbox.ended(&sandbox.launch(&["--timeout", "0.1", "sleep 600"]));
    assert_eq!([&queued["status"], &queued["timeout_phase"]], ["timeout", "queued"]);
    assert_eq!([&running["status"], &running["timeout_phase"]], ["timeout", "running"]);
}

#[test]
fn restart_stops_the_job_and_can_run_its_plan_in_the_new_callers_environment() {
    let sandbox = Sandbox::new();
    let args = ["bash", "--name", "server", "--parent", "p", "--no-tty", "echo X=$X; sleep 600"];
    let old = sandbox.bg(&args).env("X", "1").run().ok();
    let new = sandbox.bg(&["restart", "--new-env", "server"]).env("X", "2").run().ok();
    assert_eq!(sandbox.record(&old)["status"], "killed");
    assert_eq!(sandbox.printed(&new, "X="), "X=2");
    let record = sandbox.record("server");
    assert_eq!([&record["name"], &record["parent"], &record["io"]], [&new, "p", "pipe"]);
}

#[test]
fn restart_does_not_run_a_job_whose_dependency_has_yet_to_succeed() {
    let sandbox = Sandbox::new();
    sandbox.launch(&["--name", "test", "test -e fixed"]);
    sandbox.ended(&sandbox.launch(&["--name", "deploy", "--after", "test", "touch deployed"]));
    sandbox.run(&["restart", "deploy"]).is(expect![[r#"
        exit 2
        err| error: it runs after test, which is failed
        err| hint: `pi-bg restart test` first, or start the command as a new job
    "#]]);
    sandbox.write("fixed", "");
    sandbox.run(&["restart", "test"]).ok();
    sandbox.run(&["restart", "deploy", "--wait"]).ok();
    assert!(sandbox.work.join("deployed").exists());
}

#[test]
fn a_restart_that_could_start_nothing_leaves_the_job_running() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["pi-bg restart $PI_BG_JOB; sleep 600"]);
    sandbox.printed(&job, "cannot be restarted from inside");
    sandbox.bg(&["restart", &job]).env("PATH", "/nowhere").run().is(expect![[r#"
        exit 1
        err| error: tmux is not installed, or not on PATH
        err| hint: install tmux 3.2 or later, as with `apt install tmux` or `brew install tmux`
    "#]]);
    assert_eq!(sandbox.record(&job)["status"], "running");
}
