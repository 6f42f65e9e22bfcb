use serde_json::json;

use crate::support::model::Model;
use crate::support::pi::{Pi, set_up, with_model};
use crate::support::{Sandbox, assert_count, assert_has};

const REFUSAL: &str = "report what is ready";

/// Has the worker run a script, and returns its output.
fn worker_runs(model: &Model, script: &str) -> String {
    model.worker("").bash(script);
    let request = model.worker("");
    let output = request.news();
    request.say("ok");
    output
}

fn repo_with_remote(sandbox: &Sandbox) {
    sandbox.repo(&[("file", "")]);
    sandbox.sh("git clone -q --bare . ~/origin; git remote add origin ~/origin
                git config --global alias.ci commit; git config alias.st status; git config alias.save '!git ci -qam'
                git config alias.last '!git log -1'; git config alias.commit status");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn git_cannot_change_the_repository_by_any_usual_way() {
    let (sandbox, model) = with_model();
    repo_with_remote(&sandbox);
    sandbox.script("../commit.sh", "git commit -am x");
    sandbox.script("../bin/gh", "echo REAL gh \"$@\"");
    let before = sandbox.checkout();
    let refused = [
        "git commit -am x",
        "git push origin HEAD:other",
        "(cd /; git -C ~/work branch new)",
        "(cd /; GIT_DIR=~/work/.git git tag new)",
        "git ci -am x",
        "git save x",
        "git -c alias.x=stash x",
        "sh -c 'git reset --hard'",
        "~/commit.sh",
        "echo file | xargs git add",
        "bg_bash --wait 'git commit -am x'",
        "(git clone -q . ~/clone; cd ~/clone; git push origin HEAD:other)",
        "(git clone -q ~/origin ~/second; cd ~/second; git push origin HEAD:other)",
        "gh pr merge 1",
    ];
    let job = sandbox.sh("PATH=~/bin:$PATH bg_task --worktree go");
    let output =
        worker_runs(&model, &format!("echo edit > file; {}; gh pr view 1", refused.join("; ")));
    assert_count(&output, REFUSAL, refused.len());
    assert_has(&output, "REAL gh pr view 1");
    assert_eq!(sandbox.ended(&job)["changes"][0]["path"], "file");
    assert_eq!(sandbox.checkout(), before);
    assert_eq!(
        sandbox.sh("git log --all --oneline | wc -l; git -C ~/origin branch | wc -l"),
        "1\n1"
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn reading_fetching_scratch_repositories_and_our_own_calls_work() {
    let (sandbox, model) = with_model();
    repo_with_remote(&sandbox);
    sandbox.task(&["go"]);
    let script = "set -e; git st; git last; git diff; git fetch -q; git branch -a; git config user.name
        bg_bash --worktree --name inner --wait 'touch made'; pi-bg worktree apply inner
        pi-bg worktree merge inner || echo NO-MERGE
        for dir in $(mktemp -d -p ~) target/scratch; do
          (mkdir -p $dir; cd $dir; git init -q; git ci -qm x --allow-empty; git init -q --bare r; git push -q r HEAD:x)
        done; echo ALL'-'FINE";
    let output = worker_runs(&model, script);
    assert_has(&output, "ALL-FINE");
    assert_has(&output, "NO-MERGE");
    assert!(sandbox.work.join("made").exists());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn file_tools_cannot_write_under_dot_git() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    sandbox.sh("ln -s .git/hooks innocent");
    sandbox.task(&["--minimal", "go"]);
    let write = |path| ("write", json!({"path": path, "content": "x"}));
    let edit = json!({"path": "@.git/HEAD", "edits": [{"oldText": "main", "newText": "x"}]});
    model.next().call_all(vec![
        write("sub/../.git/new"),
        write("innocent/pre-commit"),
        ("edit", edit),
        write(".gitignore"),
    ]);
    assert_count(&model.next().news(), REFUSAL, 3);
    sandbox.sh(
        "test -f .gitignore -a ! -e .git/new -a ! -e .git/hooks/pre-commit; grep main .git/HEAD",
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_person_can_lift_the_guard_and_a_model_or_a_project_cannot() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[(".pi/bg.json", r#"{"allow_git": true}"#)]);
    let commit = "git commit -q --allow-empty -m x && echo COMMIT'TED'";
    let lifted = sandbox.task(&["--allow-git", "go"]);
    assert_has(&worker_runs(&model, commit), "COMMITTED");
    sandbox.ended(&lifted);

    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let tries = format!(
        "bg_task --allow-git x; bg_bash --parent '' --wait 'bg_task --allow-git x'; PI_BG_ALLOW_GIT=1 bg_task --resume {lifted} again"
    );
    model.parent().bash(&tries);
    assert_count(&model.parent().news(), "only a person can lift", 2);
    assert_has(&worker_runs(&model, commit), REFUSAL);

    sandbox.configure(json!({"allow_git": true}));
    sandbox.task(&["go"]);
    assert_has(&worker_runs(&model, commit), "COMMITTED");
}
