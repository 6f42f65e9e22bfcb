//! Unix sockets at paths of any length, carrying one JSON value a line.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::{crash, files};

/// A socket address holds 104 bytes on macOS and 108 on Linux.
pub const MAX_PATH: usize = 100;

const MAX_MESSAGE: u64 = 64 << 20;

/// A listening socket whose file goes when it does.
pub struct Listener {
    listener: UnixListener,
    path: PathBuf,
}

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        files::optional(std::fs::remove_file(path))?;
        let listener = files::with_dir(path, || UnixListener::bind(&Address::of(path)?.path))?;
        Ok(Self { listener, path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For the stdin of a process that takes the socket over, with its file.
    pub fn into_fd(mut self) -> io::Result<OwnedFd> {
        self.path.clear();
        self.listener.as_fd().try_clone_to_owned()
    }

    pub fn from_stdin(path: &Path) -> io::Result<Self> {
        let listener = rustix::stdio::stdin().try_clone_to_owned()?.into();
        Ok(Self { listener: UnixListener::from_std(listener)?, path: path.to_owned() })
    }

    pub async fn accept(&self) -> io::Result<Connection> {
        Ok(Connection::new(self.listener.accept().await?.0))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        files::discard(&self.path);
    }
}

pub struct Connection(BufReader<UnixStream>);

impl Connection {
    fn new(stream: UnixStream) -> Self {
        Self(BufReader::with_capacity(4096, stream))
    }

    pub async fn to(path: &Path) -> io::Result<Self> {
        let address = Address::of(path)?;
        Ok(Self::new(UnixStream::connect(&address.path).await?))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        crash::point();
        self.0.write_all(&line).await
    }

    /// The next message; an error once the other end is gone.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        (&mut self.0).take(MAX_MESSAGE).read_until(b'\n', &mut line).await?;
        if line.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(serde_json::from_slice(&line)?)
    }

    /// For raw bytes that are not messages.
    pub fn raw(&mut self) -> &mut BufReader<UnixStream> {
        &mut self.0
    }

    pub fn into_raw(self) -> BufReader<UnixStream> {
        self.0
    }

    /// Whether another message has already arrived.
    pub fn has_more(&self) -> bool {
        self.0.buffer().contains(&b'\n')
    }

    pub fn peer_pid(&self) -> Option<i32> {
        self.0.get_ref().peer_cred().ok()?.pid()
    }
}

/// A short way to a socket: its own path, or one through a temporary link to its folder.
struct Address {
    path: PathBuf,
    _link: Option<NamedTempFile<()>>,
}

impl Address {
    fn of(path: &Path) -> io::Result<Self> {
        match (path.parent(), path.file_name()) {
            (Some(dir), Some(file)) if path.as_os_str().len() > MAX_PATH => {
                let link = tempfile::Builder::new().make_in("/tmp", |link| symlink(dir, link))?;
                Ok(Self { path: link.path().join(file), _link: Some(link) })
            }
            _ => Ok(Self { path: path.to_owned(), _link: None }),
        }
    }
}
