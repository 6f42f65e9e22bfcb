use serde_json::json;

use super::{edit, race_and_merge, start};
use crate::support::model::{Model, Request};
use crate::support::pi::{Pi, set_up, with_model};
use crate::support::*;

fn on(model: &Model, name: &str) -> Request {
    model.next_where(|request| request.is_worker() && request.body["model"] == name)
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_first_green_wins_with_one_notice_and_a_losers_work_can_still_be_landed() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[]);
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("race");
    let call = json!({"name": "r", "task": "go", "check": ["test -e fixed"], "attempts": 2, "models": ["small", "large"]});
    model.parent().call("bg_loop", call);
    model.parent().say("started");
    on(&model, "small").bash("touch half");
    let _thinking = on(&model, "small");
    edit(&model, on(&model, "large"), "echo 1 > fixed");

    let request = model.parent();
    assert_count(&request.news(), "has won", 1);
    request.say("ok");
    pi.settles();
    pi.is_quiet(&sandbox, &model);
    sandbox.run(&["loop", "report"]).is(expect![[r#"
        exit 0
        out| r is done after SPAN (exit code 0).
        out| Changed: A fixed.
        out| Its worktree is kept at ~/work/.worktrees/r-2. `pi-bg worktree diff r` shows the work; merge or discard in place of diff settles it.
        out| At: 2 of 2 ended.
        out| ATTEMPT  AGENT  RESULT   ITERATIONS  WORK             COST
        out| r-1      small  stopped  1           1 file, 0 lines  $0.25
        out| r-2      large  green    1           1 file, 1 line   $0.50
        out| r-2 has won.
        out| Used: 3 turns, 2 tool calls, 330 tokens, $0.75.
    "#]]);
    sandbox.run(&["worktree", "list"]).is(expect![[r#"
        exit 0
        out| JOB  STATUS       WORK             WORKTREE
        out| r    done, green  1 file, 1 line   ~/work/.worktrees/r-2
        out| r-1  killed       1 file, 0 lines  ~/work/.worktrees/r-1
    "#]]);
    sandbox.run(&["worktree", "merge", "r", "--discard"]).is(expect![[r#"
        exit 0
        out| Committed to main in ~/work as HASH: A fixed.
        out| Removed ~/work/.worktrees/r-2 and the branch agent/r-2.
        out| These attempts still have their worktrees: r-1.
        err| [pi-bg] checking the work of pi-bg-r-TIME on main
        err| [pi-bg] check test -e fixed: green
    "#]]);
    sandbox.run(&["worktree", "apply", "r-1"]).ok();
    assert_eq!(sandbox.sh("echo *"), "fixed half");
    sandbox.run(&["worktree", "list"]).is(expect![[r#"
        exit 0
        out| No work waits to be landed.
    "#]]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_best_is_green_then_smallest_then_cheapest_and_attempts_share_the_slots() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    sandbox.configure(json!({"max_parallel": 1}));
    let manifest = json!({"task": "go", "models": ["small", "large", "third"], "maxIterations": 1,
                          "checks": [{"name": "s", "cmd": "test -e fixed"}]});
    let job = start(&sandbox, manifest, &["--attempts", "4", "--pick", "best"]);
    let mut smalls = ["true", "seq 9 > fixed"].into_iter();
    for _ in 0..4 {
        let request = model.next();
        let running = sandbox
            .records()
            .into_iter()
            .filter(|job| job["kind"] == "pi" && job["status"] == "running");
        assert_eq!(running.count(), 1);
        match request.body["model"].as_str().unwrap() {
            "small" => edit(&model, request, smalls.next().unwrap()),
            "large" => {
                request.bash("true");
                edit(&model, model.next(), "echo 1 > fixed");
            }
            _ => edit(&model, request, "echo 2 > fixed"),
        }
    }
    let winner = sandbox.ended("l-3");
    assert_fields(
        &sandbox.ended(&job),
        json!({"status": "done", "winner": winner["name"], "worktree": winner["worktree"]}),
    );

    let again = sandbox.run(&["restart", &job]).ok();
    assert!(sandbox.record(&again)["worktree"].is_null());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_race_that_nobody_wins_fails_and_one_that_makes_no_sense_is_refused() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let job = start(
        &sandbox,
        json!({"task": "go", "maxIterations": 1, "checks": [{"name": "s", "cmd": "false"}]}),
        &["--attempts", "2"],
    );
    (0..2).for_each(|_| model.next().say("I give up."));
    assert_fields(
        &sandbox.ended(&job),
        json!({"status": "failed", "exit_code": 1, "worktree": null}),
    );
    let calls: [&[&str]; 3] =
        [&["--attempts", "9"], &["--attempts", "2", "--in-place"], &["--backend", "nobody"]];
    all_are(
        calls.map(|flags| sandbox.bg(&["loop"]).args(flags).run()),
        expect![[r#"
        exit 2
        err| error: a race has 2 to 8 attempts
        err| hint: leave the number out for a single loop
        exit 2
        err| error: a race is of one loop, with a worktree for each attempt
        err| hint: leave out the attempts, or else the graph and --in-place
        exit 2
        err| error: no backend named "nobody"
        err| hint: there are pi, claude, gemini, cursor, copilot, opencode, agy, codex; the setting `backends` adds others
    "#]],
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_race_fixes_a_cargo_workspace_one_of_whose_bugs_is_a_compile_error() {
    let (sandbox, model) = with_model();
    let package = |name| {
        format!(
            "[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n[lib]\ndoctest = false\n"
        )
    };
    sandbox.write(
        "a/src/lib.rs",
        "pub fn add(a: u8, b: u8) -> u8 { a + c }\n#[test] fn adds() { assert_eq!(add(2, 3), 5) }",
    );
    sandbox.write(
        "b/src/lib.rs",
        "pub fn double(a: u8) -> u8 { a * 3 }\n#[test] fn doubles() { assert_eq!(double(2), 4) }",
    );
    let workspace = "[workspace]\nmembers = ['a', 'b']\nresolver = '2'\n";
    sandbox.write("Cargo.toml", workspace);
    ["a", "b"]
        .iter()
        .for_each(|name| drop(sandbox.write(format!("{name}/Cargo.toml"), package(name))));
    // rustup finds its toolchains through the home.
    let rustup =
        std::env::var("RUSTUP_HOME").unwrap_or(std::env::var("HOME").unwrap() + "/.rustup");
    sandbox.sh(&format!("ln -s '{rustup}/' ~/.rustup; cargo generate-lockfile --offline"));
    sandbox.repo(&[]);
    // In a shared folder, each attempt would run whichever build came last.
    sandbox.write(
        "../.cargo/config.toml",
        format!("build.target-dir = '{}/shared'", sandbox.home.display()),
    );
    let fixes = ["sed -i 's/a + c/a + b/' a/src/lib.rs", "sed -i 's/* 3/* 2/' b/src/lib.rs"];
    race_and_merge(&sandbox, &model, fixes, "echo '(' >> b/src/lib.rs", "cargo test");
}
