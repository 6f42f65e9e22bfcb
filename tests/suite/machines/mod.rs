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
    let near = Sandbox::new();
    let remote = Remote::start(&near);
    (near, remote)
}

fn on_box(near: &Sandbox, args: &[&str]) -> String {
    near.launch(&[&["--on", "box"], args].concat())
}

/// The output of a script that must succeed there.
#[track_caller]
fn run_on_box(near: &Sandbox, script: &str) -> String {
    near.run(&["bash", "--wait", "--on", "box", script]).ok()
}
