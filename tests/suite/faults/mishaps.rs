use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::model::Model;
use crate::support::{Outcome, Run, Sandbox, assert_fields, assert_has, is_running, signal, until};

#[test]
fn a_job_outlives_its_state_directory_and_still_reports() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["--parent", "me", &format!("{}; exit 3", sandbox.gate("end"))]);
    fs::remove_dir_all(sandbox.state()).unwrap();
    sandbox.open("end");
    let notice = sandbox.watch("me").json();
    assert_fields(&notice, json!({"job": job, "status": "failed"}));
    assert_has(notice["text"].as_str().unwrap(), "the state directory was deleted");
}

#[test]
fn jobs_can_be_stopped_and_started_after_the_tmux_socket_is_deleted() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["echo $$ > pids; exec sleep 600"]);
    let server = sandbox.tmux(&["display", "-p", "#{pid}"]).ok().parse().unwrap();
    fs::remove_file(sandbox.record(&job)["socket"].as_str().unwrap()).unwrap();
    assert_eq!(sandbox.run(&["bash", "--wait", "echo again"]).ok(), "again");
    let pid = sandbox.pids(1)[0];
    sandbox.run(&["kill", &job]).ok();
    assert!(!is_running(pid));
    until("the server that nobody can reach exits", || !is_running(server));
}

#[test]
fn a_running_job_starts_its_next_part_after_the_binary_is_replaced() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let install = "cp $(command -v pi-bg) ~/new; mv ~/new ~/pi-bg";
    sandbox.sh(install);
    let gate = sandbox.launch(&[&sandbox.gate("upgraded")]);
    sandbox.write("../graph.json", json!({"nodes": [{"name": "a", "cmd": "true"}]}).to_string());
    let job = sandbox.sh(&format!("~/pi-bg loop --graph ~/graph.json --after {gate}"));
    sandbox.sh(install);
    sandbox.open("upgraded");
    assert_eq!(sandbox.ended(&job)["status"], "done", "{}", sandbox.log(&job));
}

#[test]
#[ignore = "needs libfaketime: run scripts/chaos"]
fn a_clock_that_jumps_neither_times_a_job_out_nor_ends_it_before_its_start() {
    for jump in ["+400d", "-400d"] {
        let sandbox = Sandbox::new();
        sandbox.write("../clock", "+0");
        // The wrapper has the tmux server's libraries, so the server is started by hand.
        let script = format!(
            "export LD_PRELOAD=$(faketime -f +0 printenv LD_PRELOAD) FAKETIME_TIMESTAMP_FILE=~/clock
             export FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1
             tmux -L pi-bg -f /dev/null new-session -d sleep 600
             bg_bash --timeout 1h 'echo {jump} > ~/next; mv ~/next ~/clock; echo woken'"
        );
        let record = sandbox.ended(&sandbox.sh(&script));
        let took =
            record["completed_at"].as_i64().unwrap() - record["started_at"].as_i64().unwrap();
        assert_eq!(record["status"], "done");
        assert!(if jump == "+400d" { took > 399 * 86_400_000 } else { took == 0 }, "{record:#}");
    }
}

#[test]
#[ignore = "needs libfaketime: run scripts/chaos"]
fn a_clock_that_jumps_neither_hides_jobs_nor_expires_them() {
    for jump in ["+400d", "-400d"] {
        let sandbox = Sandbox::new();
        sandbox.write("../clock", "+0");
        let script = format!(
            "export LD_PRELOAD=$(faketime -f +0 printenv LD_PRELOAD) FAKETIME_TIMESTAMP_FILE=~/clock
             export FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1
             tmux -L pi-bg -f /dev/null new-session -d sleep 600
             step() {{ echo $1 > ~/next; mv ~/next ~/clock; }}
             bg_bash --wait --name a true; pi-bg summary >&2
             step {jump}; bg_bash --wait --name b true; pi-bg clean >&2
             step +0; bg_bash --wait --name c true; step {jump}
             pi-bg summary --json > summary; bg_list --since 1h --json > list; step +0"
        );
        sandbox.sh(&script);
        let [summary, list] = ["summary", "list"]
            .map(|file| serde_json::from_str::<serde_json::Value>(&sandbox.read(file)).unwrap());
        assert_eq!(summary["totals"], json!({"done": 3}), "{jump}");
        assert_eq!([0, 1, 2].map(|at| list[at]["slug"].clone()), ["c", "b", "a"], "{jump}");
        let [b, a] = [1, 2].map(|at| list[at]["started_at"].as_i64().unwrap());
        assert!(b.abs_diff(a) > 399 * 86_400_000, "the clock has not jumped");
    }
}

#[test]
#[ignore = "needs bubblewrap and user namespaces: run scripts/chaos"]
fn on_a_full_disk_a_launch_is_refused_and_a_result_waits_for_room() {
    let sandbox = Sandbox::new();
    let script = format!(
        "job=$(bg_bash --parent me '{}; seq 100000')
         cat /dev/zero > $PI_CODING_AGENT_DIR/filler || true
         bg_bash 'touch ran' && exit 9
         touch ~/full.open
         until tmux -L pi-bg capture-pane -p -t \"=$job:\" | grep -q 'trying again'; do sleep 0.02; done
         rm $PI_CODING_AGENT_DIR/filler
         bg_wait $job --json",
        sandbox.gate("full")
    );
    let outcome = on_a_small_disk(&sandbox, &script);
    assert_has(&outcome.stderr, "No space left");
    let reply = outcome.json();
    assert_eq!(
        (&reply["jobs"][0]["status"], reply["notices"].as_array().unwrap().len()),
        (&json!("done"), 1)
    );
    assert_has(reply["jobs"][0]["log_error"].as_str().unwrap(), "No space left");
    assert!(!sandbox.work.join("ran").exists());
}

