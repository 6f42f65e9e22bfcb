//! Which branch work lands on, which work a name stands for, and the way out of a conflict.

use super::{agent_runs, isolated};
use crate::support::pi::with_model;
use crate::support::*;

#[test]
fn onto_creates_a_branch_and_moves_only_its_ref() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("a", "")]);
    isolated(&sandbox, "one", &[], "echo 1 > a");
    isolated(&sandbox, "two", &[], "touch b");
    sandbox.write("a", "unsaved");
    let before = sandbox.checkout();
    sandbox.run(&["worktree", "merge", "one", "two", "--onto", "night"]).is(expect![[r#"
        exit 0
        out| Committed to night as HASH: M a.
        out| The worktree stays until you discard it.
        out| Committed to night as HASH: A b.
        out| The worktree stays until you discard it.
    "#]]);
    assert_eq!(sandbox.checkout(), before);
    assert_eq!(sandbox.sh("git log night --format=%s"), "Add b\nUpdate a\nfirst");

    let refusals = ["no good", "night/later", "agent", "@{-1}", "v1"].map(|name| {
        sandbox.sh("git tag -f v1");
        sandbox.run(&["worktree", "merge", "one", "--onto", name])
    });
    each_is(
        refusals,
        expect![[r#"
        exit 2
        err| error: "no good" cannot be the name of a branch
        err| hint: give one such as `night` or `fixes/today`
        exit 2
        err| error: a new branch night/later would clash with refs/heads/night
        err| hint: name a local branch, or choose another name
        exit 2
        err| error: a new branch agent would clash with refs/heads/agent/one
        err| hint: name a local branch, or choose another name
        exit 2
        err| error: "@{-1}" cannot be the name of a branch
        err| hint: give one such as `night` or `fixes/today`
        exit 2
        err| error: a new branch v1 would clash with refs/tags/v1
        err| hint: name a local branch, or choose another name
    "#]],
    );
}

#[test]
fn a_branch_that_is_checked_out_elsewhere_moves_with_its_files() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("a", "")]);
    isolated(&sandbox, "w", &[], "echo 1 > a");
    sandbox.sh("git worktree add -qb night ../night; echo mine > ../night/a");
    let merge = ["worktree", "merge", "w", "--onto", "night"];
    assert_has(&sandbox.run(&merge).exits(1).stderr, "in the way in: a");
    sandbox.sh("git -C ../night checkout -q a");
    assert_has(&sandbox.run(&merge).ok(), "Committed to night in ");
    assert_eq!(sandbox.sh("cat a ../night/a; git -C ../night status -s"), "1");
}

#[test]
fn work_lands_on_the_branch_that_the_reply_names_and_never_in_the_middle_of_a_rebase() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    isolated(&sandbox, "w", &[], "touch new");
    sandbox.sh("git switch -qc side; touch mine; git add .; git commit -qm mine
                git rebase -q --exec false main 2> /dev/null || true");
    let merge = |more: &[&str]| sandbox.bg(&["worktree", "merge", "w"]).args(more).run();
    all_are(
        [merge(&[]), merge(&["--onto", "side"])],
        expect![[r#"
        exit 1
        err| error: the checkout is in the middle of a rebase
        err| hint: nothing was changed; finish or abort that, and try again
        exit 1
        err| error: side is being rebased in ~/work
        err| hint: nothing was changed; finish or abort that, and try again
    "#]],
    );
    assert_has(&merge(&["--onto", "main"]).ok(), "Committed to main as ");
    sandbox.sh("git rebase --abort");
    assert_eq!(merge(&["--json"]).json()["branch"], "side");
    assert_eq!(sandbox.sh("git log --format=%s"), "Add new\nmine\nfirst");
}

#[test]
fn a_switch_of_branch_during_a_landing_leaves_the_new_branch_alone() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    isolated(&sandbox, "w", &[], "touch new");
    let switch = "unset ${!GIT_*}; git -C ~/work switch -qc side";
    sandbox.script(".git/hooks/pre-commit", switch);
    sandbox.run(&["worktree", "merge", "w"]).ok();
    assert_eq!(sandbox.sh("git status -sb; ls; git ls-tree --name-only main"), "## side\nnew");
}

#[test]
fn a_conflict_is_marked_in_the_worktree_and_lands_once_it_is_resolved() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("list", "0\n"), ("other", "")]);
    isolated(&sandbox, "one", &[], "echo 1 >> list; echo 1 > other");
    isolated(&sandbox, "two", &[], "touch own; git add .; git commit -qm Own; echo 2 >> list");
    sandbox.run(&["worktree", "merge", "one", "two"]).is(expect![[r#"
        exit 1
        out| Committed to main in ~/work as HASH: M list, M other.
        out| The worktree stays until you discard it.
        err| error: two: the work conflicts in: list
        err| hint: nothing was changed; `pi-bg worktree update two --onto main` brings the branch into its worktree
    "#]]);
    let before = sandbox.checkout();
    sandbox.run(&["worktree", "update", "two"]).is(expect![[r#"
        exit 0
        out| Brought main into ~/work/.worktrees/two. These files conflict: list.
        out| Resolve them there, or resume the agent to do it, and then merge.
        out| The work as it was is in refs/pi-bg/two/before-update.
    "#]]);
    assert_eq!(
        sandbox.sh("cd .worktrees/two; sed 's/-0-g.*//' list other; git status -s"),
        "0\n<<<<<<< agent/two\n2\n=======\n1\n>>>>>>> main\n1\n M list"
    );
    let landings = [&["apply"][..], &["merge"], &["merge", "--force"], &["cherry-pick"]];
    each_is(
        landings.map(|it| sandbox.bg(&["worktree"]).args(it).arg("two").run()),
        expect![[r#"
        exit 1
        err| error: the work has conflict markers in: list
        err| hint: nothing was changed; resolve them in the worktree, or set git's attribute conflict-marker-size for a file that is meant to have such lines
    "#]],
    );
    assert_eq!(sandbox.checkout(), before);

    sandbox.write(".worktrees/two/list", "0\n1\n2\n");
    assert_has(&sandbox.run(&["worktree", "update", "two"]).ok(), "Nothing to do");
    assert_has(&sandbox.run(&["worktree", "merge", "two", "-m", "Two"]).ok(), ": M list, A own.");
    assert_eq!(sandbox.sh("cat list; git log -2 --format=%s"), "0\n1\n2\nTwo\nOwn");
}

#[test]
fn an_update_is_whole_wherever_it_is_killed() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("list", "0\n")]);
    isolated(&sandbox, "w", &[], "echo 2 >> list; git commit -qam Own");
    sandbox.wrapper_gone("w");
    sandbox.sh("echo 1 >> list; touch more; git add .; git commit -qm ours
                mkdir ~/start; cp -a ~/work ~/.pi ~/start");
    let update = ["worktree", "update", "w"];
    for verb in ["worktree", "__switch"] {
        let gets_through = |step: &usize| {
            let rewind = "rm -rf work .pi; cp -a start/work start/.pi .";
            sandbox.command("bash").args(["-ec", rewind]).current_dir(&sandbox.home).run().ok();
            let first = sandbox.bg(&update).env("PI_BG_CRASH", format!("{verb}:{step}")).run();
            sandbox.run(&update).ok();
            let state = "pi-bg worktree diff w | grep '^[-+]' | sed 's/-0-g.*//'
                         git -C .worktrees/w status -s";
            assert_eq!(
                sandbox.sh(state),
                "--- a/list\n+++ b/list\n+<<<<<<< agent/w\n+2\n+=======\n+>>>>>>> main\n M list",
                "{verb}:{step}"
            );
            first.code == Some(0)
        };
        assert!((0..100).find(gets_through).unwrap() >= 4, "{verb}");
    }
}

#[test]
fn markers_that_are_meant_to_be_there_do_not_stop_a_landing() {
    let sandbox = Sandbox::new();
    let conflict = "<<<<<<< a\n=======\n>>>>>>> b\n";
    sandbox.repo(&[("old", conflict), ("moved", &conflict.repeat(3))]);
    let script = "cp old new; echo 'new conflict-marker-size=20' > .gitattributes
                  echo more >> old; mv moved elsewhere; printf 'Heading\n=======\n' > doc";
    isolated(&sandbox, "w", &[], script);
    sandbox.run(&["worktree", "merge", "w"]).ok();
    assert_eq!(sandbox.read("new"), conflict);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_list_lands_the_items_that_are_done_with_one_commit_each() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    sandbox.write("../items", "a\nb\nc\n");
    sandbox.task(&["--name", "l", "--each", "../items", "-j", "1", "--worktree", "Add {item}."]);
    agent_runs(&model, "touch a");
    model.worker("").bash("touch b");
    model.worker("").fail(400, "no");
    agent_runs(&model, "touch c");
    sandbox.ended("l");
    sandbox.ended(&sandbox.launch(&["--name", "l", "true"]));
    sandbox.run(&["worktree", "merge", "l", "--discard"]).is(expect![[r#"
        exit 2
        out| Committed to main in ~/work as HASH: A a.
        out| Removed ~/work/.worktrees/l-1 and the branch agent/l-1.
        out| Committed to main in ~/work as HASH: A c.
        out| Removed ~/work/.worktrees/l-3 and the branch agent/l-3.
        err| error: l-2: it is failed, so it is left out
        err| hint: name it by itself to land its work
    "#]]);
    assert_eq!(sandbox.sh("git log --format=%B"), "Add c\n\nAdd a\n\nfirst");
    assert_has(&sandbox.run(&["worktree", "discard", "l"]).ok(), "agent/l-2");
}

#[test]
fn a_newer_job_with_no_worktree_does_not_hide_the_work() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    isolated(&sandbox, "w", &[], "touch older");
    isolated(&sandbox, "w", &[], "touch newer");
    let plain = sandbox.launch(&["--name", "w", "true"]);
    sandbox.ended(&plain);
    assert_has(&sandbox.run(&["worktree", "discard", &plain]).exits(2).stderr, "has no worktree");
    assert_has(&sandbox.run(&["worktree", "discard", "w"]).ok(), "agent/w-2");
    assert_eq!(sandbox.branches(), "agent/w main");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_commit_says_what_the_task_was_and_not_what_a_review_added() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let task = "Add retries to the client. Use three attempts.";
    let go_on = |args: &[&str], script| {
        let job = sandbox.task(args);
        agent_runs(&model, script);
        sandbox.ended(&job);
    };
    go_on(&["--worktree", "--name", "w", task], "echo 1 > index.js");
    go_on(&["--resume", "w", "Please rename that."], "echo 2 > index.js");
    sandbox.sh("git commit -qm ours --allow-empty; pi-bg worktree merge w");
    assert_eq!(
        sandbox.sh("git log -1 --format=%B"),
        format!("Add retries to the client\n\n{task}")
    );
    go_on(&["--resume", "w", "Log each retry."], "echo 3 > index.js");
    sandbox.run(&["worktree", "merge", "w"]).ok();
    assert_eq!(
        sandbox.sh("git log --format=%s"),
        "Log each retry\nAdd retries to the client\nours\nfirst"
    );
}
