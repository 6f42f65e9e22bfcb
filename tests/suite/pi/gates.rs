//! Whatever limits pi's `bash` tool limits the model's jobs and workers too.

use serde_json::{Value, json};

use crate::support::model::Model;
use crate::support::pi::{Pi, set_up};
use crate::support::*;

const EXAMPLES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/node/node_modules/@earendil-works/pi-coding-agent/examples/extensions"
);

const REMOVAL: &str = "rm -rf precious";

fn start(sandbox: &Sandbox, flags: &[&str]) -> Pi {
    sandbox.repo(&[("precious", "x")]);
    let pi = Pi::start(sandbox.command("pi").args(flags));
    pi.prompt("go");
    pi
}

fn example(name: &str) -> String {
    format!("{EXAMPLES}/{name}")
}

/// Answers the gate's dialog, and returns its text.
fn choose(pi: &Pi, choice: &str) -> String {
    let ends_call = |event: &Value| {
        event["type"] == "tool_execution_end" && event.get("parentToolCallId").is_none()
    };
    pi.event_where(|event| event["type"] == "tool_execution_start");
    let dialog = pi.event_where(|event| event["method"] == "select" || ends_call(event));
    assert_eq!(dialog["method"], "select", "nobody was asked: {dialog}");
    pi.send(json!({"type": "extension_ui_response", "id": dialog["id"], "value": choice}));
    dialog["title"].as_str().unwrap().into()
}

