//! Landings that run checks on the merged result.

use std::os::unix::process::CommandExt;

use rustix::process::Signal;
use serde_json::json;

use super::{edit, isolated};
use crate::support::model::Model;
use crate::support::pi::{Pi, set_up, with_model};
use crate::support::*;

/// Prints TAP for the scripts in `t/`, and counts its runs in `~/runs`.
pub const RUNNER: &str = r#"echo >> ~/runs; echo 'TAP version 13'; n=0; code=0
for test in t/*; do
    n=$((n + 1))
    if sh "$test" 2>&1; then echo "ok $n - $test"; else echo "not ok $n - $test"; code=1; fi
done
echo "1..$n"; exit $code"#;

pub fn runs(sandbox: &Sandbox) -> usize {
    sandbox.read("../runs").lines().count()
}

fn merge(sandbox: &Sandbox, jobs: &[&str], check: &str) -> Outcome {
    sandbox.bg(&["worktree", "merge", "--check", check]).args(jobs).run()
}

/// A check that notes the files it sees, and then waits until the gate `go` is open.
fn held_check(sandbox: &Sandbox) -> String {
    format!("echo $(ls) >> ~/runs; {}", sandbox.gate("go"))
}

fn until_checked(sandbox: &Sandbox) {
    until("the check runs", || sandbox.home.join("runs").exists());
}

#[test]
fn work_that_is_red_only_together_is_refused_and_the_rest_lands() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("lib", "old() { :; }\n"), ("t/a", ". ./lib; old"), ("run", RUNNER)]);
    isolated(&sandbox, "rename", &[], "sed -i.bak s/old/new/ lib t/a; rm *.bak t/*.bak");
    isolated(&sandbox, "caller", &[], "cp t/a t/b");
    isolated(&sandbox, "docs", &[], "touch docs");
    let merged = merge(&sandbox, &["rename", "caller", "docs"], "sh run").exits(1);
    assert_has(&merged.stderr, "merged with main, these checks fail: sh run");
    assert_has(&merged.stderr, "not ok 2 - t/b");
    assert_count(&merged.stdout, "Committed to main", 2);
    assert_eq!(sandbox.sh("git log --format=%s"), "Add docs\nUpdate lib, t/a\nfirst");
    assert_eq!(runs(&sandbox), 4, "one for each job, and one to confirm the red");

    sandbox.sh("pi-bg worktree update caller; cd .worktrees/caller; cp t/a t/b");
    let landed = merge(&sandbox, &["caller", "--json", "--discard"], "sh run").exits(0).json();
    assert_fields(&landed, json!({"branch": "main", "commit": sandbox.sh("git rev-parse HEAD")}));
    assert_eq!(sandbox.branches(), "agent/docs agent/rename main");
}

#[test]
fn checks_see_what_hooks_have_made_and_a_jobs_own_commits_stay_off_the_first_parent_line() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let script = "touch broken; git add .; git commit -qm Broken; rm broken; touch new";
    isolated(&sandbox, "w", &[], script);
    sandbox.script(".git/hooks/pre-commit", "touch formatted; git add formatted");
    merge(&sandbox, &["w"], "test -e formatted -a ! -e broken").ok();
    assert_eq!(sandbox.sh("git log --first-parent --format=%s"), "Merge branch 'agent/w'\nfirst");
}

#[test]
fn a_red_that_does_not_repeat_lands_and_is_called_flaky() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    isolated(&sandbox, "w", &[], "touch new");
    let said = merge(&sandbox, &["w"], "! mkdir ~/once").ok();
    assert_has(&said, "Committed to main");
    assert_has(&said, "Flaky");
}

#[test]
fn on_a_red_tip_work_lands_if_it_adds_no_failure_and_keeps_its_fix() {
    let sandbox = Sandbox::new();
    let tests = [("t/a", "test -e a"), ("t/b", "test -e b"), ("t/c", "test ! -e c")];
    sandbox.repo(&[&tests[..], &[("run", RUNNER), ("t/d", "test -e d -a ! -e a")]].concat());
    for name in ["a", "b", "c", "d"] {
        isolated(&sandbox, name, &[], &format!("touch {name}"));
    }
    assert_has(&merge(&sandbox, &["a"], "sh run > /dev/null").exits(1).stderr, "on main too");
    assert_has(&merge(&sandbox, &["a"], "sh run").ok(), "failed before, and still do: t/b, t/d.");
    assert_has(&merge(&sandbox, &["c"], "sh run").exits(1).stderr, "these checks fail");
    assert_has(&merge(&sandbox, &["d"], "sh run").exits(1).stderr, "had fixed fail again: t/d");
    merge(&sandbox, &["b"], "sh run").ok();
    assert_eq!(sandbox.sh("git log --format=%s"), "Add b\nAdd a\nfirst");
}

#[test]
fn a_commit_during_the_checks_makes_them_run_again_and_ctrl_c_leaves_the_landing_running() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    isolated(&sandbox, "w", &[], "touch new");
    let mut command = sandbox.bg(&["worktree", "merge", "w", "--check", &held_check(&sandbox)]);
    let mut command = command.process_group(0).start();
    until_checked(&sandbox);
    signal(command.child.id(), Signal::INT);
    assert_eq!(command.exit_code(), Some(130));
    sandbox.sh("touch mine; git add .; git commit -qm mine; git switch -qc side");
    sandbox.open("go");
    assert_eq!(sandbox.ended("land-w")["status"], "done");
    assert_eq!(sandbox.read("../runs"), "new\nmine new\n");
    assert_eq!(sandbox.sh("git log main --format=%s; ls"), "Add new\nmine\nfirst\nmine");
}

#[test]
fn landings_on_one_branch_take_turns() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.configure(json!({"check_parallel": 2}));
    let start = |name| {
        let mut command = sandbox.bg(&["worktree", "merge", "--check", &held_check(&sandbox)]);
        let job = isolated(&sandbox, name, &[], &format!("touch {name}"))["name"].take();
        command.arg(job.as_str().unwrap()).env("PI_SESSION_ID", name).start()
    };
    let mut first = start("a");
    until_checked(&sandbox);
    let mut second = start("b");
    until("it is a job", || sandbox.run(&["status", "land-b"]).code == Some(0));
    sandbox.printed("land-b", "waiting for another landing on main");
    sandbox.open("go");
    assert_eq!((first.exit_code(), second.exit_code()), (Some(0), Some(0)));
    assert_eq!(sandbox.read("../runs"), "a\na b\n");
}

#[test]
fn work_waits_while_the_person_is_in_the_way_and_other_work_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "old\n")]);
    isolated(&sandbox, "w", &[], "echo theirs > file");
    isolated(&sandbox, "other", &[], "touch other");
    sandbox.write("file", "mine");
    let mut command = sandbox.bg(&["worktree", "merge", "w", "--check", "echo >> ~/runs"]).start();
    until("it is a job", || sandbox.run(&["status", "land-w"]).code == Some(0));
    sandbox.shows("land-w", "/condition", "blocked");
    assert_has(&sandbox.run(&["status", "land-w"]).ok(), "changes are in the way in: file");
    sandbox.run(&["worktree", "merge", "other"]).ok();

    sandbox.sh("git rebase -q --autostash --exec false HEAD~ 2> /dev/null || true");
    sandbox.printed("land-w", "main is being rebased|in the middle of a rebase");
    sandbox.sh("git rebase --continue; git checkout -q file");
    assert_eq!(command.exit_code(), Some(0));
    assert_eq!(sandbox.sh("cat file; git status -s"), "theirs");
    assert_eq!(runs(&sandbox), 1);
}

#[test]
fn a_landing_is_made_once_wherever_its_wrapper_dies() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    // So that the same work, landed again, would show.
    sandbox.script(".git/hooks/pre-commit", "git rm -qf work; echo >> count; git add count");
    let gets_through = |step: &usize| {
        let name = format!("w{step}");
        isolated(&sandbox, &name, &[], "touch work");
        let merge = ["worktree", "merge", &name, "--check", "true", "--discard"];
        let first = sandbox.bg(&merge).env("PI_BG_CRASH", format!("__wrap:{step}")).run();
        let landings = || {
            let all = sandbox.records().into_iter();
            Vec::from_iter(all.filter(|job| job["slug"] == format!("land-{name}")))
        };
        if first.code != Some(0) {
            let has_begun = landings().iter().any(|job| job["status"] != "killed");
            sandbox.run(if has_begun { &["recover"] } else { &merge }).ok();
            sandbox.ended(&format!("land-{name}"));
        }
        assert_eq!(sandbox.read("count").lines().count(), step + 1, "{:#?}", landings());
        assert_eq!(sandbox.branches(), "main", "step {step}");
        first.code == Some(0)
    };
    assert!((0..100).find(gets_through).unwrap() >= 12);
}

/// Runs a loop of one iteration, and returns its status.
fn looped(sandbox: &Sandbox, model: &Model, name: &str, check: &str, script: &str) -> String {
    let flags = ["loop", "--max-iterations", "1", "--name", name, "--task", name, "--check", check];
    let job = sandbox.run(&flags).ok();
    edit(model, model.next(), script);
    sandbox.ended(&job)["status"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loops_own_checks_decide_and_work_that_is_not_green_needs_force() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("lib", "old() { :; }\n"), ("check.sh", "false\n")]);
    let looped = |name, check, script| looped(&sandbox, &model, name, check, script);
    assert_eq!(looped("rename", ". ./lib; new || exit 1", "echo 'new() { :; }' > lib"), "done");
    assert_eq!(looped("caller", "sh use || exit 1", "echo '. ./lib; old' > use"), "done");
    assert_eq!(looped("bent", "sh check.sh", "echo true > check.sh"), "partial");

    sandbox.run(&["worktree", "merge", "rename"]).ok();
    assert_has(&sandbox.run(&["worktree", "merge", "caller"]).exits(1).stderr, "fail: sh use");
    let before = sandbox.checkout();
    let in_pi = [("PI_SESSION_ID", "a-session"), ("PI_MODEL", "a-model")];
    let bent = sandbox.record("bent")["name"].take();
    let refusals = [
        sandbox.run(&["worktree", "merge", "bent"]),
        sandbox.run(&["worktree", "cherry-pick", "bent"]),
        sandbox.bg(&["worktree", "merge", bent.as_str().unwrap(), "--force"]).envs(in_pi).run(),
    ];
    each_is(
        refusals,
        expect![[r#"
        exit 2
        err| error: the work is not green: with the original tests put back, these checks fail: sh check.sh
        err| hint: `bg_loop --resume bent` goes on with it; a person can land it as it is with --force
        exit 2
        err| error: only a person can land work without its checks
        err| hint: leave --force out, and make the checks pass
    "#]],
    );
    // An edit makes the verdict stale, and the landing gets a new one.
    sandbox.write(".worktrees/bent/more", "");
    assert_has(&sandbox.run(&["worktree", "merge", "bent"]).exits(1).stderr, "tests put back");
    assert_eq!(sandbox.checkout(), before);

    sandbox.sh("rm .worktrees/bent/more");
    assert_has(&sandbox.run(&["worktree", "apply", "bent"]).ok(), "The work is not green");
    sandbox.run(&["worktree", "merge", "bent", "--force"]).ok();
    assert_eq!(sandbox.sh("git log --format=%s"), "bent\nrename\nfirst");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_model_merges_with_a_check_that_has_passed_its_gate() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[]);
    let gate = r#"export default (pi) => pi.on("tool_call", (event) =>
        event.input.command?.includes("forbidden") ? { block: true, reason: "not that" } : undefined)"#;
    sandbox.write("../.pi/agent/extensions/gate.ts", gate);
    let jobs =
        ["a", "b"].map(|it| isolated(&sandbox, it, &[], &format!("touch {it}"))["name"].take());
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("land them");
    let call = |check: &str| {
        let options = json!({"names": [jobs[1]], "check": [check], "onto": "night"});
        json!({"name": jobs[0], "action": "merge", "options": options})
    };
    model.parent().call("bg_worktree", call("touch ~/forbidden"));
    let request = model.parent();
    assert_has(&request.news(), "not that");
    request.call("bg_worktree", call("test -e a"));
    let request = model.parent();
    assert_count(&request.news(), "Committed to night", 2);
    request.say("landed");
    assert!(!sandbox.home.join("forbidden").exists());
    assert_eq!(sandbox.sh("git log night --format=%s"), "Add b\nAdd a\nfirst");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_model_whose_own_edits_are_in_the_way_hears_that_and_then_the_result() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[("file", "")]);
    let job = isolated(&sandbox, "w", &[], "echo theirs > file")["name"].take();
    sandbox.write("file", "mine");
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("land it");
    let call = json!({"name": job, "action": "merge", "options": {"check": "true"}});
    model.parent().call("bg_worktree", call);
    let request = model.parent();
    assert_has(&request.news(), "changes are in the way in: file");
    request.bash("git checkout file");
    model.next_hearing("Committed to main");
    assert_eq!(sandbox.read("file"), "theirs\n");
}
