//! `restart` and `recover` keep the order among jobs, and the work of finished members.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{cut_the_power, graph, has_begun, recover, states};
use crate::support::pi::with_model;
use crate::support::*;

fn edit_record(sandbox: &Sandbox, job: &str, edit: impl Fn(&mut Value)) {
    let path = sandbox.state().join(format!("{job}.json"));
    let mut record = serde_json::from_str(&sandbox.read(&path)).unwrap();
    edit(&mut record);
    sandbox.write(path, record.to_string());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_recovered_loop_that_rewrites_an_earlier_nodes_file_does_not_conflict_with_it() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = graph(
        &sandbox,
        json!({
            "a": {"cmd": "echo A > f; echo >> ~/ran"},
            "b": {"task": "go", "check": "grep -q B f", "after": "a"},
            "c": {"cmd": "cp f g", "after": "b"},
        }),
    );
    let _thinking = model.next();
    sandbox.tmux(&["kill-server"]).ok();
    sandbox.ended(&job);
    assert_eq!(recover(&sandbox, &[]).len(), 1);
    model.next().bash("grep A f && echo B > f");
    model.next().say("done");
    assert_eq!(sandbox.ended("g")["status"], "done", "{}", sandbox.log("g"));
    assert_eq!(sandbox.sh("cat .worktrees/*/[fg]; wc -l < ~/ran"), "B\nB\n1");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_model_that_recovers_a_group_does_not_get_the_persons_leave_to_use_git() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    sandbox.write("../graph.json", json!({"nodes": {"a": {"prompt": "go"}}}).to_string());
    let job = sandbox.run(&["loop", "--graph", "../graph.json", "--name", "g", "--allow-git"]).ok();
    let _thinking = model.next();
    assert_eq!(sandbox.record("g-a")["task"]["allow_git"], true);
    sandbox.tmux(&["kill-server"]).ok();
    sandbox.ended(&job);
    sandbox.bg(&["recover"]).env("PI_SESSION_ID", "s").env("PI_MODEL", "m").run().ok();
    let _resumed = model.next();
    assert_eq!(sandbox.record("g-a")["task"]["allow_git"], Value::Null);
}

#[test]
fn work_that_ended_just_before_a_power_cut_is_merged_after_it() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let first = format!("echo >> ~/ran; {}; echo A > f", sandbox.gate("go"));
    let job = graph(&sandbox, json!({"a": {"cmd": first}, "b": {"cmd": "cp f g", "after": "a"}}));
    has_begun(&sandbox, "ran");
    signal(sandbox.wrapper_pid(&job), Signal::STOP);
    sandbox.open("go");
    sandbox.ended("g-a");
    cut_the_power(&sandbox);
    assert_eq!(recover(&sandbox, &[])[0]["action"], "recovered");
    assert_eq!(sandbox.ended("g")["status"], "done", "{}", sandbox.log("g"));
    assert_eq!(sandbox.sh("cat .worktrees/*/[fg]; wc -l < ~/ran"), "A\nA\n1");
    assert_eq!(sandbox.branches(), "agent/g main");
}

#[test]
fn a_graph_goes_on_without_its_half_run_command_and_what_a_person_killed_stays_dead() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.configure(json!({"pools": {"one": {"size": 1}}}));
    let held =
        |name: &str| format!("echo >> ~/{name}; echo more >> {name}; {}", sandbox.gate("go"));
    graph(
        &sandbox,
        json!({
            "half": {"cmd": held("half"), "needs": "one"},
            "behind": {"cmd": "cp half behind", "after_any": "half"},
            "queued": {"cmd": "touch queued", "needs": "one"},
            "killed": {"cmd": held("killed")},
        }),
    );
    ["half", "killed"].iter().for_each(|node| has_begun(&sandbox, node));
    sandbox.run(&["kill", "g-killed"]).ok();
    sandbox.shows("g", "/members/3/status", "killed");
    cut_the_power(&sandbox);
    sandbox.open("go");
    assert_fields(&recover(&sandbox, &[])[0], json!({"action": "recovered", "half_run": [1]}));
    sandbox.ended("g");
    assert_eq!(states(&sandbox, "g"), "half=lost behind=skipped queued=done killed=killed");
    assert_eq!(recover(&sandbox, &[])[0]["action"], "needs_commands");
    recover(&sandbox, &["--commands"]);
    sandbox.ended("g");
    assert_eq!(states(&sandbox, "g"), "half=done behind=done queued=done killed=killed");
    assert_eq!(sandbox.sh("cat .worktrees/g/behind; cat ~/killed | wc -l"), "more\n1");
    assert!(recover(&sandbox, &[]).is_empty());
}

