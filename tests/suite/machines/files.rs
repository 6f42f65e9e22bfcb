//! What goes to the far machine, and what comes back.

use serde_json::json;

use super::{on_box, pair, run_on_box};
use crate::support::*;

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn it_runs_on_the_working_tree_and_its_changes_come_back_as_a_worktree() {
    let (near, _remote) = pair();
    near.repo(&[
        (".gitignore", "*.pt\nsecret\n"),
        ("app/a", "old\n"),
        ("app/gone", "x\n"),
        ("app/dropped", "x\n"),
    ]);
    near.sh("cd app; echo edited > a; echo new > untracked; echo key > secret; rm gone");
    let script = "basename $PWD; ls; cat a; echo far >> a; rm dropped; mkdir out; echo weights > out/m.pt; touch left.pt; echo made > made";
    let (before, job) = (
        near.checkout(),
        on_box(&near, &["--cwd", "app", "--no-tty", "--fetch", "out/*.pt", script]),
    );
    let record = near.ended(&job);
    assert_eq!(near.log(&job), "app\na\ndropped\nuntracked\nedited\n");
    let change = |status, path| json!({"status": status, "path": path});
    assert_eq!(
        record["changes"],
        json!([change("M", "app/a"), change("D", "app/dropped"), change("A", "app/made")]),
        "{record:#}"
    );
    let tree = record["worktree"]["path"].as_str().unwrap();
    assert_eq!(
        near.sh(&format!("cd {tree}; cat app/out/m.pt; find . -name '*.pt'")),
        "weights\n./app/out/m.pt"
    );
    assert_eq!(near.checkout(), before);
    near.run(&["worktree", "apply", &job]).ok();
    assert_eq!(
        near.sh("cd app; ls; cat a out/m.pt; git for-each-ref refs/pi-bg-sent"),
        "a\nmade\nout\nsecret\nuntracked\nedited\nfar\nweights"
    );
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_second_run_gets_only_the_difference_and_a_warm_cache_and_two_at_once_get_a_tree_each() {
    let (near, remote) = pair();
    near.repo(&[(".gitignore", "target\n"), ("a", "1\n")]);
    near.sh("head -c 3000000 /dev/urandom > large");
    let top = run_on_box(
        &near,
        "mkdir target; echo warm > target/cache; echo stray > stray; echo 9 > a; pwd",
    );
    let stored =
        || remote.far.sh("du -sk ~/.cache/pi-bg/trees/*/*/store | cut -f1").parse::<u64>().unwrap();
    let before = stored();
    near.write("b", "2\n");
    let second =
        on_box(&near, &[&format!("echo $(pwd; ls; cat a b target/cache); {}", near.gate("end"))]);
    assert_eq!(near.printed(&second, "warm"), format!("{top} a b large target 1 2 warm"));
    assert_ne!(run_on_box(&near, "pwd"), top);
    assert!(stored() < before + 100);
    near.open("end");
    assert_eq!(near.ended(&second)["worktree"], json!(null));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_fetched_file_is_never_written_through_a_link() {
    let (near, remote) = pair();
    near.repo(&[]);
    near.sh("mkdir ~/precious");
    let target = near.home.join("precious").display().to_string();
    // On one machine the link's target is the same folder, so the file is put there first.
    near.write("../precious/file", "mine");
    let job =
        on_box(&near, &["--fetch", "out/file", &format!("ln -s {target} out; echo work > work")]);
    let inode = near.sh("ls -i ~/precious");
    assert_has(near.ended(&job)["far"]["stranded"].as_str().unwrap(), "outside the job's folder");
    assert_eq!(near.sh("ls -i ~/precious"), inode);
    assert_eq!(run_on_box(&near, "ls"), "");
    assert_eq!(remote.far.sh("cat ~/.cache/pi-bg/trees/*/*/1/work"), "work");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn outside_a_repository_fetched_files_go_to_the_jobs_folder() {
    let (near, _remote) = pair();
    let job = on_box(&near, &["--fetch", "out", "mkdir -p out/deep; seq 100000 > out/deep/report"]);
    let folder = near.ended(&job)["far"]["fetched"].as_str().unwrap().to_owned();
    near.sh(&format!("seq 100000 | cmp - {folder}/out/deep/report"));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn nothing_stale_comes_back_and_nothing_that_cannot_is_lost() {
    let (near, remote) = pair();
    near.repo(&[]);
    near.write(".git/info/exclude", "out\n");
    let first = near.launch(&[&format!("{}; echo made here > input", near.gate("first"))]);
    let job = on_box(&near, &["--after", &first, "mkdir out; cp input out/model"]);
    near.open("first");
    assert_fields(&near.ended(&job), json!({"status": "done", "worktree": null}));
    near.run(&[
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
        err| It has left no file to fetch.
    "#]]);
    let job = on_box(&near, &["git init -q inner; echo precious > inner/file"]);
    assert_has(near.ended(&job)["far"]["stranded"].as_str().unwrap(), "inner/ is a repository");
    run_on_box(&near, "true");
    assert_eq!(remote.far.sh("cat ~/.cache/pi-bg/trees/*/*/1/inner/file"), "precious");
}
