//! The environment of a login, which a command that ssh runs does not get. Without it, what a person
//! has installed in their home, such as cargo, would not be found.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{env, own_binary};

/// The hidden verb that the login shell runs.
pub const VERB: &str = "__environment";
const MARK: &str = "\npi-bg-environment ";
const TIMEOUT: Duration = Duration::from_secs(10);

/// What that verb prints.
pub fn describe() -> String {
    let text = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    format!("{MARK}{}", serde_json::json!(text.collect::<BTreeMap<_, _>>()))
}

/// Does nothing if the shell fails or hangs.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn adopt() {
    let before = env("PATH").unwrap_or_default();
    for (name, mut value) in ask().unwrap_or_default() {
        if name == "PATH" {
            // What the profile adds goes first. It may also have dropped what sshd was told to set.
            let added = value.split(':').filter(|dir| before.split(':').all(|known| known != *dir));
            value = added.chain([&*before]).collect::<Vec<_>>().join(":");
        }
        // SAFETY: the caller has promised that this is the only thread.
        unsafe { std::env::set_var(name, value) };
    }
}

fn ask() -> Option<BTreeMap<String, String>> {
    let shell = env("SHELL")?;
    let mut command = Command::new(&shell);
    // A dash before its name makes any shell a login shell, and they all read this command alike.
    command
        .arg0(format!("-{}", shell.rsplit('/').next()?))
        .args(["-c", &format!(r#"exec "$PI_BG_SELF" {VERB}"#)]);
    command.env("PI_BG_SELF", own_binary().ok()?).stdin(Stdio::null()).stderr(Stdio::null());
    // A file, since a program that the profile leaves running would keep a pipe open.
    let mut output = tempfile::tempfile().ok()?;
    let (mut child, began) =
        (command.stdout(output.try_clone().ok()?).spawn().ok()?, Instant::now());
    while child.try_wait().ok()?.is_none() {
        if began.elapsed() > TIMEOUT {
            child.kill().ok()?;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut printed = Vec::new();
    output.rewind().and_then(|()| output.read_to_end(&mut printed)).ok()?;
    serde_json::from_str(String::from_utf8_lossy(&printed).rsplit_once(MARK)?.1.lines().next()?)
        .ok()
}
