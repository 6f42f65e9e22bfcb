use serde_json::{Value, json};

use crate::support::pi::with_model;
use crate::support::{
    Run, Sandbox, all_are, assert_count, assert_fields, assert_has, expect, is_running,
};

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_notice_has_the_answer_and_the_log_has_the_work() {
    let (sandbox, model) = with_model();
    let settings = std::fs::read(sandbox.agent_dir.join("settings.json")).unwrap();
    sandbox.write("../.pi/agent/APPEND_SYSTEM.md", "MY OWN RULE");
    let watch = sandbox.watch("me");
    let args = ["task", "--parent", "me", "--append-system-prompt", "BE BRIEF", "count the files"];
    let job = sandbox.command("bg_task").args(&args[1..]).run().ok();

    let mut first = model.next();
    assert_eq!(first.heard(), "count the files");
    for told in ["Nobody reads along", "Git belongs to the parent", "BE BRIEF", "MY OWN RULE"] {
        assert_has(&first.system(), told);
    }
    first.begin("Let me \x1b[31mlook.");
    first.call_all(vec![
        ("read", json!({"path": "nothing"})),
        ("bash", json!({"command": "echo $((6 * 7)) $PI_WORKER_INBOX"})),
    ]);
    let second = model.next();
    assert_has(&second.news(), &format!("42 {}/jobs/{job}/inbox.jsonl", sandbox.state().display()));
    sandbox.shows(&job, "/usage/tools", 2);
    let status = sandbox.run(&["status", &job]).ok();
    assert_has(&status, "1 turn, 2 tool calls, 110 tokens, $0.25 on scripted/small");
    assert_has(&status, "last tool  bash echo $((6 * 7))");
    second.say("There are 42.");

    let notice = watch.json()["text"].as_str().unwrap().to_owned();
    assert_has(&notice, "<output>\nThere are 42.\n</output>");
    assert!(!notice.contains("Let me") && !notice.contains("no tool"), "{notice}");
    let usage = json!({"input": 200, "output": 20, "cost": 0.5, "turns": 2, "tools": 2});
    assert_fields(
        &sandbox.ended(&job),
        json!({"kind": "pi", "status": "done", "exit_code": 0, "result": "There are 42.",
               "prompt": "count the files", "minimal": false, "attempts": 1, "usage": usage}),
    );
    let log = sandbox.log(&job);
    for line in
        ["Let me [31mlook.\n", "● read nothing\n", "  ✗ ENOENT", "  │ 42 /", "There are 42.\n"]
    {
        assert_count(&log, line, 1);
    }
    assert!(!log.contains('\x1b'));
    let events = sandbox.read(sandbox.state().join(format!("jobs/{job}/events.jsonl")));
    let kinds: Vec<_> =
        events.lines().map(|l| serde_json::from_str::<Value>(l).unwrap()["type"].clone()).collect();
    assert!(kinds.contains(&json!("tool_end")) && !kinds.contains(&json!("delta")), "{events}");
    assert_eq!(std::fs::read(sandbox.agent_dir.join("settings.json")).unwrap(), settings);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_long_prompt_arrives_whole_and_a_run_without_tools_is_pointed_out() {
    let (sandbox, model) = with_model();
    let prompt = format!("@file --flag {}end", "ünï $(x) \"q\"\u{2028}\n".repeat(12_000));
    let job = sandbox.bg(&["task", "-"]).feed(prompt.as_bytes()).ok();
    let request = model.next();
    assert!(request.heard() == prompt);
    request.say("All tests pass.");
    assert_has(&sandbox.run(&["wait", &job]).ok(), "It called no tool");
    assert_has(&sandbox.run(&["status", &job]).ok(), "--- result ---\nAll tests pass.");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_dialog_is_cancelled_and_a_process_that_never_exits_is_ended() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"kill_grace": 0.2}));
    let extension = r#"
        import { appendFileSync } from "node:fs";
        export default (pi) => {
          appendFileSync("pids", `${process.pid}\n`);
          process.stdout.write("not json\n");
          pi.on("tool_call", async (_, ctx) =>
            (await ctx.ui.confirm("Really?", "")) ? undefined : { block: true, reason: "DECLINED" });
          pi.on("session_shutdown", () => new Promise(() => setInterval(() => {}, 1000)));
        }"#;
    sandbox.write("../.pi/agent/extensions/asks.js", extension);
    let job = sandbox.task(&["go"]);
    model.next().bash("true");
    let request = model.next();
    assert_has(&request.news(), "DECLINED");
    request.say("fine");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "result": "fine"}));
    assert_has(&sandbox.log(&job), "cancelled a dialog: Really?");
    assert!(!is_running(sandbox.pids(1)[0]));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_local_model_gets_few_tools_and_no_mcp() {
    let (sandbox, model) = crate::support::pi::set_up();
    let server = json!({"command": "touch", "args": [sandbox.work.join("mcp-started")]});
    sandbox.write("../.pi/agent/mcp.json", json!({"mcpServers": {"s": server}}).to_string());
    sandbox.configure(json!({"local_providers": "ollama, scripted"}));
    for args in [&["go"][..], &["--model", "large", "go"]] {
        let job = sandbox.task(args);
        let request = model.next();
        assert_eq!(request.tools(), ["read", "bash", "edit", "write"]);
        request.say("ok");
        sandbox.ended(&job);
    }
    assert!(!sandbox.work.join("mcp-started").exists());
    sandbox.task(&["--tools", "read, ls", "go"]);
    assert_eq!(model.next().tools(), ["read", "ls"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_prompt_that_begins_like_a_command_is_text() {
    let (sandbox, model) = crate::support::pi::set_up();
    sandbox.task(&["/bg-list is broken"]);
    assert_has(&model.next().heard(), "/bg-list is broken");
}

#[test]
fn a_dry_run_prints_the_plan_and_starts_nothing() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"pi_bin": "true", "grace_turns": 5}));
    let mut command = sandbox.bg(&["task", "--dry-run", "--max-resumes", "0", "tidy up"]);
    command.envs([("PI_PROVIDER", "p"), ("PI_MODEL", "a/b"), ("PI_REASONING_LEVEL", "low")]);
    let task = json!({"thinking": "low", "grace_turns": 5, "max_resumes": 0, "run_timeout_ms": 14_400_000});
    assert_fields(&command.run().json(), json!({"kind": "pi", "model": "p/a/b", "task": task}));
    assert!(!sandbox.state().exists());
}

