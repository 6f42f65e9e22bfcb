use serde_json::json;

use super::isolated;
use crate::support::pi::with_model;
use crate::support::{Run, Sandbox, assert_fields, assert_has, expect};

#[test]
fn eight_jobs_at_once_each_get_a_worktree_with_the_unpushed_commit() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("sub/dir/file", "one")]);
    sandbox.sh("git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q
                git branch -qu origin/main; echo unpushed > sub/dir/file; git commit -qam second");
    let script = format!("cat file; pwd; {}", sandbox.gate("end"));
    let start = || sandbox.launch(&["--worktree", "--name", "w", "--cwd", "sub/dir", &script]);
    let jobs =
        std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(start)).map(|t| t.join().unwrap()));
    assert_eq!(sandbox.sh("echo $(ls .worktrees)"), "w w-2 w-3 w-4 w-5 w-6 w-7 w-8");
    assert_eq!(sandbox.sh("git status --porcelain"), "");
    for action in ["apply", "discard"] {
        sandbox.run(&["worktree", action, &jobs[0]]).is(expect![[r#"
            exit 2
            err| error: pi-bg-w-TIME is still running in that worktree
            err| hint: wait for its end, or kill it
        "#]]);
    }
    sandbox.open("end");
    for job in &jobs {
        let tree = &sandbox.ended(job)["worktree"];
        assert_eq!(
            sandbox.log(job),
            format!("unpushed\n{}/sub/dir\n", tree["path"].as_str().unwrap())
        );
        assert_eq!(tree["removed"], true);
    }
    assert_eq!(sandbox.branches(), "main");
    assert!(!sandbox.work.join(".worktrees").exists());
}

#[test]
fn a_dirty_checkout_is_refused_or_carried_or_left_behind() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("a", "1\n2\n3\n4\n5\n"), ("gone", "")]);
    sandbox.sh("sed -i.bak s/1/mine/ a; rm a.bak gone; echo draft > new; git add a");
    let refusal = sandbox.run(&["bash", "--worktree", "true"]).is(expect![[r#"
        exit 2
        err| error: the checkout has uncommitted changes: a, gone, new
        err| hint: commit them, carry them along with --include-wip, or leave them out with --base HEAD
    "#]]);
    assert_has(&refusal.stderr, "--include-wip");
    isolated(
        &sandbox,
        "clean",
        &["--base", "HEAD"],
        "test -e gone && ! test -e new && ! grep mine a",
    );
    assert_eq!(isolated(&sandbox, "idle", &["--include-wip"], "true")["worktree"]["removed"], true);

    let script =
        "grep mine a && grep draft new && ! test -e gone && sed s/5/theirs/ a > b && mv b a";
    let record = isolated(&sandbox, "wip", &["--include-wip"], script);
    assert_eq!(record["changes"], json!([{"status": "M", "path": "a"}]));
    let diff = sandbox.run(&["worktree", "diff", "wip"]).ok();
    assert!(
        diff.contains("+theirs") && !diff.contains("+mine") && !diff.contains("draft"),
        "{diff}"
    );
    sandbox.run(&["worktree", "apply", "wip"]).ok();
    assert_eq!(sandbox.read("a"), "mine\n2\n3\n4\ntheirs\n");
    assert_eq!(sandbox.sh("git status --porcelain"), "MM a\n D gone\n?? new");
}

#[test]
fn a_launch_that_fails_leaves_no_branch_or_folder() {
    let sandbox = Sandbox::new();
    sandbox.run(&["bash", "--worktree", "true"]).is(expect![[r#"
        exit 2
        err| error: ~/work is in no git checkout (git says: fatal: not a git repository (or any of the parent directories): .git)
        err| hint: worktrees and loops need one: run `git init` and commit
    "#]]);
    sandbox.repo(&[]);
    sandbox.run(&["bash", "--base", "--nope", "true"]).exits(2);
    sandbox.run(&["bash", "--base", "nope", "true"]).is(expect![[r#"
        exit 2
        err| error: "nope" names no commit
        err| hint: give a branch, a tag or a hash
    "#]]);
    sandbox.script("../broken/tmux", "echo no >&2; exit 1");
    sandbox
        .command("bash")
        .args(["-c", "PATH=~/broken:$PATH bg_bash --worktree --name w true"])
        .run()
        .exits(1);
    assert_eq!((sandbox.branches(), sandbox.sh("ls -A")), ("main".into(), ".git".into()));
    assert_eq!(isolated(&sandbox, "w", &[], "true")["worktree"]["branch"], "agent/w");
}

#[test]
fn provided_files_are_there_and_are_no_part_of_the_work() {
    for action in ["apply", "merge", "cherry-pick"] {
        let sandbox = Sandbox::new();
        sandbox.repo(&[(".gitignore", "node_modules/\n.env*\n.pi/\nbuilt\n"), ("app/x", "")]);
        for file in
            ["node_modules/m", "app/node_modules/n", ".env.local", ".pi/harness.json", ".pi/other"]
        {
            sandbox.write(file, "real");
        }
        sandbox.configure(json!({"worktree_setup": "cp $PI_BG_CHECKOUT/.pi/other built"}));
        let check = "cat node_modules/m app/node_modules/n .env.local .pi/harness.json built; ! test -e .pi/other";
        let idle = isolated(
            &sandbox,
            "idle",
            &[],
            &format!("set -e; {check}; test -z \"$(git status -s)\""),
        );
        assert_eq!(idle["worktree"]["removed"], true, "{idle:#}");

        let script = "echo x > work; git add -f work node_modules .env.local; git commit -qm all";
        let record = isolated(&sandbox, "w", &[], script);
        assert_eq!(record["changes"], json!([{"status": "A", "path": "work"}]));
        sandbox.run(&["worktree", action, "w"]).ok();
        sandbox.run(&["worktree", "discard", "w"]).ok();
        assert_eq!(
            sandbox.sh(
                "cat work node_modules/m; git log --format= --name-only -- node_modules .env.local"
            ),
            "x\nreal"
        );
    }
}

#[test]
fn a_workspaces_own_packages_are_the_worktrees() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[(".gitignore", "node_modules/\n"), ("packages/lib/index", "old ")]);
    for file in ["@scope/other/index", "@types/a/index", ".package-lock.json"] {
        sandbox.write(format!("node_modules/{file}"), "other");
    }
    sandbox.sh("cd node_modules; ln -s ../packages/lib lib; ln -s ../../packages/lib @scope/lib");
    assert_eq!(isolated(&sandbox, "idle", &[], "true")["worktree"]["removed"], true);
    let script =
        "printf 'new ' > packages/lib/index; cat node_modules/{lib,@scope/lib,@scope/other}/index";
    let record = isolated(&sandbox, "w", &[], script);
    assert_eq!(sandbox.log("w").trim(), "new new other");
    assert_eq!(record["changes"], json!([{"status": "M", "path": "packages/lib/index"}]));
    let before = sandbox.checkout();
    // What npm install does first.
    isolated(&sandbox, "i", &[], "cd node_modules; mv @types/a @types/.a; : > .package-lock.json");
    for job in ["w", "i"] {
        sandbox.run(&["worktree", "discard", job]).ok();
    }
    assert_eq!(sandbox.checkout(), before);
}

#[test]
fn a_worktree_that_is_made_late_says_which_uncommitted_files_it_lacks() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let first = sandbox.launch(&[&format!("{}; touch made", sandbox.gate("go"))]);
    let job = sandbox.launch(&["--after", &first, "--worktree", "test ! -e made"]);
    sandbox.open("go");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_has(&sandbox.log(&job), "although the checkout has uncommitted changes: made");
}

#[test]
fn a_set_up_that_fails_fails_the_job_and_a_project_cannot_name_one() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[(".pi/bg.json", r#"{"worktree_setup": "touch ~/ran"}"#)]);
    isolated(&sandbox, "w", &[], "test ! -e ~/ran");
    sandbox.configure(json!({"worktree_setup": "exit 7"}));
    let record = sandbox.ended(&sandbox.launch(&["--worktree", "touch ~/ran"]));
    assert_fields(
        &record,
        json!({"status": "failed", "error": "worktree_setup failed: exit code 7"}),
    );
    assert!(!sandbox.home.join("ran").exists());
}

#[test]
fn any_kind_of_work_keeps_its_worktree_and_survives_a_discard() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[(".gitignore", "*.log\n.env\n")]);
    sandbox.sh("mkdir vendor; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor; git commit -qm module");
    sandbox.write(".env", "old");
    let cases = [
        ("commit", "git commit -q --allow-empty -m WORK", "it has commits", "git log $saved"),
        ("untracked", "echo WORK > new", "A new", "git show $saved:new"),
        ("ignored", "echo WORK > notes.log", "notes.log", "cat $moved/notes.log"),
        ("provided", "echo WORK > .env", ".env", "cat $moved/.env"),
        ("nested", "git init -q sub; echo WORK > sub/file", "hold: sub", "cat $moved/sub/file"),
        ("submodule", "echo WORK > vendor/new", "vendor", "cat $moved/vendor/new"),
        ("staged", "echo WORK > new; git add new; rm new", "staged changes", "git log -p $saved"),
        (
            "hidden",
            "git update-index --assume-unchanged .gitignore; echo WORK >> .gitignore",
            "M .gitignore",
            "git show $saved:.gitignore",
        ),
        (
            "abandoned",
            "git switch -qd; git commit -q --allow-empty -m WORK; git switch -q -",
            "it has commits",
            "git log $saved",
        ),
        (
            "switched",
            "git commit -q --allow-empty -m WORK; git switch -qd main",
            "it has commits",
            "git log $saved",
        ),
    ];
    for (name, script, reason, recover) in cases {
        isolated(&sandbox, name, &[], script);
        let said = sandbox.run(&["wait", name]).ok();
        assert_has(&said, &format!("kept at {}/.worktrees/{name}", sandbox.work.display()));
        assert_has(&said, reason);
        assert_fields(
            &sandbox.run(&["clean", "--all", "--json"]).json(),
            json!({"with_worktree": 1}),
        );

        let reply = sandbox.run(&["worktree", "discard", name, "--json"]).exits(0).json();
        let [saved, moved] = ["saved", "moved"].map(|key| reply[key].as_str().unwrap_or_default());
        assert_has(reply["text"].as_str().unwrap(), if saved.is_empty() { moved } else { saved });
        assert_has(
            &sandbox.sh(&format!("saved={saved} moved={moved}; git gc -q --prune=now; {recover}")),
            "WORK",
        );
        assert_eq!(
            (sandbox.branches(), sandbox.work.join(".worktrees").exists()),
            ("main".into(), false)
        );
    }
}

#[test]
fn a_worktree_that_git_cannot_read_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "")]);
    for (name, damage) in
        [("index", "echo junk > $(git rev-parse --git-path index)"), ("link", "rm .git")]
    {
        let record = isolated(&sandbox, name, &[], &format!("echo WORK > file; {damage}"));
        assert!(record["worktree"]["kept_for"].is_string(), "{record:#}");
        sandbox.run(&["worktree", "discard", name]).exits(1);
        assert_eq!(sandbox.read(format!(".worktrees/{name}/file")), "WORK\n");
    }
}

