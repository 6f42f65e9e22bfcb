//! Files that are private to the user and never seen half-written.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::OFlags;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};

use super::crash;
use crate::error::{Error, OrLog, Result};
use crate::job::agent;

/// The most that a file of settings, a schema or the like may hold.
const MAX_TEXT_BYTES: u64 = 4 << 20;

pub const TEMP_PREFIX: &str = ".tmp";

pub fn create_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// A temporary folder that only its owner can enter.
pub fn private_temp_dir(prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir()
}

pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

fn dir_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// Runs `create`, making the folder of `path` first if that turns out to be missing.
pub fn with_dir<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match create() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create_dir(dir_of(path))?;
            create()
        }
        result => result,
    }
}

/// A temporary file beside `path`, to be renamed to it.
pub fn draft(path: &Path) -> io::Result<NamedTempFile> {
    with_dir(path, || NamedTempFile::with_prefix_in(TEMP_PREFIX, dir_of(path)))
}

/// A draft that takes long to write. Its lock tells a sweep that it still has an owner.
pub fn locked_draft(path: &Path) -> io::Result<NamedTempFile> {
    let draft = draft(path)?;
    draft.as_file().lock_shared().map(|()| draft)
}

/// Removes a file that is of no more use. It need not be there.
pub fn discard(path: &Path) {
    optional(fs::remove_file(path)).or_log(&format!("remove {}", path.display()));
}

pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = draft(path)?;
    file.write_all(contents)?;
    crash::point();
    file.persist(path)?;
    crash::point();
    Ok(())
}

pub fn append(path: &Path, contents: &[u8]) -> io::Result<()> {
    // With this flag, a named pipe that nobody reads gives an error and does not block forever.
    let no_wait = OFlags::NONBLOCK.bits() as i32;
    with_dir(path, || private().create(true).append(true).custom_flags(no_wait).open(path))?
        .write_all(contents)
}

/// Without the byte-order mark and the `\r`s that editors add.
pub fn as_typed(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// A file that a person wrote.
pub fn read_text(path: &Path) -> Result<String> {
    let refuse = |cause: Box<dyn std::error::Error + Send + Sync>, hint| {
        Error::refused(format!("cannot read {}", path.display())).because(cause).hint(hint)
    };
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_string(&mut text))
    {
        Ok(length) if length as u64 > MAX_TEXT_BYTES => {
            Err(refuse("it is over the limit of 4 MiB".into(), "check that it is the right file"))
        }
        Ok(_) => Ok(as_typed(&text)),
        Err(cause) if cause.kind() == ErrorKind::InvalidData => {
            Err(refuse(cause.into(), "save it as UTF-8"))
        }
        Err(cause) => Err(refuse(cause.into(), "check its path and its permissions")),
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse_json(path, &read_text(path)?)
}

/// For text that is parsed more than once: a pipe can be read only once.
pub fn parse_json<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        Error::refused(format!("{} is not valid", path.display()))
            .because(cause)
            .hint("fix the JSON there; it allows no comments and no trailing commas")
    })
}

/// Makes a file and its name survive a power cut.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()?;
    File::open(dir_of(path))?.sync_all()
}

/// Treats "not found" as an answer and not as an error.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// The names in a folder. A missing folder is an empty one.
pub fn names_in(dir: &Path) -> io::Result<Vec<String>> {
    let entries = optional(fs::read_dir(dir))?.into_iter().flatten();
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect())
}

/// A short file name that stands for any text.
pub fn key(text: &str) -> String {
    Sha256::digest(text)[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// pi-bg's folder for what can be made again.
pub fn cache_dir() -> PathBuf {
    let chosen =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    chosen.unwrap_or_else(|| expand_tilde("~/.cache".as_ref())).join("pi-bg")
}

/// Another program's folder, which a variable may move.
pub fn dir_from(variable: &str, default: &str) -> PathBuf {
    expand_tilde(super::env(variable).as_deref().unwrap_or(default).as_ref())
}

pub fn codex_dir() -> PathBuf {
    dir_from("CODEX_HOME", "~/.codex")
}

/// The path with its symbolic links resolved, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let resolved =
        |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?));
    path.ancestors().find_map(resolved).unwrap_or(path.to_owned()).components().collect()
}

/// Like Node, this takes `..` to cancel the name before it, even if that is a symbolic link.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

pub fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// The folder that the paths in a call's options start from.
#[derive(Default)]
pub struct Folder(pub PathBuf);

impl agent::Files for Folder {
    fn read(&self, path: &str) -> Result<String> {
        read_text(&self.0.join(path))
    }

    fn locate(&self, name: &str) -> String {
        let file = self.0.join(expand_tilde(name.as_ref()));
        if file.is_absolute() && file.exists() {
            file.display().to_string()
        } else {
            name.to_owned()
        }
    }
}

/// Whether the folder is on NFS or SMB, where sockets and locks do not work as they do on a disk.
pub fn is_on_network(dir: &Path) -> bool {
    const KINDS: [u32; 4] = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42];
    #[allow(clippy::unnecessary_cast, reason = "the type depends on the platform")]
    rustix::fs::statfs(dir).is_ok_and(|system| KINDS.contains(&(system.f_type as u32)))
}
