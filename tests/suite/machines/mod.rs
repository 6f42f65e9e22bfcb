//! Jobs on other machines, against a real sshd and a real Slurm.

mod agents;
mod chaos;
mod files;
mod links;
mod running;
#[cfg(target_os = "linux")]
mod slurm;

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