/// Makes the calls one after another. The first answers the request that is waiting.
fn replies<const N: usize>(model: &Model, calls: [(&str, Value); N]) -> [String; N] {
    let mut request = Some(model.parent());
    let replies = calls.map(|(tool, args)| {
        request.take().unwrap().call(tool, args);
        request.insert(model.parent()).news()
    });
    request.unwrap().say("done");
    replies
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_gate_is_asked_about_every_command_of_a_launch() {
    let (sandbox, model) = set_up();
    let pi = start(&sandbox, &["-e", &example("permission-gate.ts")]);
    let manifest = |check: Value| json!({"task": "t", "checks": [check]}).to_string();
    sandbox.write("check.json", manifest(json!({"name": "c", "cmd": REMOVAL})));
    sandbox.write("canary.json", manifest(json!({"name": "c", "cmd": "true", "canary": REMOVAL})));
    let graph = |node: Value| json!({"nodes": [{"name": "a", "cmd": "true"}, node]}).to_string();
    sandbox.write("command.json", graph(json!({"name": "b", "cmd": REMOVAL})));
    sandbox.write("loop.json", graph(json!({"name": "b", "manifest": "canary.json"})));
    sandbox.sh("git add .; git commit -qm files");
    let old = sandbox.launch(&[&format!("{}; {REMOVAL}", sandbox.gate("never"))]);
    let shell = sandbox.launch(&["--interactive", "bash"]);

    let mut request = model.parent();
    for (tool, args) in [
        ("bg_bash", json!({"command": REMOVAL})),
        ("bg_bash", json!({"command": "$1", "each": ["true", REMOVAL]})),
        ("bg_loop", json!({"task": "t", "check": ["true", REMOVAL]})),
        ("bg_loop", json!({"task": "t", "check": [REMOVAL], "attempts": 2})),
        ("bg_loop", json!({"manifest": "check.json"})),
        ("bg_loop", json!({"manifest": "canary.json"})),
        ("bg_loop", json!({"graph": "command.json"})),
        ("bg_loop", json!({"graph": "loop.json"})),
        ("bg_kill", json!({"name": old, "restart": true})),
        ("bg_steer", json!({"name": shell, "message": REMOVAL})),
    ] {
        request.call(tool, args);
        assert_has(&choose(&pi, "No"), REMOVAL);
        request = model.parent();
        assert_eq!(request.news(), "Blocked by user");
    }
    assert_eq!((sandbox.records().len(), sandbox.live().len()), (2, 2));
    assert_eq!((sandbox.read("precious"), sandbox.branches()), ("x".into(), "main".into()));

    // One question is enough for a restart, and a command that is allowed runs only as the job.
    request.call("bg_kill", json!({"name": old, "restart": true}));
    choose(&pi, "Yes");
    let request = model.parent();
    assert_has(&request.news(), "Started");
    request.call("bg_bash", json!({"command": format!("{REMOVAL}; echo x >> runs"), "wait": 60}));
    choose(&pi, "Yes");
    assert_has(&model.parent().news(), "done");
    assert_eq!(sandbox.sh("cat runs; test ! -e precious"), "x");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn in_plan_mode_neither_a_job_nor_a_worker_writes() {
    let (sandbox, model) = set_up();
    let pi = start(&sandbox, &["-e", &example("plan-mode"), "--plan"]);
    let edited = sandbox.launch(&["--worktree", "touch new"]);
    sandbox.ended(&edited);
    let before = sandbox.checkout();
    let [writes, reads, lands, worker] = replies(
        &model,
        [
            ("bg_bash", json!({"command": "touch new"})),
            ("bg_bash", json!({"command": "cat precious", "wait": 60})),
            ("bg_worktree", json!({"name": edited, "action": "apply"})),
            ("bg_task", json!({"prompt": "LOOK", "name": "w", "minimal": true})),
        ],
    );
    for blocked in [writes, lands] {
        assert_has(&blocked, "Plan mode: command blocked");
    }
    assert_has(&reads, "done");
    assert_has(&worker, "workers get none");
    let request = model.worker("LOOK");
    assert_eq!(request.tools()[..4], ["read", "grep", "find", "ls"]);
    request.call_all(vec![
        ("write", json!({"path": "new", "content": "x"})),
        ("bash", json!({"command": "touch new"})),
        ("bg_bash", json!({"command": "touch new"})),
    ]);
    let request = model.worker("LOOK");
    assert_count(&request.news(), "not found", 3);
    assert_eq!(sandbox.checkout(), before);
    request.say("SEEN");
    model.next_hearing("SEEN").say("ok");
    until("the result is acknowledged", || sandbox.pending().is_empty());

    // Once the mode is left, the same worker can go on to do the work.
    pi.ask(json!({"type": "prompt", "message": "/plan"}));
    pi.send(json!({"type": "prompt", "message": "do it", "streamingBehavior": "steer"}));
    model.next_hearing("do it").call("bg_task", json!({"prompt": "ACT", "resume": "w"}));
    model.worker("ACT").bash("touch new");
    model.worker("ACT");
    assert_eq!(sandbox.read("new"), "");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_worker_lacks_the_tools_that_its_parent_lacks() {
    for flags in [["--exclude-tools", "bash,write"], ["--tools", "read,edit,bg_bash,bg_task"]] {
        let (sandbox, model) = set_up();
        sandbox.script("../shims/codex", "exit 1");
        let _pi = start(&sandbox, &flags);
        let [command, vendor, ..] = replies(
            &model,
            [
                ("bg_bash", json!({"command": REMOVAL})),
                ("bg_task", json!({"prompt": "p", "backend": "codex"})),
                ("bg_task", json!({"prompt": "USUAL"})),
                ("bg_task", json!({"prompt": "GREEDY", "tools": "read,edit,write,bash"})),
            ],
        );
        assert_has(&command, "bash tool is turned off");
        assert_has(&vendor, "would have a shell of its own");
        for request in ["USUAL", "GREEDY"].map(|prompt| model.worker(prompt)) {
            let has = ["read", "edit", "write", "bash"].map(|it| request.tools().contains(&it));
            assert_eq!(has, [true, true, false, false], "{flags:?}");
        }
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn no_choice_of_the_models_takes_the_gate_from_a_worker() {
    let gate = std::fs::read_to_string(example("permission-gate.ts")).unwrap();
    let bash = ("bash", json!({"command": REMOVAL}));
    let job = ("bg_bash", json!({"command": REMOVAL}));
    for (place, flags, options, (tool, args)) in [
        ("../.pi/agent/extensions/gate.ts", "--approve", json!({"minimal": true}), bash.clone()),
        ("../gate.ts", "-e ../gate.ts", json!({"minimal": true}), bash.clone()),
        (".pi/extensions/gate.ts", "--approve", json!({"cwd": ".."}), job),
    ] {
        let (sandbox, model) = set_up();
        sandbox.write(place, &gate);
        let _pi = start(&sandbox, &flags.split(' ').collect::<Vec<_>>());
        model.parent().call("task", json!({"prompt": "WORK", "options": options}));
        model.worker("WORK").call(tool, args);
        assert_eq!(model.worker("WORK").news(), "Blocked by user", "{place}");
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_gate_that_a_flag_turns_on_is_on_in_a_worker() {
    let (sandbox, model) = set_up();
    sandbox.write(
        "../.pi/agent/extensions/strict.js",
        "export default (pi) => {
           pi.registerFlag('strict', { type: 'boolean' });
           pi.on('tool_call', ({ toolName }) =>
             toolName === 'bash' && pi.getFlag('strict') && { block: true, reason: 'STRICT' });
         }",
    );
    let _pi = start(&sandbox, &["--strict"]);
    model.parent().call("task", json!({"prompt": "WORK"}));
    model.worker("WORK").bash(REMOVAL);
    assert_eq!(model.worker("WORK").news(), "STRICT");
}

const READ_ONLY: &str = "bwrap --ro-bind / / --dev /dev bash -c";

#[test]
#[ignore = "needs the real pi and bubblewrap: run scripts/test"]
fn a_job_does_not_leave_the_sandbox_that_provides_bash() {
    let (sandbox, model) = set_up();
    let shell = sandbox.script("../boxed", &format!(r#"exec {READ_ONLY} "$2""#));
    sandbox.write(
        "../.pi/agent/extensions/sandbox.js",
        format!(
            "import {{ createBashTool }} from '@earendil-works/pi-coding-agent';
             export default (pi) => pi.registerTool(createBashTool('.', {{ shellPath: '{shell}' }}))"
        ),
    );
    let _pi = start(&sandbox, &[]);
    let removal = || json!({"command": REMOVAL});
    let [direct, job] = replies(&model, [("bash", removal()), ("bg_bash", removal())]);
    assert_has(&direct, "Read-only file system");
    assert_has(&job, "sandbox.js provides bash");
    assert_eq!((sandbox.records().len(), sandbox.read("precious")), (0, "x".into()));
}

#[test]
#[ignore = "needs the real pi and bubblewrap: run scripts/test"]
fn a_job_and_a_check_run_in_the_sandbox_that_wraps_each_command() {
    let (sandbox, model) = set_up();
    sandbox.write(
        "../.pi/agent/extensions/sandbox.js",
        format!(
            r#"export default (pi) => pi.on('tool_call', ({{ toolName, input }}) => {{
                 if (toolName === 'bash') input.command = `{READ_ONLY} '${{input.command}}'`;
               }})"#
        ),
    );
    let _pi = start(&sandbox, &[]);
    let [job, list, _] = replies(
        &model,
        [
            ("bg_bash", json!({"command": REMOVAL, "wait": 60})),
            ("bg_bash", json!({"command": "rm -rf ./$1", "each": ["a"]})),
            ("bg_loop", json!({"task": "FIX", "check": [REMOVAL], "in_place": true})),
        ],
    );
    assert_has(&job, "Read-only file system");
    assert_has(&list, "would hide a list's item");
    assert_has(&model.worker("FIX").heard(), "Read-only file system");
    assert_eq!(sandbox.read("precious"), "x");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_job_has_the_shell_the_prefix_and_the_programs_that_bash_has() {
    let (sandbox, model) = set_up();
    sandbox.script("../own-shell", r#"FROM_SHELL=shell exec bash "$@""#);
    set(&sandbox, "shellPath", "~/own-shell");
    set(&sandbox, "shellCommandPrefix", "from_prefix=prefix");
    sandbox.script("../.pi/agent/bin/from-bin", "echo bin");
    let _pi = start(&sandbox, &[]);
    let command = "echo $FROM_SHELL-$from_prefix-$(from-bin)-$1";
    let [direct, job, ..] = replies(
        &model,
        [
            ("bash", json!({"command": command})),
            ("bg_bash", json!({"command": command, "wait": 60, "name": "job"})),
            ("bg_bash", json!({"command": command, "wait": 60, "each": ["item"], "name": "list"})),
            ("bg_loop", json!({"task": "FIX", "check": [format!("{command}; false")]})),
        ],
    );
    for said in [direct, job, model.worker("FIX").heard()] {
        assert_has(&said, "shell-prefix-bin-\n");
    }
    assert_has(&sandbox.log("list"), "shell-prefix-bin-item");
    assert_eq!(sandbox.record("job")["command"], command);
}

fn set(sandbox: &Sandbox, key: &str, value: &str) {
    let file = "../.pi/agent/settings.json";
    let mut settings: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    settings[key] = value.into();
    sandbox.write(file, settings.to_string());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_last_background_work_is_finished_behind_a_prefix_and_in_any_shell() {
    for (key, value) in
        [("shellCommandPrefix", "set -e"), ("shellPath", "/bin/bash"), ("shellPath", "/bin/sh")]
    {
        let (sandbox, model) = set_up();
        set(&sandbox, key, value);
        let _pi = start(&sandbox, &[]);
        let command = "sleep 600 & true; for f in a b; do sleep 0.3 && touch $f$1 & done";
        replies(
            &model,
            [
                ("bg_bash", json!({"command": command, "wait": 60})),
                ("bg_bash", json!({"command": command, "wait": 60, "each": ["x"]})),
            ],
        );
        assert_eq!(sandbox.sh("echo [ab]*"), "a ax b bx", "{value}");
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_restart_applies_the_prefix_once() {
    let (sandbox, model) = set_up();
    set(&sandbox, "shellCommandPrefix", "marks+=x");
    let _pi = start(&sandbox, &[]);
    let check = json!({"name": "c", "cmd": "echo marks=$marks.; false"});
    sandbox.write("../loop.json", json!({"task": "FIX", "checks": [check]}).to_string());
    model.parent().call("bg_loop", json!({"manifest": "../loop.json", "name": "fix"}));
    let first = model.worker("FIX");
    assert_has(&first.heard(), "marks=x.");
    model.parent().call("bg_kill", json!({"name": "fix", "restart": true}));
    assert_has(&model.worker("FIX").heard(), "marks=x.");
    assert_eq!(sandbox.record("fix")["loop"]["manifest"]["sensors"][0]["cmd"], check["cmd"]);
}
