use serde_json::json;

use super::isolated;
use crate::support::{Sandbox, assert_has, each_is, expect};

const ACTIONS: [&str; 3] = ["apply", "cherry-pick", "merge"];

#[test]
fn every_kind_of_change_lands_on_a_checkout_that_has_moved_on() {
    for action in ACTIONS {
        let sandbox = Sandbox::new();
        let lines = "1\n2\n3\n4\n5\n6\n";
        sandbox.repo(&[
            ("edited", lines),
            ("old name", "some text\n"),
            ("deleted", "x"),
            ("tool", ""),
            ("node", ""),
            ("mine", ""),
        ]);
        let script = r"sed s/1/theirs/ edited > e; mv e edited; git commit -qam 'Their commit' --author 'Them <t@example.com>'
            mv 'old name' 'nëw name'; rm deleted node; chmod +x tool; printf '\0\377' > binary
            mkdir node; touch node/inside; ln -s tool link";
        isolated(&sandbox, "w", &[], script);
        sandbox
            .sh("sed s/6/ours/ edited > e; mv e edited; git commit -qam ours; echo unsaved > mine");
        sandbox.sh("pi-bg worktree diff w > ../patch; git clone -q . ../copy; cd ../copy; git apply ../patch; test -s binary");

        sandbox.run(&["worktree", action, "w"]).ok();
        assert_eq!(sandbox.read("edited"), "theirs\n2\n3\n4\n5\nours\n");
        assert_eq!(std::fs::read(sandbox.work.join("binary")).unwrap(), [0, 255]);
        sandbox.sh("test -x tool -a -L link -a -f node/inside -a -f 'nëw name' -a ! -e deleted -a ! -e 'old name'");
        let (log, status) =
            (sandbox.sh("git log --format='%an: %s'"), sandbox.sh("git status --porcelain"));
        if action == "apply" {
            assert_eq!((log.lines().count(), sandbox.sh("git diff --cached")), (2, String::new()));
        } else {
            assert_eq!(status, " M mine");
            assert_has(&log, "Them: Their commit");
            assert_eq!(log.contains("Merge branch 'agent/w'"), action == "merge", "{log}");
        }
        let before = sandbox.checkout();
        assert_has(&sandbox.run(&["worktree", action, "w"]).ok(), "Nothing to do");
        assert_eq!(sandbox.checkout(), before);
    }
}

#[test]
fn a_conflict_names_its_files_and_changes_nothing() {
    let obstacles = [
        "echo ours > both; git commit -qam ours",
        "echo ours > both",
        "echo ours > added",
        "echo ours > added; echo added >> .git/info/exclude",
    ];
    let mut refusals = Vec::new();
    for obstacle in obstacles {
        let sandbox = Sandbox::new();
        sandbox.repo(&[("both", "base\n"), ("fine", ""), ("staged", "")]);
        isolated(
            &sandbox,
            "w",
            &[],
            "for file in both fine added; do echo theirs > $file; done; git add .",
        );
        sandbox.sh(&format!("{obstacle}; echo x > staged; git add staged"));
        let before = sandbox.checkout();
        for action in ACTIONS {
            refusals.push(sandbox.run(&["worktree", action, "w"]));
            assert_eq!(sandbox.checkout(), before, "{action} after {obstacle}");
        }
    }
    each_is(
        refusals,
        expect![[r#"
            exit 1
            err| error: the work conflicts in: both
            err| hint: nothing was changed; `diff` shows the work, so that you can merge those by hand
            exit 1
            err| error: the work conflicts in: both
            err| hint: nothing was changed; `pi-bg worktree update w --onto main` brings the branch into its worktree
            exit 1
            err| error: the work conflicts in: both
            err| hint: nothing was changed; `diff` shows the work, so that you can merge those by hand
            exit 1
            err| error: uncommitted changes are in the way in: both
            err| hint: nothing was changed; commit those files first, or use `apply`, which merges with them
            exit 1
            err| error: the work conflicts in: added
            err| hint: nothing was changed; `diff` shows the work, so that you can merge those by hand
            exit 1
            err| error: files that git does not track are in the way of: added
            err| hint: nothing was changed; move them away, and try again
        "#]],
    );
}

#[test]
fn carried_changes_are_not_committed_with_the_work() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("mine", "")]);
    sandbox.write("mine", "unsaved");
    isolated(&sandbox, "w", &["--include-wip"], "echo theirs > new");
    sandbox.run(&["worktree", "merge", "w"]).ok();
    assert_eq!(
        sandbox.sh("git show --format= --name-only; git status --porcelain"),
        "new\n M mine"
    );
}

#[test]
fn work_that_goes_on_after_a_landing_lands_again() {
    for action in ACTIONS {
        let sandbox = Sandbox::new();
        sandbox.repo(&[("file", "")]);
        isolated(&sandbox, "w", &[], "echo line >> file");
        sandbox.run(&["worktree", action, "w"]).ok();
        sandbox.run(&["restart", "w", "--wait"]).ok();
        sandbox.run(&["worktree", action, "w"]).ok();
        assert_eq!(sandbox.read("file"), "line\nline\n");
    }
}

