//! Commands and lists on a real Slurm.

mod plain;
mod submitting;

use rustix::process::Signal;
use serde_json::json;

use crate::support::slurm::Cluster;
use crate::support::sshd::Remote;
use crate::support::*;

fn login_node(config: &str) -> (Sandbox, Cluster) {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"machines": {"hpc": {"slurm": []}}}));
    let cluster = Cluster::start(&sandbox, config);
    (sandbox, cluster)
}

fn submit(sandbox: &Sandbox, args: &[&str]) -> String {
    sandbox.launch(&[&["--on", "hpc"], args].concat())
}

fn slurm_id(sandbox: &Sandbox, job: &str) -> String {
    eventually("Slurm has it", || sandbox.record(job)["far"]["slurm_id"].as_str().map(String::from))
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn it_is_queued_with_a_reason_then_runs_on_a_node_and_ends_with_its_code() {
    let (sandbox, _cluster) = login_node("");
    let job = submit(
        &sandbox,
        &[
            "--sbatch=--hold",
            &format!("echo $SLURM_JOB_ID in $PWD; {}; exit 3", sandbox.gate("end")),
        ],
    );
    let id = slurm_id(&sandbox, &job);
    assert_eq!(sandbox.record(&job)["status"], "queued");
    assert_has(&sandbox.run(&["status", &job]).ok(), &format!("on hpc, Slurm job {id} (JobHeld"));
    sandbox.sh(&format!("scontrol release {id}"));
    assert_eq!(sandbox.printed(&job, " in "), format!("{id} in {}", sandbox.work.display()));
    sandbox.shows(&job, "/far/node", "node1");
    signal(sandbox.wrapper_pid(&job), Signal::KILL);
    sandbox.open("end");
    assert_fields(&sandbox.ended(&job), json!({"status": "failed", "exit_code": 3}));
    assert_eq!(
        (sandbox.log(&job).lines().count(), sandbox.sh("ls ~/.cache/pi-bg/slurm")),
        (1, String::new())
    );
    let calls: [&[&str]; 3] = [
        &["bash", "--sbatch=-pnone", "true"],
        &["bash", "--sbatch=--mem=9G", "true"],
        &["task", "go"],
    ];
    all_are(
        calls.map(|args| sandbox.bg(args).args(["--on", "hpc"]).run()),
        expect![[r#"
        exit 2
        err| error: sbatch: error: invalid partition specified: none allocation failure: Invalid partition name specified
        err| hint: check the machine's `slurm` setting and --sbatch; `sinfo` lists the partitions
        exit 2
        err| error: allocation failure: Requested node configuration is not available
        err| hint: check the machine's `slurm` setting and --sbatch; `sinfo` lists the partitions
        exit 2
        err| error: hpc cannot take agents, since Slurm runs only commands
        err| hint: run it here, or leave that out
    "#]],
    );
    assert_eq!(sandbox.records().len(), 1);
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn every_end_is_told_truly_and_a_requeue_is_none() {
    let (sandbox, _cluster) = login_node(
        "JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherFrequency=task=1\nJobAcctGatherParams=OverMemoryKill",
    );
    // It ends with 0 whatever stops it.
    let polite = "trap 'exit 0' TERM; echo run ${SLURM_RESTART_COUNT-0}; sleep 600 & wait";
    let [limited, cancelled, killed] =
        [(); 3].map(|()| submit(&sandbox, &["--sbatch=--time=5", polite]));
    let [requeued, stranded] =
        ["--requeue", "--no-requeue"].map(|flag| submit(&sandbox, &["--sbatch", flag, polite]));
    let greedy = submit(
        &sandbox,
        &[
            "--sbatch=--mem=20M",
            "python3 -c 'import time; held = b\"x\" * 200_000_000; time.sleep(600)'",
        ],
    );
    let timed = submit(&sandbox, &["--timeout", "3", "sleep 600"]);
    let once_running = |job: &str, script: &str| {
        sandbox.printed(job, "run 0");
        sandbox.sh(&script.replace("ID", &slurm_id(&sandbox, job)));
    };
    once_running(&limited, "scontrol update job=ID EndTime=now+2");
    once_running(&cancelled, "scancel ID");
    once_running(
        &killed,
        &format!("pi-bg kill {killed}; test $(squeue -ht all -j ID -o %T) = CANCELLED"),
    );
    once_running(&requeued, "scontrol requeue ID");
    [&limited, &cancelled, &greedy, &timed].iter().for_each(|job| drop(sandbox.ended(job)));
    sandbox.printed(&requeued, "run 1");
    sandbox.run(&["kill", &requeued]).ok();
    once_running(&stranded, "scontrol update node=node1 state=down reason=test");
    let end = |job: &String| {
        let record = sandbox.ended(job);
        format!(
            "{}: {}\n",
            record["status"].as_str().unwrap(),
            record["error"].as_str().unwrap_or_default()
        )
    };
    expect![[r#"
        timeout: it reached Slurm's time limit
        killed: it was cancelled in Slurm
        killed: stopped on request
        failed: it ran out of memory
        timeout: still queued after its limit of 3s
        failed: its node failed
    "#]]
    .assert_eq(
        &[limited, cancelled, killed, greedy, timed, stranded].iter().map(end).collect::<String>(),
    );
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn a_controller_that_is_down_is_no_end() {
    let (sandbox, mut cluster) = login_node("");
    let job = submit(&sandbox, &[&format!("echo up; {}", sandbox.gate("end"))]);
    sandbox.shows(&job, "/status", "running");
    cluster.stop_controller();
    assert_has(&sandbox.run(&["kill", &job]).exits(1).stderr, "may still be running");
    assert_fields(&sandbox.record(&job), json!({"status": "running", "condition": "unreachable"}));
    cluster.controller = Some(Cluster::start_controller(&sandbox));
    assert_eq!(sandbox.ended(&job)["status"], "killed");
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn idle_jobs_and_a_long_epilog_leave_slurm_alone() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"machines": {"hpc": {"slurm": []}}}));
    let epilog = sandbox.script("epilog", "/bin/sleep 14");
    let _cluster = Cluster::start(&sandbox, &format!("Epilog={epilog}"));
    let jobs = [(); 3].map(|()| submit(&sandbox, &["--sbatch=--hold", "true"]));
    jobs.iter().for_each(|job| drop(slurm_id(&sandbox, job)));
    sandbox.sh(": > ~/calls");
    sandbox.run(&["wait", &jobs[0], "--timeout", "5"]).exits(124);
    assert!(sandbox.read("../calls").lines().count() <= 1);
    sandbox.run(&["kill", &jobs[0], &jobs[1], &jobs[2]]).ok();

    let job = submit(&sandbox, &[&sandbox.gate("end")]);
    sandbox.shows(&job, "/status", "running");
    sandbox.sh(": > ~/calls");
    sandbox.open("end");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    let calls = sandbox.read("../calls");
    assert!(calls.lines().count() <= 9, "{calls}");
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn through_ssh_a_list_becomes_arrays_within_the_limit_and_its_files_come_back() {
    let (local, machine) = (Sandbox::new(), Sandbox::new());
    let _cluster = Cluster::start(&machine, "MaxArraySize=3");
    let _remote = Remote::with_config(&local, machine, "");
    local.configure(json!({"machines": {"hpc": {"ssh": "box", "slurm": ["--partition=main"]}}}));
    local.repo(&[("list", "a\nb c\n$d\nbad\nflaky\n")]);
    let script = r#"echo "$1" is task $SLURM_ARRAY_TASK_ID; case $1 in bad) exit 4;; flaky) ! mkdir once 2>&-;; a) echo x > made;; esac"#;
    let job = submit(&local, &["--each", "list", "--retries", "1", script]);
    let totals = json!({"total": 5, "done": 4, "failed": 1, "flaky": 1});
    assert_fields(
        &local.ended(&job),
        json!({"status": "failed", "items": totals, "changes": [{"status": "A", "path": "made"}]}),
    );
    local
        .command("sh")
        .args(["-c", &format!("pi-bg logs {job} | sort -u; pi-bg items {job}")])
        .run()
        .is(expect![[r#"
            exit 0
            out| [1] a is task 0
            out| [2] b c is task 1
            out| [3] $d is task 2
            out| [4] [pi-bg] exit code 4; trying again
            out| [4] bad is task 0
            out| [5] [pi-bg] exit code 1; trying again
            out| [5] flaky is task 1
            out| ITEM  STATUS  TEXT   NOTE
            out| 1     done    a
            out| 2     done    b c
            out| 3     done    $d
            out| 4     failed  bad    exit code 4; 2 attempts
            out| 5     done    flaky  2 attempts
        "#]]);
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn a_warning_signal_reaches_the_command_and_a_cancelled_list_stays_cancelled() {
    let (sandbox, _cluster) = login_node("MaxArraySize=2");
    let job = submit(&sandbox, &["trap 'echo saved; exit 7' USR1; echo up; sleep 600 & wait"]);
    sandbox.printed(&job, "up");
    sandbox.sh(&format!("scancel --batch --signal=USR1 {}", slurm_id(&sandbox, &job)));
    assert_eq!(
        (sandbox.ended(&job)["exit_code"].as_i64(), sandbox.log(&job).as_str()),
        (Some(7), "up\nsaved\n")
    );
    sandbox.write("list", "1\n2\n3\n");
    let job = submit(&sandbox, &["--each", "list", "echo $$ >> pids; sleep 600"]);
    sandbox.pids(2);
    sandbox.sh(&format!("scancel {}", slurm_id(&sandbox, &job)));
    assert_eq!(sandbox.ended(&job)["status"], "killed");
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn an_item_that_is_cancelled_while_it_waits_is_skipped() {
    let (sandbox, _cluster) = login_node("");
    sandbox.write("list", "a\nb\nc\n");
    let script = format!("echo $$ >> pids; {}", sandbox.gate("end"));
    let job = submit(&sandbox, &["--each", "list", "-j", "1", &script]);
    sandbox.pids(1);
    sandbox.sh(&format!("scancel {}_1", slurm_id(&sandbox, &job)));
    sandbox.open("end");
    assert_eq!(sandbox.ended(&job)["status"], "failed");
    sandbox.run(&["items", &job]).is(expect![[r#"
        exit 0
        out| ITEM  STATUS   TEXT  NOTE
        out| 1     done     a
        out| 2     skipped  b     it was cancelled in Slurm
        out| 3     done     c
    "#]]);
}

#[test]
#[ignore = "needs Slurm: run scripts/test"]
fn accounting_tells_how_jobs_ended_that_the_controller_has_forgotten() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"machines": {"hpc": {"slurm": []}}}));
    let _cluster = Cluster::with_accounting(&sandbox, "MinJobAge=2");
    sandbox.write("list", "a\nb\nc\n");
    let list = submit(&sandbox, &["--each", "list", "-j", "1", "echo $$ >> pids; sleep 600"]);
    let held = submit(&sandbox, &["--sbatch=--hold", "true"]);
    sandbox.pids(1);
    let ids = [&list, &held].map(|job| slurm_id(&sandbox, job)).join(" ");
    // As when the login node restarts, so that nobody sees the end.
    for pid in [&list, &held].map(|job| sandbox.wrapper_pid(job)) {
        signal(pid, Signal::KILL);
        until("its wrapper has died", || !is_running(pid));
    }
    sandbox.sh(&format!("scancel {ids}"));
    until("the controller has forgotten them", || sandbox.sh("squeue -ht all").is_empty());
    until("accounting has them", || {
        sandbox
            .sh(&format!("sacct -XnP -o State -j {}", ids.replace(' ', ",")))
            .matches("CANCELLED")
            .count()
            == 3
    });
    for job in [&held, &list] {
        assert_eq!(sandbox.ended(job)["status"], "killed");
    }
    sandbox.run(&["items", &list]).is(expect![[r#"
        exit 0
        out| ITEM  STATUS   TEXT  NOTE
        out| 1     killed   a     it was cancelled in Slurm
        out| 2     skipped  b     it was cancelled in Slurm
        out| 3     skipped  c     it was cancelled in Slurm
    "#]]);
}
