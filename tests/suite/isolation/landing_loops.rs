//! `--land` on a loop and on a race.

use rustix::process::Signal;
use serde_json::json;

use super::checked::{RUNNER, runs};
use super::{edit, start};
use crate::support::model::Model;
use crate::support::pi::{Pi, set_up, with_model};
use crate::support::*;

fn project() -> (Sandbox, Model) {
    let (sandbox, model) = with_model();
    sandbox.repo(&[
        ("lib", "old() { :; }\n"),
        ("t/a", ". ./lib"),
        ("run", RUNNER),
        ("list", "0\n"),
    ]);
    (sandbox, model)
}

fn launch(sandbox: &Sandbox, flags: &[&str]) -> String {
    let args = ["loop", "--name", "l", "--task", "Add one.", "--check", "sh run", "--land"];
    sandbox.bg(&args).args(flags).run().ok()
}

/// The last agent hears something in its own conversation, and then runs a script.
#[track_caller]
fn mend(model: &Model, told: &[&str], script: &str) {
    let request = model.next();
    assert!(request.roles().contains(&"tool"), "it is a new conversation");
    told.iter().for_each(|part| assert_has(&request.news(), part));
    request.bash(script);
    model.next().say("Mended.");
}

#[track_caller]
fn assert_landed(sandbox: &Sandbox, job: &str, titles: &str) {
    let record = sandbox.ended(job);
    assert_eq!(record["status"], "done", "{}\n{}", record["result"], sandbox.log(job));
    assert_eq!(sandbox.sh("git log main --format=%s"), titles);
    let commit = sandbox.sh("git rev-parse main");
    assert_fields(&record["landings"][0], json!({"branch": "main", "commit": commit}));
    assert_fields(&record["worktree"], json!({"landed": true, "removed": true}));
    assert_has(record["result"].as_str().unwrap(), "Committed to main");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn work_that_is_right_the_first_time_costs_one_more_run_of_the_checks_if_the_branch_has_moved() {
    let (sandbox, model) = project();
    let job = launch(&sandbox, &[]);
    edit(&model, model.next(), "echo 1 >> list");
    assert_landed(&sandbox, &job, "Add one\nfirst");
    assert_eq!((runs(&sandbox), sandbox.read("list")), (2, "0\n1\n".into()));

    let job = launch(&sandbox, &[]);
    let request = model.next();
    sandbox.sh("touch mine; git add .; git commit -qm mine; git switch -qc side");
    edit(&model, request, "echo 2 >> list");
    assert_landed(&sandbox, &job, "Add one\nmine\nAdd one\nfirst");
    assert_eq!((runs(&sandbox), sandbox.read("list")), (2 + 3, "0\n1\n".into()));
    assert_eq!(sandbox.branches(), "main side");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_conflict_a_red_merge_and_a_hook_each_go_back_to_the_agent_that_wrote_the_work() {
    let (sandbox, model) = project();
    let job = launch(&sandbox, &[]);
    let request = model.next();
    sandbox.sh("echo mine >> list; git commit -qam mine");
    edit(&model, request, "echo 1 >> list; echo '. ./lib; old' > t/b");

    mend(&model, &["These files conflict: list."], "grep -q '^<<<<<<<' list");
    let rename = "cd ~/work; echo 'new() { :; }' > lib; git commit -qam rename";
    let request = model.next();
    assert_has(&request.news(), "still have conflicts: list");
    sandbox.sh(rename);
    sandbox.script(
        ".git/hooks/commit-msg",
        r#"grep -q '^feat: ' "$1" || { echo NEEDS A TYPE; exit 1; }"#,
    );
    sandbox.script(".git/hooks/pre-commit", "! grep -H DEBUG list");
    request.bash(r"printf '0\nmine\n1\nDEBUG\n' > list");
    model.next().say("Resolved.");

    mend(&model, &["list:DEBUG"], r"printf '0\nmine\n1\n' > list");
    let request = model.next();
    assert_has(&request.news(), "NEEDS A TYPE");
    request.say("```\nfeat: add one\n```");
    mend(&model, &["cannot land yet", "not ok 2 - t/b"], "echo '. ./lib; new' > t/b");
    assert_landed(&sandbox, &job, "feat: add one\nrename\nmine\nfirst");
    assert_eq!(sandbox.sh("sh run > /dev/null; cat list; git status -s"), "0\nmine\n1");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn work_that_cannot_land_within_the_limits_is_kept_and_a_resume_lands_it() {
    let (sandbox, model) = project();
    let job = launch(&sandbox, &["--max-iterations", "1"]);
    let request = model.next();
    sandbox.sh("echo mine >> list; git commit -qam mine");
    edit(&model, request, "echo 1 >> list");
    let record = sandbox.ended(&job);
    assert_fields(
        &record,
        json!({"status": "partial", "error": "not landed: the work conflicts in: list"}),
    );
    assert_has(record["result"].as_str().unwrap(), "bg_loop --resume");
    assert_eq!(sandbox.read(".worktrees/l/list"), "0\n1\n");

    let job = sandbox.run(&["loop", "--resume", &job]).ok();
    mend(&model, &["These files conflict: list."], r"printf '0\nmine\n1\n' > list");
    assert_landed(&sandbox, &job, "Add one\nmine\nfirst");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loop_that_is_resumed_after_its_landing_goes_on_from_the_branch() {
    let (sandbox, model) = project();
    let job = launch(&sandbox, &[]);
    edit(&model, model.next(), "echo 1 >> list");
    assert_landed(&sandbox, &job, "Add one\nfirst");
    let job = sandbox.run(&["loop", "--resume", &job, "--task", "Add two."]).ok();
    mend(&model, &["Add two."], "echo 2 >> list");
    assert_landed(&sandbox, &job, "Add two\nAdd one\nfirst");
    assert_eq!(sandbox.read("list"), "0\n1\n2\n");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loop_waits_for_the_persons_edits_and_tells_its_parent() {
    let (sandbox, model) = project();
    sandbox.configure(json!({"on_attention": r#"echo "$1" > ~/line; mv ~/line ~/called"#}));
    sandbox.write("list", "unsaved");
    let job = launch(&sandbox, &["--parent", "p"]);
    let watcher = sandbox.watch("p");
    edit(&model, model.next(), "echo 1 >> list");
    assert_has(watcher.json()["text"].as_str().unwrap(), "changes are in the way in: list");
    assert_has(&sandbox.run(&["list"]).ok(), "blocked");
    until("the person is called", || sandbox.home.join("called").exists());
    assert_has(&sandbox.read("../called"), "l waits to land: uncommitted changes");
    assert_eq!(sandbox.read("list"), "unsaved");
    sandbox.sh("git checkout -q list");
    assert_landed(&sandbox, &job, "Add one\nfirst");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loop_that_is_killed_as_the_branch_moves_lands_once() {
    for (flags, state) in [(&[][..], "prepared"), (&["--attempts", "2"], "committed")] {
        let (sandbox, model) = project();
        // So that the same work, landed again, would show.
        sandbox.script(".git/hooks/pre-commit", "git rm -qf work; echo >> count; git add count");
        let hold = format!(
            "[[ $1 == {state} && $(cat) == *heads/main* ]] && mkdir ~/held && {}; true",
            sandbox.gate("go")
        );
        sandbox.script(".git/hooks/reference-transaction", &hold);
        let job = launch(&sandbox, flags);
        let _loser = (!flags.is_empty()).then(|| model.next());
        edit(&model, model.next(), "touch work");
        until("the branch is moving", || sandbox.home.join("held").exists());
        let live = sandbox.live();
        live.iter()
            .map(|job| sandbox.wrapper_pid(job))
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|pid| signal(pid, Signal::KILL));
        sandbox.open("go");
        assert_eq!(sandbox.ended(&job)["status"], "lost");
        until("nothing is live", || sandbox.records().iter().all(|it| it["status"] != "running"));
        sandbox.run(&["recover"]).ok();
        assert_landed(&sandbox, "l", "Add one\nfirst");
        assert_eq!(sandbox.sh("wc -l < count; git status -s").trim(), "1");
        assert!(model.is_idle());
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_race_lands_its_winner_whose_agent_resolves_the_conflict() {
    let (sandbox, model) = project();
    let job = launch(&sandbox, &["--attempts", "2"]);
    let (winner, _loser) = (model.next(), model.next());
    sandbox.sh("echo mine >> list; git commit -qam mine");
    edit(&model, winner, "echo 1 >> list");
    mend(&model, &["These files conflict: list."], r"printf '0\nmine\n1\n' > list");
    assert_landed(&sandbox, &job, "Add one\nmine\nfirst");
    assert_eq!(sandbox.run(&["worktree", "list", "--json"]).json(), json!([]));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn one_call_fixes_and_lands_on_a_new_branch() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[]);
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("fix it and land it");
    let options = json!({"onto": "night"});
    let call =
        json!({"task": "Fix it.", "check": ["test -e fixed"], "land": true, "options": options});
    model.parent().call("bg_loop", call);
    model.parent().say("started");
    model.worker("Fix it.").bash("touch fixed");
    model.worker("Fix it.").say("Fixed.");
    assert_has(&model.parent().news(), "Committed to night as ");
    assert_eq!(sandbox.sh("git log night --format=%s; ls"), "Fix it\nfirst");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn what_cannot_land_is_refused_at_the_launch() {
    let (sandbox, _model) = project();
    let manifest =
        json!({"task": "go", "humanGate": true, "checks": [{"name": "a", "cmd": "true"}]});
    let job = start(&sandbox, manifest, &["--if-red"]);
    sandbox.ended(&job);
    let land = |flags: &[&str]| sandbox.bg(&["loop", "--land"]).args(flags).run();
    let mut refusals = vec![land(&[]), land(&["--resume", &job]), land(&["--in-place"])];
    sandbox.sh("git switch -q --detach");
    refusals.push(land(&["--task", "go", "--check", "true"]));
    each_is(
        refusals,
        expect![[r#"
        exit 2
        err| error: the manifest's humanGate asks for a person's review
        err| hint: leave --land out, and merge the work once you have read it
        exit 2
        err| error: only a loop or a race with a worktree can land its work
        err| hint: leave --land out, and merge the work when the job has ended
        exit 2
        err| error: HEAD is detached, so there is no branch to land on
        err| hint: name one with --onto
    "#]],
    );
}