#[test]
fn work_that_landed_and_was_thrown_away_is_not_taken_to_be_there() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "")]);
    isolated(&sandbox, "w", &[], "echo theirs > file");
    sandbox.run(&["worktree", "apply", "w"]).ok();
    sandbox.sh("echo ours > file; git commit -qam ours");
    for action in ACTIONS {
        assert_has(&sandbox.run(&["worktree", action, "w"]).exits(1).stderr, "conflicts in: file");
    }
}

#[test]
fn a_restart_that_a_busy_worktree_would_refuse_leaves_the_job_running() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let job = sandbox.launch(&["--name", "w", "--worktree", "sleep 600"]);
    sandbox.launch(&["--cwd", ".worktrees/w", "sleep 600"]);
    sandbox.run(&["restart", &job]).is(expect![[r#"
        exit 2
        err| error: sleep-600 is still running in that worktree
        err| hint: wait for its end, or kill it
    "#]]);
    assert_eq!(sandbox.record(&job)["status"], "running");
}

#[test]
fn a_landing_that_git_gives_up_halfway_changes_nothing() {
    for action in ACTIONS {
        let sandbox = Sandbox::new();
        sandbox.repo(&[("a", ""), ("z", ""), (".gitattributes", "z filter=picky")]);
        isolated(&sandbox, "w", &[], "echo new > a; echo new > z");
        sandbox.sh("git config filter.picky.clean cat; git config filter.picky.smudge '! grep new'; git config filter.picky.required true");
        let before = sandbox.checkout();
        sandbox.run(&["worktree", action, "w"]).is(expect![[r#"
            exit 1
            err| error: git says: error: external filter '! grep new' failed 1 error: external filter '! grep new' failed fatal: z: smudge filter picky failed
            err| hint: nothing was changed; fix that, and try again
        "#]]);
        assert_eq!(sandbox.checkout(), before);
    }
}

#[test]
fn a_merge_does_not_bring_back_commits_that_the_checkout_has_left_behind() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.sh("touch secret; git add .; git commit -qm oops");
    isolated(&sandbox, "w", &[], "touch work");
    sandbox.sh("git reset -q --hard HEAD~");
    let before = sandbox.checkout();
    sandbox.run(&["worktree", "merge", "w"]).is(expect![[r#"
        exit 1
        err| error: main lacks commits that the work began on, and a merge would bring them in
        err| hint: cherry-pick lands only the work; or first `git merge HASH`
    "#]]);
    assert_eq!(sandbox.checkout(), before);
    sandbox.run(&["worktree", "cherry-pick", "w"]).ok();
    assert_eq!(sandbox.sh("git ls-files"), "work");
}

#[test]
fn apply_writes_every_file_whatever_the_checkouts_settings() {
    for setting in [
        "git sparse-checkout set src",
        "git sparse-checkout set --sparse-index src",
        "git config core.autocrlf true; git config core.safecrlf true",
    ] {
        let sandbox = Sandbox::new();
        sandbox.repo(&[("src/a", ""), ("far/b", "old"), ("far/untouched", "")]);
        sandbox.sh(setting);
        isolated(
            &sandbox,
            "w",
            &[],
            "mkdir -p new far; echo 1 > new/c; echo 2 > far/b; echo 3 > src/a",
        );
        assert_has(&sandbox.run(&["worktree", "apply", "w"]).ok(), ": M far/b, A new/c, M src/a.");
        assert_eq!(sandbox.sh("cat new/c far/b src/a | tr -dc 0-9"), "123", "{setting}");
        assert_has(&sandbox.run(&["worktree", "apply", "w"]).ok(), "Nothing to do");
    }
}

#[test]
fn work_is_listed_and_measured_until_it_has_landed_with_a_message_of_ones_own() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("a", "1\n")]);
    for (name, script) in
        [("one", "seq 3 > a"), ("two", "seq 2 > b; touch c"), ("x", "touch x"), ("y", "touch y")]
    {
        isolated(&sandbox, name, &[], script);
    }
    sandbox.run(&["worktree", "discard", "x", "typo"]).exits(2);
    sandbox.run(&["worktree", "--json", "discard", "x", "y"]).ok();
    sandbox.run(&["worktree", "list"]).is(expect![[r#"
        exit 0
        out| JOB  STATUS  WORK              WORKTREE
        out| two  done    2 files, 2 lines  ~/work/.worktrees/two
        out| one  done    1 file, 2 lines   ~/work/.worktrees/one
    "#]]);
    sandbox.run(&["worktree", "diff", "--stat", "two"]).is(expect![[r#"
        exit 0
        out|  b | 2 ++
        out|  c | 0
        out|  2 files changed, 2 insertions(+)
    "#]]);
    sandbox.run(&["worktree", "cherry-pick", "one", "-m", "Count to three", "--discard"]).is(
        expect![[r#"
            exit 0
            out| Committed to main in ~/work as HASH: M a.
            out| Removed ~/work/.worktrees/one and the branch agent/one.
        "#]],
    );
    sandbox.run(&["worktree", "cherry-pick", "two"]).ok();
    assert_eq!(sandbox.sh("git log -2 --format=%B"), "Add b, c\n\nCount to three");
    assert_eq!(sandbox.run(&["worktree", "list", "--json"]).json(), json!([]));
    assert_has(&sandbox.run(&["wait", "two"]).ok(), "Its work has landed.");
}
