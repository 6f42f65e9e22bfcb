//! Taking up what a reboot has ended.

use serde_json::json;

use super::{CLAIM_GPU, statuses};
use crate::groups::{cut_the_power, recover};
use crate::support::pi::{set_up, with_model};
use crate::support::*;

#[test]
fn a_half_run_command_waits_for_leave_and_what_a_person_killed_stays_dead() {
    for is_power_cut in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.configure(json!({"pools": {"one": {"size": 1}}}));
        let start = |name: &str, flags: &[&str]| {
            sandbox.launch(
                &[
                    &["--name", name],
                    flags,
                    &[&format!("echo {name} >> ran; {}", sandbox.gate("end"))],
                ]
                .concat(),
            )
        };
        let [killed, closed] = ["killed", "closed"].map(|name| start(name, &[]));
        start("half", &["--needs", "one"]);
        start("behind", &["--after", "half"]);
        start("queued", &["--needs", "one"]);
        until("three have begun", || sandbox.sh("cat ran | wc -l") == "3");
        sandbox.run(&["kill", &killed]).ok();
        sandbox.tmux(&["kill-session", "-t", &closed]).ok();
        sandbox.ended(&closed);
        if is_power_cut {
            cut_the_power(&sandbox)
        } else {
            drop(sandbox.tmux(&["kill-server"]))
        }
        ["half", "behind", "queued"].iter().for_each(|job| drop(sandbox.ended(job)));
        sandbox.sh(": > ran");
        sandbox.open("end");
        let actions = |flags| {
            recover(&sandbox, flags)
                .iter()
                .map(|it| it["action"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(actions(&["--dry-run"]), ["needs_commands", "needs_commands", "would_recover"]);
        assert_eq!(actions(&[]), ["needs_commands", "needs_commands", "recovered"]);
        sandbox.ended("queued");
        assert_eq!(actions(&["--commands"]), ["recovered", "recovered"]);
        assert_eq!(sandbox.ended("behind")["status"], "done");
        assert_eq!(sandbox.run(&["recover", "--commands"]).ok(), "There is nothing to recover.");
        assert_eq!(sandbox.read("ran"), "queued\nhalf\nbehind\n");
    }
}

#[test]
fn a_list_goes_on_without_its_half_run_item_until_that_is_asked_for() {
    for is_over_by_then in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.write("list", "1\n2\n3\n");
        let script = format!("echo $1 >> ran; test $1 = 1 || {}", sandbox.gate("end"));
        sandbox.launch(&["--name", "all", "--each", "list", "-j", "1", &script]);
        until("the second has begun", || sandbox.sh("cat ran || true") == "1\n2");
        cut_the_power(&sandbox);
        assert_fields(&recover(&sandbox, &[])[0], json!({"action": "recovered", "half_run": [2]}));
        if is_over_by_then {
            sandbox.open("end");
            assert_eq!(sandbox.ended("all")["status"], "failed");
        }
        assert_fields(
            &recover(&sandbox, &[])[0],
            json!({"action": "needs_commands", "half_run": [2]}),
        );
        assert_eq!(recover(&sandbox, &["--commands"])[0]["action"], "recovered");
        sandbox.open("end");
        assert_eq!(sandbox.ended("all")["status"], "done");
        assert_eq!(
            (sandbox.read("ran").as_str(), recover(&sandbox, &["--commands"]).len()),
            ("1\n2\n3\n2\n", 0)
        );
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_batch_runs_only_its_unfinished_members() {
    let (sandbox, model) = with_model();
    sandbox.write(
        "batch.json",
        json!([{"name": "a", "prompt": "first"}, {"name": "b", "prompt": "second"}]).to_string(),
    );
    sandbox.task(&["--name", "pair", "--batch", "batch.json"]);
    model.worker("first").say("ANSWER ONE");
    let _thinking = model.worker("second");
    sandbox.shows("pair", "/members/0/status", "done");
    cut_the_power(&sandbox);
    assert_eq!(recover(&sandbox, &[]).len(), 1);
    model.worker("second").say("ANSWER TWO");
    let result = sandbox.ended("pair")["result"].to_string();
    assert!(
        result.contains("ANSWER ONE") && result.contains("ANSWER TWO") && model.is_idle(),
        "{result}"
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_night_of_forty_items_a_loop_and_two_agents_survives_a_power_cut() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[(".gitignore", "list\nran\nonce\ngpu-*\n")]);
    sandbox.configure(json!({"pools": {"gpu": {"values": ["0", "1"]}}}));
    sandbox.sh("seq 40 > list");
    let script = format!(
        "{CLAIM_GPU}; echo $1 >> ran; case $1 in 7) ! mkdir once;; 2[01]) {};; esac",
        sandbox.gate("morning")
    );
    sandbox.launch(&[
        "--name",
        "train",
        "--each",
        "list",
        "-j",
        "8",
        "--needs",
        "gpu",
        "--retries",
        "1",
        &script,
    ]);
    let is_past = |prompt: &'static str| {
        model.next_where(move |it| it.heard().contains(prompt) && it.roles().contains(&"tool"))
    };
    sandbox.task(&["--name", "one", "look left"]);
    sandbox.task(&["--name", "two", "look right"]);
    sandbox
        .run(&[
            "loop",
            "--name",
            "fix",
            "--task",
            "fix both",
            "--check",
            "test -s kept",
            "--check",
            "test -s fixed",
        ])
        .ok();
    model.worker("fix both").bash("echo 1 > kept");
    is_past("fix both").say("One is fixed.");
    model.worker("fix both").bash("echo half > unproven");
    ["look left", "look right"].iter().for_each(|prompt| model.worker(prompt).bash("echo SEEN"));
    let _thinking = ["fix both", "look left", "look right"].map(is_past);
    until("two items are under way", || statuses(&sandbox, "train")[19..21] == ["running"; 2]);
    until("they have begun", || sandbox.sh("grep -cx '2[01]' ran || true") == "2");

    cut_the_power(&sandbox);
    assert_eq!(
        sandbox.run(&["summary", "--json"]).json()["to_recover"].as_array().unwrap().len(),
        4
    );
    sandbox.open("morning");
    assert!(recover(&sandbox, &["--commands"]).iter().map(|it| &it["action"]).eq(["recovered"; 4]));
    for prompt in ["look left", "look right"] {
        let resumed = model.worker(prompt);
        assert_has(&resumed.heard(), "SEEN");
        resumed.say("Nothing there.");
    }
    model.worker("fix both").bash("test -s kept && test ! -e unproven && echo 1 > fixed");
    is_past("fix both").say("Both are fixed.");
    sandbox.run(&["wait", "train", "one", "two", "fix"]).ok();
    assert_eq!(
        sandbox.sh("sort -n ran | uniq -d | xargs; sort -u ran | wc -l; test ! -e shared"),
        "7 20 21\n40"
    );
    assert_fields(&sandbox.record("train"), json!({"items": {"done": 40, "flaky": 1}}));
    sandbox.run(&["summary"]).is(expect![[r#"
        exit 0
        out| Work to land
        out|   fix: green; 2 files, 2 lines
        out|     > fix both
        out|     pi-bg worktree diff fix
        out| In the last 24h: 4 done; $2.25.
    "#]]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_reopened_pi_says_that_there_is_something_to_recover() {
    let (sandbox, _model) = set_up();
    sandbox.launch(&["sleep 600"]);
    cut_the_power(&sandbox);
    Screen::open(&sandbox, "pi").shows("1 background job was interrupted. Run `pi-bg recover`.");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agents_own_jobs_are_recovered_with_it_and_a_commands_are_left_to_it() {
    let (sandbox, model) = with_model();
    sandbox.task(&["--name", "agent", "go"]);
    model.next().bash("bg_bash --name agents 'sleep 600'");
    let _thinking = model.next();
    sandbox.printed(
        &sandbox.launch(&["--name", "script", "bg_bash --name scripts 'sleep 600'; sleep 600"]),
        "pi-bg-scripts",
    );
    cut_the_power(&sandbox);
    let jobs: Vec<_> = recover(&sandbox, &["--commands"])
        .iter()
        .map(|it| sandbox.record(it["job"].as_str().unwrap())["slug"].clone())
        .collect();
    assert_eq!(jobs, ["agent", "agents", "script"]);
    assert_eq!(sandbox.run(&["summary", "--json"]).json()["to_recover"], json!([]));
}

#[test]
fn an_interrupted_job_is_kept_until_it_is_recovered_or_killed() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"retention": 0}));
    let job = sandbox.launch(&["sleep 600"]);
    cut_the_power(&sandbox);
    sandbox.run(&["clean"]).ok();
    assert_eq!(recover(&sandbox, &[]).len(), 1);
    sandbox.run(&["kill", &job]).ok();
    assert_eq!(recover(&sandbox, &["--commands"]).len(), 0);
}
