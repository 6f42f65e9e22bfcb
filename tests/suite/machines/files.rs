//! What goes to the remote machine, and what comes back.

use serde_json::json;

use super::{on_box, pair, run_on_box};
use crate::support::*;

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn it_runs_on_the_working_tree_and_its_changes_come_back_as_a_worktree() {
    let (local, _remote) = pair();
    local.repo(&[
        (".gitignore", "*.pt\nsecret\n"),
        ("app/a", "old\n"),
        ("app/gone", "x\n"),
        ("app/dropped", "x\n"),
    ]);
    local.sh("cd app; echo edited > a; echo new > untracked; echo key > secret; rm gone");
    let script = "basename $PWD; ls; cat a; echo far >> a; rm dropped; mkdir out; echo weights > out/m.pt; touch left.pt; echo made > made";
    let (before, job) = (
        local.checkout(),
        on_box(&local, &["--cwd", "app", "--no-tty", "--fetch", "out/*.pt", script]),
    );
    let record = local.ended(&job);
    assert_eq!(local.log(&job), "app\na\ndropped\nuntracked\nedited\n");
    let change = |status, path| json!({"status": status, "path": path});
    assert_eq!(
        record["changes"],
        json!([change("M", "app/a"), change("D", "app/dropped"), change("A", "app/made")]),
        "{record:#}"
    );
    let tree = record["worktree"]["path"].as_str().unwrap();
    assert_eq!(
        local.sh(&format!("cd {tree}; cat app/out/m.pt; find . -name '*.pt'")),
        "weights\n./app/out/m.pt"
    );
    assert_eq!(local.checkout(), before);
    local.run(&["worktree", "apply", &job]).ok();
    assert_eq!(
        local.sh("cd app; ls; cat a out/m.pt; git for-each-ref refs/pi-bg-sent"),
        "a\nmade\nout\nsecret\nuntracked\nedited\nfar\nweights"
    );
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_second_run_gets_only_the_difference_and_a_warm_cache_and_two_at_once_get_a_tree_each() {
    let (local, remote) = pair();
    local.repo(&[(".gitignore", "target\n"), ("a", "1\n")]);
    local.sh("head -c 3000000 /dev/urandom > large");
    let top = run_on_box(
        &local,
        "mkdir target; echo warm > target/cache; echo stray > stray; echo 9 > a; pwd",
    );
    let stored = || {
        remote.machine.sh("du -sk ~/.cache/pi-bg/trees/*/*/store | cut -f1").parse::<u64>().unwrap()
    };
    let before = stored();
    local.write("b", "2\n");
    let second =
        on_box(&local, &[&format!("echo $(pwd; ls; cat a b target/cache); {}", local.gate("end"))]);
    assert_eq!(local.printed(&second, "warm"), format!("{top} a b large target 1 2 warm"));
    assert_ne!(run_on_box(&local, "pwd"), top);
    assert!(stored() < before + 100);
    local.open("end");
    assert_eq!(local.ended(&second)["worktree"], json!(null));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_fetched_file_is_never_written_through_a_link() {
    let (local, remote) = pair();
    local.repo(&[]);
    local.sh("mkdir ~/precious");
    let target = local.home.join("precious").display().to_string();
    // On one machine the link's target is the same folder, so the file is put there first.
    local.write("../precious/file", "mine");
    let job =
        on_box(&local, &["--fetch", "out/file", &format!("ln -s {target} out; echo work > work")]);
    let inode = local.sh("ls -i ~/precious");
    assert_has(local.ended(&job)["far"]["stranded"].as_str().unwrap(), "outside the job's folder");
    assert_eq!(local.sh("ls -i ~/precious"), inode);
    assert_eq!(run_on_box(&local, "ls"), "");
    assert_eq!(remote.machine.sh("cat ~/.cache/pi-bg/trees/*/*/1/work"), "work");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn outside_a_repository_fetched_files_stay_in_the_jobs_folder_until_they_are_taken() {
    let (local, _remote) = pair();
    let job =
        on_box(&local, &["--fetch", "out", "mkdir -p out/deep; seq 100000 > out/deep/report"]);
    let folder = local.ended(&job)["far"]["fetched"].as_str().unwrap().to_owned();
    local.run(&["clean", "--all"]).ok();
    local.sh(&format!("seq 100000 | cmp - {folder}/out/deep/report; mv {folder}/out ."));
    local.run(&["clean", "--all"]).ok();
    assert!(local.records().is_empty());
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn nothing_stale_comes_back_and_nothing_that_cannot_is_lost() {
    let (local, remote) = pair();
    local.repo(&[]);
    local.write(".git/info/exclude", "out\n");
    let first = local.launch(&[&format!("{}; echo made here > input", local.gate("first"))]);
    let job = on_box(&local, &["--after", &first, "mkdir out; cp input out/model"]);
    local.open("first");
    assert_fields(&local.ended(&job), json!({"status": "done", "worktree": null}));
    local
        .run(&[
            "bash",
            "--wait",
            "--on",
            "box",
            "--name",
            "j",
            "--fetch",
            "out",
            "cat out/model; false",
        ])
        .is(expect![[r#"
        exit 1
        out| made here
        err| j failed after SPAN (exit code 1).
        err| It has written no file to fetch.
    "#]]);
    let job = on_box(&local, &["git init -q inner; echo precious > inner/file"]);
    assert_eq!(local.ended(&job)["status"], "failed");
    assert_has(local.ended(&job)["far"]["stranded"].as_str().unwrap(), "inner/ is a repository");
    run_on_box(&local, "true");
    assert_eq!(remote.machine.sh("cat ~/.cache/pi-bg/trees/*/*/1/inner/file"), "precious");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn only_its_own_files_are_fetched_and_they_replace_older_ones_which_are_kept() {
    let (local, _remote) = pair();
    local.repo(&[(".gitignore", "out\n")]);
    let train = |script: &str| {
        let job = on_box(&local, &["--fetch", "out", script]);
        let fetched = local.ended(&job)["far"]["fetched"].as_str().unwrap().to_owned();
        let names = local.sh(&format!("echo $(ls {fetched}/out)"));
        (names, local.run(&["worktree", "apply", &job, "--json"]).exits(0).json())
    };
    train("mkdir out; echo old | tee out/model out/first.log");
    let (names, reply) = train("echo new | tee out/model out/second.log");
    assert_eq!((names.as_str(), local.read("out/model").as_str()), ("model second.log", "new\n"));
    assert_eq!(local.read(format!("{}/out/model", reply["moved"].as_str().unwrap())), "old\n");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs sshd: run scripts/test"]
fn a_fetch_that_overfills_the_disk_fails_and_says_where_the_files_are() {
    let (local, remote) = pair();
    let script = "bg_bash --wait --on box --fetch big 'head -c 5000000 /dev/zero > big'";
    let mut small_disk = local.command("bwrap");
    small_disk.args(["--dev-bind", "/", "/", "--size", "2000000", "--tmpfs"]).arg(local.state());
    let failed = small_disk.args(["sh", "-c", script]).run().exits(1).stderr;
    assert_has(&failed, "No space left on device");
    assert_has(
        &failed,
        &format!(
            "still in box:{}",
            remote.machine.sh("dirname ~/.cache/pi-bg/trees/*/folders/*/big")
        ),
    );
}
