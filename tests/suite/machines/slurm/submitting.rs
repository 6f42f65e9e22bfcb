//! Each task runs once, whatever the controller answers and whichever cluster takes it.

use rustix::process::Signal;
use serde_json::json;

use super::{login_node, slurm_id, submit};
use crate::support::slurm::Cluster;
use crate::support::*;

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn a_submission_whose_answer_is_lost_runs_once() {
    let (sandbox, cluster) = login_node("");
    let controller = cluster.controller.as_ref().unwrap().child.id();
    let before = sandbox.launch(&[&sandbox.gate("go")]);
    let job = submit(&sandbox, &["--after", &before, "echo ran >> late"]);
    // It reads the request only after `sbatch` has given up.
    signal(controller, Signal::STOP);
    sandbox.open("go");
    sandbox.shows(&job, "/condition", "unreachable");
    signal(controller, Signal::CONT);
    assert_eq!(sandbox.ended(&job)["status"], "done");

    // This request is held up until pi-bg has stopped looking for it, and its second one is running.
    sandbox.sh("mv ~/shims/sbatch ~/shims/real");
    let shim = format!(
        r#"[[ $1 == --parsable ]] && mkdir ~/once 2>&- || exec real "$@"
        ({}; real "$@" > ~/ghost) &>/dev/null &
        echo 'Socket timed out on send/recv operation' >&2; exit 1"#,
        sandbox.gate("arrive")
    );
    sandbox.script("../shims/sbatch", &shim);
    let job = submit(&sandbox, &[&format!("echo ran >> later; echo up; {}", sandbox.gate("end"))]);
    sandbox.printed(&job, "up");
    sandbox.open("arrive");
    until("the first request has come and gone", || {
        sandbox.sh("[ -s ~/ghost ] && squeue -h | wc -l || true") == "1"
    });
    sandbox.open("end");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    until("the queue is empty", || sandbox.sh("squeue -h").is_empty());
    assert_eq!(sandbox.sh("cat late later"), "ran\nran");
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn a_list_outlasts_an_outage_at_its_submission_and_a_cancelled_item() {
    let (sandbox, mut cluster) = login_node("MaxArraySize=2");
    sandbox.write("list", "a\nhung\nc\n");
    let before = sandbox.launch(&[&sandbox.gate("go")]);
    let script = "[ $1 != hung ] || { echo ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID > id; echo $$ >> pids; sleep 600; }";
    let list = submit(&sandbox, &["--after", &before, "--each", "list", script]);
    let unwanted = submit(&sandbox, &["--after", &before, "touch ran"]);
    cluster.stop_controller();
    sandbox.open("go");
    for job in [&list, &unwanted] {
        sandbox.shows(job, "/condition", "unreachable");
    }
    sandbox.run(&["kill", &unwanted]).ok();
    cluster.controller = Some(Cluster::start_controller(&sandbox));
    sandbox.pids(1);
    sandbox.shows(&list, "/items/done", 1);
    sandbox.sh("scancel $(cat id)");
    assert_eq!(sandbox.ended(&list)["status"], "failed");
    sandbox.run(&["items", &list]).is(expect![[r#"
        exit 0
        out| ITEM  STATUS  TEXT  NOTE
        out| 1     done    a
        out| 2     killed  hung  it was cancelled in Slurm
        out| 3     done    c
    "#]]);
    assert!(!sandbox.work.join("ran").exists());
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn a_retry_is_a_new_job_and_outlives_the_wrapper() {
    let (sandbox, _cluster) = login_node("");
    let script =
        format!("echo job $SLURM_JOB_ID; mkdir once 2>&- && exit 4; {}", sandbox.gate("end"));
    let job = submit(&sandbox, &["--retries", "2", &script]);
    until("it runs again", || sandbox.log(&job).matches("job").count() == 2);
    signal(sandbox.wrapper_pid(&job), Signal::KILL);
    sandbox.open("end");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "attempts": 2, "flaky": true}));
    let last: u32 = slurm_id(&sandbox, &job).parse().unwrap();
    assert_eq!(
        sandbox.log(&job),
        format!("job {}\n[pi-bg] exit code 4; trying again\njob {last}\n", last - 1)
    );
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn a_job_is_followed_on_another_cluster_and_a_list_keeps_within_the_accounts_limit() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"machines": {"hpc": {"slurm": []}}}));
    let mut cluster = Cluster::with_accounting(&sandbox, "AccountingStorageEnforce=limits");
    cluster.add(&sandbox, "two");
    sandbox.sh("sacctmgr -i add user $(id -un) account=root cluster=test || true");
    sandbox.sh("sacctmgr -i modify user $(id -un) where cluster=test set MaxSubmitJobs=2");
    until("the limit holds", || sandbox.sh("scontrol show assoc_mgr").contains("MaxSubmitJobs=2"));

    // Both clusters give the same ids.
    let here = submit(&sandbox, &["--sbatch=--hold", "true"]);
    let there =
        submit(&sandbox, &["--sbatch=--clusters=two", "echo on $SLURM_CLUSTER_NAME; sleep 600"]);
    assert_eq!(sandbox.printed(&there, "on"), "on two");
    sandbox.shows(&there, "/far/cluster", "two");
    sandbox.run(&["kill", &there]).ok();
    assert_eq!(sandbox.sh("squeue -M two -h -o %T | grep -v CLUSTER || true"), "");
    assert_eq!(sandbox.sh("squeue -h -o %T"), "PENDING");

    let filler = submit(&sandbox, &["--sbatch=--hold", "true"]);
    slurm_id(&sandbox, &filler);
    sandbox.write("list", "a\nb\nc\nd\n");
    let list = submit(&sandbox, &["--each", "list", "echo $1 >> ran"]);
    sandbox.shows(&list, "/far/reason", "the account has as many jobs as it may submit");
    sandbox.run(&["kill", &here, &filler]).ok();
    assert_eq!(sandbox.ended(&list)["status"], "done");
    assert_eq!(sandbox.sh("sort ran"), "a\nb\nc\nd");
}
