//! systemd stops every process of a terminal's unit or a login session when that ends.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{blocking, env};

const SCOPE: [&str; 5] = ["--user", "--scope", "--quiet", "--collect", "--"];

pub fn has_user_manager() -> bool {
    env("XDG_RUNTIME_DIR").is_some_and(|dir| Path::new(&dir).join("systemd").is_dir())
}

/// Wraps the command in a systemd scope of its own, if one is available.
pub async fn in_own_scope(command: Command) -> Command {
    let trial =
        blocking::run(|| blocking::succeed(Command::new("systemd-run").args(SCOPE).arg("true")));
    if !has_user_manager()
        || !matches!(tokio::time::timeout(Duration::from_secs(2), trial).await, Ok(Ok(())))
    {
        return command;
    }
    let mut scoped = Command::new("systemd-run");
    scoped.args(SCOPE).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => scoped.env(name, value),
            None => scoped.env_remove(name),
        };
    }
    scoped
}

/// Whether the user's manager, and so each of its scopes, outlives the last logout.
pub async fn lingers() -> bool {
    let user = rustix::process::getuid().as_raw().to_string();
    let ask = move || {
        blocking::output(Command::new("loginctl").args(["show-user", &user, "--property=Linger"]))
    };
    blocking::run(ask).await.is_ok_and(|answer| answer.stdout.trim_ascii() == b"Linger=yes")
}
