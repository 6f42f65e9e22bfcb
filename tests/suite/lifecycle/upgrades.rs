//! What users have stored with a release opens, whole. Never change the files in `tests/frozen/`.
//!
//! `home.tar.gz` is a home, once `/tmp/frozen`, in which the release ran every kind of job. Those
//! named `cut-…` were interrupted, by a killed tmux server or by a power cut. `said.json` is what
//! the release itself then said of them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::pi::with_model;
use crate::support::*;

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen");

/// Unpacks the frozen home into the sandbox, and points its paths there.
fn thaw(sandbox: &Sandbox) {
    let archive = format!("{FROZEN}/0.1.0/home.tar.gz");
    sandbox.command("tar").args(["-xzf", &archive, "-C"]).arg(&sandbox.home).run().ok();
    for file in Sandbox::files_under(&sandbox.home) {
        if !file.is_symlink()
            && let Ok(text) = fs::read_to_string(&file)
            && text.contains("/tmp/frozen")
        {
            fs::write(&file, text.replace("/tmp/frozen", sandbox.home.to_str().unwrap())).unwrap();
        }
    }
}

fn thawed() -> Sandbox {
    let sandbox = Sandbox::new();
    thaw(&sandbox);
    sandbox
}

fn read_json(file: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

fn said(what: &str) -> serde_json::Map<String, Value> {
    read_json(format!("{FROZEN}/0.1.0/said.json"))[what].as_object().unwrap().clone()
}

/// Later versions may add fields, at any depth.
#[track_caller]
fn assert_within(frozen: &Value, now: &Value, place: &str) {
    match frozen {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_within(value, &now[key], &format!("{place}/{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            for (at, item) in items.iter().enumerate() {
                assert_within(item, &now[at], &format!("{place}/{at}"));
            }
        }
        _ => assert_eq!(frozen, now, "{place}"),
    }
}

#[test]
fn every_kind_of_job_keeps_its_record_and_its_log() {
    let sandbox = thawed();
    let statuses = said("statuses");
    let stored = |name: &String| read_json(sandbox.state().join(format!("{name}.json")));
    let records: Vec<_> = statuses.keys().map(stored).collect();
    let list = sandbox.run(&["list", "--json"]).exits(0);
    assert_eq!(list.stderr, "");
    assert_eq!(list.json().as_array().unwrap().len(), statuses.len());

    for ((name, status), mut frozen) in statuses.iter().zip(records) {
        let now = sandbox.record(name);
        assert_eq!(&now["status"], status, "{name}");
        if status == "lost" {
            let changed = "status completed_at error output_bytes members items worktree";
            let fields = frozen.as_object_mut().unwrap();
            fields.retain(|key, _| !changed.split(' ').any(|field| field == key));
        }
        assert_within(&frozen, &now, name);
        assert_has(&sandbox.run(&["status", name]).ok(), name);
        assert_eq!(sandbox.log(name), sandbox.read(sandbox.state().join(format!("{name}.log"))));
    }
    assert_eq!(sandbox.live(), [""; 0]);
    assert_eq!(sandbox.log("ビルド"), "built\n");
}

#[test]
fn lists_keep_their_items() {
    let sandbox = thawed();
    for (list, items) in said("items") {
        assert_within(&items, &sandbox.run(&["items", &list, "--json"]).json(), &list);
    }
    assert_eq!(sandbox.run(&["logs", "commands", "--item", "1"]).ok(), "item good");
    assert_has(&sandbox.run(&["logs", "agents", "--item", "1"]).ok(), "An answer.");
}

#[test]
fn the_summary_and_the_pending_notices_are_as_they_were() {
    let sandbox = thawed();
    let mut summary = sandbox.run(&["summary", "--since", "36500d", "--json"]).json();
    for matters in summary.as_object_mut().unwrap().values_mut().filter_map(Value::as_array_mut) {
        *matters = matters.iter().map(|matter| matter["job"].clone()).collect();
        matters.sort_by_key(Value::to_string);
    }
    let mut frozen = said("summary");
    // A sum of fractions depends on their order.
    frozen["usage"].as_object_mut().unwrap().remove("cost");
    assert_within(&frozen.into(), &summary, "summary");

    let watch = sandbox.watch("p");
    assert_fields(&watch.json(), json!({"kind": "matched", "line": "ready"}));
    assert_fields(&watch.json(), json!({"kind": "finished", "status": "failed"}));
}

#[test]
fn every_interrupted_job_can_be_recovered() {
    let sandbox = thawed();
    let planned = sandbox.run(&["recover", "--dry-run", "--json"]).json();
    let by_name = |step: &Value| (step["job"].as_str().unwrap().to_owned(), step.clone());
    let planned: serde_json::Map<_, _> = planned.as_array().unwrap().iter().map(by_name).collect();
    assert_eq!(planned.len(), said("recover").len());
    assert_within(&said("recover").into(), &planned.into(), "recover");
}

#[test]
fn unlanded_work_lands() {
    let sandbox = thawed();
    for job in ["ビルド", "agent", "loop", "batch-a", "graph", "race"] {
        sandbox.run(&["worktree", "merge", job]).ok();
    }
    assert_eq!(sandbox.sh("echo $(cat *.txt)"), "agent command node loop member node race");
    assert_eq!(sandbox.sh("git status --porcelain"), "");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agents_conversation_can_be_resumed() {
    let (sandbox, model) = with_model();
    thaw(&sandbox);
    sandbox.script("../bin/pi", r#"exec pi "$@""#);
    let resumed = sandbox.task(&["--resume", "agent", "SECOND"]);
    let request = model.worker("SECOND");
    assert_has(&request.heard(), "WRITE agent");
    request.say("more");
    assert_fields(&sandbox.ended(&resumed), json!({"result": "more", "task": {"max_turns": 9}}));
}

#[test]
fn the_earliest_records_load_whole() {
    let sandbox = Sandbox::new();
    let files = Sandbox::files_under(&Path::new(FROZEN).join("v1"));
    assert!(files.len() >= 4);
    for frozen in files.iter().map(read_json) {
        let name = frozen["name"].as_str().unwrap();
        sandbox.write(sandbox.state().join(format!("{name}.json")), frozen.to_string());
        assert_within(&frozen, &sandbox.record(name), name);
        sandbox.run(&["status", name]).ok();
    }
}
