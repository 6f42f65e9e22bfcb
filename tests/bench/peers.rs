//! The other job managers, each with its state in the sandbox.

use std::process::Command;

use crate::support::{Run, Running, Sandbox, until};

pub fn tsp(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.command("tsp");
    command.args(args).env("TMPDIR", &sandbox.home).env("TS_SOCKET", sandbox.home.join("tsp"));
    command
}

pub struct Pueue<'a> {
    sandbox: &'a Sandbox,
    _daemon: Running,
}

impl<'a> Pueue<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        let pueue = Self { sandbox, _daemon: sandbox.command("pueued").start() };
        until("pueue answers", || pueue.command(&["status"]).run().code == Some(0));
        pueue
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.sandbox.command("pueue");
        command.args(args);
        command
    }
}
