//! `on_attention`: the person is called when they are needed, and at no other time.

use serde_json::{Value, json};

use crate::support::pi::with_model;
use crate::support::*;

fn listen(sandbox: &Sandbox, mut settings: Value) {
    sandbox.write("../calls", "");
    settings["on_attention"] = r#"cat > ~/details; printf '%s\n' "$1" >> ~/calls"#.into();
    sandbox.configure(settings);
}

#[track_caller]
fn calls(sandbox: &Sandbox, count: usize) -> Vec<String> {
    let read = || Vec::from_iter(sandbox.read("../calls").lines().map(String::from));
    until("the person is called", || read().len() >= count);
    assert_eq!(read().len(), count, "{:?}", read());
    read()
}

fn details(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("../details")).unwrap()
}

#[test]
fn a_failure_calls_unless_its_parent_is_listening() {
    let sandbox = Sandbox::new();
    listen(&sandbox, json!({}));
    let watcher = sandbox.watch("here");
    sandbox.wrapper_gone(&sandbox.launch(&["--parent", "here", "true"]));
    watcher.line();
    sandbox.wrapper_gone(&sandbox.launch(&["--parent", "here", "false"]));
    let stopped = sandbox.launch(&["sleep 600"]);
    sandbox.run(&["kill", &stopped]).ok();
    sandbox.wrapper_gone(&stopped);
    calls(&sandbox, 0);

    drop(watcher);
    let job = sandbox.launch(&["--parent", "here", "--name", "build", "exit 3"]);
    sandbox.wrapper_gone(&job);
    let line = &calls(&sandbox, 1)[0];
    assert!(line.starts_with("build failed") && line.contains("exit code 3"), "{line}");
    let expected = json!({"job": job, "reason": "failed", "record": {"exit_code": 3}});
    assert_fields(&details(&sandbox), expected);

    let lost = sandbox.launch(&["--name", "gone", "sleep 600"]);
    signal(sandbox.wrapper_pid(&lost), rustix::process::Signal::KILL);
    sandbox.ended(&lost);
    assert_has(&calls(&sandbox, 2)[1], "gone was lost");
}

#[test]
fn the_end_of_a_long_run_calls_a_program_that_only_the_person_can_name() {
    let sandbox = Sandbox::new();
    sandbox.write("../calls", "");
    let program = sandbox.script("../tell", r#"echo "$1" >> ~/calls; bg_bash --wait false"#);
    sandbox.configure(json!({"on_attention": program, "long_run": "0.1s"}));
    sandbox.write(".pi/bg.json", json!({"on_attention": "touch ~/theirs"}).to_string());
    sandbox.run(&["trust"]).ok();
    let mut launch = sandbox.bg(&["bash", "--name", "train", "sleep 0.2"]);
    let launched = launch.env("PI_BG_ON_ATTENTION", "touch ~/theirs").run();
    assert_count(&launched.stderr, "only your own settings", 2);
    sandbox.wrapper_gone(&launched.ok());
    sandbox.wrapper_gone(sandbox.records()[0]["name"].as_str().unwrap());
    assert_has(&calls(&sandbox, 1)[0], "train is done");
    assert!(!sandbox.home.join("theirs").exists());
}

#[test]
fn a_prompt_calls_once_and_its_text_stays_text() {
    let sandbox = Sandbox::new();
    listen(&sandbox, json!({}));
    let shell = sandbox.launch(&["--interactive", "read -p '>>> '"]);
    let script = format!("read -p 'Overwrite $(touch ~/run)? [y/N] '; {}", sandbox.gate("end"));
    let job = sandbox.launch(&["--name", "copy", "--interactive", &script]);
    assert_eq!(calls(&sandbox, 1), ["copy waits at a prompt: Overwrite $(touch ~/run)? [y/N]"]);
    assert_eq!(sandbox.record(&job)["condition"], "prompting");
    assert_eq!(sandbox.record(&shell)["condition"], Value::Null);
    assert_has(&sandbox.run(&["summary"]).ok(), "Questions\n  copy: Overwrite");
    sandbox.run(&["steer", &job, "y"]).ok();
    until("the prompt is gone", || sandbox.record(&job)["condition"].is_null());
    sandbox.open("end");
    sandbox.wrapper_gone(&job);
    calls(&sandbox, 1);
    assert!(!sandbox.home.join("run").exists());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_from_the_shell_can_ask_once_there_is_a_way_to_call() {
    let (sandbox, model) = with_model();
    sandbox.task(&["ALONE"]);
    assert!(!model.worker("ALONE").tools().contains(&"ask_parent"));
    sandbox.run(&["kill", "alone"]).ok();

    listen(&sandbox, json!({}));
    let job = sandbox.task(&["--name", "api", "ASKING"]);
    let mut request = model.worker("ASKING");
    assert!(!request.tools().contains(&"message_parent"));
    for count in [1, 2] {
        request.call("ask_parent", json!({"question": "Keep v1?\nIt has users."}));
        assert_eq!(calls(&sandbox, count)[count - 1], "api asks: Keep v1? It has users.");
        assert_fields(
            &details(&sandbox),
            json!({"reason": "question", "text": "Keep v1?\nIt has users."}),
        );
        sandbox.run(&["steer", "api", "Keep it."]).ok();
        request = model.worker("ASKING");
        assert_eq!(request.news(), "Keep it.");
    }
    request.say("Kept.");
    sandbox.wrapper_gone(&job);
    calls(&sandbox, 2);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_item_that_is_set_aside_calls_at_once_and_a_steer_lands_it() {
    let (sandbox, model) = with_model();
    listen(&sandbox, json!({}));
    sandbox.repo(&[("TODO.md", "- [ ] Support Windows\n- [ ] Add a flag\n")]);
    let args = ["loop", "--each", "TODO.md", "--check", "true", "--land", "--name", "todo"];
    let list = sandbox.run(&args).ok();
    let flag = model.worker("Add a flag");
    model.worker("Support Windows").call("give_up", json!({"reason": "NO MACHINE"}));
    model.worker("Support Windows").say("Gave up.");
    let line = &calls(&sandbox, 1)[0];
    assert!(line.starts_with("todo-1 was set aside: ") && line.contains("NO MACHINE"), "{line}");
    assert_eq!(details(&sandbox)["reason"], "set_aside");

    flag.bash("touch flag");
    model.worker("Add a flag").say("Added.");
    sandbox.wrapper_gone(&list);
    assert!(calls(&sandbox, 2)[1].starts_with("todo ended"));
    assert_count(&sandbox.run(&["summary"]).ok(), "NO MACHINE", 1);

    sandbox.run(&["steer", "todo-1", "USE WINE"]).ok();
    model.worker("USE WINE").bash("touch windows");
    model.worker("USE WINE").say("Supported.");
    sandbox.wrapper_gone("todo-1");
    assert_eq!(sandbox.sh("git ls-tree --name-only HEAD"), "TODO.md\nflag\nwindows");
    calls(&sandbox, 2);
}
