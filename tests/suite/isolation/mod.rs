//! Worktrees, the git guard, loops and graphs, against real git.

mod backups;
mod bounds;
mod branches;
mod bytes;
mod checked;
mod copies;
mod graphs;
mod guard;
mod hooks;
mod judge;
mod landing;
mod landing_loops;
mod loops;
mod manifests;
mod node;
mod python;
mod races;
mod setups;
mod verdicts;
mod within;
mod worktrees;

use serde_json::Value;

use crate::support::model::{Model, Request};
use crate::support::{Run, Sandbox};

/// A prefix for a command, under which the kernel gives no mount namespace. The limit holds only in
/// the command's own user namespace.
const WITHOUT_NAMESPACES: &str = if cfg!(target_os = "linux") {
    r#"unshare --user --map-root-user sh -c 'echo 0 > /proc/sys/user/max_mnt_namespaces; exec "$@"' -"#
} else {
    ""
};

/// A repository with an edited file, an untracked one and an ignored one.
fn dirty_repo(sandbox: &Sandbox) {
    sandbox.repo(&[
        ("file", "committed\n"),
        ("sub/clean", "clean\n"),
        (".gitignore", ".env\nbuild\n"),
    ]);
    sandbox.sh("echo mine >> file; echo mine > notes; echo secret > .env");
}

/// Has an agent run a script and then end. Returns the script's output.
fn agent_runs(model: &Model, script: &str) -> String {
    model.worker("").bash(script);
    let request = model.worker("");
    let output = request.news();
    request.say("ok");
    output
}

/// The command with which a result says to get files back.
#[track_caller]
fn remedy(result: &str) -> &str {
    let at = result.find("cp -RPf").unwrap_or_else(|| panic!("no remedy in: {result}"));
    result[at..].lines().next().unwrap()
}

/// Runs a script in a worktree of its own, and returns the final record.
#[track_caller]
fn isolated(sandbox: &Sandbox, name: &str, flags: &[&str], script: &str) -> Value {
    let record = sandbox
        .ended(&sandbox.launch(&[&["--worktree", "--name", name], flags, &[script]].concat()));
    assert_eq!(record["status"], "done", "{}", sandbox.log(name));
    record
}

/// Ends an iteration whose agent runs this script.
fn edit(model: &Model, request: Request, script: &str) {
    let name = request.body["model"].clone();
    request.bash(script);
    model
        .next_where(|next| next.body["model"] == name && next.roles().contains(&"tool"))
        .say("I have fixed it.");
}

/// Starts a loop named `l`.
fn start(sandbox: &Sandbox, manifest: Value, flags: &[&str]) -> String {
    sandbox.write(".pi/harness.json", manifest.to_string());
    sandbox.command("bg_loop").args(["--name", "l"]).args(flags).run().ok()
}

fn verdicts(record: &Value) -> Vec<&str> {
    let history = record["standing"]["history"].as_array().unwrap();
    history.iter().map(|it| it["verdict"].as_str().unwrap()).collect()
}

/// In a project with two bugs: `loop init`, a race in which one attempt fixes them one at a time,
/// one breaks the code and one does nothing, and a merge after which the checkout's tests pass.
fn race_and_merge(sandbox: &Sandbox, model: &Model, fixes: [&str; 2], harm: &str, tests: &str) {
    assert_ne!(sandbox.command("bash").args(["-c", tests]).run().code, Some(0));
    sandbox.run(&["loop", "init"]).ok();
    let race =
        sandbox.sh("bg_loop --name race --attempts 3 --model small --model large --model third");
    let on = |name: &'static str| model.next_where(move |request| request.body["model"] == name);
    let _thinking = on("third");
    edit(model, on("large"), harm);
    let _thinking = on("large");
    fixes.iter().for_each(|fix| edit(model, on("small"), fix));

    assert_eq!(sandbox.ended(&race)["status"], "done", "{}", sandbox.log(&race));
    assert_eq!(verdicts(&sandbox.record("race-1")), ["kept", "green"]);
    assert!(matches!(verdicts(&sandbox.record("race-2"))[..], ["rolled_back" | "undecided"]));
    sandbox.run(&["worktree", "merge", "race"]).ok();
    assert_eq!(sandbox.sh(&format!("{tests} >&2; git status --porcelain")), "?? .pi/");
}
