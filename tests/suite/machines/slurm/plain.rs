//! A job gets what it would get from plain `sbatch`: its signals, its options and its directory.

use serde_json::json;

use super::{login_node, slurm_id, submit};
use crate::support::*;

/// It says which signals it gets, saves for a second on each, and never ends by itself.
const TRAINER: &str = r#"
import os, signal, time
def save(number, _):
    print("got", signal.Signals(number).name, flush=True)
    time.sleep(1)
    print("saved", flush=True)
for name in ["SIGINT", "SIGTERM", "SIGUSR1"]:
    signal.signal(getattr(signal, name), save)
print("up", os.getpid(), flush=True)
time.sleep(600)
"#;

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn a_program_gets_each_signal_once_and_the_grace_time_and_then_is_gone() {
    let (sandbox, _cluster) = login_node("KillWait=10");
    sandbox.write("train.py", TRAINER);
    sandbox.script("train.sh", "python3 train.py; echo never");
    let jobs = [(); 2].map(|()| submit(&sandbox, &["./train.sh; echo never"]));
    let pids = jobs.each_ref().map(|job| sandbox.printed(job, "up")[3..].parse::<u32>().unwrap());
    let [warned, killed] = &jobs;
    let id = slurm_id(&sandbox, warned);
    let signals = ["--batch -s USR1", "--batch -s TERM", "--batch -s INT"];
    for (sent, flags) in signals.iter().enumerate() {
        sandbox.sh(&format!("scancel {flags} {id}"));
        until("it has saved", || sandbox.log(warned).matches("saved").count() > sent);
    }
    sandbox.sh(&format!("scancel {id}"));
    sandbox.run(&["kill", killed]).ok();
    let told = |job: &String| {
        assert_eq!(sandbox.ended(job)["status"], "killed");
        sandbox.log(job).lines().skip(1).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(told(killed), "got SIGTERM, saved");
    assert_eq!(
        told(warned),
        "got SIGUSR1, saved, got SIGTERM, saved, got SIGINT, saved, got SIGTERM, saved"
    );
    until("the programs are gone", || !pids.into_iter().any(is_running));

    let alone = submit(&sandbox, &["python3 train.py"]);
    sandbox.printed(&alone, "up");
    sandbox.sh(&format!("scancel --full -s USR1 {}", slurm_id(&sandbox, &alone)));
    sandbox.printed(&alone, "saved");
    sandbox.run(&["kill", &alone]).ok();
    assert_eq!(told(&alone), "got SIGUSR1, saved, got SIGTERM, saved");

    let masks = "grep -E 'Sig(Blk|Ign)' /proc/self/status";
    sandbox.sh(&format!("sbatch -o plain --wrap \"{masks}; touch over\""));
    let job = submit(&sandbox, &[masks]);
    sandbox.ended(&job);
    until("the plain job has ended", || sandbox.work.join("over").exists());
    assert_eq!(sandbox.log(&job), sandbox.read("plain"));
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn the_persons_lines_variables_and_flags_count() {
    let (sandbox, _cluster) = login_node("");
    let lines = "#SBATCH -J mine -c 2\n\n#SBATCH -o out-%x -e err-%x";
    let body = "echo $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK; echo oh >&2\n#SBATCH --hold";
    sandbox.script("job.sh", &format!("{lines}\n{body}"));
    let from_file = submit(&sandbox, &["bash job.sh"]);
    let flagged = submit(&sandbox, &["--sbatch=-Jflag", &format!("{lines}\n{body}")]);
    for (job, name) in [(from_file, "mine"), (flagged, "flag")] {
        assert_eq!(sandbox.ended(&job)["status"], "done");
        assert_eq!(sandbox.read(format!("out-{name}")), format!("{name} 2\n"));
        assert_eq!(sandbox.read(format!("err-{name}")), "oh\n");
        assert_eq!(sandbox.sh(&format!("pi-bg logs {job} | sort")), format!("{name} 2\noh"));
    }

    let only = ["--sbatch=--job-name=only", "--sbatch=--dependency=singleton"];
    let first = submit(&sandbox, &[only[0], only[1], &sandbox.gate("end")]);
    slurm_id(&sandbox, &first);
    let second = submit(&sandbox, &[only[0], only[1], "true"]);
    sandbox.shows(&second, "/far/reason", "Dependency");
    sandbox.open("end");
    assert_eq!(sandbox.ended(&second)["status"], "done");

    let mut launch = sandbox.bg(&["bash", "--wait", "--on", "hpc", "--env", "SENT"]);
    launch.envs([("SBATCH_EXPORT", "NONE"), ("SENT", "a, b"), ("KEPT", "here")]);
    // From inside an array, and with no id from `sbatch`.
    launch.envs([("SLURM_ARRAY_TASK_ID", "7"), ("SLURM_ARRAY_JOB_ID", "999")]).arg("--sbatch=-Q");
    assert_eq!(
        launch.arg("echo $SENT ${KEPT-no} ${SLURM_ARRAY_TASK_ID-no}").run().ok(),
        "a, b no no"
    );

    let refused = ["#SBATCH -p none\ntrue", "#SBATCH --array=1-3\ntrue", "#SBATCH --wait\ntrue"];
    let errors =
        refused.map(|script| sandbox.run(&["bash", "--on", "hpc", script]).exits(2).stderr);
    for (error, cause) in errors.iter().zip(["invalid partition", "own arrays", "pass --wait"]) {
        assert_has(error, cause);
    }
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn a_job_waits_for_drained_nodes_fails_without_its_directory_and_can_be_renamed_or_held() {
    let (sandbox, _cluster) = login_node("");
    sandbox.sh("mkdir gone; scontrol update node=node1 state=drain reason=test");
    let homeless = submit(&sandbox, &["--cwd", "gone", "echo ran in $PWD"]);
    let renamed = submit(&sandbox, &["echo up; sleep 600"]);
    let [_, id] = [&homeless, &renamed].map(|job| slurm_id(&sandbox, job));
    sandbox.sh(&format!("rmdir gone; scontrol update job={id} name=other"));
    sandbox.sh("scontrol update node=node1 state=resume");
    assert_fields(
        &sandbox.ended(&homeless),
        json!({"status": "failed", "error": "its directory is not there on the compute node"}),
    );
    assert_eq!(sandbox.log(&homeless), "");

    sandbox.printed(&renamed, "up");
    sandbox.shows(&renamed, "/status", "running");
    sandbox.sh(&format!("scontrol requeuehold state=specialexit {id}"));
    sandbox.shows(&renamed, "/status", "queued");
    sandbox.run(&["kill", &renamed]).ok();
    assert_eq!(sandbox.sh("squeue -h"), "");
}
