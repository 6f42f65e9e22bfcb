//! What a loop does before any agent runs, and the verbs around its manifest.

use serde_json::{Value, json};

use crate::support::{Outcome, Run, Sandbox, assert_has, expect, is_running};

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
    sandbox.run(&["loop", "--if-red", "--wait"])
}

#[test]
fn the_first_readings_can_end_a_loop() {
    let sandbox = repo();
    run(&sandbox, json!([{"name": "a", "cmd": "true"}])).is(expect![[r#"
        exit 0
        out| [pi-bg] It stops when its work is green, or after 10 iterations.
        out| [pi-bg] check a: green
        out| Green from the start: no agent was run.
        err| go is done after SPAN (exit code 0).
        err| Its worktree had no changes, and was removed.
    "#]]);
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
    sandbox.run(&["loop"]).is(expect![[r#"
        exit 2
        err| error: there is no .pi/harness.json in ~/work
        err| hint: `pi-bg loop init` writes one; or give --task TEXT and --check CMD
    "#]]);
    let after = |name: &str, after: &str| json!({"name": name, "cmd": "true", "after": [after]});
    run(&sandbox, json!([])).is(expect![[r#"
        exit 2
        err| error: ~/work/.pi/harness.json: a loop needs 1 to 200 checks
        err| hint: a check is a command that must pass: {"name": "test", "cmd": "make test"}
    "#]]);
    run(&sandbox, json!([{"name": "a"}])).is(expect![[r#"
        exit 2
        err| error: ~/work/.pi/harness.json is not valid: missing field `cmd` at line 1 column 52
        err| hint: fix the JSON there; it allows no comments and no trailing commas
    "#]]);
    run(&sandbox, json!([after("a", "b"), after("b", "a")])).is(expect![[r#"
        exit 2
        err| error: ~/work/.pi/harness.json: the checks form a cycle: a → b → a
        err| hint: remove one of those from an `after`
    "#]]);
    run(&sandbox, json!([after("a", "typo")])).is(expect![[r#"
        exit 2
        err| error: ~/work/.pi/harness.json: the check "a" comes after "typo", which is none
        err| hint: correct its `after`
    "#]]);
    sandbox.write(".pi/harness.json", "{\n\"task\": \"go\",\n\"sandbox\": \"maybe\"}");
    sandbox.run(&["loop"]).is(expect![[r#"
        exit 2
        err| error: ~/work/.pi/harness.json is not valid: unknown variant `maybe`, expected one of `auto`, `off`, `require` at line 3 column 18
        err| hint: fix the JSON there; it allows no comments and no trailing commas
    "#]]);
    assert!(sandbox.records().is_empty());
}

#[test]
fn what_this_machine_cannot_give_is_said() {
    let sandbox = repo();
    sandbox.script("../bin/systemd-run", "echo not here >&2; exit 1");
    let launch = |wanted: &str| {
        let manifest = json!({"task": "go", "sandbox": wanted, "limits": {"memoryMax": "1G"}, "colour": 1,
                              "sensors": [{"name": "a", "cmd": "true"}]});
        sandbox.write(".pi/harness.json", manifest.to_string());
        let script =
            format!("PATH=~/bin:$PATH {} bg_loop --if-red --wait", super::WITHOUT_NAMESPACES);
        sandbox.command("bash").args(["-c", &script]).run()
    };
    launch("auto").is(expect![[r#"
        exit 0
        out| [pi-bg] these keys of the manifest mean nothing here: colour
        out| [pi-bg] the agent runs with no sandbox (this machine allows no mount namespace)
        out| [pi-bg] the limits are not applied: systemd-run does not work (not here)
        out| [pi-bg] It stops when its work is green, or after 10 iterations.
        out| [pi-bg] check a: green
        out| Green from the start: no agent was run.
        out| Note: these keys of the manifest mean nothing here: colour.
        out| Note: the agent runs with no sandbox (this machine allows no mount namespace).
        out| Note: the limits are not applied: systemd-run does not work (not here).
        err| warning: these keys of the manifest mean nothing here: colour
        err| warning: the agent runs with no sandbox (this machine allows no mount namespace)
        err| warning: the limits are not applied: systemd-run does not work (not here)
        err| go is done after SPAN (exit code 0).
        err| Its worktree had no changes, and was removed.
    "#]]);
    launch("require").is(expect![[r#"
        exit 2
        err| error: the manifest requires a sandbox: this machine allows no mount namespace
        err| hint: it takes Linux 5.12 with user namespaces; or set "sandbox" to "auto"
    "#]]);
}

/// A test cannot count on a systemd, so a script notes how it is called.
#[test]
fn checks_run_under_the_limits() {
    let sandbox = repo();
    sandbox.script(
        "../bin/systemd-run",
        r#"echo "$*" >> ~/calls; until [[ $1 == -- ]]; do shift; done; exec "$@""#,
    );
    let limits = json!({"memoryMax": "1G", "cpuQuota": 150, "tasksMax": 99});
    let manifest = json!({"task": "go", "limits": limits, "sensors": [{"name": "a", "cmd": "test $HOME = ~"}]});
    sandbox.write(".pi/harness.json", manifest.to_string());
    sandbox.sh("PATH=~/bin:$PATH bg_loop --if-red --wait");
    let expected =
        "--property=MemoryMax=1G --property=CPUQuota=150% --property=TasksMax=99 -- bash /";
    assert_has(&sandbox.read("../calls"), expected);
}

#[test]
fn init_writes_a_manifest_for_each_language_and_replaces_none() {
    let scripts = r#"{"scripts": {"build": "x", "test": "x"}}"#;
    for (marker, command) in [
        ("Cargo.toml", "cargo test --workspace"),
        ("go.mod", "go vet"),
        ("package.json", "npm run build"),
        ("setup.py", "pytest"),
        ("pytest.ini", "pytest"),
        ("tests/test_a.py", "pytest"),
    ] {
        let sandbox = repo();
        sandbox.run(&["loop", "init"]).is(expect![[r#"
            exit 2
            err| error: cannot tell what kind of project this is
            err| hint: name it: pi-bg loop init rust|go|node|python
        "#]]);
        sandbox.write(marker, scripts);
        sandbox.run(&["loop", "init", "--task", "say \"hi\""]).ok();
        assert_has(&sandbox.read(".pi/harness.json"), command);
        sandbox.run(&["loop", "init"]).is(expect![[r#"
            exit 2
            err| error: ~/work/.pi/harness.json exists
            err| hint: edit it, or move it away first
        "#]]);
        // It gets this far only with a valid manifest.
        sandbox.run(&["loop", "verify"]).is(expect![[r#"
            exit 2
            err| error: no check in ~/work/.pi/harness.json has a canary
            err| hint: a canary is a command that plants the fault which its check must catch
        "#]]);
    }
}

#[test]
fn init_looks_above_a_subfolder_and_past_a_package_json_without_tests() {
    let sandbox = repo();
    sandbox.sh("echo {} > package.json; touch tox.ini; mkdir src; cd src; pi-bg loop init");
    assert_has(&sandbox.read("src/.pi/harness.json"), "pytest");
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
    verify(json!([sharp, blind])).is(expect![[r#"
        exit 1
        out| ok    sharp flips from green
        out| FAIL  blind stays green with its canary planted
    "#]]);

    sandbox.configure(json!({"worktree_setup": "mkdir out"}));
    let build = json!({"name": "build", "cmd": "cp file out/built"});
    let built = json!({"name": "built", "after": ["build"], "cmd": "grep good out/built", "canary": "echo bad > file"});
    verify(json!([built, build])).is(expect![[r#"
        exit 0
        out| -     build has no canary
        out| ok    built flips from green
    "#]]);
    sandbox.configure(json!({"worktree_setup": "exit 3"}));
    verify(json!([sharp])).is(expect![[r#"
        exit 1
        err| error: worktree_setup failed: (exit code 3)
        err| hint: fix that setting; it runs at the top of a scratch copy
    "#]]);
}