#[test]
fn a_recovered_member_that_is_interrupted_again_in_the_queue_keeps_its_finished_work() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.configure(json!({"pools": {"one": {"size": 1}}}));
    let held = format!("touch ~/begun; {}; cp f g", sandbox.gate("go"));
    let nodes =
        json!({"a": {"cmd": "echo >> ~/ran; echo A > f"}, "b": {"cmd": held, "after": "a"}});
    graph(&sandbox, json!({"inner": {"needs": "one", "nodes": nodes}}));
    has_begun(&sandbox, "begun");
    cut_the_power(&sandbox);
    let holder = sandbox.launch(&["--needs", "one", "touch ~/held; sleep 600"]);
    has_begun(&sandbox, "held");
    recover(&sandbox, &["--commands"]);
    until("it is queued", || sandbox.record("g")["members"][0]["job"].is_string());
    cut_the_power(&sandbox);
    sandbox.run(&["kill", &holder]).ok();
    sandbox.open("go");
    recover(&sandbox, &["--commands"]);
    assert_eq!(sandbox.ended("g")["status"], "done", "{}", sandbox.log("g"));
    assert_eq!(sandbox.sh("cat .worktrees/g/g; wc -l < ~/ran"), "A\n1");
}

#[test]
fn only_a_graphs_failed_nodes_run_again_and_with_none_no_job_is_made() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let job = graph(
        &sandbox,
        json!({
            "a": {"cmd": "echo A > f; echo >> ~/ran"},
            "b": {"cmd": "echo B >> f; test -e fixed", "after": "a"},
            "c": {"cmd": "cp f g", "after": "b"},
        }),
    );
    sandbox.ended(&job);
    sandbox.run(&["items", &job]).is(expect![[r#"
        exit 0
        out| ITEM  STATUS   TEXT                        NOTE
        out| a     done     echo A > f; echo >> ~/ran
        out| b     failed   echo B >> f; test -e fixed  exit code 1; its work is in refs/pi-bg/g-b/discarded
        out| c     skipped  cp f g                      it comes after b
    "#]]);
    sandbox.sh("touch .worktrees/g/fixed");
    let again = sandbox.run(&["restart", "--failed", &job]).ok();
    assert_eq!(sandbox.ended(&again)["status"], "done", "{}", sandbox.log(&again));
    assert_eq!(sandbox.sh("cat .worktrees/g/g; wc -l < ~/ran"), "A\nB\n1");
    let jobs = sandbox.records().len();
    sandbox.run(&["restart", "--failed", &again]).is(expect![[r#"
        exit 0
        err| Nothing has failed in g, so no job was started.
    "#]]);
    assert_eq!(sandbox.records().len(), jobs);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_chain_goes_on_from_its_failed_task_with_the_answer_before_it() {
    let (sandbox, model) = with_model();
    let chain = json!({"chain": true, "tasks": [{"prompt": "ONE"}, {"prompt": "TWO {previous}"}]});
    sandbox.write("batch.json", chain.to_string());
    let job = sandbox.task(&["--batch", "batch.json"]);
    model.worker("ONE").say("ANSWER");
    model.worker("TWO").fail(400, "No");
    sandbox.ended(&job);
    let again = sandbox.run(&["restart", "--failed", &job]).ok();
    model.worker("TWO ANSWER").say("fine");
    assert_eq!(sandbox.ended(&again)["status"], "done");
    assert!(model.is_idle());
}

#[test]
fn restarted_jobs_keep_their_order_however_they_are_named() {
    let sandbox = Sandbox::new();
    sandbox.open("go");
    let build = format!("{}; echo build >> ran; test ! -e broken", sandbox.gate("go"));
    sandbox.launch(&["--name", "build", &build]);
    sandbox.ended(&sandbox.launch(&["--name", "test", "--after", "build", "echo test >> ran"]));
    for names in [["build", "test"], ["test", "build"]] {
        sandbox.sh("rm ran ~/go.open");
        sandbox.bg(&["restart"]).args(names).run().ok();
        assert_eq!(sandbox.record("test")["status"], "queued");
        sandbox.open("go");
        sandbox.ended("test");
        assert_eq!(sandbox.read("ran"), "build\ntest\n");
    }
    sandbox.sh("touch broken");
    sandbox.run(&["restart", "build", "test"]).ok();
    assert_eq!(sandbox.ended("test")["status"], "skipped");
}

#[test]
fn a_recovery_keeps_the_order_whatever_the_clock_said() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"pools": {"one": {"size": 1}}}));
    let start = |name: &str, flags: &[&str]| {
        let script = format!("{}; echo {name} >> ran", sandbox.gate("go"));
        sandbox.launch(&[&["--name", name], flags, &[&script]].concat())
    };
    let pooled = ["--needs", "one"];
    let jobs = [
        start("a", &pooled),
        start("b", &pooled),
        start("c", &pooled),
        start("d", &["--after", "c"]),
    ];
    cut_the_power(&sandbox);
    for (hours, job) in (0..).zip(&jobs) {
        edit_record(&sandbox, job, |record| {
            record["started_at"] =
                json!(record["started_at"].as_i64().unwrap() - hours * 3_600_000);
        });
    }
    recover(&sandbox, &["--commands"]);
    sandbox.open("go");
    sandbox.run(&["wait", "a", "b", "c", "d"]).ok();
    assert_eq!(sandbox.read("ran"), "a\nb\nc\nd\n");
}

#[test]
fn a_dependency_that_has_expired_counts_only_if_it_had_succeeded() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"pools": {"one": {"size": 1}}}));
    let good = sandbox.launch(&["--name", "good", "true"]);
    let killed = sandbox.launch(&["--name", "killed", "--needs", "one", "sleep 600"]);
    let runs = sandbox.launch(&["--name", "runs", "--after", "good", "--needs", "one", "true"]);
    sandbox.launch(&["--name", "stays", "--after", "killed", "touch ran"]);
    sandbox.shows(&runs, "/passed/0", good.as_str());
    cut_the_power(&sandbox);
    sandbox.run(&["kill", &killed]).ok();
    sandbox.configure(json!({"pools": {"one": {"size": 1}}, "retention": 0}));
    let removed = sandbox.run(&["clean", "--json"]).json()["removed"].clone();
    assert_eq!(removed.as_array().unwrap().len(), 2, "{removed}");
    sandbox.configure(json!({"pools": {"one": {"size": 1}}}));
    recover(&sandbox, &[]);
    assert_eq!(sandbox.ended("runs")["status"], "done");
    assert_eq!(sandbox.ended("stays")["status"], "skipped");
    assert!(!sandbox.work.join("ran").exists());
}

