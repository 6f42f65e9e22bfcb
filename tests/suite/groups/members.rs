//! A member is a whole launch, and its command is treated like any other.

use serde_json::json;

use super::{graph, has_begun, states, try_graph};
use crate::support::pi::{Pi, set_up, with_model};
use crate::support::*;

const ALONE: &str = "exec 9> ~/turn; flock -n 9 || touch ~/shared; sleep 0.2";

#[test]
fn a_node_takes_the_options_of_a_launch_in_any_spelling() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("sub/file", "")]);
    sandbox.configure(json!({"pools": {"gpu": {"values": ["7"]}}}));
    let job = graph(
        &sandbox,
        json!({
            "//": "a comment",
            "flaky": {"cmd": "! mkdir ~/once", "retries": 1, "_why": "a comment"},
            "bad": {"cmd": "sleep 600", "timeout": "0.1s"},
            "anyway": {"cmd": "echo $PI_BG_GPU > gpu", "afterAny": "bad", "needs": "gpu", "cwd": "sub"},
            "server": {"cmd": format!("echo ready; {}", sandbox.gate("used")), "notify-on": "ready"},
            "client": {"cmd": "touch ~/used.open", "after_match": "server"},
            "list": {"cmd": "touch item-$1", "each": ["a", "b"], "after": "flaky"},
            "inner": {"after": "list", "nodes": [
                {"name": "one", "cmd": "cp item-a one"},
                {"name": "two", "cmd": "cp one two", "after": "one"},
            ]},
        }),
    );
    let record = sandbox.ended(&job);
    assert_eq!(
        states(&sandbox, &job),
        "flaky=done bad=timeout anyway=done server=done client=done list=done inner=done",
        "{}",
        sandbox.log(&job)
    );
    assert_fields(&record, json!({"status": "failed", "flaky": true, "items": {"done": 6}}));
    sandbox.run(&["worktree", "apply", &job]).ok();
    assert_eq!(sandbox.sh("echo * $(cat sub/gpu)"), "item-a item-b one sub two 7");
}

#[test]
fn a_node_gets_the_work_from_before_one_that_has_failed_or_is_still_running() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let serve = format!("echo ready; {}", sandbox.gate("used"));
    let job = graph(
        &sandbox,
        json!({
            "build": {"cmd": "touch built"},
            "bad": {"cmd": "touch broken; false", "after": "build"},
            "report": {"cmd": "test -e built && test ! -e broken", "after_any": "bad"},
            "server": {"cmd": serve, "notify_on": "ready", "after": "build"},
            "client": {"cmd": "touch ~/used.open; test -e built", "after_match": "server"},
        }),
    );
    assert_eq!(sandbox.ended(&job)["error"], "not done: bad", "{}", sandbox.log(&job));
}

#[test]
fn a_server_is_stopped_once_its_clients_have_ended_and_starts_again_for_their_rerun() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let job = graph(
        &sandbox,
        json!({
            "server": {"cmd": "echo $$ > ~/server; echo ready; exec sleep 600", "notify_on": "ready"},
            "client": {"cmd": "kill -0 $(cat ~/server) && ! mkdir ~/once", "after_match": "server"},
        }),
    );
    sandbox.ended(&job);
    assert_eq!(states(&sandbox, &job), "server=done client=failed");
    let again = sandbox.run(&["restart", "--failed", &job]).ok();
    assert_eq!(sandbox.ended(&again)["status"], "done");
}

