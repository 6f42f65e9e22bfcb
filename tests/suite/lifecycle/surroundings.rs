//! A job gets nothing from the tmux server that another launcher happened to start.

use std::fs;
use std::os::unix::process::CommandExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn a_launch_on_a_stopped_tmux_server_fails_and_its_job_never_starts() {
    let sandbox = Sandbox::new();
    let first = sandbox.launch(&["sleep 600"]);
    let server = sandbox.tmux(&["display-message", "-p", "#{pid}"]).ok().parse().unwrap();
    signal(server, Signal::STOP);
    sandbox.run(&["bash", "touch started"]).is(expect![[r#"
        exit 1
        err| error: tmux did not answer within SPAN
        err| hint: if its server is stopped, continue it with `kill -CONT`; or use another with PI_BG_TMUX_SOCKET=NAME
    "#]]);
    assert_eq!(sandbox.run(&["kill", &first, "--json"]).json()["jobs"][0]["status"], "killed");

    signal(server, Signal::CONT);
    until("tmux has caught up and left", || sandbox.processes().is_empty());
    assert!(!sandbox.work.join("started").exists() && sandbox.records().len() == 1);
}

#[test]
fn one_launchers_limits_hold_up_no_other_launchers_jobs() {
    for limit in ["-Sn 64", "-n 64"] {
        let sandbox = Sandbox::new();
        let first = sandbox.sh(&format!("ulimit {limit}; bg_bash 'ulimit -Sn; sleep 600'"));
        assert_eq!(sandbox.printed(&first, r"\d"), "64");
        for _ in 0..70 {
            sandbox.launch(&["echo $$ >> pids; exec sleep 600"]);
        }
        sandbox.pids(70);
    }
}

#[test]
fn the_signals_that_one_launcher_blocks_still_reach_every_job() {
    let sandbox = Sandbox::new();
    let mut launcher = sandbox.bg(&["bash", "sleep 600"]);
    // SAFETY: the closure only fills a set on its stack and makes a system call.
    unsafe {
        launcher.pre_exec(|| {
            let mut blocked = std::mem::zeroed();
            libc::sigemptyset(&mut blocked);
            libc::sigaddset(&mut blocked, libc::SIGINT);
            libc::sigprocmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
            Ok(())
        });
    }
    for job in [launcher.run().ok(), sandbox.launch(&["sleep 600"])] {
        sandbox.tmux(&["send-keys", "-t", &job, "C-c"]).ok();
        assert_eq!(sandbox.ended(&job)["error"], "Ctrl-C in its pane");
    }
}

#[test]
#[ignore = "needs user namespaces: run scripts/test"]
fn a_job_runs_in_its_callers_namespaces() {
    for (flag, kind) in [("--net", "net"), ("--mount", "mnt")] {
        let sandbox = Sandbox::new();
        let show = format!("readlink /proc/self/ns/{kind}");
        let script = format!("{show}; bg_bash '{show}; sleep 600'");
        // Each order: the confined caller starts the first server, and then finds one running.
        for is_confined in [true, false, true] {
            let unshare =
                if is_confined { format!("unshare --map-root-user {flag}") } else { "".into() };
            let mut launch = sandbox.command("bash");
            let printed =
                launch.args(["-c", &format!("{unshare} bash -c \"$0\""), &script]).run().ok();
            let (callers, job) = printed.split_once('\n').unwrap();
            assert_eq!(sandbox.printed(job, kind), callers);
        }
    }
}

#[test]
fn a_job_cannot_find_itself_by_its_own_text() {
    let sandbox = Sandbox::new();
    let word = sandbox.home.file_name().unwrap().to_str().unwrap().replace("pi-bg-test", "absent");
    let script = format!("while pgrep -f {word}; do sleep 1; done");
    assert_eq!(sandbox.ended(&sandbox.launch(&[&script]))["status"], "done");
    sandbox.run(&["bash", "--wait", &script]).ok();
}

#[test]
fn blank_lines_take_no_memory() {
    let sandbox = Sandbox::new();
    let peak_kib = |lines: u32| -> u64 {
        let script = format!("echo first; yes '' | head -{lines}");
        let mut launch = sandbox.bg(&["bash", "--parent", "p", "--no-tty", &script]);
        let record = sandbox.ended(&launch.env("PI_BG_LINGER", "600").run().ok());
        let status = fs::read_to_string(format!("/proc/{}/status", record["pid"])).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim().trim_end_matches(" kB").parse().unwrap()
    };
    let (few, many) = (peak_kib(3), peak_kib(3_000_000));
    assert!(many < few + 8_000, "{few} KiB became {many} KiB");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_that_was_suspended_with_its_wrapper_has_not_stalled() {
    let (sandbox, model) = pi::with_model();
    sandbox.configure(json!({"model_silence": 10}));
    let job = sandbox.task(&["go"]);
    let request = model.next();
    let everything: Vec<_> =
        sandbox.processes().iter().map(|pid| pid.as_raw_pid() as u32).collect();
    let frozen: Vec<_> = everything.into_iter().filter(|&pid| is_running(pid)).collect();
    let server: u32 = sandbox.tmux(&["display-message", "-p", "#{pid}"]).ok().parse().unwrap();
    // tmux first, since it would continue a pane that stops.
    [server].iter().chain(&frozen).for_each(|&pid| signal(pid, Signal::STOP));
    // The passing of time is the condition here.
    std::thread::sleep(std::time::Duration::from_secs(13));
    frozen.iter().for_each(|&pid| signal(pid, Signal::CONT));
    sandbox.run(&["steer", &job, "still there?"]);
    request.say("first");
    model.worker("still there?").say("done");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "attempts": 1}));
}