#[test]
fn a_restart_finds_its_worktree_or_makes_it_anew_at_the_same_path() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let path =
        isolated(&sandbox, "w", &[], "echo run >> runs; cat runs")["worktree"]["path"].clone();
    assert_eq!(sandbox.run(&["restart", "w", "--wait"]).ok(), "run\nrun");
    sandbox.run(&["worktree", "discard", "w"]).ok();
    let old = sandbox.record("w")["name"].as_str().unwrap().to_owned();
    assert_ne!(isolated(&sandbox, "w", &[], "touch other")["worktree"]["path"], path);
    assert_eq!(sandbox.run(&["restart", &old, "--wait"]).ok(), "run");
    assert_eq!(sandbox.record("w")["worktree"]["path"], path);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_resumes_in_a_worktree_that_was_removed() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = sandbox.task(&["--worktree", "--name", "w", "look"]);
    model.next().say("nothing to do");
    assert_eq!(sandbox.ended(&job)["worktree"]["removed"], true);
    let watch = sandbox.watch("me");
    sandbox.task(&["--parent", "me", "--resume", &job, "write"]);
    model.next().call("write", json!({"path": "new", "content": "text"}));
    model.next().say("written");
    assert_has(watch.json()["text"].as_str().unwrap(), "Changed: A new.");
    assert_eq!(sandbox.read(".worktrees/w/new"), "text");
}