#[test]
fn a_node_with_a_key_that_would_not_be_honoured_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let nodes = [
        json!({"cmd": "true", "afer": "b"}),
        json!({"cmd": "true", "on": "box,other"}),
        json!({"cmd": "true", "needs": "nothing"}),
        json!({"cmd": "true", "retries": "many"}),
        json!({"cmd": "true", "prompt": "go"}),
        json!({"cmd": "true", "cwd": ".."}),
        json!({"cmd": "true", "base": "main"}),
        json!({"cmd": "true", "after_match": "b"}),
        json!({"nodes": [{"name": "deep", "cmd": "true", "retry": 1}]}),
    ];
    let refusals = nodes.map(|node| try_graph(&sandbox, json!({"a": node, "b": {"cmd": "true"}})));
    all_are(
        refusals,
        expect![[r#"
            exit 2
            err| error: ~/graph.json: node "a": there is no key `afer`
            err| hint: did you mean `after`? A key that starts with `_` is a comment
            exit 2
            err| error: ~/graph.json: node "a": only a race can run on several machines
            err| hint: name one machine
            exit 2
            err| error: there is no pool named "nothing"
            err| hint: `pi-bg pools` lists them; add one to your settings, as in {"pools": {"build": {"size": 2}}}
            exit 2
            err| error: ~/graph.json: node "a": `retries` is not valid: invalid type: string "many", expected u32
            err| hint: correct its value
            exit 2
            err| error: ~/graph.json: node "a": it needs one of `cmd`, `prompt`, `manifest` and `nodes`
            err| hint: a graph is {"nodes": [{"name": "a", "manifest": "a.json"}, {"name": "b", "cmd": "make", "after": ["a"]}]}
            exit 2
            err| error: ~/graph.json: node "a": its `cwd` is outside the graph's checkout
            err| hint: give a folder relative to the graph's directory
            exit 2
            err| error: ~/graph.json: node "a": a node has one worktree, made from the work of the nodes before it
            err| hint: leave out `worktree`, `include_wip`, `base` and `in_place`
            exit 2
            err| error: ~/graph.json: the node "b" has no pattern to match
            err| hint: give it `notify_on`
            exit 2
            err| error: ~/graph.json: node "a": node "deep": there is no key `retry`
            err| hint: there are: command, name, cwd, timeout, after, after_any, after_match, needs, on, env, send, fetch, sbatch, keep_background, worktree, include_wip, base, each, parallel, in, retries, interactive, no_tty, notify_on, repeat, quiet_after
        "#]],
    );
    assert!(sandbox.records().is_empty());
}

#[test]
fn an_untrusted_projects_members_choose_no_backend_and_no_path_outside_it() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.configure(json!({"pi_bin": "true", "backends": {"codex": "true"}}));
    sandbox.write("../private", "secret\n");
    let launch = |verb: &[&str], file: serde_json::Value| {
        sandbox.write("group.json", file.to_string());
        sandbox.bg(verb).args(["group.json", "--include-wip"]).run()
    };
    let node = |node| launch(&["loop", "--graph"], json!({"nodes": {"a": node}}));
    let batch = |task| launch(&["task", "--dry-run", "--batch"], json!([task]));
    let other_backend = json!({"prompt": "go", "backend": "codex"});
    for refusal in [
        node(other_backend.clone()),
        node(json!({"task": "go", "check": "false", "models": ["codex:large"]})),
        node(
            json!({"manifest": {"task": "go", "backend": "codex", "checks": [{"name": "c", "cmd": "false"}]}}),
        ),
        node(json!({"prompt": "go", "each": "../private"})),
        node(json!({"tasks": [{"prompt": "go", "allow_git": true}]})),
        batch(json!({"prompt": "go", "cwd": "~"})),
        batch(other_backend.clone()),
    ] {
        assert_has(&refusal.exits(2).stderr, "the project is not trusted");
    }
    sandbox.run(&["trust"]).ok();
    batch(other_backend).ok();
}

#[test]
fn a_members_log_is_found_by_its_name_or_its_number() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let job = graph(&sandbox, json!({"api": {"cmd": "echo A"}, "ui": {"cmd": "echo U"}}));
    sandbox.ended(&job);
    let log = |item: &str| sandbox.run(&["logs", &job, "--plain", "--item", item]);
    assert_eq!([log("api").ok(), log("ui").ok(), log("2").ok()], ["A", "U", "U"]);
    assert_has(&log("db").exits(2).stderr, "it has api, ui");
}

#[test]
fn only_the_outermost_group_is_offered_for_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let job = graph(&sandbox, json!({"list": {"cmd": "touch $1; false", "each": ["a"]}}));
    let record = sandbox.ended(&job);
    let result = record["result"].as_str().unwrap();
    assert_has(result, &format!("pi-bg restart {job} --failed"));
    assert_eq!(result.matches("pi-bg restart").count(), 1, "{result}");
}

#[test]
fn nodes_that_fit_a_pool_take_turns() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    sandbox.configure(json!({"pools": {"one": {"size": 1, "match": "flock"}}}));
    let job =
        graph(&sandbox, json!({"a": {"cmd": ALONE}, "b": {"cmd": ALONE}, "c": {"cmd": ALONE}}));
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert!(!sandbox.home.join("shared").exists());
}

#[test]
fn checks_that_fit_a_pool_take_turns_also_under_a_loop_that_holds_it() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let pools = json!({"one": {"values": ["x"], "match": "flock"}});
    sandbox.configure(json!({"pools": pools, "pi_bin": "true"}));
    let check = format!("{ALONE}; test $PI_BG_ONE = x");
    let start = |flags: &[&str]| {
        sandbox.bg(&["loop", "--task", "go", "--check", &check, "--if-red"]).args(flags).run().ok()
    };
    let loops = [start(&[]), start(&[]), start(&["--needs", "one"])];
    sandbox.bg(&["wait"]).args(loops).run().ok();
    assert!(!sandbox.home.join("shared").exists());
}

