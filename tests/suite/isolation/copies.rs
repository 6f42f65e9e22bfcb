//! What a worktree or a scratch copy gets from the checkout, and who can read it.

use serde_json::json;

use super::{agent_runs, isolated};
use crate::support::pi::with_model;
use crate::support::*;

/// A project whose check prints the mode of the copy that it runs in.
fn project(sandbox: &Sandbox) {
    let check = json!({"name": "c", "cmd": "ls -ld . | cut -c1-10 > ~/mode; test -e file", "canary": "rm file"});
    sandbox.repo(&[
        ("package.json", "{}"),
        ("file", ""),
        (".pi/harness.json", &json!({"task": "go", "checks": [check]}).to_string()),
        (".gitignore", "node_modules\n.venv\n.env\nAGENTS.md\n*.local.md\ngen/\n*.pb.js\n*.log\n"),
    ]);
}

#[test]
fn a_write_to_a_worktrees_packages_does_not_reach_the_checkouts() {
    let sandbox = Sandbox::new();
    project(&sandbox);
    let files = ["node_modules/dep/index.js", ".venv/lib/python3/site-packages/dep/a.py"];
    files.iter().for_each(|file| _ = sandbox.write(file, "theirs\n"));
    sandbox.write(".venv/pyvenv.cfg", "");
    let files = files.join(" ");
    isolated(
        &sandbox,
        "w",
        &["--no-tty"],
        &format!("echo ours | tee -a {files} > ~/out; cat {files}"),
    );
    assert_count(&sandbox.log("w"), "theirs\nours\n", 2);
    assert_eq!(sandbox.sh(&format!("cat {files}")), "theirs\ntheirs");
}

#[test]
fn a_worktree_has_ignored_instructions_and_what_worktreeinclude_lists() {
    let sandbox = Sandbox::new();
    project(&sandbox);
    sandbox.write(".worktreeinclude", "# generated\r\ngen/**/*.ts\r\n!gen/old/*.ts\r\n*.pb.js\r\n");
    sandbox.sh("git add -A; git commit -qm include");
    let given = ["AGENTS.md", "api/a.pb.js", "gen/api/a.ts", "sub/CLAUDE.local.md"];
    let others = ["gen/api/a.o", "gen/old/a.ts", "debug.log"];
    given.iter().chain(&others).for_each(|file| _ = sandbox.write(file, ""));
    let list = "git ls-files --others";
    let record = isolated(&sandbox, "w", &["--no-tty"], list);
    assert_eq!(sandbox.log("w").lines().collect::<Vec<_>>(), given);
    assert_eq!(record["worktree"]["removed"], true);
}

#[test]
fn a_loop_in_place_and_verify_make_no_git_object_of_a_private_file() {
    let sandbox = Sandbox::new();
    project(&sandbox);
    sandbox.configure(json!({"pi_bin": "true"}));
    sandbox.sh("chmod 755 .git/objects; echo hidden > key; chmod 600 key
         bg_loop --in-place --if-red --task go --check 'grep hidden key' --wait
         pi-bg loop verify
         if git cat-file -e $(git hash-object key); then exit 1; fi");
}

#[test]
fn copies_are_as_private_as_their_originals() {
    let sandbox = Sandbox::new();
    project(&sandbox);
    sandbox.write("keys/.env", "secret");
    sandbox.write("node_modules/ours/index.js", "");
    let modes = "ls -ld . keys keys/.env node_modules/ours | cut -c1-10";
    sandbox.sh("chmod 755 .; chmod 700 keys node_modules/ours; chmod 640 keys/.env");
    for (name, mode) in [("open", "755"), ("closed", "700")] {
        sandbox.sh(&format!(
            "umask 022; chmod {mode} .; bg_bash --worktree --no-tty --name {name} --wait '{modes}'"
        ));
        assert_eq!(sandbox.log(name).trim_end(), sandbox.sh(modes));
    }
    sandbox.run(&["loop", "verify"]).ok();
    assert_eq!(sandbox.read("../mode"), "drwx------\n");
}

#[test]
fn a_private_file_stays_private_when_it_is_carried_and_when_work_lands_on_it() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("tool", "")]);
    sandbox.sh("chmod 640 tool; mkdir -m 700 drafts; touch drafts/a; echo 1 > key; chmod 600 key");
    let script = "ls -ld drafts key | cut -c1-10 > ~/modes; echo 2 >> key; chmod 755 tool";
    isolated(&sandbox, "w", &["--include-wip"], script);
    assert_eq!(sandbox.read("../modes"), "drwx------\n-rw-------\n");
    sandbox.sh("umask 022; pi-bg worktree apply w");
    assert_eq!(sandbox.sh("cat key; ls -l key tool | cut -c1-10"), "1\n2\n-rw-------\n-rwxr-x---");
}

#[test]
fn apply_keeps_a_private_file_that_it_does_not_change_out_of_git() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "")]);
    isolated(&sandbox, "w", &[], "echo work > file");
    sandbox.sh("echo secret > key; chmod 600 key");
    sandbox.run(&["worktree", "apply", "w"]).ok();
    assert_eq!(sandbox.sh("cat file key"), "work\nsecret");
    assert_has(&sandbox.sh("git hash-object key | git cat-file --batch-check"), "missing");
}

#[test]
fn loop_verify_works_in_a_trusted_repository_of_another_users() {
    let sandbox = Sandbox::new();
    project(&sandbox);
    sandbox.sh("git config --global safe.directory ~/work; git config --global --add safe.directory \"$TMPDIR/*\"");
    let mut verify = sandbox.bg(&["loop", "verify"]);
    if rustix::process::geteuid().is_root() {
        sandbox.sh("chown -R 12345 .");
    } else {
        // Only root can give files away, so git is told to take them all for someone else's.
        verify.env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    }
    assert_has(&verify.run().ok(), "flips from green");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loop_gets_its_own_worktree_unless_it_starts_in_one_of_ours() {
    let (sandbox, model) = with_model();
    project(&sandbox);
    sandbox.sh("git worktree add -q ../mine");
    let start = |dir: &str| {
        sandbox.run(&["loop", "--cwd", dir, "--task", "go", "--check", "test -e fixed"]).ok()
    };
    let job = start("../mine");
    sandbox.write("../mine/file", "the person's edit");
    agent_runs(&model, "touch fixed");
    let record = sandbox.ended(&job);
    assert_eq!(record["changes"], json!([{"status": "A", "path": "fixed"}]));
    assert_eq!(
        sandbox.sh("cd ../mine; git status --porcelain; cat file"),
        " M file\nthe person's edit"
    );

    let ours = isolated(&sandbox, "w", &[], "touch made")["worktree"]["path"].clone();
    let job = start(ours.as_str().unwrap());
    agent_runs(&model, "touch fixed");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "cwd": ours, "worktree": null}));
}
