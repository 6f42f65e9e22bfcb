//! Reaching a pi-bg on another machine, through the person's own `ssh`.
//!
//! The remote command is just `sh`, which every login shell reads alike. All else goes to its stdin.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::children::{Child, Children};
use super::{files, login, own_image, terminal};
use crate::error::{Context, Error, Result};
use crate::text::one_line;

/// The hidden verb that runs there. With any further argument, it only prints its greeting.
pub const VERB: &str = "__far";

/// Two programs are compatible if they have the same greeting. Its number rises when a message
/// changes its meaning.
pub const GREETING: &str = "pi-bg-far 2";

/// The greeting comes after the login shell's start-up files have run.
const GREETING_TIMEOUT: Duration = login::TIMEOUT.saturating_add(Duration::from_secs(30));

/// These turn off prompts and the terminal, and detect a dead link. An existing shared connection
/// is used, but ours is never shared, since it ends with its jobs.
const OPTIONS: [&str; 8] = [
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    "ControlMaster=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "RequestTTY=no",
];

pub struct SshFailure {
    pub error: Error,
    /// Too many refused logins get an address banned, so these must not be retried freely.
    pub is_refused_login: bool,
}

impl From<Error> for SshFailure {
    fn from(error: Error) -> Self {
        Self { error, is_refused_login: false }
    }
}

pub fn unreachable(host: &str, why: &str) -> Error {
    Error::failed(format!("cannot reach {host}: {}", one_line(why, 300)))
        .hint(format!("check that `ssh {host}` works"))
}

/// The process, which is killed when this is dropped.
pub struct Ssh {
    host: String,
    child: Child,
    stderr: File,
}

impl Drop for Ssh {
    fn drop(&mut self) {
        self.child.kill_group();
    }
}

impl Ssh {
    /// Why the link has ended, in ssh's own words.
    pub fn failure(&mut self) -> SshFailure {
        let mut said = Vec::new();
        _ = self.stderr.rewind().and_then(|()| (&self.stderr).take(1 << 20).read_to_end(&mut said));
        let said = String::from_utf8_lossy(&said);
        let name = &self.host;
        let last =
            said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("the link has dropped");
        let is_refused_login = last.contains("Permission denied (")
            || said.contains("Too many authentication failures");
        let error = if said.contains("HOST IDENTIFICATION HAS CHANGED") {
            unreachable(name, "its host key has changed")
                .hint(format!("find out why; `ssh {name}` says how to accept the new key"))
        } else if last.contains("Host key verification failed") {
            unreachable(name, "its host key is not known")
                .hint(format!("run `ssh {name}` once, and check the key"))
        } else if is_refused_login {
            unreachable(name, last).hint(
                "ssh must get in without a prompt: use a key with an agent, or a shared connection",
            )
        } else {
            unreachable(name, last)
        };
        SshFailure { error, is_refused_login }
    }
}

/// Returns the stream to the pi-bg there, once that has greeted.
pub async fn connect(
    host: &str,
) -> Result<(impl AsyncRead + AsyncWrite + Unpin + use<>, Ssh), SshFailure> {
    let start = || {
        let children = Children::adopt()?;
        let (ours, theirs) = UnixStream::pair()?;
        let stderr = tempfile::tempfile()?;
        let mut command = Command::new("ssh");
        command.args(OPTIONS.iter().flat_map(|option| ["-o", option])).args(["--", host, "sh"]);
        command
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(stderr.try_clone()?);
        terminal::detach(&mut command, false);
        ours.set_nonblocking(true)?;
        let stream = tokio::net::UnixStream::from_std(ours)?;
        io::Result::Ok((stream, Ssh { host: host.into(), child: children.spawn(command)?, stderr }))
    };
    let (stream, mut ssh) =
        start().cannot("run ssh").map_err(|error| error.hint("install OpenSSH's client"))?;
    let binary = File::open(own_image()).cannot("read this program")?;
    let (input, mut output) = stream.into_split();
    let mut input = BufReader::new(input);
    let mut ask = async |question: &[u8], limit| {
        output.write_all(question).await.ok()?;
        tokio::time::timeout(limit, answer(&mut input)).await.ok()?
    };

    let file = binary.metadata().cannot("read this program")?;
    let id = files::key(&format!("{} {} {}", env!("CARGO_PKG_VERSION"), file.len(), file.mtime()));
    let mut said =
        ask(find_script(&id).as_bytes(), GREETING_TIMEOUT).await.ok_or_else(|| ssh.failure())?;
    if said == format!("pi-bg-far lacks {}", platform()) {
        ask(copy_script(file.len()).as_bytes(), GREETING_TIMEOUT)
            .await
            .ok_or_else(|| ssh.failure())?;
        let mut bytes = Vec::new();
        (&binary).read_to_end(&mut bytes).cannot("read this program")?;
        said = ask(&bytes, Duration::MAX).await.ok_or_else(|| ssh.failure())?;
    }
    if said != GREETING {
        let why = match said.strip_prefix("pi-bg-far lacks ") {
            Some(theirs) => format!("it is {theirs}, unlike this machine"),
            None => format!("ours does not run there ({})", ssh.failure().error),
        };
        let version = env!("CARGO_PKG_VERSION");
        return Err(Error::refused(format!("{host} has no fitting pi-bg, and {why}"))
            .hint(format!("install pi-bg {version} there, on its PATH or in ~/.local/bin"))
            .into());
    }
    Ok((tokio::io::join(input, output), ssh))
}

/// The next line of ours, past whatever the remote shell's start-up files print.
async fn answer(input: &mut (impl AsyncBufReadExt + Unpin)) -> Option<String> {
    let mut line = Vec::new();
    while !line.starts_with(b"pi-bg-far ") {
        line.clear();
        input.read_until(b'\n', &mut line).await.ok().filter(|&count| count > 0)?;
    }
    Some(String::from_utf8_lossy(line.trim_ascii_end()).into_owned())
}

/// As `uname -sm` says it.
fn platform() -> String {
    let system = rustix::system::uname();
    format!("{} {}", system.sysname().to_string_lossy(), system.machine().to_string_lossy())
}

/// One line, so that sh has read all of it before it runs any.
fn find_script(id: &str) -> String {
    format!(
        r#"d=${{XDG_CACHE_HOME:-$HOME/.cache}}/pi-bg/bin/{id}; for p in "$d/pi-bg" pi-bg "$HOME/.local/bin/pi-bg" "$HOME/.cargo/bin/pi-bg"; do [ "$("$p" {VERB} - </dev/null 2>/dev/null)" = "{GREETING}" ] && echo && exec "$p" {VERB}; done; echo; echo "pi-bg-far lacks $(uname -sm)"
"#
    )
}

fn copy_script(size: u64) -> String {
    format!(
        r#"echo "pi-bg-far ready"; mkdir -p "$d" && head -c {size} >"$d/$$" && [ $(wc -c <"$d/$$") -eq {size} ] && chmod 700 "$d/$$" && "$d/$$" {VERB} - >/dev/null && mv "$d/$$" "$d/pi-bg" && exec "$d/pi-bg" {VERB}; rm -f "$d/$$"; echo "pi-bg-far fails"; exit 1
"#
    )
}
