//! What a loop does before any agent runs, and the verbs around its manifest.

use serde_json::{Value, json};

use crate::support::{Outcome, Run, Sandbox, assert_has, is_running};

fn repo() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "good\n")]);
    sandbox.configure(json!({"pi_bin": "false"}));
    sandbox
}

fn run(sandbox: &Sandbox, sensors: Value) -> Outcome {
    sandbox.write(
        ".pi/harness.json",
        json!({"task": "go", "sandbox": "off", "sensors": sensors}).to_string(),
    );
    sandbox.run(&["loop", "--wait"])
}

#[test]
fn the_first_readings_can_end_a_loop() {
    let sandbox = repo();
    assert_has(&run(&sandbox, json!([{"name": "a", "cmd": "true"}])).ok(), "Green from the start");
    let proves_nothing =
        run(&sandbox, json!([{"name": "a", "cmd": "true", "expect": "fail"}])).exits(2);
    assert_has(&proves_nothing.stderr, "expected to fail but passes");

    let slow = json!({"name": "p", "kind": "premise", "timeoutMs": 5000, "cmd": "sleep 600 & echo $! > ~/work/pids; wait"});
    let false_premise =
        run(&sandbox, json!([slow, {"name": "a", "cmd": "touch ~/ran", "after": ["p"]}])).exits(2);
    assert_has(&false_premise.stdout, "timed out");
    assert!(!is_running(sandbox.pids(1)[0]) && !sandbox.home.join("ran").exists());
    assert_eq!(sandbox.branches(), "main");
}

#[test]
fn a_broken_manifest_is_refused_with_its_fault() {
    let sandbox = repo();
    sandbox.run(&["loop"]).fails(2, "pi-bg loop init");
    let after = |name: &str, after: &str| json!({"name": name, "cmd": "true", "after": [after]});
    run(&sandbox, json!([])).fails(2, "1 to 200 sensors");
    run(&sandbox, json!([{"name": "a"}])).fails(2, "missing field `cmd`");
    run(&sandbox, json!([after("a", "b"), after("b", "a")])).fails(2, "a → b → a");
    run(&sandbox, json!([after("a", "typo")])).fails(2, "\"typo\", which is none");
    sandbox.write(".pi/harness.json", "{\n\"task\": \"go\",\n\"sandbox\": \"maybe\"}");
    sandbox.run(&["loop"]).fails(2, "line 3");
    assert!(sandbox.records().is_empty());
}

#[test]
fn what_this_machine_cannot_give_is_said() {
    let sandbox = repo();
    ["bwrap", "systemd-run"].iter().for_each(|name| {
        drop(sandbox.script(&format!("../bin/{name}"), "echo not here >&2; exit 1"))
    });
    let launch = |wanted: &str| {
        let manifest = json!({"task": "go", "sandbox": wanted, "limits": {"memoryMax": "1G"}, "colour": 1,
                              "sensors": [{"name": "a", "cmd": "true"}]});
        sandbox.write(".pi/harness.json", manifest.to_string());
        sandbox.command("bash").args(["-c", "PATH=~/bin:$PATH bg_loop --wait"]).run()
    };
    let outcome = launch("auto").exits(0);
    for said in ["no sandbox (not here)", "limits are not applied", "mean nothing here: colour"] {
        assert_has(&outcome.stderr, said);
        assert_has(&outcome.stdout, said);
    }
    launch("require").fails(2, "requires a sandbox");
}

/// A test cannot count on a systemd, so a script notes how it is called.
#[test]
fn sensors_run_under_the_limits() {
    let sandbox = repo();
    sandbox.script(
        "../bin/systemd-run",
        r#"echo "$*" >> ~/calls; until [[ $1 == -- ]]; do shift; done; exec "$@""#,
    );
    let limits = json!({"memoryMax": "1G", "cpuQuota": 150, "tasksMax": 99});
    let manifest = json!({"task": "go", "limits": limits, "sensors": [{"name": "a", "cmd": "test $HOME = ~"}]});
    sandbox.write(".pi/harness.json", manifest.to_string());
    sandbox.sh("PATH=~/bin:$PATH bg_loop --wait");
    let expected =
        "--property=MemoryMax=1G --property=CPUQuota=150% --property=TasksMax=99 -- bash /";
    assert_has(&sandbox.read("../calls"), expected);
}

#[test]
fn in_a_linked_worktree_a_loop_runs_there() {
    let sandbox = repo();
    sandbox.sh("git worktree add -q ../linked");
    let record = sandbox
        .run(&["loop", "--cwd", "../linked", "--task", "go", "--check", "true", "--wait", "--json"])
        .json();
    assert_eq!(
        (&record["cwd"], &record["worktree"]),
        (&json!(sandbox.home.join("linked")), &Value::Null)
    );
}

#[test]
fn init_writes_a_manifest_for_each_language_and_replaces_none() {
    let scripts = r#"{"scripts": {"build": "x", "test": "x"}}"#;
    for (marker, command) in [
        ("Cargo.toml", "cargo test"),
        ("go.mod", "go vet"),
        ("package.json", "npm run build"),
        ("setup.py", "pytest"),
    ] {
        let sandbox = repo();
        sandbox.run(&["loop", "init"]).fails(2, "what kind of project");
        sandbox.write(marker, scripts);
        sandbox.run(&["loop", "init", "--task", "say \"hi\""]).ok();
        assert_has(&sandbox.read(".pi/harness.json"), command);
        sandbox.run(&["loop", "init"]).fails(2, "exists");
        // It gets this far only with a valid manifest.
        sandbox.run(&["loop", "verify"]).fails(2, "has a canary");
    }
}

#[test]
fn verify_plants_each_canary_in_a_scratch_copy() {
    let sandbox = repo();
    sandbox.write("uncommitted", "");
    let sharp = json!({"name": "sharp", "cmd": "grep good file && test -e uncommitted", "canary": "echo bad > file"});
    let blind = json!({"name": "blind", "cmd": "test -s file", "canary": "echo bad > file"});
    let verify = |sensors: Value| {
        sandbox.write(".pi/harness.json", json!({"task": "go", "sensors": sensors}).to_string());
        let (before, outcome) = (sandbox.checkout(), sandbox.run(&["loop", "verify"]));
        assert_eq!(sandbox.checkout(), before);
        outcome
    };
    assert_eq!(
        verify(json!([sharp, {"name": "bare", "cmd": "true"}])).ok(),
        "ok    sharp flips from green\n-     bare has no canary"
    );
    assert_has(&verify(json!([sharp, blind])).exits(1).stdout, "FAIL  blind stays green");

    sandbox.configure(json!({"worktree_setup": "mkdir out"}));
    let build = json!({"name": "build", "cmd": "cp file out/built"});
    let built = json!({"name": "built", "after": ["build"], "cmd": "grep good out/built", "canary": "echo bad > file"});
    assert_has(&verify(json!([built, build])).ok(), "built flips from green");
    sandbox.configure(json!({"worktree_setup": "exit 3"}));
    verify(json!([sharp])).fails(1, "worktree_setup failed: (exit code 3)");
}
