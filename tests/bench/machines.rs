//! A job over ssh, on loopback.

use std::fs::File;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Instant;

use crate::support::Sandbox;
use crate::support::sshd::Remote;
use crate::{SETTLE, compare_in, median_ms, time, warm};

pub fn measure() {
    let local = warm();
    let _remote = Remote::with_config(&local, warm(), "");
    local.sh("for d in $(seq 50); do mkdir $d; for f in $(seq 100); do echo $d $f > $d/$f; done; done; echo gate > .gitignore");
    local.repo(&[]);
    let ours = || {
        local.sh("echo $RANDOM > 1/1");
        time(&mut local.bg(&["bash", "--wait", "--on", "direct", "true"]))
    };
    ours();
    compare_in(
        21,
        "a remote job on 5,000 files",
        2.0,
        ours,
        ("ssh true", || time(local.command("ssh").args(["direct", "true"]))),
    );
    for (title, dir) in [("with those files", "."), ("with none", "/")] {
        let took = median_ms((0..21).map(|_| wake(&local, dir)).collect());
        println!("{:36} {took:6.2} ms (target: 50 ms)", format!("its exit to a waiter, {title}"));
    }
}

fn wake(local: &Sandbox, dir: &str) -> std::time::Duration {
    let gate = local.work.join("gate");
    let job = local.launch(&["--on", "direct", "--cwd", dir, &format!("cat {}", gate.display())]);
    let mut waiter = local.bg(&["wait", &job]).stdout(Stdio::null()).spawn().unwrap();
    let gate = File::options().write(true).open(gate).unwrap();
    sleep(SETTLE * 5);
    let began = Instant::now();
    drop(gate);
    assert!(waiter.wait().unwrap().success());
    began.elapsed()
}
