//! What a person's interactive login gives its programs, which a command that ssh runs does not get.
//! Without it, a job would miss what they have set up, such as cargo or conda.

use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::inheritance::Inheritance;
use super::{env, own_binary};
use crate::error::{Error, Result};

/// The hidden verb that the login shell runs.
pub const VERB: &str = "__environment";
pub const TIMEOUT: Duration = Duration::from_secs(60);

const MARK: &str = "\npi-bg-environment ";
const SELF: &str = "PI_BG_SELF";

static LOGIN: OnceLock<Result<Inheritance>> = OnceLock::new();

/// What that verb prints.
pub fn describe(is_withheld: impl Fn(&str) -> bool) -> String {
    // With SSH_CLIENT, a job's bash would read `.bashrc` again, and print what that prints.
    let own =
        Inheritance::capture(|name| [SELF, "SSH_CLIENT"].contains(&name) || is_withheld(name));
    format!("{MARK}{}", serde_json::json!(own))
}

/// Makes the login's environment this process's own, if the shell gives it.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn adopt() {
    let shell = env("SHELL").unwrap_or("/bin/sh".into());
    let login = ask(&shell).map_err(|cause| {
        Error::refused(format!("the login shell {shell} gives no environment")).because(cause).hint(
            "its start-up files must finish without a terminal; put `[ -t 0 ] &&` before a line such as `exec tmux`",
        )
    });
    if let Ok(login) = LOGIN.get_or_init(|| login) {
        // SAFETY: the caller has promised that this is the only thread.
        unsafe { login.adopt() };
    }
}

/// What `adopt` has found.
pub fn inheritance() -> Result<Inheritance> {
    LOGIN.get().expect("`adopt` comes first").clone()
}

fn ask(shell: &str) -> io::Result<Inheritance> {
    let mut command = Command::new(shell);
    // A dash before its name makes any shell a login shell, and they all read this command alike.
    command.arg0(format!("-{}", shell.rsplit('/').next().unwrap_or(shell)));
    command.args(["-i", "-c", &format!(r#"exec "${SELF}" {VERB}"#)]);
    command.env(SELF, own_binary().map_err(io::Error::other)?);
    // Some start-up files skip their work on a dumb terminal.
    command.env("TERM", "xterm-256color");
    // A file, since a program that the profile leaves running would keep a pipe open.
    let mut output = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null());
    let mut child = command.spawn()?;
    let began = Instant::now();
    while child.try_wait()?.is_none() {
        if began.elapsed() > TIMEOUT {
            child.kill().and_then(|()| child.wait())?;
            return Err(io::Error::other("it takes over a minute to start"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut printed = Vec::new();
    output.rewind().and_then(|()| output.read_to_end(&mut printed))?;
    let printed = String::from_utf8_lossy(&printed);
    let (_, json) = printed.rsplit_once(MARK).ok_or(io::Error::other("it ends early"))?;
    Ok(serde_json::from_str(json.lines().next().unwrap_or_default())?)
}
