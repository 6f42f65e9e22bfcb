//! tmux: sessions on a server, and the ways in which it would mangle or leak our input.

use std::fmt::Display;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use tmux_interface::{
    AttachSession, HasSession, KillSession, ListClients, ListSessions, NewSession, RenameSession,
    SendKeys, SetOption, SwitchClient, Tmux, TmuxCommand,
};

use super::lock::Lock;
use super::socket::{self, Connection};
use super::surroundings::Surroundings;
use super::{blocking, env, files, inheritance, process, systemd};
use crate::error::{Error, Result};
use crate::job::Name;
use crate::text::duration;

/// The name of the user's own server.
pub const DEFAULT: &str = "default";

/// A server that is stopped or swamped would otherwise keep a call waiting for ever.
const CALL_TIMEOUT: Duration = Duration::from_secs(8);

/// The name of our own server, and how those of its stand-ins begin.
pub const OWN: &str = "pi-bg";
const STAND_IN: &str = "pi-bg-";

const INSTALL_HINT: &str =
    "install tmux 3.2 or later, as with `apt install tmux` or `brew install tmux`";

/// A person's server gets them for each session, so that no global option changes. The first two
/// undo options that would kill a detached job or keep a dead one.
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
        let server = Self::Named { name: name.to_owned(), tmpdir };
        match server.socket().to_string_lossy() {
            path if path.len() <= socket::MAX_PATH => server,
            path => Self::Named { name: format!("{STAND_IN}{}", files::key(&path)), tmpdir: None },
        }
    }

    /// The server that takes the place of the named one for all callers with these surroundings.
    pub fn kept_apart(name: &str, caller: &Surroundings) -> Self {
        Self::named(&format!("{STAND_IN}{}", &files::key(&format!("{name} {caller:?}"))[..12]))
    }

    pub fn socket(&self) -> PathBuf {
        match self {
            Self::At(socket) => socket.into(),
            Self::Named { name, tmpdir } => {
                let folder = format!("tmux-{}", rustix::process::getuid().as_raw());
                tmpdir.as_deref().unwrap_or("/tmp".as_ref()).join(folder).join(name)
            }
        }
    }

    /// Nothing if the server is not running.
    pub async fn surroundings(&self) -> Option<Surroundings> {
        Some(Surroundings::of(Connection::to(&self.socket()).await.ok()?.peer_pid()))
    }

    /// Whether a job on this server, which has `own`, would run as if its caller had started it.
    /// The limits of a person's own server are theirs to choose.
    pub fn suits(&self, own: &Surroundings, caller: &Surroundings) -> bool {
        own.is_same_sandbox(caller) && (self.is_users() || !own.is_tighter_than(caller))
    }

    pub fn is_own(&self) -> bool {
        matches!(self, Self::Named { name, .. } if name == OWN || name.starts_with(STAND_IN))
    }

    fn is_users(&self) -> bool {
        matches!(self, Self::Named { name, .. } if name == DEFAULT)
    }

    /// tmux leaves its socket behind when it exits. This removes those of this server and of the
    /// stand-ins, if nobody listens on them.
    pub async fn remove_dead_sockets(&self) {
        let own = self.socket();
        let dir = own.parent().unwrap_or(&own);
        let names = files::names_in(dir).unwrap_or_default().into_iter();
        let is_stand_in = |name: &String| {
            name.strip_prefix(STAND_IN)
                .is_some_and(|key| key.len() >= 12 && key.chars().all(|c| c.is_ascii_hexdigit()))
        };
        let stand_ins = names.filter(is_stand_in).map(|name| dir.join(name));
        for path in stand_ins.chain((!self.is_users() && own.exists()).then(|| own.clone())) {
            // tmux holds this lock while it starts a server there.
            let lock = PathBuf::from(format!("{}.lock", path.display()));
            let Ok(Some(_alone)) = Lock::try_acquire(&lock) else { continue };
            if Connection::to(&path)
                .await
                .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
            {
                files::discard(&path);
            }
            files::discard(&lock);
        }
    }

    /// The socket of the server whose pane this process runs in.
    pub fn enclosing_socket() -> Option<String> {
        env("TMUX")?.rsplitn(3, ',').nth(2).map(str::to_owned)
    }

    /// Starts `argv` in a new detached session. With several words, no shell sees them.
    pub async fn new_session(
        &self,
        name: &Name,
        argv: &[&str],
        is_running: bool,
    ) -> Result<Creation> {
        if is_running {
            return self.create(name.as_str(), argv, true).await;
        }
        // A server keeps the command line of the call that started it. With a job's name in that,
        // the job's `pkill -f` could end all jobs.
        let blank = files::key(name.as_str());
        match self.create(&blank, argv, false).await? {
            Creation::Created => {
                let rename =
                    RenameSession::new().target_session(exact(&blank)).new_name(name.as_str());
                Ok(match self.ask(rename).await? {
                    Ok(_) => Creation::Created,
                    Err(said) if said.contains("duplicate session") => Creation::NameTaken,
                    Err(_) => Creation::ServerLeft,
                })
            }
            other => Ok(other),
        }
    }

    async fn create(&self, name: &str, argv: &[&str], is_running: bool) -> Result<Creation> {
        let mut session = NewSession::new()
            .detached()
            .session_name(name)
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
        // A server of our own reads no configuration, so it lacks only the status line, once.
        let (options, target) = match self.is_own() {
            true if is_running => (&[][..], SetOption::new()),
            true => (&SESSION_OPTIONS[3..], SetOption::new().global()),
            false => (&SESSION_OPTIONS[..], SetOption::new().target_pane(format!("={name}:"))),
        };
        let options = options
            .iter()
            .map(|&(option, value)| target.clone().option(option).value(value).build());
        let mut command = self.command([session].into_iter().chain(options));
        if !is_running && !self.is_users() {
            command = systemd::in_own_scope(command).await;
        }
        scrub(&mut command);
        // Only if need be, since it takes a fork, which is slow.
        if !self.is_users() && (!is_running || inheritance::has_low_limits()) {
            // SAFETY: the closure only makes system calls; it neither allocates nor locks.
            unsafe { command.pre_exec(lift_limits) };
        }
        match run(command).await? {
            Ok(_) => Ok(Creation::Created),
            Err(said) if said.contains("duplicate session") => Ok(Creation::NameTaken),
            Err(said) if said.contains("server exited") => Ok(Creation::ServerLeft),
            Err(said) => Err(Error::failed(format!("tmux cannot start the job: {said}"))
                .hint("`pi-bg doctor` checks tmux")),
        }
    }

    pub async fn has_session(&self, name: &Name) -> Result<bool> {
        Ok(self.ask(HasSession::new().target_session(exact(name))).await?.is_ok())
    }

    /// Their names, one a line.
    pub async fn sessions(&self) -> Result<String> {
        Ok(self.ask(ListSessions::new().format("#S")).await?.unwrap_or_default())
    }

    pub async fn send_keys(&self, name: &Name, keys: &[u8]) -> Result<()> {
        let mut command = SendKeys::new().hex().target_pane(format!("={name}:")).build();
        keys.iter().for_each(|byte| _ = command.push_param(format!("{byte:02x}")));
        self.ask(command).await.map(drop)
    }

    pub async fn has_clients(&self, name: &Name) -> Result<bool> {
        let clients = self.ask(ListClients::new().target_session(exact(name))).await?;
        Ok(clients.is_ok_and(|list| !list.is_empty()))
    }

    /// It need not exist.
    pub async fn kill_session(&self, name: &Name) -> Result<()> {
        self.ask(KillSession::new().target_session(exact(name))).await.map(drop)
    }

    /// Replaces this process with a client of the session, and returns only if that fails.
    pub fn attach(&self, name: &Name) -> Error {
        let mut command = if Self::enclosing_socket().map(Self::At).as_ref() == Some(self) {
            self.command([SwitchClient::new().target_session(exact(name)).build()])
        } else {
            self.client(name)
        };
        not_run(command.exec())
    }

    /// A client of the session that runs until it is detached, even inside another tmux.
    pub fn client(&self, name: &Name) -> Command {
        let mut client = self.command([AttachSession::new().target_session(exact(name)).build()]);
        client.env_remove("TMUX");
        client
    }

    async fn ask<'a>(
        &self,
        question: impl Into<TmuxCommand<'a>>,
    ) -> Result<Result<String, String>> {
        run(self.command([question.into()])).await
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

/// The error that every launch would give for want of tmux.
pub fn missing() -> Option<Error> {
    which::which("tmux").err().map(|_| not_run(ErrorKind::NotFound.into()))
}

/// As in "tmux 3.3a".
pub async fn version() -> Result<String> {
    run(Tmux::new().version().build().to_command())
        .await?
        .map_err(|said| Error::failed(format!("tmux does not run: {said}")).hint(INSTALL_HINT))
}

/// A bare name would also match longer ones.
fn exact(name: impl Display) -> String {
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
    command.env(process::UNOWNED, "1").current_dir("/");
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
}

/// The call may become the server, which needs a terminal for each job.
fn lift_limits() -> std::io::Result<()> {
    inheritance::lift_own_limits();
    Ok(())
}

/// What tmux printed: `Ok` if it succeeded, else `Err`.
async fn run(mut command: Command) -> Result<Result<String, String>> {
    let call = blocking::run(move || blocking::output(command.stdin(Stdio::null())));
    let Ok(output) = tokio::time::timeout(CALL_TIMEOUT, call).await else {
        return Err(Error::failed(format!("tmux did not answer within {}", duration::show(CALL_TIMEOUT)))
            .hint("if its server is stopped, continue it with `kill -CONT`; or use another with PI_BG_TMUX_SOCKET=NAME"));
    };
    let output = output.map_err(not_run)?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
}

fn not_run(error: std::io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::failed("tmux is not installed, or not on PATH"),
        _ => Error::failed("cannot run tmux").because(error),
    }
    .hint(INSTALL_HINT)
}
