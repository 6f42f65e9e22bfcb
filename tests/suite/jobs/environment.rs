//! A job runs as if its caller had started it, whatever tmux would make of that.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_job_has_its_own_callers_environment_and_not_the_first_ones() {
    let sandbox = Sandbox::new();
    sandbox.bg(&["bash", "sleep 600"]).envs([("X", "1"), ("OLD", "1")]).run().ok();
    let mut second =
        sandbox.bg(&["bash", "--wait", "echo $X ${OLD-unset}; printf $RAW | od -An -tx1"]);
    let output = second.env("X", "2").env("RAW", OsStr::from_bytes(b"\xff")).run().ok();
    assert_eq!(output.split_whitespace().collect::<Vec<_>>(), ["2", "unset", "ff"]);
}

#[test]
fn a_job_does_not_inherit_the_callers_tmux_or_session() {
    let sandbox = Sandbox::new();
    let own = [
        ("TMUX", "/nowhere,1,0"),
        ("TMUX_PANE", "%1"),
        ("PI_SESSION_ID", "p"),
        ("PI_SESSION_FILE", "f"),
    ];
    let job = sandbox.bg(&["bash", "env"]).envs(own).run().ok();
    assert_eq!(sandbox.ended(&job)["parent"], "p");
    let env = sandbox.log(&job);
    assert_has(&env, &format!("PI_BG_JOB={job}\n"));
    for (name, _) in own {
        assert_count(&env, &format!("{name}="), 0);
    }
}

#[test]
fn a_job_has_its_callers_umask_and_soft_limits() {
    let sandbox = Sandbox::new();
    let script = "(ulimit -Sn 99; bg_bash 'sleep 600' >&2); umask 027; ulimit -Sn 321
                  bg_bash --wait 'umask; ulimit -Sn'";
    assert_eq!(sandbox.command("bash").args(["-c", script]).run().ok(), "0027\n321");
}

#[test]
fn a_secret_reaches_the_job_and_nothing_else() {
    let sandbox = Sandbox::new();
    let secret = format!("canary-{}", sandbox.home.display());
    let mut launch = sandbox.bg(&["bash", "--parent", "p", "echo length ${#KEY}; sleep 600"]);
    let job = launch.env("KEY", &secret).run().ok();
    assert_eq!(sandbox.printed(&job, r"\d$"), format!("length {}", secret.len()));

    let processes = sysinfo::System::new_all().unwrap();
    let mut command_lines = processes.processes().values().flat_map(|process| process.cmd());
    assert!(!command_lines.any(|word| word.to_string_lossy().contains(&secret)));
    assert_count(&sandbox.tmux(&["show-environment", "-g"]).ok(), &secret, 0);
    for file in Sandbox::files_under(&sandbox.home) {
        assert_count(&String::from_utf8_lossy(&fs::read(file).unwrap_or_default()), &secret, 0);
    }
}

