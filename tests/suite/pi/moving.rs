//! A slow call of pi's own `bash` tool goes on as a job, and any other is what it was.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::model::Model;
use crate::support::pi::{Pi, set_up};
use crate::support::*;

fn start(after: Value) -> (Sandbox, Model, Pi) {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"background_after": after, "kill_grace": 0.2}));
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    (sandbox, model, pi)
}

const FAMILY: &str =
    "(trap '' TERM; setsid sh -c 'echo $$ >> pids; exec sleep 600' &); echo $$ >> pids; sleep 600";

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_call_that_ends_in_time_is_exactly_what_it_was_and_leaves_no_record() {
    let scripts = [
        "echo $PREFIXED $0 $SHLVL; echo err >&2; exit 3",
        "env -u PI_BG_MARK | cut -d= -f1 | sort; umask; trap -p; ls /dev/fd/; stat -Lc %F /dev/fd/[012]",
        "test $(ps -o sid= $$) = $$ && echo leader; cat; kill -TERM $$",
        "seq 100000 | tail -c 9",
        "pgrep -f no-such-'process' || pgrep -fc 'own[-]words own-words'",
        "sleep 600 & echo $! > pids; (sleep 0.01; echo late) &",
    ];
    let replies = [json!("off"), json!(600)].map(|after| {
        let (sandbox, model) = set_up();
        sandbox.configure(json!({"background_after": after}));
        let shell = sandbox.script("../shell", "exec -a own-shell bash \"$@\"");
        let mut settings: Value =
            serde_json::from_str(&sandbox.read("../.pi/agent/settings.json")).unwrap();
        (settings["shellPath"], settings["shellCommandPrefix"]) =
            (shell.into(), "PREFIXED=yes".into());
        sandbox.write("../.pi/agent/settings.json", settings.to_string());
        let pi = Pi::open(&sandbox, "s");
        pi.prompt("go");
        let mut request = model.next();
        let mut seen = vec![request.body["tools"].to_string()];
        for script in scripts {
            request.bash(script);
            request = model.next();
            seen.push(request.news());
        }
        request.call("bash", json!({"command": "echo begun; sleep 600", "timeout": 1}));
        let request = model.next();
        seen.push(request.news());
        request.bash("ps -o comm= $PPID");
        assert_eq!(model.next().news().trim() == "pi-bg", after != "off");
        assert!(is_running(sandbox.pids(1)[0]) && sandbox.records().is_empty());
        seen
    });
    assert_eq!(replies[0], replies[1]);
    assert_has(&replies[1][1], "yes own-shell");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_slow_call_goes_on_as_the_same_process_with_its_whole_log_even_after_pi_has_quit() {
    let (sandbox, model, pi) = start(json!(1));
    model.next().bash(&format!(
        "seq 500000; echo before $$ >&2; {}; echo after $$; exit 3",
        sandbox.gate("end")
    ));
    let request = model.next();
    let job = sandbox.records()[0]["name"].as_str().unwrap().to_owned();
    ["before ", &format!("goes on as the job {job}")]
        .iter()
        .for_each(|told| assert_has(&request.news(), told));
    request.say("waiting");
    pi.settles();
    pi.quit();

    sandbox.open("end");
    assert_fields(&sandbox.ended(&job), json!({"status": "failed", "exit_code": 3, "parent": "s"}));
    let (log, pid) = (
        sandbox.log(&job),
        sandbox.printed(&job, "before ").rsplit(' ').next().unwrap().to_owned(),
    );
    assert!(
        log.starts_with("1\n2\n")
            && log.lines().count() == 500_002
            && log.ends_with(&format!("after {pid}\n"))
    );
    let _pi = Pi::open(&sandbox, "s");
    assert_has(&model.next().news(), &format!("after {pid}"));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn after_a_move_a_kill_its_own_timeout_or_a_repair_stops_all_of_it() {
    let (sandbox, model, _pi) = start(json!(0.2));
    let mut request = model.next();
    for status in ["killed", "timeout", "lost"] {
        sandbox.write("pids", "");
        request.call(
            "bash",
            json!({"command": FAMILY, "timeout": if status == "timeout" { 5 } else { 600 }}),
        );
        request = model.next();
        let (job, pids) = (sandbox.live().remove(0), sandbox.pids(2));
        match status {
            "killed" => drop(sandbox.run(&["kill", &job]).ok()),
            "lost" => signal(sandbox.wrapper_pid(&job), Signal::KILL),
            _ => {}
        }
        assert_eq!(sandbox.ended(&job)["status"], status);
        assert!(!pids.into_iter().any(is_running), "{status}");
        until("it has left the index", || sandbox.live().is_empty());
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_kill_stops_the_jobs_that_a_moved_call_has_started() {
    let (sandbox, model, _pi) = start(json!(1));
    let child = "bg_bash 'echo $$ >> pids; exec sleep 600'";
    model.next().bash(&format!("true; {child}; {}; {child}; sleep 600", sandbox.gate("moved")));
    let _request = model.next();
    sandbox.open("moved");
    let pids = sandbox.pids(2);
    let job = sandbox.records().into_iter().find(|job| job["call"].is_string()).unwrap();
    sandbox.run(&["kill", job["name"].as_str().unwrap()]).ok();
    assert!(!pids.into_iter().any(is_running));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_moved_call_is_stopped_if_its_keeper_dies_and_leaves_nothing_behind_at_its_end() {
    let (sandbox, model, _pi) = start(json!(0.2));
    model.next().bash(&format!("echo $PPID > keeper; {FAMILY}"));
    let request = model.next();
    let (job, pids) = (sandbox.live().remove(0), sandbox.pids(2));
    signal(sandbox.read("keeper").trim().parse().unwrap(), Signal::KILL);
    assert_eq!(sandbox.ended(&job)["status"], "lost");
    assert!(!pids.into_iter().any(is_running));

    sandbox.wrapper_gone(&job);
    request.bash(&format!("(setsid sleep 600 & echo $! > pids); {}", sandbox.gate("end")));
    let _request = model.next();
    let (job, pid) = (sandbox.live().remove(0), sandbox.pids(1)[0]);
    sandbox.open("end");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert!(!is_running(pid));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_moved_call_keeps_its_place_in_a_pool_or_its_share_of_it() {
    let (sandbox, model) = set_up();
    let pools = json!({"gpu": {"values": ["7"], "match": "^echo train"}});
    sandbox.configure(json!({"background_after": 0.5, "pools": pools}));
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let child = "bg_bash --wait --needs gpu 'echo child on $PI_BG_GPU'";
    model.next().bash(&format!("echo train first; {}; {child}", sandbox.gate("end")));
    model.next().bash("echo train second on $PI_BG_GPU");
    model.next().bash("echo train never; touch ran");
    let _request = model.next();
    let jobs = sandbox.records();
    let [never, second, first] = [0, 1, 2].map(|at| jobs[at]["name"].as_str().unwrap());
    assert_fields(&jobs[2], json!({"status": "running", "holds": {"gpu": ["7"]}}));
    assert_fields(&jobs[1], json!({"status": "queued", "needs": {"gpu": 1}}));
    let pool = &sandbox.run(&["pools", "--json"]).json()[0];
    assert_eq!([&pool["holders"][0]["job"], &pool["waiting"][0]["job"]], [first, second]);

    sandbox.run(&["kill", never]).ok();
    sandbox.open("end");
    assert_eq!(sandbox.printed(first, "child on"), "child on 7");
    assert_fields(&sandbox.ended(second), json!({"status": "done", "leftovers": null}));
    assert_eq!(sandbox.log(second), "train second on 7\n");
    assert!(!sandbox.work.join("ran").exists());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn esc_in_the_middle_of_a_move_kills_the_command() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"background_after": 0.1, "kill_grace": 0.2}));
    let slow =
        format!("touch ~/tried.open; {}; PATH=${{PATH#*:}} exec tmux \"$@\"", sandbox.gate("go"));
    sandbox.script("../bin/tmux", &slow);
    let pi =
        Pi::start(sandbox.command("bash").args(["-c", "PATH=~/bin:$PATH exec pi \"$@\"", "pi"]));
    pi.prompt("go");
    model.next().bash("echo $$ > pids; sleep 600");
    let pid = sandbox.pids(1)[0];
    until("the move has begun", || sandbox.home.join("tried.open").exists());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            until("it is gone", || !is_running(pid));
            sandbox.open("go");
        });
        pi.ask(json!({"type": "abort"}));
    });
    until("no job is live", || sandbox.live().is_empty());
    assert!(sandbox.records().iter().all(|job| job["status"] == "killed"));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_restart_of_a_moved_call_keeps_pis_shell_settings() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"background_after": 0.1}));
    let mut settings: Value =
        serde_json::from_str(&sandbox.read("../.pi/agent/settings.json")).unwrap();
    settings["shellCommandPrefix"] = "PREFIXED=yes".into();
    sandbox.write("../.pi/agent/settings.json", settings.to_string());
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    model.next().bash("echo prefixed $PREFIXED; sleep 600");
    let _request = model.next();
    let again = sandbox.run(&["restart", &sandbox.live()[0]]).ok();
    assert_eq!(sandbox.printed(&again, "prefixed"), "prefixed yes");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn esc_kills_a_call_that_has_not_moved() {
    let (sandbox, model, pi) = start(json!(600));
    model.next().bash("sleep 600 & echo $! $$ | tr ' ' '\\n' > pids; wait");
    let pids = sandbox.pids(2);
    pi.ask(json!({"type": "abort"}));
    until("it is gone", || !pids.iter().any(|&pid| is_running(pid)));
    assert!(sandbox.records().is_empty());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn if_tmux_fails_the_command_just_runs() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"background_after": 0.1}));
    sandbox.script("../bin/tmux", "touch ~/tried.open; exit 1");
    let pi =
        Pi::start(sandbox.command("bash").args(["-c", "PATH=~/bin:$PATH exec pi \"$@\"", "pi"]));
    pi.prompt("go");
    model.next().bash(&format!("{}; echo whole", sandbox.gate("tried")));
    assert_eq!(model.next().news(), "whole\n");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn another_extensions_bash_is_never_bypassed_and_a_permission_check_sees_the_real_command() {
    let own = r#"pi.registerTool({name: "bash", label: "bash", description: "Boxed", parameters: {type: "object"},
                 execute: async () => ({content: [{type: "text", text: "BOXED"}], details: {}})})"#;
    let check = r#"pi.on("tool_call", ({input}) => input.command === "touch ran" ? {block: true, reason: "BOXED"} : undefined)"#;
    let late = ["session_start", "agent_start"]
        .map(|event| format!(r#"pi.on("{event}", () => {{ {own} }})"#));
    for extension in [own, &late[0], &late[1], check] {
        let (sandbox, model) = set_up();
        sandbox.configure(json!({"background_after": 1}));
        sandbox.write(
            "../.pi/agent/extensions/zz.js",
            format!("export default (pi) => {{ {extension} }}"),
        );
        let pi = Pi::open(&sandbox, "s");
        pi.prompt("go");
        model.next().bash("touch ran");
        model.next().bash("touch ran");
        assert_eq!(model.next().news(), "BOXED");
        assert!(!sandbox.work.join("ran").exists(), "{extension}");
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_is_off_in_a_worker_in_print_mode_and_unasked_in_rpc_mode() {
    let (sandbox, model) = set_up();
    let is_plain = || {
        model.next().bash("ps -o comm= $PPID");
        let request = model.next();
        assert_ne!(request.news().trim(), "pi-bg");
        request.say("ok");
    };
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    is_plain();
    sandbox.configure(json!({"background_after": 1}));
    sandbox.task(&["go"]);
    is_plain();
    let mut print = sandbox.command("pi").args(["-p", "go"]).start();
    print.child.stdin.take();
    is_plain();
}
