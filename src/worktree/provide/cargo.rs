//! Gives a worktree its own cargo build folder. If two trees shared one, cargo would mistake the
//! build of one for that of the other.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::sys::{self, files};

/// The variables that name that folder. They outrank cargo's configuration.
pub const VARIABLES: [&str; 2] = ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];

/// Makes a build folder for the tree, if it would otherwise share one.
pub fn own_target(top: &Path) -> io::Result<Option<PathBuf>> {
    let below = fs::read_dir(top)?.flatten().map(|entry| entry.path());
    let project =
        [top.to_owned()].into_iter().chain(below).find(|dir| dir.join("Cargo.toml").exists());
    let Some(target) = project.filter(|dir| is_shared(top, dir)).map(|dir| dir.join("target"))
    else {
        return Ok(None);
    };
    // cargo tags only a folder that it has made itself.
    files::replace(&target.join("CACHEDIR.TAG"), b"Signature: 8a477f597d28d172789f06886806bc55\n")?;
    files::replace(&target.join(".gitignore"), b"*\n").map(|()| Some(target))
}

fn is_shared(top: &Path, project: &Path) -> bool {
    let home = files::dir_from("CARGO_HOME", "~/.cargo");
    let shares = |dir: PathBuf| {
        let texts = ["config.toml", "config"]
            .map(|name| fs::read_to_string(dir.join(name)).unwrap_or_default());
        let mut lines = texts
            .iter()
            .flat_map(|text| text.lines())
            .filter(|line| line.contains("target-dir") || line.contains("build-dir"));
        lines.any(|line| {
            !dir.starts_with(top) || ["\"/", "'/", ".."].iter().any(|out| line.contains(out))
        })
    };
    VARIABLES.iter().chain(&["CARGO_BUILD_TARGET_DIR"]).any(|name| sys::env(name).is_some())
        || project.ancestors().map(|dir| dir.join(".cargo")).chain([home]).any(shares)
}
