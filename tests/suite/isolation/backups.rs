//! Uncommitted work outlives an agent in the checkout.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{agent_runs, dirty_repo, remedy, start};
use crate::support::pi::with_model;
use crate::support::*;

const WIPE: &str = "bash -lc 'git checkout -- .; git clean -fdxq'";

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn what_an_agent_wipes_can_be_got_back_as_the_result_says() {
    let (sandbox, model) = with_model();
    dirty_repo(&sandbox);
    sandbox.sh("mkdir -m 700 'my drafts'; echo x > 'my drafts/a'; chmod 600 .env; ln -s file link
                truncate -s 20M large");
    let modes = "ls -ld . sub 'my drafts' .env link | cut -c1-10";
    let before = (sandbox.checkout(), sandbox.sh(modes));
    let job = sandbox.task(&["go"]);
    agent_runs(&model, WIPE);
    let result = sandbox.run(&["wait", &job]).stdout;
    assert_has(&result, "puts back .env, file, large, link, my drafts/a, notes: ");
    assert_eq!(sandbox.sh("ls -ld .git/pi-bg/discarded/* | cut -c1-10"), "drwx------");
    sandbox.sh(remedy(&result));
    assert_eq!((sandbox.checkout(), sandbox.sh(modes)), before);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn work_that_is_built_on_is_no_loss_and_leaves_no_copy() {
    let (sandbox, model) = with_model();
    dirty_repo(&sandbox);
    let job = sandbox.task(&["go"]);
    agent_runs(&model, "echo more >> file; touch notes new; rm sub/clean");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "losses": null}));
    assert_eq!(sandbox.sh("ls .git/pi-bg/discarded"), "");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn work_that_was_only_staged_is_saved_if_it_goes() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("file", "")]);
    sandbox.sh("echo staged > new; git add new; rm new");
    let job = sandbox.task(&["go"]);
    agent_runs(&model, "echo more >> file");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "losses": null}));

    sandbox.sh("git checkout -q file");
    let job = sandbox.task(&["--allow-git", "go"]);
    agent_runs(&model, "git reset -q --hard");
    let saved = format!("refs/pi-bg/{job}/staged");
    assert_has(&sandbox.run(&["wait", &job]).stdout, &format!("is saved as {saved}."));
    assert_eq!(sandbox.sh(&format!("git show {saved}:new")), "staged");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_killed_or_lost_job_says_where_the_work_is() {
    let (sandbox, model) = with_model();
    dirty_repo(&sandbox);
    let wipe = || {
        let job = sandbox.task(&["go"]);
        model.next().bash(WIPE);
        (job, model.next())
    };
    let (job, _thinking) = wipe();
    sandbox.run(&["kill", &job]);
    sandbox.sh(remedy(&sandbox.run(&["wait", &job]).stdout));

    let (job, _thinking) = wipe();
    kill_process(Pid::from_raw(sandbox.wrapper_pid(&job) as i32).unwrap(), Signal::KILL).unwrap();
    let copies = sandbox.work.join(format!(".git/pi-bg/discarded/{job}/files"));
    assert_has(&sandbox.run(&["wait", &job]).stdout, &format!("is saved in {}.", copies.display()));
    assert_eq!(sandbox.read(copies.join("file")), "committed\nmine\n");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loop_in_place_and_a_batch_report_it_too() {
    let (sandbox, model) = with_model();
    dirty_repo(&sandbox);
    let manifest = json!({"task": "go", "checks": [{"name": "s", "cmd": "test ! -e notes"}]});
    let job = start(&sandbox, manifest, &["--in-place"]);
    agent_runs(&model, "rm notes");
    sandbox.sh(remedy(&sandbox.run(&["wait", &job]).stdout));
    assert_eq!(sandbox.read("notes"), "mine\n");

    let batch = sandbox.write("../batch.json", r#"[{"prompt": "go", "capability": "all"}]"#);
    let job = sandbox.task(&["--batch", batch.to_str().unwrap()]);
    agent_runs(&model, "rm notes");
    sandbox.sh(remedy(&sandbox.run(&["wait", &job]).stdout));
    assert_eq!(sandbox.read("notes"), "mine\n");
}