#[test]
fn an_item_is_over_only_when_its_last_writer_has_finished_and_its_daemons_are_gone() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"pools": {"gpu": {"values": ["0"]}}}));
    sandbox.write("list", "a\nb\n");
    let script = "exec 9> gpu; flock -n 9 || touch shared
        setsid sleep 600 & echo $! >> pids
        seq 2000 | tee >(gzip > $1.gz) > /dev/null";
    let job = sandbox.launch(&["--each", "list", "--needs", "gpu", script]);
    let record = sandbox.ended(&job);
    assert_eq!(record["status"], "done");
    assert_eq!(sandbox.sh("zcat a.gz b.gz | wc -l"), "4000");
    assert!(!sandbox.pids(2).into_iter().any(is_running));
    assert!(!sandbox.work.join("shared").exists());
    assert_eq!(record["leftovers"].as_array().unwrap().len(), 2);
}

#[test]
fn the_end_of_one_item_leaves_the_daemons_of_another_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "slow\nquick\n");
    let script = format!(
        "test $1 = slow || {{ {}; }}
        (setsid sleep 600 & echo $! >> pids); touch ~/begun.open
        test $1 = quick || {{ {}; }}",
        sandbox.gate("begun"),
        sandbox.gate("end")
    );
    let job = sandbox.launch(&["--each", "list", "-j", "2", &script]);
    let pids = sandbox.pids(2);
    until("the quick one is done", || states(&sandbox, &job) == "slow=running quick=done");
    assert_eq!([is_running(pids[0]), is_running(pids[1])], [true, false]);
}

#[test]
fn a_job_that_waits_for_another_gets_its_worktree_when_it_starts() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "old")]);
    let commit = format!("{}; echo new > file; git commit -qam second", sandbox.gate("go"));
    sandbox.launch(&["--name", "first", &commit]);
    let later = |flags: &[&str]| {
        sandbox.launch(&[&["--after", "first"], flags, &["cp file copy; cat copy"]].concat())
    };
    let [head, branch, killed] =
        [&["--worktree"][..], &["--base", "main"], &["--worktree"]].map(later);
    sandbox.run(&["kill", &killed]).ok();
    sandbox.open("go");
    for job in [head, branch] {
        assert_eq!(sandbox.ended(&job)["changes"], json!([{"status": "A", "path": "copy"}]));
        assert_has(&sandbox.log(&job), "new\n");
    }
    assert_eq!(sandbox.sh("git worktree list | wc -l"), "3");
    assert_eq!(sandbox.run(&["worktree", "list", "--json"]).json().as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_is_a_node_and_a_steer_waits_for_it() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[]);
    let first = format!("touch ~/begun; {}; echo x > made", sandbox.gate("go"));
    let job = graph(
        &sandbox,
        json!({
            "make": {"cmd": first},
            "copy": {"prompt": "COPY", "after": "make", "maxTurns": 5},
            "check": {"prompt": "CHECK {previous}", "after": "copy", "capability": "read-only"},
        }),
    );
    has_begun(&sandbox, "begun");
    let steer = sandbox.bg(&["steer", &job, "STEERED"]).run().ok();
    assert_has(&steer, "Not delivered yet");
    sandbox.open("go");
    model.worker("COPY").bash("cp made copy");
    model.worker("STEERED").say("COPIED");
    model.worker("CHECK COPIED").say("FINE");
    let record = sandbox.ended(&job);
    assert_eq!(record["status"], "done", "{}", sandbox.log(&job));
    assert_has(record["result"].as_str().unwrap(), "FINE");
    assert_eq!(sandbox.sh("cat .worktrees/*/copy"), "x");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_lists_parallel_agents_only_read_unless_each_has_a_place_to_write() {
    let (sandbox, _model) = with_model();
    sandbox.repo(&[("list", "a\nb\n")]);
    let plan = |flags: &[&str]| {
        sandbox.bg(&["task", "--dry-run", "--each", "list", "go"]).args(flags).run()
    };
    let capability =
        |flags| plan(flags).exits(0).json()["each"]["item"]["task"]["capability"].clone();
    assert_eq!(capability(&[]), "read-only");
    for flags in [&["--worktree"][..], &["-j", "1"], &["--allow-shared-writes"]] {
        assert_eq!(capability(flags), json!(null));
    }
    plan(&["--agent", "worker"]).is(expect![[r#"
        exit 2
        err| error: the items' agents could all write to ~/work
        err| hint: give each a worktree, make them read-only, or run one at a time; or set allow_shared_writes
    "#]]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_tool_for_loops_takes_the_options_of_its_command() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[]);
    let first = sandbox.launch(&[&sandbox.gate("never")]);
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let options = json!({"timeout": 600, "after": [first], "max_iterations": 3, "max_tokens": 900, "attempts": 0});
    model
        .next()
        .call("bg_loop", json!({"name": "l", "task": "t", "check": ["false"], "options": options}));
    assert_has(&model.next().news(), "Queued pi-bg-l-");
    let limits = json!({"maxIterations": 3, "maxTokens": 900});
    assert_fields(
        &sandbox.record("l"),
        json!({"timeout_ms": 600_000, "after": [first], "loop": {"manifest": limits}}),
    );
}
