//! Git here never finishes by itself, so whatever ends has not waited for it.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

/// A repository whose `*.slow` files pass through a filter that hangs, and notes its pid.
fn with_hanging_filter(filter: &str, files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.repo(
        &[files, &[(".gitattributes", "*.slow filter=slow\n"), (".gitignore", "pids\n")]].concat(),
    );
    let hang = format!("echo $$ >> {}/pids; exec sleep 600", sandbox.work.display());
    sandbox.sh(&format!("git config filter.slow.{filter} '{hang}'"));
    sandbox.configure(json!({"kill_grace": 0.2}));
    sandbox
}

#[test]
fn a_kill_or_a_timeout_is_recorded_as_such_and_the_work_is_kept() {
    for (flags, status) in [(&[][..], "killed"), (&["--timeout", "3"], "timeout")] {
        let sandbox = with_hanging_filter("clean", &[]);
        let script = "echo work > a.slow; echo written; sleep 600";
        let job = sandbox.launch(&[flags, &["--worktree", "--name", "w", script]].concat());
        sandbox.printed(&job, "written");
        if status == "killed" {
            sandbox.run(&["kill", &job]).ok();
        }
        assert_fields(&sandbox.ended(&job), json!({"status": status, "survivors": null}));
        assert_eq!(sandbox.read(".worktrees/w/a.slow"), "work\n");
        sandbox.wrapper_gone(&job);
        until("no filter is left", || sandbox.processes().is_empty());
    }
}

#[test]
fn a_job_that_has_ended_keeps_its_verdict_if_it_is_killed_while_git_looks_at_its_work() {
    let sandbox = with_hanging_filter("clean", &[]);
    let job = sandbox.launch(&["--worktree", "--name", "w", "echo work > a.slow"]);
    let filter = sandbox.pids(1)[0];
    assert_eq!(sandbox.record(&job)["status"], "running");
    sandbox.run(&["kill", &job]).ok();
    let kept_for = "the job was stopped before git had finished looking at it";
    assert_fields(
        &sandbox.record(&job),
        json!({"status": "done", "worktree": {"kept_for": kept_for}}),
    );
    assert!(!is_running(filter));
}

#[test]
fn a_launcher_that_is_stopped_during_the_checkout_leaves_no_worktree_or_branch() {
    for with in [Signal::TERM, Signal::KILL] {
        let sandbox = with_hanging_filter("smudge", &[("a.slow", "text\n")]);
        let mut launcher = sandbox.bg(&["bash", "--worktree", "--name", "w", "true"]).start();
        let filter = sandbox.pids(1)[0];
        signal(launcher.child.id(), with);
        assert_ne!(launcher.exit_code(), Some(0));

        assert!(sandbox.records().is_empty());
        assert!(!is_running(filter) && !sandbox.work.join(".worktrees/w").exists());
        assert_eq!(sandbox.branches(), "main");
        assert_eq!(sandbox.sh("git worktree list").lines().count(), 1);
    }
}
