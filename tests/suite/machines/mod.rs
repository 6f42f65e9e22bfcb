//! Jobs on other machines, against a real sshd and a real Slurm.

mod agents;
mod chaos;
mod files;
mod groups;
mod links;
mod project;
mod running;
#[cfg(target_os = "linux")]
mod slurm;

use rustix::process::Pid;

use crate::support::Sandbox;
use crate::support::sshd::Remote;

fn pair() -> (Sandbox, Remote) {
    let local = Sandbox::new();
    let remote = Remote::start(&local);
    (local, remote)
}

fn on_box(local: &Sandbox, args: &[&str]) -> String {
    local.launch(&[&["--on", "box"], args].concat())
}

/// The output of a script that must succeed there.
#[track_caller]
fn run_on_box(local: &Sandbox, script: &str) -> String {
    local.run(&["bash", "--wait", "--on", "box", script]).ok()
}

/// The process that holds the link, if there is one.
fn link_pid(local: &Sandbox) -> Option<Pid> {
    let pids = local.sh(r#"pgrep -f "^pi-bg __link .*$HOME/" || true"#);
    Pid::from_raw(pids.lines().next()?.parse().unwrap())
}
