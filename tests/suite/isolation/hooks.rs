//! What goes into a landing's commits: hooks, signatures, messages and submodules.

use super::isolated;
use crate::support::*;

const COMMITTING: [&str; 2] = ["merge", "cherry-pick"];

#[test]
fn a_hook_that_scans_for_secrets_stops_the_landing_unless_a_person_skips_it() {
    for action in COMMITTING {
        let sandbox = Sandbox::new();
        sandbox.repo(&[("mine", "")]);
        sandbox.script(".git/hooks/pre-commit", "! git diff --cached | grep SECRET");
        isolated(&sandbox, "w", &[], "echo SECRET > key");
        sandbox.write("mine", "unsaved");
        let before = sandbox.checkout();
        sandbox.run(&["worktree", action, "w", "--discard"]).is(expect![[r#"
            exit 1
            err| error: the pre-commit hook has rejected the work:
            err| +SECRET
            err| hint: nothing was changed; fix that in ~/work/.worktrees/w, and try again. A person can skip hooks with --no-verify
        "#]]);
        let skipping = ["worktree", action, "w", "--no-verify"];
        let in_pi = [("PI_SESSION_ID", "a-session"), ("PI_MODEL", "a-model")];
        sandbox.bg(&skipping).envs(in_pi).run().is(expect![[r#"
            exit 2
            err| error: only a person can skip the commit hooks
            err| hint: leave --no-verify out, and fix what the hooks report
        "#]]);
        assert_eq!(sandbox.checkout(), before);
        sandbox.run(&skipping).ok();
        assert_eq!(sandbox.sh("git show HEAD:key"), "SECRET");
    }
}

#[test]
fn hooks_are_the_checkouts_and_have_the_worktrees_packages_and_may_rewrite_the_commit() {
    let sandbox = Sandbox::new();
    let format = "set -e; node_modules/tool/format a; git add -A; echo pre-commit >> ~/hooks";
    sandbox.script("hooks/pre-commit", format);
    sandbox.script("hooks/commit-msg", r#"printf '\nReviewed: yes\n' >> "$1""#);
    for hook in ["pre-merge-commit", "post-commit", "post-merge"] {
        sandbox.script(&format!("hooks/{hook}"), &format!("echo {hook} >> ~/hooks"));
    }
    sandbox.script("node_modules/tool/format", r#"text=$(tr a-z A-Z < "$1"); echo "$text" > "$1""#);
    sandbox.repo(&[("a", "old\n"), ("b", ""), (".gitignore", "node_modules/\n")]);
    sandbox.sh("git config core.hooksPath hooks");
    isolated(&sandbox, "w", &[], "echo new > a; rm hooks/pre-commit");
    sandbox.sh("echo ours > b; git -c core.hooksPath=/dev/null commit -qam ours");

    sandbox.run(&["worktree", "merge", "w", "-m", "Renew"]).ok();
    assert_eq!(sandbox.sh("cat a .worktrees/w/a; git status -s; git ls-files node*"), "NEW\nnew");
    assert_eq!(sandbox.sh("git log -1 --format=%B"), "Renew\n\nReviewed: yes");
    assert_has(&sandbox.run(&["worktree", "merge", "w"]).ok(), "Nothing to do");
    assert_eq!(sandbox.sh("echo $(< ~/hooks)"), "pre-commit post-commit post-merge");
    assert_eq!(sandbox.sh("git worktree list | wc -l; find ~/.cache/pi-bg/hooks -type f"), "2");

    isolated(&sandbox, "own", &[], "touch c; git add .; git -c core.hooksPath=. commit -qm c");
    sandbox.sh("git -c core.hooksPath=. commit -qm ours --allow-empty; rm ~/hooks");
    sandbox.run(&["worktree", "merge", "own"]).ok();
    assert_eq!(sandbox.sh("echo $(< ~/hooks)"), "pre-merge-commit post-commit post-merge");
}

#[test]
fn no_part_of_a_command_goes_into_a_commit() {
    for action in COMMITTING {
        let sandbox = Sandbox::new();
        sandbox.repo(&[]);
        let job = sandbox.launch(&["--worktree", "API_TOKEN=hunter2 touch new"]);
        sandbox.ended(&job);
        sandbox.sh("touch ours; git add .; git commit -qm ours");
        sandbox.run(&["worktree", action, &job, "--discard"]).ok();
        let objects = sandbox.sh("git cat-file --batch-all-objects --batch | tr -dc '[:print:]\n'");
        assert_has(&objects, "Add new");
        assert!(!objects.to_lowercase().contains("hunter2"), "{objects}");
    }
}

/// A repository whose commits are signed by a program that first runs this script, once.
fn while_signing(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "old\n"), ("other", "old\n")]);
    isolated(&sandbox, "w", &[], "echo theirs > file");
    let once = format!("if mkdir ~/signed 2> /dev/null; then (cd ~/work; {script}); fi");
    let sign = "cat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature";
    let signer = sandbox.script("../sign", &format!("{once}\n{sign}"));
    sandbox.sh(&format!("git config gpg.program {signer}; git config commit.gpgSign true"));
    sandbox
}

#[test]
fn a_file_that_is_saved_in_the_worktree_during_signing_keeps_the_worktree() {
    let sandbox = while_signing("echo late > .worktrees/w/late");
    sandbox.run(&["worktree", "merge", "w", "--discard"]).is(expect![[r#"
        exit 0
        out| Committed to main in ~/work as HASH: M file.
        out| The worktree has changed meanwhile, so it stays. Land it again for the rest.
    "#]]);
    assert_has(&sandbox.sh("git cat-file commit HEAD"), "gpgsig signature");
    assert_has(&sandbox.run(&["worktree", "list"]).ok(), ".worktrees/w");
    sandbox.run(&["worktree", "merge", "w", "--discard"]).ok();
    assert_eq!(sandbox.sh("git show HEAD:late"), "late");
}

#[test]
fn a_file_that_is_saved_in_the_checkout_during_signing_is_kept() {
    let sandbox = while_signing("echo mine > file; echo mine > other");
    sandbox.run(&["worktree", "merge", "w"]).is(expect![[r#"
        exit 1
        err| error: uncommitted changes are in the way in: file
        err| hint: nothing was changed; commit those files first, or use `apply`, which merges with them
    "#]]);
    assert_eq!(sandbox.sh("cat file other; git log --format=%s"), "mine\nmine\nfirst");
}

#[test]
fn a_commit_that_is_made_during_signing_makes_the_landing_start_again() {
    let sandbox = while_signing("echo mine > other; git commit -qam mine --no-gpg-sign");
    sandbox.run(&["worktree", "cherry-pick", "w"]).ok();
    assert_eq!(sandbox.sh("git log --format=%s; git status -s"), "Update file\nmine\nfirst");
}

#[test]
fn merge_options_do_not_keep_the_work_from_landing() {
    for options in ["--squash", "--no-ff --no-commit", "--strategy=ours"] {
        let sandbox = Sandbox::new();
        sandbox.repo(&[]);
        isolated(&sandbox, "w", &[], "touch new");
        sandbox.sh(&format!("git config branch.main.mergeOptions '{options}'"));
        let commit = sandbox.run(&["worktree", "merge", "w", "--json"]).json()["commit"].take();
        let state = sandbox.sh("git rev-parse HEAD; git status -s; git diff-index HEAD; ls");
        assert_eq!(state, format!("{}\nnew", commit.as_str().unwrap()));
    }
}

#[test]
fn nothing_is_committed_in_the_middle_of_a_merge() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    isolated(&sandbox, "w", &[], "touch new");
    sandbox.sh("git switch -qc side; git commit -qm side --allow-empty; git switch -q main
                git merge -q --no-ff --no-commit side");
    sandbox.run(&["worktree", "merge", "w"]).is(expect![[r#"
        exit 1
        err| error: the checkout is in the middle of a merge
        err| hint: nothing was changed; finish or abort that, and try again
    "#]]);
}

#[test]
fn work_that_was_applied_can_then_be_merged() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("edited", ""), ("deleted", "x")]);
    isolated(&sandbox, "w", &[], "echo 1 > edited; echo 2 > added; rm deleted");
    sandbox.run(&["worktree", "apply", "w"]).ok();
    sandbox.run(&["worktree", "merge", "w"]).ok();
    assert_eq!(sandbox.sh("git status -s; git ls-files"), "added\nedited");
}

fn with_submodule() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.sh("git config --global protocol.file.allow always
                git init -q ../lib; (cd ../lib; echo old > f; echo old > g; git add .; git commit -qm lib)
                git submodule -q add ../lib lib; git commit -qm module");
    sandbox
}

#[test]
fn a_commit_in_a_submodule_comes_along() {
    for action in ["apply", "merge", "cherry-pick"] {
        let sandbox = with_submodule();
        isolated(&sandbox, "w", &[], "cd lib; echo new > f; git commit -qam inner");
        sandbox.sh("echo mine > lib/f");
        assert_has(&sandbox.run(&["worktree", action, "w"]).exits(1).stderr, "way in: lib/f");
        sandbox.sh("cd lib; git checkout -q f; echo mine > g");
        sandbox.run(&["worktree", action, "w", "--discard"]).ok();
        sandbox.run(&["clean", "--saved"]).ok();
        let inner = sandbox.sh("cd lib; git log -1 --format=%s; git status -s; cat f");
        assert_eq!(inner, "inner\n M g\nnew", "{action}");
        let outer = sandbox.sh("git status -s --ignore-submodules=dirty");
        assert_eq!(outer, if action == "apply" { " M lib" } else { "" });
    }
}

#[test]
fn a_commit_in_a_submodule_that_the_job_has_added_comes_along() {
    let sandbox = with_submodule();
    let script = "git submodule -q add ~/lib more; cd more; echo new > f; git commit -qam inner";
    isolated(&sandbox, "w", &[], script);
    sandbox.run(&["worktree", "merge", "w", "--discard"]).ok();
    assert_eq!(sandbox.sh("git submodule -q update --init; cat more/f; git status -s"), "new");
}

#[test]
fn a_graph_gathers_a_nodes_commit_in_a_submodule() {
    let sandbox = with_submodule();
    let commit = "cd lib; echo new > f; git commit -qam inner";
    let graph = serde_json::json!({"nodes": [{"name": "a", "cmd": commit}]});
    sandbox.write("../graph.json", graph.to_string());
    let job = sandbox.run(&["loop", "--graph", "../graph.json", "--worktree"]).ok();
    assert_eq!(sandbox.ended(&job)["status"], "done", "{}", sandbox.log(&job));
    sandbox.run(&["worktree", "merge", &job, "--discard"]).ok();
    assert_eq!(sandbox.sh("cat lib/f; git status -s"), "new");
}
