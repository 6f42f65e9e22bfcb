//! Prefixes that run a command in bubblewrap's sandbox, or under systemd's limits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::text::one_line;

/// Builds write to these, in the home directory.
const CACHES: [&str; 5] = [".cache", ".cargo", ".npm", "go/pkg", ".local/state"];

/// Everything is read-only but `writable` and the usual caches, and `/tmp` is private. Of the
/// real one, only the folders that hold `visible` or a part of `PATH` show. `sealed` stays
/// read-only even inside what is writable.
pub fn sandbox(writable: &[&Path], visible: &[PathBuf], sealed: &[PathBuf]) -> Vec<String> {
    let home = std::env::home_dir();
    let on_path = std::env::var_os("PATH").unwrap_or_default();
    let visible = home.iter().chain(visible).cloned().chain(std::env::split_paths(&on_path));
    let caches = home.iter().flat_map(|home| CACHES.map(|cache| home.join(cache)));
    let top_in_tmp = |path: PathBuf| {
        Some(Path::new("/tmp").join(path.strip_prefix("/tmp").ok()?.iter().next()?))
    };
    let in_tmp = visible.filter_map(top_in_tmp).collect::<BTreeSet<_>>().into_iter();
    let binds = (in_tmp.map(|path| ("--ro-bind-try", path)))
        .chain(caches.chain(writable.iter().map(PathBuf::from)).map(|path| ("--bind-try", path)))
        .chain(sealed.iter().map(|path| ("--ro-bind-try", path.clone())));

    let mut prefix = words("bwrap --ro-bind / / --dev /dev --tmpfs /tmp --setenv TMPDIR /tmp");
    // An agent that has a sandbox of its own writes to /proc to set it up.
    prefix.extend(words("--proc /proc"));
    // A job on the tmux server outside would run outside.
    prefix.extend(words("--setenv TMUX_TMPDIR /tmp"));
    for (how, path) in binds.filter_map(|(how, path)| Some((how, path.canonicalize().ok()?))) {
        prefix.extend([how.into(), path.display().to_string(), path.display().to_string()]);
    }
    [prefix, words("--")].concat()
}

pub fn limits(properties: &[String]) -> Vec<String> {
    let manager = if rustix::process::geteuid().is_root() { "--system" } else { "--user" };
    let mut prefix = words(&format!("systemd-run {manager} --scope --quiet --collect"));
    prefix.extend(properties.iter().map(|property| format!("--property={property}")));
    [prefix, words("--")].concat()
}

/// Whether a prefix works on this machine, and if not, why.
pub fn try_out(prefix: &[String]) -> Result<(), String> {
    match Command::new(&prefix[0]).args(&prefix[1..]).arg("true").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(one_line(&String::from_utf8_lossy(&output.stderr), 200)),
        Err(cause) => Err(format!("cannot run {}: {cause}", prefix[0])),
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}
