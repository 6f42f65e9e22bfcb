//! A person's leave for a project's settings to name a set-up script. It is for one file with one
//! content, so an edit or a pull ends it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};

use crate::sys::files;

/// The setting that trust unlocks.
pub const KEY: &str = "worktree_setup";

pub fn holds(agent_dir: &Path, file: &Path, text: &str) -> bool {
    fs::read(entry(agent_dir, file)).is_ok_and(|pinned| pinned == pin(file, text))
}

pub fn give(agent_dir: &Path, file: &Path, text: &str) -> io::Result<()> {
    files::replace(&entry(agent_dir, file), &pin(file, text))
}

/// Returns whether there was any.
pub fn revoke(agent_dir: &Path, file: &Path) -> io::Result<bool> {
    files::optional(fs::remove_file(entry(agent_dir, file))).map(|removed| removed.is_some())
}

fn entry(agent_dir: &Path, file: &Path) -> PathBuf {
    agent_dir.join("bg-trust").join(files::key(&file.to_string_lossy()))
}

fn pin(file: &Path, text: &str) -> Vec<u8> {
    let digest: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{digest}  {}\n", file.display()).into()
}
