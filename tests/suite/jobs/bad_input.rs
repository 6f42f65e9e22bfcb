//! Bad input gets one clear error with a hint, and leaves nothing half-made.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[track_caller]
fn assert_untouched(sandbox: &Sandbox) {
    assert_eq!(Sandbox::files_under(&sandbox.state()), Vec::<std::path::PathBuf>::new());
    sandbox.tmux(&["list-sessions"]).exits(1);
}

#[test]
fn a_bad_launch_is_refused_before_anything_is_made() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    let cases: [(&[&str], &str); 10] = [
        (&["--cwd", "missing", "true"], "missing"),
        (&["--cwd", "file", "true"], "Not a directory"),
        (&["--timeout", "soon", "true"], "\"soon\" is not a duration"),
        (&["--timeout", "0", "true"], "no time"),
        (&["--notify-on", "(", "true"], "not a valid regular expression"),
        (&["--after", "nobody", "true"], "no job named \"nobody\""),
        (&["--name", "../..", "true"], "cannot name a job"),
        (&["make", "test"], "one argument"),
        (&[" "], "nothing to run"),
        (&[], "nothing to run"),
    ];
    for (args, cause) in cases {
        sandbox.bg(&["bash"]).args(args).run().fails(2, cause);
    }
    assert_has(&sandbox.run(&["bash", "make", "-j4"]).exits(2).stderr, "quote the script");
    for (input, cause) in
        [(vec![b'#'; 5 << 20], "4 MiB"), (b"a\0".into(), "NUL"), (vec![0xff], "UTF-8")]
    {
        sandbox.bg(&["bash", "-"]).feed(&input).fails(2, cause);
    }
    assert_untouched(&sandbox);
}

#[test]
fn without_tmux_a_launch_says_how_to_get_it() {
    let sandbox = Sandbox::new();
    sandbox.bg(&["bash", "true"]).env("PATH", "/nowhere").run().fails(1, "install tmux");
    assert_untouched(&sandbox);
}

#[test]
fn a_broken_setting_is_named_with_its_place() {
    let sandbox = Sandbox::new();
    sandbox.bg(&["bash", "true"]).env("PI_BG_LINGER", "long").run().fails(2, "PI_BG_LINGER");
    let file = sandbox.write(".pi/bg.json", "{\n\"linger\": 1,\n}");
    let refusal = sandbox.run(&["bash", "true"]).fails(2, file.to_str().unwrap());
    assert_has(&refusal.stderr, "line 3");
    assert_untouched(&sandbox);
}

#[test]
fn an_unwritable_state_directory_is_named() {
    let sandbox = Sandbox::new();
    // Permissions do not stop root; a file in the way stops everyone.
    sandbox.write(sandbox.state(), "");
    sandbox.run(&["bash", "true"]).fails(1, sandbox.state().to_str().unwrap());
    assert_untouched(&sandbox);
}

#[test]
fn a_launch_past_the_limit_on_live_jobs_is_refused_and_a_dead_job_does_not_count() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"max_jobs": 2}));
    let jobs = [(); 2].map(|()| sandbox.launch(&["sleep 600"]));
    sandbox.run(&["bash", "touch ran"]).fails(2, "(max_jobs) is 2");
    assert_eq!(sandbox.records().len(), 2);

    let wrapper = sandbox.wrapper_pid(&jobs[0]);
    signal(wrapper, Signal::KILL);
    until("the wrapper is dead", || !is_running(wrapper));
    assert_eq!(sandbox.run(&["bash", "--wait", "echo room"]).ok(), "room");
}

#[test]
fn a_wrappers_start_up_error_reaches_the_launcher() {
    let sandbox = Sandbox::new();
    let obstacle = sandbox.write(sandbox.state().join("live"), "");
    sandbox.run(&["bash", "touch ran"]).fails(1, "cannot register the job");
    until("the session is gone", || sandbox.tmux(&["list-sessions"]).code == Some(1));
    assert_eq!(Sandbox::files_under(&sandbox.state()), [obstacle]);
    assert!(!sandbox.work.join("ran").exists());
}

#[test]
fn an_unknown_job_gets_a_suggestion_and_nothing_is_done_to_the_others() {
    let sandbox = Sandbox::new();
    sandbox.launch(&["--name", "build", "sleep 600"]);
    for verb in ["status", "wait", "logs", "attach", "restart"] {
        sandbox
            .run(&[verb, "biuld"])
            .fails(2, "no job named \"biuld\"\nhint: did you mean \"build\"?");
    }
    sandbox.run(&["kill", "build", "biuld"]).fails(2, "no job named");
    sandbox.run(&["wait", "build", "--pattern", "a)"]).fails(2, "regular expression");
    assert_eq!(sandbox.record("build")["status"], "running");
}

#[test]
fn names_and_ids_cannot_reach_outside_the_state_directory() {
    let sandbox = Sandbox::new();
    let outside = sandbox.write(sandbox.agent_dir.join("secret.json"), "{}");
    let parent = format!("../../../{}", "é/".repeat(500));
    let job = sandbox.launch(&["--name", "../../escape", "--parent", &parent, "true"]);
    assert_eq!(sandbox.watch(&parent).json()["job"], job);
    sandbox.run(&["status", "../secret"]).fails(2, "no job named");
    sandbox.run(&["ack", "--parent", "p", "../../../secret.json"]).fails(2, "not a notice id");
    sandbox.run(&["watch"]).fails(2, "no parent id");

    let mut files = Sandbox::files_under(&sandbox.home);
    files.retain(|file| !file.starts_with(sandbox.state()) && !file.starts_with(&sandbox.tmux_dir));
    assert_eq!(files, [outside]);
}

#[test]
fn a_script_saved_on_windows_runs() {
    let script = "\u{feff}if true; then\r\necho x\r\nfi\r\n";
    assert_eq!(Sandbox::new().bg(&["bash", "--wait", "-"]).feed(script.as_bytes()).ok(), "x");
}

#[test]
fn a_mistake_in_a_graphs_node_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let node = r#"{"name": "a", "cmd": "true", "timeoutMs": "soon"}"#;
    for nodes in [format!("[\n{node}]"), format!("{{\"a\":\n{node}}}")] {
        sandbox.write("../graph.json", format!(r#"{{"nodes": {nodes}}}"#));
        sandbox.run(&["loop", "--graph", "../graph.json"]).fails(2, "at line 2");
    }
}