#[test]
#[ignore = "needs bubblewrap and user namespaces: run scripts/chaos"]
fn on_a_full_disk_a_list_waits_for_room_and_runs_each_item_once() {
    let sandbox = Sandbox::new();
    let script = format!(
        "export PI_BG_LOG=warn
         seq 200 | bg_bash --name all --each - -j 2 'touch ~/begun; {}; echo $1 >> ran' >&2
         until [ -e ~/begun ]; do sleep 0.02; done
         echo > $PI_CODING_AGENT_DIR/bg-tasks/debug.log
         cat /dev/zero > $PI_CODING_AGENT_DIR/filler || true
         touch ~/full.open
         until grep -q 'No space' $PI_CODING_AGENT_DIR/bg-tasks/debug.log; do sleep 0.02; done
         rm $PI_CODING_AGENT_DIR/filler
         bg_wait all >&2; pi-bg items all --status done --json",
        sandbox.gate("full")
    );
    assert_eq!(on_a_small_disk(&sandbox, &script).json().as_array().unwrap().len(), 200);
    assert_eq!(sandbox.sh("sort -n ran"), sandbox.sh("seq 200"));
}

#[test]
#[ignore = "needs bubblewrap and user namespaces: run scripts/chaos"]
fn on_a_full_disk_a_match_and_a_wrappers_death_are_reported_once_there_is_room() {
    let sandbox = Sandbox::new();
    let script = format!(
        "server=$(bg_bash --parent me --notify-on ready '{}; echo ready; exec sleep 600')
         doomed=$(bg_bash --parent me 'echo $$ $PPID > ~/pids; exec sleep 600')
         until read worker wrapper < ~/pids; do sleep 0.02; done
         pi-bg watch --parent me > ~/heard & watcher=$!
         cat /dev/zero > $PI_CODING_AGENT_DIR/filler || true
         touch ~/full.open; kill -9 $wrapper
         until tmux -L pi-bg capture-pane -p -t \"=$server:\" | grep -q ready; do sleep 0.02; done
         while kill -0 $worker; do sleep 0.02; done
         rm $PI_CODING_AGENT_DIR/filler
         until grep -q $server.matched ~/heard && grep -q $doomed.finished ~/heard; do sleep 0.02; done
         kill $watcher; bg_kill $server",
        sandbox.gate("full")
    );
    on_a_small_disk(&sandbox, &script);
    assert_has(&sandbox.read("../heard"), r#""status":"lost""#);
}

#[test]
#[ignore = "needs bubblewrap and user namespaces: run scripts/chaos"]
fn on_a_full_disk_a_queued_job_starts_only_once_its_record_can_say_so() {
    for needs in ["", "--needs one"] {
        let sandbox = Sandbox::new();
        let script = format!(
            r#"echo '{{"pools": {{"one": {{"size": 1}}}}}}' > $PI_CODING_AGENT_DIR/bg.json
             bg_bash --name first '{}'
             bg_bash --name next {needs} --after first 'grep status $PI_CODING_AGENT_DIR/*/$PI_BG_JOB.json > seen'
             wrapper=$(bg_status next --json | sed -n 's/.*"pid": *\([0-9]*\).*/\1/p')
             # The server too, or it would wake its pane.
             server=$(tmux -L pi-bg display -p '#{{pid}}')
             kill -STOP $server $wrapper; touch ~/go.open; bg_wait first
             while [ $(ls $PI_CODING_AGENT_DIR/*/live | wc -l) != 1 ]; do sleep 0.02; done
             echo > $PI_CODING_AGENT_DIR/bg-tasks/debug.log
             cat /dev/zero > $PI_CODING_AGENT_DIR/filler || true
             kill -CONT $server $wrapper
             until grep -q 'trying again' $PI_CODING_AGENT_DIR/bg-tasks/debug.log; do sleep 0.02; done
             rm $PI_CODING_AGENT_DIR/filler
             bg_wait next"#,
            sandbox.gate("go")
        );
        on_a_small_disk(&sandbox, &format!("export PI_BG_LOG=warn; {script}"));
        assert_has(&sandbox.read("seen"), "running");
    }
}

fn on_a_small_disk(sandbox: &Sandbox, script: &str) -> Outcome {
    let mut small = sandbox.command("bwrap");
    small.args(["--dev-bind", "/", "/", "--size", "1000000", "--tmpfs"]).arg(&sandbox.agent_dir);
    small.args(["timeout", "50", "bash", "-ec", script]).run().exits(0)
}

#[test]
fn a_child_whose_record_is_damaged_is_stopped_with_its_parent() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["bg_bash 'echo $$ > pids; exec sleep 600'; exec sleep 600"]);
    let (child, pid) = (sandbox.printed(&job, r"pi-bg-.*-\d{10}"), sandbox.pids(1)[0]);
    sandbox.write(sandbox.state().join(format!("{child}.json")), "");
    sandbox.run(&["kill", &job]).ok();
    assert!(!is_running(pid));
    assert_eq!(sandbox.record(&child)["status"], "killed");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_dead_agent_whose_record_is_damaged_gives_up_its_slot() {
    let sandbox = Sandbox::new();
    let model = Model::start(&sandbox);
    sandbox.configure(json!({"max_agents": 1}));
    let [first, second] = ["FIRST", "SECOND"].map(|prompt| sandbox.task(&[prompt]));
    let _thinking = model.worker("FIRST");
    let wrapper = sandbox.wrapper_pid(&first);
    signal(wrapper, Signal::STOP);
    sandbox.write(sandbox.state().join(format!("{first}.json")), "");
    signal(wrapper, Signal::KILL);
    model.worker("SECOND").say("ok");
    assert_eq!(sandbox.ended(&second)["status"], "done");
}
