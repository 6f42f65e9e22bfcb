//! A remote job behaves as one here does.

use serde_json::json;

use super::{link_pid, on_box, pair, run_on_box};
use crate::support::sshd::{Remote, share_connection};
use crate::support::*;

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn it_runs_in_a_fresh_folder_with_only_the_variables_that_are_named() {
    let (local, remote) = pair();
    remote.machine.sh("echo 'echo Welcome; export PATH=$HOME/own:$PATH' >> ~/.profile");
    remote.machine.write("../.bashrc", "printf 'no newline'");
    remote.machine.script("../own/tool", "echo from the profile");
    let mut launch = local.bg(&[
        "bash",
        "--on",
        "box",
        "--env",
        "TOKEN",
        "echo ${PWD%/trees/*} $(ls -A); echo ${#TOKEN} ${OTHER-none}; tool; sleep 600",
    ]);
    let job = launch.env("TOKEN", "canary-value").env("OTHER", "x").run().ok();
    local.printed(&job, "profile");
    assert_eq!(
        local.log(&job),
        format!("{}/.cache/pi-bg\n12 none\nfrom the profile\n", remote.machine.home.display())
    );
    assert_fields(
        &local.record(&job),
        json!({"machine": "box", "status": "running", "kind": "bash"}),
    );
    assert_eq!(
        local.sh(&format!(
            "grep -rl canary-'value' ~ {} || pgrep -f canary-'[v]alue' || true",
            remote.machine.home.display()
        )),
        ""
    );
    let odd = [
        "bash",
        "--wait",
        "--on",
        "direct",
        "--cwd",
        "~/work/it's $here",
        "--",
        "sh",
        "-c",
        r#"basename "$PWD"; echo "$0"; exit 3"#,
        "`a` \\ !b\n",
    ];
    remote.machine.write("it's $here/a", "");
    local.run(&odd).is(expect![[r#"
        exit 3
        out| it's $here
        out| `a` \ !b
        out|
        err| sh-c-basename failed after SPAN (exit code 3).
    "#]]);
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn with_no_pi_bg_there_ours_is_copied_once_whatever_the_login_shell() {
    for shell in ["tcsh", "fish"] {
        let (local, machine) = (Sandbox::new(), Sandbox::new());
        let path = format!("PATH={}", which::which("tmux").unwrap().parent().unwrap().display());
        let config = format!(
            r#"ForceCommand env {path}:/usr/bin:/bin SHELL=$(command -v {shell}) {shell} -c "$SSH_ORIGINAL_COMMAND""#
        );
        let remote = Remote::with_config(&local, machine, &config);
        let copies = [(); 2].map(|()| {
            (
                run_on_box(&local, "echo \"it's\" $((1 + 1))"),
                remote.machine.sh("ls -i ~/.cache/pi-bg/bin/*/*"),
            )
        });
        assert_eq!((copies[0].0.as_str(), copies[0].1.lines().count()), ("it's 2", 1));
        assert_eq!(copies[0], copies[1]);
    }
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn what_cannot_work_is_one_clear_error_and_leaves_nothing() {
    let (local, remote) = pair();
    local.repo(&[]);
    let launch = |args: &[&str]| local.bg(&["bash", "--parent", "p"]).args(args).arg("true").run();
    let mut outcomes = vec![
        launch(&["--on", "closed"]),
        launch(&["--on", "box", "--needs", "gpu"]),
        launch(&["--on", "box", "--cwd", "/nowhere"]),
        launch(&["--on", "box", "--env", "A=secret"]),
        launch(&["--fetch", "a"]),
        local
            .bg(&["bash", "--on", "direct", "true"])
            .envs([("PI_SESSION_ID", "s"), ("PI_MODEL", "m")])
            .run(),
        local.run(&["machines"]),
    ];
    remote.machine.sh("mv ~/user.pub ~/other.pub");
    outcomes.push(local.run(&["machines"]));
    local.write("../known_hosts", format!("far {}", remote.machine.read("../other.pub")));
    outcomes.push(launch(&["--on", "box"]));
    local.write("../known_hosts", "");
    outcomes.push(launch(&["--on", "box"]));
    let user = format!("{}@", local.sh("id -un"));
    all_are(
        outcomes.into_iter().map(|it| Outcome { stdout: it.stdout.replace(&user, ""), ..it }),
        expect![[r#"
            exit 1
            err| error: cannot reach closed: ssh: connect to host 127.0.0.1 port 1: Connection refused
            err| hint: check that `ssh closed` works
            exit 2
            err| error: on box: there is no pool named "gpu"
            err| hint: `pi-bg pools` lists them; add one to your settings, as in {"pools": {"build": {"size": 2}}}
            exit 2
            err| error: on box: cannot run in "/nowhere": No such file or directory (os error 2)
            err| hint: create the directory, or name another one
            exit 2
            err| error: `env` takes the name of a variable that is set, and A is not given so
            err| hint: set the variable, and give only its name
            exit 2
            err| error: `env`, `send`, `fetch` and `sbatch` are options for another machine
            err| hint: name one with --on
            exit 2
            err| error: "direct" is not one of the person's machines
            err| hint: they are: box
            exit 0
            out| ok    box
            exit 1
            out| FAIL  box: cannot reach box: 127.0.0.1: Permission denied (publickey,password,keyboard-interactive).
            out|       hint: ssh must get in without a prompt: use a key with an agent, or a shared connection
            exit 1
            err| error: cannot reach box: its host key has changed
            err| hint: find out why; `ssh box` says how to accept the new key
            exit 1
            err| error: cannot reach box: its host key is not known
            err| hint: run `ssh box` once, and check the key
        "#]],
    );
    assert!(local.records().is_empty() && local.live().is_empty() && local.pending().is_empty());
    assert_eq!(local.sh("git for-each-ref 'refs/pi-bg*'"), "");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn monitors_steers_keys_and_a_kill_reach_across() {
    let (local, remote) = pair();
    let script = "echo $$ > ~/work/pids; echo ready; while read line; do echo got $line; done";
    let job = on_box(&local, &["--parent", "p", "--interactive", "--notify-on", "ready", script]);
    assert_eq!(local.watch("p").json()["line"], "ready");
    local.run(&["steer", &job, "one"]).ok();
    local.printed(&job, "got one");
    let screen = Screen::open(&local, &format!("pi-bg attach {job}"));
    screen.shows("got one");
    screen.enter("two");
    screen.shows("got two");
    assert_eq!(local.run(&["kill", &job, "--json"]).exits(0).json()["jobs"][0]["status"], "killed");
    assert!(!is_running(remote.machine.pids(1)[0]) && remote.machine.pending().is_empty());
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn it_waits_for_jobs_here_and_for_pools_there() {
    let (local, remote) = pair();
    remote.machine.configure(json!({"pools": {"gpu": {"values": ["far-0"]}}}));
    remote.machine.launch(&["--needs", "gpu", &local.gate("free")]);
    let first = local.launch(&[&local.gate("first")]);
    local.write("list", "a\nb\n");
    let job = on_box(
        &local,
        &[
            "--after",
            &first,
            "--needs",
            "gpu",
            "--each",
            "list",
            "echo $1 on $PI_BG_GPU; test $1 = a",
        ],
    );
    assert_eq!(remote.machine.records().len(), 1);
    local.open("first");
    until("it waits there", || {
        remote.machine.run(&["pools", "--json"]).json()[0]["waiting"] != json!([])
    });
    local.open("free");
    assert_fields(
        &local.ended(&job),
        json!({"status": "failed", "items": {"done": 1, "failed": 1}}),
    );
    assert_eq!(local.run(&["logs", &job, "--item", "2"]).ok(), "b on far-0");
    local.run(&["restart", "--wait", "--failed", &job]).is(expect![[r#"
        exit 1
        out| [2] b on far-0
        out| 1 of 2 done, 1 failed.
        out| Item 2 (b): exit code 1
        out|   b on far-0
        out| `pi-bg items pi-bg-echo-1-on-TIME` lists them, and `pi-bg restart pi-bg-echo-1-on-TIME --failed` runs those that are not done.
        err| echo-1-on failed after SPAN (1 of 2 items failed).
    "#]]);
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn fifty_jobs_share_one_session_of_the_persons_own_connection() {
    let (local, remote) = pair();
    let _master = share_connection(&local);
    let script = format!("echo $$ >> ~/work/pids; {}", local.gate("all").replace("0.05", "1"));
    let jobs: Vec<_> =
        (0..50).map(|_| local.bg(&["bash", "--on", "box", &script]).start()).collect();
    let names: Vec<_> = jobs.iter().map(Running::line).collect();
    remote.machine.pids(50);
    assert_eq!(local.sh("ssh box echo mine"), "mine");
    local.open("all");
    local.bg(&["wait"]).args(names).run().ok();
    assert_eq!(remote.connections(), 1);
    until("the link has ended", || link_pid(&local).is_none());
}
