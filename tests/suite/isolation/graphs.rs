use serde_json::{Value, json};

use crate::support::pi::with_model;
use crate::support::{Sandbox, all_are, assert_fields, assert_has, expect};

fn start(sandbox: &Sandbox, nodes: Value) -> String {
    sandbox.write("graph.json", json!({"nodes": nodes}).to_string());
    sandbox.run(&["loop", "--graph", "graph.json", "--name", "g", "--parent", "me"]).ok()
}

fn states(record: &Value) -> String {
    let members = record["members"].as_array().unwrap().iter();
    members.map(|m| format!("{}={} ", m["name"], m["status"]).replace('"', "")).collect()
}

#[test]
fn nodes_run_side_by_side_and_build_on_their_dependencies_work() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "1\n2\n3\n4\n5\n")]);
    let side = |own: &str, other: &str, line| {
        format!(
            "sed s/{line}/{own}/ file > {own}; cp {own} file; touch ~/{own}.open; {}; test ! -e {other}",
            sandbox.gate(other)
        )
    };
    let job = start(
        &sandbox,
        json!([
            {"name": "join", "cmd": "echo $(cat file) > joined; test ! -e apart", "after": ["left", "right"]},
            {"name": "apart", "cmd": "touch apart"},
            {"name": "left", "cmd": side("left", "right", 1)},
            {"name": "right", "cmd": side("right", "left", 5)},
        ]),
    );
    let record = sandbox.ended(&job);
    assert_eq!(
        states(&record),
        "left=done right=done join=done apart=done ",
        "{}",
        sandbox.log(&job)
    );
    assert_fields(&record, json!({"kind": "group", "status": "done", "exit_code": 0}));
    assert_eq!(
        (sandbox.pending(), sandbox.branches()),
        (vec![format!("{job}.finished")], "agent/g main".into())
    );
    sandbox.run(&["worktree", "merge", &job]).ok();
    assert_eq!(
        sandbox.sh("cat joined; echo $(git ls-files)"),
        "left 2 3 4 right\napart file joined left right"
    );
}

#[test]
fn a_failure_or_a_conflict_skips_what_depends_on_it_and_loses_no_work() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "")]);
    let job = start(
        &sandbox,
        json!({
            "bad": {"cmd": "echo HALF > half; exit 3"},
            "bad-child": {"cmd": "touch ~/ran", "after": "bad"},
            "bad-grandchild": {"cmd": "touch ~/ran", "after": "bad-child"},
            "first": {"cmd": "echo FIRST > file"},
            "gate": {"cmd": "touch ~/first.open", "after": "first"},
            "second": {"cmd": format!("echo SECOND > file; {}", sandbox.gate("first"))},
        }),
    );
    let record = sandbox.ended(&job);
    assert_eq!(
        states(&record),
        "bad=failed bad-child=skipped bad-grandchild=skipped first=done gate=done second=failed "
    );
    assert_fields(&record, json!({"status": "failed", "exit_code": 1}));
    let result = record["result"].as_str().unwrap();
    assert_has(
        result,
        "conflicts with other work in: file; its work is in refs/pi-bg/g-second/discarded",
    );
    let kept = "git show refs/pi-bg/g-bad/discarded:half refs/pi-bg/g-second/discarded:file; cat .worktrees/*/file; ! test -e ~/ran";
    assert_eq!(sandbox.sh(kept), "HALF\nSECOND\nFIRST");
}

#[test]
fn a_bad_graph_is_refused_whole_and_a_kill_stops_every_node() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let node = |name: &str, after: &[&str]| json!({"name": name, "cmd": "echo $$ >> ~/work/pids; exec sleep 600", "after": after});
    let graphs = [
        json!([node("ok", &[]), node("a", &["b"]), node("b", &["a"])]),
        json!([node("a", &[]), node("a", &[])]),
        json!([node("a", &[]), {"name": "b", "manifest": "none.json"}]),
    ];
    let launch = |nodes| {
        sandbox.write("graph.json", json!({"nodes": nodes}).to_string());
        sandbox.run(&["loop", "--graph", "graph.json"])
    };
    all_are(
        graphs.map(launch),
        expect![[r#"
        exit 2
        err| error: ~/work/graph.json: the nodes form a cycle: a → b → a
        err| hint: remove one of those from an `after`
        exit 2
        err| error: ~/work/graph.json: two nodes are named "a"
        err| hint: rename one
        exit 2
        err| error: ~/work/graph.json: node "b": there is no file none.json
        err| hint: check its path
    "#]],
    );
    let job = start(&sandbox, json!([node("a", &[]), node("b", &[]), node("c", &["a"])]));
    let pids = sandbox.pids(2);
    let record = &sandbox.run(&["kill", &job, "--json"]).json()["jobs"][0];
    assert_eq!(states(record), "a=killed b=killed c=skipped ");
    assert!(!pids.into_iter().any(crate::support::is_running));
    assert_eq!(sandbox.branches(), "main");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_loop_is_a_node_like_any_other() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let manifest =
        json!({"task": "copy it", "sensors": [{"name": "copied", "cmd": "cmp made copy"}]});
    sandbox.write("loops/copy.json", manifest.to_string());
    let job = start(
        &sandbox,
        json!([
            {"name": "make", "cmd": "echo x > made"},
            {"name": "copy", "manifest": "loops/copy.json", "after": ["make"]},
        ]),
    );
    model.next().bash("cp made copy");
    model.next().say("copied");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "usage": {"cost": 0.5}}));
    assert_eq!((sandbox.sh("cat .worktrees/*/copy"), sandbox.pending().len()), ("x".into(), 1));
}

#[test]
fn the_result_says_why_a_command_failed() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let job = start(&sandbox, json!([{"name": "t", "cmd": "seq 100; echo THE REASON; exit 2"}]));
    let result = sandbox.ended(&job)["result"].as_str().unwrap().to_owned();
    assert_has(&result, "t: failed (exit code 2) [pi-bg-g-t-");
    assert_has(&result, "  100\n  THE REASON");
}