#[test]
fn a_finished_items_job_is_recovered_and_a_half_run_items_is_left_to_that_item() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"pools": {"one": {"size": 1}}}));
    let holder = sandbox.launch(&["--needs", "one", "sleep 600"]);
    sandbox.write("list", "done\nhalf\n");
    let script = format!(
        "bg_bash --name $1 --needs one \"echo $1 >> ran\"; touch ~/$1; test $1 = done || {}",
        sandbox.gate("go")
    );
    sandbox.launch(&["--name", "all", "--each", "list", "-j", "1", &script]);
    has_begun(&sandbox, "half");
    cut_the_power(&sandbox);
    sandbox.run(&["kill", &holder]).ok();
    sandbox.open("go");
    assert_eq!(recover(&sandbox, &["--commands"]).len(), 2);
    sandbox.ended("all");
    sandbox.run(&["wait", "done", "half"]).ok();
    assert_eq!(sandbox.sh("sort ran"), "done\nhalf");
    assert!(recover(&sandbox, &["--commands"]).is_empty());
}

#[test]
fn a_list_that_is_interrupted_twice_is_named_once() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "1\n2\n3\n");
    let script = format!("touch ~/$1; {}", sandbox.gate("go"));
    sandbox.launch(&["--name", "all", "--each", "list", "-j", "1", &script]);
    for (item, half_run) in [("1", json!([1])), ("2", json!([1, 2]))] {
        has_begun(&sandbox, item);
        cut_the_power(&sandbox);
        let entries = recover(&sandbox, &[]);
        assert_eq!((entries.len(), &entries[0]["half_run"]), (1, &half_run));
    }
}

/// Wherever its wrappers die, and a member's may be the one.
#[test]
#[cfg(debug_assertions)]
fn a_graph_that_crashes_at_any_step_ends_with_the_same_work_after_a_recovery() {
    let gets_through = |step: &usize| {
        let sandbox = Sandbox::new();
        sandbox.repo(&[("f", "0\n")]);
        let nodes = json!({"a": {"cmd": "echo A >> f"}, "b": {"cmd": "echo B >> f", "after": "a"}});
        sandbox.write("../graph.json", json!({"nodes": nodes}).to_string());
        let mut launch = sandbox.bg(&["loop", "--graph", "../graph.json", "--name", "g"]);
        let launched = launch.env("PI_BG_CRASH", format!("__wrap:{step}")).run();
        if launched.code != Some(0) {
            return false;
        }
        let first = sandbox.ended("g");
        until("its members have ended", || {
            sandbox.records().iter().all(|job| !job["completed_at"].is_null())
        });
        if first["status"] == "failed" && first["interrupted"] != true {
            // A member's wrapper died during its launch, which the group has reported.
            sandbox.run(&["restart", "--failed", "g"]).ok();
        }
        recover(&sandbox, &["--commands"]);
        let last = sandbox.ended("g");
        assert_eq!(last["status"], "done", "step {step}: {first:#}\n{last:#}");
        assert_eq!(sandbox.sh("cat .worktrees/g/f"), "0\nA\nB", "step {step}");
        first["status"] == "done"
    };
    // A write has a step before it and one after, and the second is the first of the next write.
    assert!((0..200).step_by(2).find(gets_through).unwrap() >= 20);
}
