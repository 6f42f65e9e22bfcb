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
    let calls: [&[&str]; 12] = [
        &["--cwd", "missing", "true"],
        &["--cwd", "file", "true"],
        &["--timeout", "soon", "true"],
        &["--timeout", "0", "true"],
        &["--notify-on", "(", "true"],
        &["--after", "nobody", "true"],
        &["--name", "../..", "true"],
        &["make", "test"],
        &["make", "-j4"],
        &["ls", "-l"],
        &[" "],
        &[],
    ];
    all_are(
        calls.map(|args| sandbox.bg(&["bash"]).args(args).run()),
        expect![[r#"
            exit 2
            err| error: cannot run in "~/work/missing": No such file or directory (os error 2)
            err| hint: create the directory, or name another one
            exit 2
            err| error: cannot run in "~/work/file": Not a directory (os error 20)
            err| hint: create the directory, or name another one
            exit 2
            err| error: "soon" is not a duration
            err| hint: give seconds or units, such as 90, 0.5, 90s, 5m or 1h30m
            exit 2
            err| error: a timeout of 0 leaves the job no time
            err| hint: give a longer one, or leave it out
            exit 2
            err| error: `(` is not a valid regular expression: Parsing error at position 1: Opening parenthesis without closing parenthesis
            err| hint: to match one of ( ) [ ] { } . * + ? | ^ $ \ itself, put a \ before it
            exit 2
            err| error: no job named "nobody"
            err| hint: `bg_list --all` shows all jobs
            exit 2
            err| error: "../.." cannot name a job
            err| hint: a name needs a letter or a digit, as in "build"
            exit 2
            err| error: the script must be one argument
            err| hint: quote the script, as in bg_bash 'ls -l', or use bg_bash -- ls -l
            exit 2
            err| error: the following required arguments were not provided:
            err|   --each <FILE>
            err|
            err|   tip: quote the script, as in bg_bash 'ls -l', or use bg_bash -- ls -l
            err|
            err| Usage: pi-bg bash --each <FILE> --jobs <N> <SCRIPT>... [-- <ARG>...]
            err|
            err| For more information, try '--help'.
            exit 2
            err| error: unexpected argument '-l' found
            err|
            err|   tip: quote the script, as in bg_bash 'ls -l', or use bg_bash -- ls -l
            err|
            err| Usage: pi-bg bash [OPTIONS] [SCRIPT]... [-- <ARG>...]
            err|
            err| For more information, try '--help'.
            exit 2
            err| error: there is nothing to run
            err| hint: say what the job is to do, as in `bg_bash 'make test'` or `bg_task 'fix the build'`
            exit 2
            err| error: there is nothing to run
            err| hint: say what the job is to do, as in `bg_bash 'make test'` or `bg_task 'fix the build'`
        "#]],
    );
    let scripts = [vec![b'#'; 5 << 20], b"a\0".into(), vec![0xff]];
    all_are(
        scripts.map(|script| sandbox.bg(&["bash", "-"]).feed(&script)),
        expect![[r#"
        exit 2
        err| error: the job's text is over the limit of 4 MiB
        err| hint: save it as a file, and let the job read or run that
        exit 2
        err| error: the job's text has a NUL byte
        err| hint: save it as plain UTF-8
        exit 2
        err| error: stdin is not text: invalid utf-8 sequence of 1 bytes from index 0
        err| hint: save it as UTF-8
    "#]],
    );
    assert_untouched(&sandbox);
}

#[test]
fn without_tmux_a_launch_says_how_to_get_it() {
    let sandbox = Sandbox::new();
    sandbox.bg(&["bash", "true"]).env("PATH", "/nowhere").run().is(expect![[r#"
        exit 1
        err| error: tmux is not installed, or not on PATH
        err| hint: install tmux 3.2 or later, as with `apt install tmux` or `brew install tmux`
    "#]]);
    assert_untouched(&sandbox);
}

#[test]
fn a_broken_setting_is_named_with_its_place() {
    let sandbox = Sandbox::new();
    sandbox.bg(&["bash", "true"]).env("PI_BG_LINGER", "long").run().is(expect![[r#"
        exit 2
        err| error: PI_BG_LINGER: "long" is not a duration
        err| hint: give seconds or units, such as 90, 0.5, 90s, 5m or 1h30m
    "#]]);
    let _file = sandbox.write(".pi/bg.json", "{\n\"linger\": 1,\n}");
    sandbox.run(&["bash", "true"]).is(expect![[r#"
        exit 2
        err| error: ~/work/.pi/bg.json is not valid: trailing comma at line 3 column 1
        err| hint: settings are one JSON object, such as {"linger": "10s"}
    "#]]);
    assert_untouched(&sandbox);
}

#[test]
fn an_unwritable_state_directory_is_named() {
    let sandbox = Sandbox::new();
    // Permissions do not stop root; a file in the way stops everyone.
    sandbox.write(sandbox.state(), "");
    sandbox.run(&["bash", "true"]).is(expect![[r#"
        exit 1
        err| error: cannot create a log in ~/.pi/agent/bg-tasks: Not a directory (os error 20)
        err| hint: make it a writable directory with free space, or move it with PI_BG_STATE_DIR or PI_CODING_AGENT_DIR
    "#]]);
    assert_untouched(&sandbox);
}

#[test]
fn a_launch_past_the_limit_on_live_jobs_is_refused_and_a_dead_job_does_not_count() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"max_jobs": 2}));
    let jobs = [(); 2].map(|()| sandbox.launch(&["sleep 600"]));
    sandbox.run(&["bash", "touch ran"]).is(expect![[r#"
        exit 2
        err| error: the limit on live jobs (max_jobs) is 2
        err| hint: wait for one to end, or kill one; `bg_list --all --running` shows them
    "#]]);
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
    sandbox.run(&["bash", "touch ran"]).is(expect![[r#"
        exit 1
        err| error: cannot register the job in ~/.pi/agent/bg-tasks: Not a directory (os error 20) at path "~/.pi/agent/bg-tasks/live/.tmp"
        err| hint: make it a writable directory with free space, or move it with PI_BG_STATE_DIR or PI_CODING_AGENT_DIR
    "#]]);
    until("the session is gone", || sandbox.tmux(&["list-sessions"]).code == Some(1));
    assert_eq!(Sandbox::files_under(&sandbox.state()), [obstacle]);
    assert!(!sandbox.work.join("ran").exists());
}

#[test]
fn an_unknown_job_gets_a_suggestion_and_nothing_is_done_to_the_others() {
    let sandbox = Sandbox::new();
    sandbox.launch(&["--name", "build", "sleep 600"]);
    let verbs = ["status", "wait", "logs", "attach", "restart"];
    each_is(
        verbs.map(|verb| sandbox.run(&[verb, "biuld"])),
        expect![[r#"
        exit 2
        err| error: no job named "biuld"
        err| hint: did you mean "build"? `bg_list --all` shows all jobs
    "#]],
    );
    sandbox.run(&["kill", "build", "biuld"]).is(expect![[r#"
        exit 2
        err| error: no job named "biuld"
        err| hint: did you mean "build"? `bg_list --all` shows all jobs
    "#]]);
    sandbox.run(&["wait", "build", "--pattern", "a)"]).is(expect![[r#"
        exit 2
        err| error: `a)` is not a valid regular expression: Parsing error at position 1: General parsing error: end of string not reached
        err| hint: to match one of ( ) [ ] { } . * + ? | ^ $ \ itself, put a \ before it
    "#]]);
    assert_eq!(sandbox.record("build")["status"], "running");
}

#[test]
fn names_and_ids_cannot_reach_outside_the_state_directory() {
    let sandbox = Sandbox::new();
    let outside = sandbox.write(sandbox.agent_dir.join("secret.json"), "{}");
    let parent = format!("../../../{}", "é/".repeat(500));
    let job = sandbox.launch(&["--name", "../../escape", "--parent", &parent, "true"]);
    assert_eq!(sandbox.watch(&parent).json()["job"], job);
    sandbox.run(&["status", "../secret"]).is(expect![[r#"
        exit 2
        err| error: no job named "../secret"
        err| hint: `bg_list --all` shows all jobs
    "#]]);
    sandbox.run(&["ack", "--parent", "p", "../../../secret.json"]).is(expect![[r#"
        exit 2
        err| error: "../../../secret.json" is not a notice id
        err| hint: give the `id` of a line that `pi-bg watch` printed
    "#]]);
    sandbox.run(&["watch"]).is(expect![[r#"
        exit 2
        err| error: no parent id
        err| hint: pass --parent ID, or set PI_SESSION_ID
    "#]]);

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
fn a_mistake_in_a_graphs_node_is_named_with_its_node_and_key() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let node = r#"{"name": "a", "cmd": "true", "timeoutMs": "soon"}"#;
    let refusals = [format!("[\n{node}]"), format!("{{\"a\":\n{node}}}")].map(|nodes| {
        sandbox.write("../graph.json", format!(r#"{{"nodes": {nodes}}}"#));
        sandbox.run(&["loop", "--graph", "../graph.json"])
    });
    all_are(
        refusals,
        expect![[r#"
            exit 2
            err| error: ~/graph.json: node "a": timeoutMs: "soon" is not a whole number
            err| hint: give one such as 2
            exit 2
            err| error: ~/graph.json: node "a": timeoutMs: "soon" is not a whole number
            err| hint: give one such as 2
        "#]],
    );
}
