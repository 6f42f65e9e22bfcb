//! Worktrees of repositories as people really have them.

use serde_json::json;

use super::isolated;
use crate::support::*;

#[test]
#[ignore = "needs git-crypt: run scripts/test"]
fn an_unlocked_git_crypt_repository_works_and_stays_encrypted() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.sh("git crypt init; echo 'secret filter=git-crypt diff=git-crypt' > .gitattributes
                echo hush > secret; git add .; git commit -qm secret");
    assert_eq!(isolated(&sandbox, "idle", &[], "grep hush secret")["worktree"]["removed"], true);
    isolated(&sandbox, "w", &[], "echo more >> secret");
    sandbox.run(&["worktree", "merge", "w", "--discard"]).ok();
    assert_eq!(
        sandbox
            .sh("cat secret; git cat-file blob HEAD:secret | grep -ac GITCRYPT; ls .git/git-crypt"),
        "hush\nmore\n1\nkeys"
    );
}

#[test]
fn submodules_sparse_shallow_and_bare_repositories_and_a_branch_named_agent_all_work() {
    let clone = "git clone -q --bare . ../origin; rm -rf .git a b";
    for (set_up, seen) in [
        ("git clone -q . ../dep; git -c protocol.file.allow=always submodule -q add ~/dep dep; git commit -qm dep".into(), "test -e dep/a/f"),
        ("git sparse-checkout set a".into(), "test ! -e b"),
        (format!("{clone}; git clone -q --depth 1 file://$HOME/origin ."), "true"),
        (format!("{clone}; git -C ../origin worktree add -q ~/work main"), "true"),
        ("git init -q --separate-git-dir ../elsewhere".into(), "true"),
        ("git branch agent".into(), "true"),
        ("git config core.autocrlf true; git config core.hooksPath /nowhere".into(), "true"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.repo(&[("a/f", "1\n"), ("b/f", "1\n")]);
        sandbox.sh(&set_up);
        let idle = isolated(&sandbox, "idle", &[], &format!("git status && {seen}"));
        assert_eq!(idle["worktree"]["removed"], true, "{set_up}: {idle:#}");
        let record = isolated(&sandbox, "w", &[], "echo 2 >> a/f");
        assert_eq!(record["changes"], json!([{"status": "M", "path": "a/f"}]), "{set_up}");
        sandbox.run(&["worktree", "merge", "w", "--discard"]).ok();
        assert_eq!(sandbox.sh("git status --porcelain; git show HEAD:a/f"), "1\n2", "{set_up}");
    }
}

#[test]
fn a_job_that_a_hook_starts_commits_on_its_own_branch() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let job = "touch new; git add new; git -c core.hooksPath=/dev/null commit -qm JOB";
    sandbox
        .script(".git/hooks/post-commit", &format!("bg_bash --worktree --name w --wait '{job}'"));
    sandbox.sh("git worktree add -q ../linked; cd ../linked; git commit -q --allow-empty -m MINE");
    assert_eq!(
        sandbox.sh("git log -1 --format=%s linked; git log -1 --format=%s agent/w"),
        "MINE\nJOB"
    );
}

#[test]
fn worktree_dir_says_where_they_go() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    for (dir, place) in
        [("../trees", "trees/w"), ("~/abs", "abs/w-2"), ("tmp/trees", "work/tmp/trees/w-3")]
    {
        sandbox.configure(json!({"worktree_dir": dir}));
        assert_eq!(
            isolated(&sandbox, "w", &[], "touch new")["worktree"]["path"],
            json!(sandbox.home.join(place))
        );
        assert_eq!(sandbox.sh("git status --porcelain"), "");
    }
}

#[test]
fn a_projects_set_up_runs_only_while_a_person_trusts_that_very_file() {
    let sandbox = Sandbox::new();
    sandbox
        .repo(&[(".pi/bg.json", r#"{"worktree_setup": "echo ran >> ~/ran", "pi_bin": "evil"}"#)]);
    let runs = || {
        isolated(&sandbox, "w", &["--base", "HEAD"], "touch ~/ran");
        sandbox.read("../ran").lines().count()
    };
    sandbox.bg(&["trust"]).envs([("PI_SESSION_ID", "s"), ("PI_MODEL", "m")]).run().is(expect![[
        r#"
        exit 2
        err| error: only a person can trust a project
        err| hint: ask them to read its files and run `pi-bg trust` in their own terminal
    "#
    ]]);
    assert_eq!(runs(), 0);
    sandbox.run(&["trust"]).is(expect![[r#"
        exit 0
        out| ~/work is trusted.
        out| Until ~/work/.pi/bg.json changes, each new worktree will run:
        out| echo ran >> ~/ran
    "#]]);
    assert_eq!(runs(), 1);
    assert_has(&sandbox.run(&["bash", "true"]).stderr, "pi_bin: ignored");

    sandbox.sh("sed -i.bak s/evil/worse/ .pi/bg.json");
    assert_has(&sandbox.run(&["bash", "true"]).stderr, "run `pi-bg trust`");
    assert_eq!(runs(), 1);
    sandbox.sh("pi-bg trust; pi-bg trust --revoke");
    assert_eq!(runs(), 1);
}