#[test]
fn a_bad_call_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("broken.json", "{\n\"type\": }");
    sandbox.write("wrong.json", r#"{"type": "thing"}"#);
    let command = sandbox.launch(&["true"]);
    sandbox.configure(json!({"pi_bin": "/no/such/pi"}));
    let calls: [&[&str]; 10] = [
        &["go"],
        &[" "],
        &["two", "words"],
        &["--thinking", "hard", "go"],
        &["--max-turns", "0", "go"],
        &["--max-cost", "NaN", "go"],
        &["--output-schema", "broken.json", "go"],
        &["--output-schema", "wrong.json", "go"],
        &["--fork", "wrong.json", "go"],
        &["--resume", &command, "go"],
    ];
    all_are(
        calls.map(|args| sandbox.bg(&["task"]).args(args).run()),
        expect![[r#"
            exit 2
            err| error: cannot find the program /no/such/pi
            err| hint: install pi, or set pi_bin; `pi-bg doctor` checks the set-up
            exit 2
            err| error: there is nothing to run
            err| hint: say what the job is to do, as in `bg_bash 'make test'` or `bg_task 'fix the build'`
            exit 2
            err| error: the prompt must be one argument
            err| hint: quote it, as in bg_task 'fix the build'
            exit 2
            err| error: --thinking: "hard" is not a thinking level
            err| hint: give one of off, minimal, low, medium, high, xhigh, max
            exit 2
            err| error: --max-turns: a limit of 0 turns allows nothing
            err| hint: leave it out for no limit
            exit 2
            err| error: --max-cost: "NaN" is not a cost limit
            err| hint: give US dollars, such as 0.50
            exit 2
            err| error: --output-schema: broken.json is not valid JSON: expected value at line 2 column 9
            err| hint: give a JSON Schema, such as {"type": "object"}
            exit 2
            err| error: --output-schema: the output schema is not valid: "thing" is not valid under any of the schemas listed in the 'anyOf' keyword
            err| hint: give a JSON Schema with no outside references, such as {"type": "object"}
            exit 2
            err| error: cannot fork ~/work/wrong.json: it is not a pi session
            err| hint: give a session file of pi's; /session there shows its path
            exit 2
            err| error: true has no agent's session to resume
            err| hint: start a new job
        "#]],
    );
    assert_eq!(sandbox.records().len(), 1);
}
