//! Confining a command: to a view of the files in which some are read-only, or to systemd's limits.

mod access;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod namespace;

#[cfg(any(not(target_os = "linux"), feature = "portable"))]
mod namespace {
    use std::io;
    use std::path::Path;
    use std::process::Command;

    pub fn enter(_: &[(&Path, super::access::Access)], _: &mut Command) -> io::Result<()> {
        Err(io::Error::other("only Linux has them"))
    }
}

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use self::access::Access;
use self::access::access_under;
use super::blocking;
use crate::text::one_line;

/// Builds write to these, in the home directory.
const CACHES: [&str; 5] = [".cache", ".cargo", ".npm", "go/pkg", ".local/state"];

/// How a command and all that it starts see the files. The rule for the longest path holds.
#[derive(Debug, Clone, Default)]
pub struct View(BTreeMap<PathBuf, Access>);

impl View {
    /// Everything is read-only but the usual caches, and `/tmp` is private. Of the real one, only
    /// the folders that hold `needed` or a part of `PATH` show.
    pub fn sandbox(needed: &[PathBuf]) -> Self {
        let mut view = Self::default();
        view.set(Access::ReadOnly, ["/"]);
        view.set(Access::Private, ["/tmp", "/dev/shm"]);
        // An agent that has a sandbox of its own writes to /proc to set it up.
        view.set(Access::Writable, ["/proc"]);
        let home = std::env::home_dir();
        view.set(Access::Writable, home.iter().flat_map(|home| CACHES.map(|dir| home.join(dir))));

        let on_path = std::env::var_os("PATH").unwrap_or_default();
        let needed = home.iter().chain(needed).cloned().chain(std::env::split_paths(&on_path));
        // A program may be a link to one in another folder.
        let needed = needed.flat_map(|path| path.canonicalize().into_iter().chain([path]));
        let top_in_tmp = |path: PathBuf| {
            Some(Path::new("/tmp").join(path.strip_prefix("/tmp").ok()?.iter().next()?))
        };
        view.set(Access::ReadOnly, needed.filter_map(top_in_tmp));
        view
    }

    /// Replaces any rule that a path has. One that does not exist gets none.
    pub fn set(&mut self, access: Access, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        let real = paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok());
        self.0.extend(real.map(|path| (path, access)));
    }

    /// The rules that change something, each after those for the folders above it.
    pub fn rules(&self) -> Vec<(&Path, Access)> {
        let mut rules: Vec<(&Path, Access)> = Vec::new();
        for (path, access) in &self.0 {
            if access_under(&rules, path) != *access {
                rules.push((path, *access));
            }
        }
        rules
    }

    /// Has the command start in this view. It fails to start if the kernel refuses.
    pub fn apply(&self, command: &mut Command) -> io::Result<()> {
        namespace::enter(&self.rules(), command)
    }

    /// Whether the kernel gives this view, and if not, why.
    pub fn try_out(&self) -> Result<(), String> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", ":"]).current_dir("/");
        let tried = self.apply(&mut command).and_then(|()| blocking::succeed(&mut command));
        tried.map_err(|cause| {
            // Don't show the system's message, which would mislead: a limit on namespaces reads as
            // a full disk.
            tracing::debug!("cannot confine a command: {cause}");
            "this machine allows no mount namespace".into()
        })
    }
}

/// The prefix that runs a command under these limits.
pub fn limits(properties: &[String]) -> Vec<String> {
    let manager = if rustix::process::geteuid().is_root() { "--system" } else { "--user" };
    let mut prefix =
        Vec::from(["systemd-run", manager, "--scope", "--quiet", "--collect"].map(String::from));
    prefix.extend(properties.iter().map(|property| format!("--property={property}")));
    prefix.push("--".into());
    prefix
}

/// Whether a prefix works on this machine, and if not, why.
pub fn try_out(prefix: &[String]) -> Result<(), String> {
    match Command::new(&prefix[0]).args(&prefix[1..]).arg("true").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(one_line(&String::from_utf8_lossy(&output.stderr), 200)),
        Err(cause) => Err(format!("cannot run {}: {cause}", prefix[0])),
    }
}

#[cfg(test)]
mod tests {
    use super::Access::*;
    use super::*;

    #[test]
    fn only_rules_that_change_something_are_kept() {
        let given = [
            ("/app", ReadOnly),
            ("/app/.git", ReadOnly),
            ("/app/w", Writable),
            ("/app/w/.git", ReadOnly),
            ("/app-data", Writable),
        ];
        let view = View(given.map(|(path, access)| (path.into(), access)).into());
        let kept = [("/app", ReadOnly), ("/app/w", Writable), ("/app/w/.git", ReadOnly)];
        assert_eq!(view.rules(), kept.map(|(path, access)| (Path::new(path), access)));
    }
}
