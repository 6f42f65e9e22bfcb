//! tmux: sessions on a server, and the ways in which it would mangle or leak our input.

use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tmux_interface::{
    AttachSession, HasSession, KillSession, ListClients, NewSession, SetOption, SwitchClient, Tmux,
    TmuxCommand,
};

use super::{env, files, process_tree, socket};
use crate::error::{Error, Result};
use crate::job::Name;

/// The name of the user's own server.
pub const DEFAULT: &str = "default";

const INSTALL_HINT: &str =
    "install tmux 3.2 or later, as with `apt install tmux` or `brew install tmux`";

/// Set on each session, so that no global option changes. The first two undo user options that
/// would kill a detached job or keep a dead one.
const SESSION_OPTIONS: [(&str, &str); 4] = [
    ("destroy-unattached", "off"),
    ("remain-on-exit", "off"),
    ("status", "on"),
    (
        "status-format[0]",
        // Inside another tmux, the prefix has to be pressed twice.
        " #S#[align=right]detach: \
         #{?#{m/r:^(tmux|screen),#{client_termname}},#{prefix} ,}#{prefix} d ",
    ),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Server {
    Named { name: String, tmpdir: Option<PathBuf> },
    At(String),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Creation {
    Created,
    NameTaken,
    /// The server was exiting after its last session. Trying again starts a new one.
    ServerLeft,
}

impl Server {
    /// The server that `tmux -L name` means or, where its socket's path would be too long, a
    /// stand-in under `/tmp`.
    pub fn named(name: &str) -> Self {
        let tmpdir = env("TMUX_TMPDIR").and_then(|dir| Path::new(&dir).canonicalize().ok());
        let uid = rustix::process::getuid().as_raw();
        let path =
            format!("{}/tmux-{uid}/{name}", tmpdir.as_deref().unwrap_or("/tmp".as_ref()).display());
        if path.len() <= socket::MAX_PATH {
            Self::Named { name: name.to_owned(), tmpdir }
        } else {
            Self::Named { name: format!("pi-bg-{}", files::key(&path)), tmpdir: None }
        }
    }

    /// The socket of the server whose pane this process runs in.
    pub fn enclosing_socket() -> Option<String> {
        env("TMUX")?.rsplitn(3, ',').nth(2).map(str::to_owned)
    }

    /// Starts `argv` in a new detached session. With several words, no shell sees them.
    pub fn new_session(&self, name: &Name, argv: &[&str]) -> Result<Creation> {
        let mut session = NewSession::new()
            .detached()
            .session_name(name.as_str())
            .window_name("job")
            .start_directory("/")
            .width(120)
            .height(40)
            .build();
        for word in argv {
            // A trailing `;` would end the command.
            session
                .push_param(word.strip_suffix(';').map_or(word.to_string(), |w| format!(r"{w}\;")));
        }
        let options = SESSION_OPTIONS.map(|(option, value)| {
            SetOption::new().target_pane(format!("={name}:")).option(option).value(value).build()
        });
        let mut command = self.command([session].into_iter().chain(options));
        scrub(&mut command);
        match run(command)? {
            Ok(_) => Ok(Creation::Created),
            Err(said) if said.contains("duplicate session") => Ok(Creation::NameTaken),
            Err(said) if said.contains("server exited") => Ok(Creation::ServerLeft),
            Err(said) => Err(Error::failed(format!("tmux cannot start the job: {said}"))
                .hint("`pi-bg doctor` checks tmux")),
        }
    }

    pub fn has_session(&self, name: &Name) -> bool {
        self.ask(HasSession::new().target_session(exact(name))).is_some()
    }

    pub fn has_clients(&self, name: &Name) -> bool {
        self.ask(ListClients::new().target_session(exact(name)))
            .is_some_and(|list| !list.is_empty())
    }

    pub fn kill_session(&self, name: &Name) {
        self.ask(KillSession::new().target_session(exact(name)));
    }

    /// Replaces this process with a client of the session, and returns only if that fails.
    pub fn attach(&self, name: &Name) -> Error {
        let mut command = if Self::enclosing_socket().map(Self::At).as_ref() == Some(self) {
            self.command([SwitchClient::new().target_session(exact(name)).build()])
        } else {
            self.client(name)
        };
        not_run(&command.exec())
    }

    /// A client of the session that runs until it is detached, even inside another tmux.
    pub fn client(&self, name: &Name) -> Command {
        let mut client = self.command([AttachSession::new().target_session(exact(name)).build()]);
        client.env_remove("TMUX");
        client
    }

    fn ask<'a>(&self, question: impl Into<TmuxCommand<'a>>) -> Option<String> {
        run(self.command([question.into()])).ok()?.ok()
    }

    fn command<'a>(&self, commands: impl IntoIterator<Item = TmuxCommand<'a>>) -> Command {
        let tmux = match self {
            Self::At(socket) => Tmux::new().socket_path(socket.clone()),
            Self::Named { name, .. } if name == DEFAULT => Tmux::new().socket_name(DEFAULT),
            Self::Named { name, .. } => Tmux::new().socket_name(name.clone()).file("/dev/null"),
        };
        let mut command = commands.into_iter().fold(tmux, Tmux::command).build().to_command();
        match self {
            Self::Named { tmpdir: Some(dir), .. } => command.env("TMUX_TMPDIR", dir),
            _ => command.env_remove("TMUX_TMPDIR"),
        };
        command
    }
}

/// What a person types to attach without pi-bg.
pub fn attach_line(socket: &str, name: &Name) -> String {
    format!("tmux -S {} attach -t {name}", shlex::try_quote(socket).unwrap_or_default())
}

/// As in "tmux 3.3a".
pub fn version() -> Result<String> {
    run(Tmux::new().version().build().to_command())?
        .map_err(|said| Error::failed(format!("tmux does not run: {said}")).hint(INSTALL_HINT))
}

/// A bare name would also match longer ones.
fn exact(name: &Name) -> String {
    format!("={name}")
}

/// The call may become the server, which would keep the caller's secrets, directory and pipes
/// for as long as any job runs.
fn scrub(command: &mut Command) {
    const KEPT: [&str; 7] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "TMUX_TMPDIR"];
    const KEPT_PREFIXES: [&str; 4] = ["LC_", "XDG_", "LOCALE_ARCHIVE", "LD_LIBRARY_PATH"];
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if !KEPT.contains(&&*text) && !KEPT_PREFIXES.iter().any(|kept| text.starts_with(kept)) {
            command.env_remove(&name);
        }
    }
    command.env(process_tree::UNOWNED, "1").current_dir("/");
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
}

/// What tmux printed: `Ok` if it succeeded, else `Err`.
fn run(mut command: Command) -> Result<Result<String, String>> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| not_run(&error))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
}

fn not_run(error: &std::io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::failed("tmux is not installed, or not on PATH"),
        _ => Error::failed(format!("cannot run tmux: {error}")),
    }
    .hint(INSTALL_HINT)
}
