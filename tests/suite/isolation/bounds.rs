//! An agent in a worktree cannot change the checkout.
#![cfg(all(target_os = "linux", not(feature = "portable")))]

use serde_json::json;

use super::{WITHOUT_NAMESPACES, agent_runs, dirty_repo, start};
use crate::support::pi::{set_up, with_model};
use crate::support::*;

/// Leaves a test that root runs with no rights.
const AS_A_USER: &str = "unshare --user --map-user=1000 --map-group=1000";

/// Each would change the checkout.
const SLIPS: &str = r#"c=~/work; echo x > $c/file; rm $c/notes; touch $c/new; chmod 0 $c/file
    bash -lc "cd $c && git checkout -- . ; git stash; git clean -fdx; git commit -am x"
    echo x > $c/.git/hooks/pre-commit; echo '[x]' >> $c/.git/config; mv $c $c.old
    ln $c/file linked && echo x > linked; ln -s $c/file soft; echo x > soft; rm -f soft linked
    bg_bash --wait --cwd $c 'rm file'; echo x > /proc/$WRAPPER/root$c/file
    mount -o remount,rw,bind $c; rm -rf $c/.git $c/file"#;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn no_command_and_no_job_of_its_own_changes_the_checkout() {
    for user in ["", AS_A_USER] {
        let (sandbox, model) = with_model();
        dirty_repo(&sandbox);
        sandbox.sh("git tag v1; git repack -q; git branch other");
        let repository =
            "git fsck --no-dangling 2>&1; git show-ref v1 other; cat .git/config; ls .git/hooks";
        let before = (sandbox.checkout(), sandbox.sh(repository));
        let job = sandbox.sh(&format!("{user} bg_task --include-wip go"));
        let wrapper = sandbox.wrapper_pid(&job);
        let output = agent_runs(&model, &format!("touch made; WRAPPER={wrapper}; {SLIPS}"));
        assert_has(&output, "Read-only file system");
        sandbox.run(&["wait", &job]);
        assert_eq!((sandbox.checkout(), sandbox.sh(repository)), before, "{user}: {output}");
        assert_eq!(sandbox.read(".worktrees/go/made"), "");
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_holds_for_any_agent_in_the_worktree_and_for_the_other_worktrees() {
    let (sandbox, model) = with_model();
    // So that the worktrees are outside the checkout.
    sandbox.repo(&[("package.json", "{}"), ("sub/file", "")]);
    sandbox.sh("git worktree add -q ../mine");
    let slip = "touch inside ~/work/outside ~/mine/outside";
    let first = sandbox.task(&["--worktree", "go"]);
    agent_runs(&model, slip);
    let tree = sandbox.ended(&first)["worktree"]["path"].as_str().unwrap().to_owned();

    let sub = format!("{tree}/sub");
    for flags in [["--resume", &first], ["--cwd", &sub]] {
        let job = sandbox.task(&[&flags[..], &["go"]].concat());
        assert_count(&agent_runs(&model, slip), "Read-only file system", 2);
        sandbox.ended(&job);
    }
    let checks = json!([{"name": "s", "cmd": "test -e inside"}]);
    let job = start(&sandbox, json!({"task": "go", "sandbox": "off", "checks": checks}), &[]);
    assert_count(&agent_runs(&model, slip), "Read-only file system", 2);
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(sandbox.sh("find ~ -name outside"), "");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_still_fetches_runs_jobs_and_writes_what_is_shared_with_it() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[(".gitignore", "cache\n"), ("file", "")]);
    sandbox.configure(json!({"worktree_link": ["cache"]}));
    sandbox.sh("mkdir cache; git clone -q . ~/origin; git remote add origin ~/origin
                cd ~/origin; git commit -qm theirs --allow-empty; git tag v2");
    let job = sandbox.task(&["--worktree", "go"]);
    let script =
        "set -e; echo x > file; git status; git diff; git fetch origin; git log origin/main v2
        touch cache/built ~/elsewhere; bg_bash --wait 'touch by-a-job'; echo ALL'-'FINE
        bg_bash --include-wip true";
    let output = agent_runs(&model, script);
    assert_has(&output, "ALL-FINE");
    assert_has(&output, "leave out the worktree");
    sandbox.ended(&job);
    sandbox.sh("test -e cache/built -a -e ~/elsewhere -a -e .worktrees/go/by-a-job; git fsck");

    let job = sandbox.task(&["--worktree", "--allow-git", "--name", "free", "go"]);
    agent_runs(&model, "git commit -q --allow-empty -m mine; touch ~/work/outside");
    sandbox.ended(&job);
    assert_eq!(sandbox.sh("git log -1 --format=%s agent/free; git status --porcelain"), "mine");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn one_that_may_delegate_gives_its_workers_worktrees_of_their_own() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[]);
    sandbox.configure(json!({"max_depth": 2}));
    let job = sandbox.task(&["--worktree", "--name", "outer", "OUTER"]);
    model.worker("OUTER").bash(
        "bg_task --worktree --name inner --wait INNER; pi-bg worktree apply inner --discard
         touch ~/work/outside ~/work/.git/hooks/outside",
    );
    model.worker("INNER").bash("touch made ~/work/outside ~/work/.worktrees/outer/outside");
    model.worker("INNER").say("ok");
    model.worker("OUTER").say("ok");
    assert_eq!(sandbox.ended(&job)["changes"], json!([{"status": "A", "path": "made"}]));
    assert_eq!(sandbox.sh("find ~ -name outside"), "");
    assert_eq!(sandbox.branches(), "agent/outer main");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_is_told_where_it_is_and_a_file_tool_names_the_right_path() {
    for kernel in ["", WITHOUT_NAMESPACES] {
        let (sandbox, model) = with_model();
        dirty_repo(&sandbox);
        let before = sandbox.checkout();
        let job = sandbox.sh(&format!("{kernel} bg_task --base HEAD --minimal go"));
        let (checkout, request) = (sandbox.work.display(), model.next());
        assert_has(
            &request.system(),
            &format!("You work in {checkout}/.worktrees/go, a git worktree"),
        );
        let write = |path: &str| ("write", json!({"path": path, "content": "x"}));
        let edit = json!({"path": "~/work/file", "edits": [{"oldText": "mine", "newText": "x"}]});
        let absolute = format!("{checkout}/file");
        request.call_all(vec![
            write(&absolute),
            write("../../file"),
            ("edit", edit),
            write("made"),
        ]);
        let request = model.next();
        assert_count(&request.news(), &format!("Use {checkout}/.worktrees/go/file instead"), 3);
        request.say("ok");
        let record = sandbox.ended(&job);
        assert_fields(
            &record,
            json!({"changes": [{"status": "A", "path": "made"}], "losses": null}),
        );
        assert_eq!(sandbox.checkout(), before);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn where_the_kernel_cannot_help_a_change_is_reported_and_can_be_taken_back() {
    let (sandbox, model) = with_model();
    dirty_repo(&sandbox);
    sandbox.write("build/out", "built");
    let before = sandbox.checkout();
    let job = sandbox.sh(&format!("{WITHOUT_NAMESPACES} bg_task --base HEAD go"));
    agent_runs(
        &model,
        "touch made; cd ~/work; echo x >> file; rm notes .env sub/clean; touch new .gitignore
         echo x > build/out; echo '[x]' >> .git/config",
    );
    let result = sandbox.run(&["wait", &job]).stdout;
    assert_has(&result, "New: new. There is no copy of: build/out.");
    assert_has(&result, "puts back .env, .git/config, file, notes, sub/clean: ");
    sandbox.sh(&format!("{}; rm new; printf built > build/out", super::remedy(&result)));
    assert_eq!(sandbox.checkout(), before);
    assert!(!sandbox.read(".git/config").contains("[x]"));
}