#[test]
fn the_state_is_private_to_the_user() {
    let sandbox = Sandbox::new();
    sandbox.command("bash").args(["-c", "umask 0; bg_bash --parent p --wait true"]).run().ok();
    let files = Sandbox::files_under(&sandbox.state()).into_iter().filter(|file| file.is_file());
    for path in files.chain([sandbox.state()]) {
        let mode = path.metadata().map_or(0, |file| file.permissions().mode());
        assert_eq!(mode & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_200_kb_script_in_a_100_kb_environment_arrives_byte_for_byte() {
    let sandbox = Sandbox::new();
    let body = "ünï 'x' \"y\" $z \\ #{pid} %s\r\t;\n".repeat(7000);
    let script = format!("echo ${{#BIG}}; cat <<'END'\n{body}END\n");
    let mut launch = sandbox.bg(&["bash", "-"]);
    let job = launch.env("BIG", "x".repeat(100_000)).feed(script.as_bytes()).ok();
    assert!(sandbox.ended(&job)["command"] == script);
    assert!(sandbox.log(&job) == format!("100000\n{body}"));
}

#[test]
fn a_hostile_shell_and_tmux_conf_do_not_matter() {
    let sandbox = Sandbox::new();
    let conf = "set -g exit-unattached on\nset -g base-index 1\nthis is { not tmux\n";
    sandbox.write(sandbox.home.join(".tmux.conf"), conf);
    let mut job = sandbox.bg(&["bash", "--wait", "[[ $BASH_VERSION ]] && echo bash"]);
    assert_eq!(job.env("SHELL", "/bin/false").run().ok(), "bash");
}

#[test]
fn a_job_runs_in_exactly_the_directory_named() {
    let sandbox = Sandbox::new();
    for name in ["a#S", "x#{pid}", "end;", "ünï code"] {
        let dir = sandbox.work.join(name);
        fs::create_dir(&dir).unwrap();
        assert_eq!(
            sandbox.run(&["bash", "--wait", "--cwd", name, "pwd -P"]).ok(),
            dir.to_str().unwrap()
        );
    }
}

#[test]
fn a_jobs_own_tmux_kill_server_spares_the_other_jobs() {
    let sandbox = Sandbox::new();
    let other = sandbox.launch(&["sleep 600"]);
    let script = "export TMUX_TMPDIR=$PWD; tmux new-session -d sleep 600 && tmux kill-server";
    sandbox.run(&["bash", "--wait", script]).ok();
    assert_eq!(sandbox.record(&other)["status"], "running");
}

#[test]
fn long_and_odd_state_and_socket_directories_work() {
    let mut sandbox = Sandbox::new();
    sandbox.agent_dir = sandbox.home.join(format!("#{{pid}} ü;{}", "s".repeat(150)));
    sandbox.tmux_dir = sandbox.home.join("t".repeat(150));
    fs::create_dir(&sandbox.tmux_dir).unwrap();
    let job = sandbox.launch(&["--name", "long", "echo up; sleep 600"]);
    assert_eq!(sandbox.printed("long", "up"), "up");
    let socket = sandbox.record(&job)["socket"].as_str().unwrap().to_owned();
    sandbox.command("tmux").args(["-S", &socket, "has-session", "-t", &job]).run().ok();
    sandbox.run(&["kill", "long"]).ok();
    sandbox.wrapper_gone(&job);
    fs::remove_file(socket).unwrap();
}

#[test]
fn the_server_keeps_none_of_the_launchers_descriptors() {
    let sandbox = Sandbox::new();
    // The capture ends only when every copy of the pipe is closed.
    let script = "job=$(bg_bash 'sleep 600' 7>&1 2>&1); echo returned";
    assert_eq!(sandbox.command("bash").args(["-c", script]).run().ok(), "returned");
}

#[test]
fn jobs_can_use_the_users_own_server_without_changing_it() {
    let sandbox = Sandbox::new();
    let tmux = |args: &[&str]| sandbox.command("tmux").args(args).run().ok();
    tmux(&["new-session", "-d", "sleep 600", ";", "set", "destroy-unattached", "off"]);
    tmux(&["set", "-g", "destroy-unattached", "on", ";", "set", "-g", "remain-on-exit", "on"]);
    let options = || tmux(&["show", "-g", ";", "show", "-gw", ";", "show", "-s"]);
    let before = options();

    sandbox.write(sandbox.agent_dir.join("bg.json"), r#"{"tmux_socket": "default"}"#);
    let job = sandbox.launch(&[&sandbox.gate("end")]);
    assert_has(&tmux(&["list-sessions"]), &job);
    sandbox.open("end");
    assert_eq!(sandbox.ended(&job)["status"], "done");
    until("the session closes", || !tmux(&["list-sessions"]).contains(&job));
    assert_eq!(options(), before);
}

#[test]
fn the_environment_beats_the_project_which_beats_the_users_file() {
    let sandbox = Sandbox::new();
    let server = |env: &[(&str, &str)]| {
        let record = sandbox.bg(&["bash", "--json", "true"]).envs(env.to_vec()).run().json();
        record["socket"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
    };
    sandbox.write(sandbox.agent_dir.join("bg.json"), "\u{feff}{\r\n\"tmux_socket\": \"user\"}");
    assert_eq!(server(&[]), "user");
    sandbox.write(".pi/bg.json", r#"{"tmux_socket": "project"}"#);
    assert_eq!(server(&[]), "project");
    assert_eq!(server(&[("PI_BG_TMUX_SOCKET", "env")]), "env");
}

#[test]
fn the_first_launchers_soft_limits_do_not_bind_later_jobs() {
    let sandbox = Sandbox::new();
    sandbox.command("bash").args(["-c", "ulimit -S -f 8; bg_bash 'sleep 600'"]).run().ok();
    assert!(sandbox.run(&["bash", "--wait", "seq 100000"]).ok().ends_with("\n100000"));
}
