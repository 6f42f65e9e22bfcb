//! Which projects the person has trusted with `pi-bg trust`.
//!
//! A project stays trusted until that is revoked. Its set-up script needs more: a pin of the exact
//! text of its settings, which an edit or a pull ends.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::sys::files;
use crate::sys::git::Git;

const PROJECT_FILE: &str = ".pi/bg.json";

/// The setting that needs a pin.
pub const PINNED_KEY: &str = "worktree_setup";

/// The project's settings: the nearest such file at or above `dir`.
pub fn project_file(dir: &Path) -> Option<PathBuf> {
    dir.ancestors().map(|dir| dir.join(PROJECT_FILE)).find(|file| file.is_file())
}

/// Whether the person trusts the project that `dir` is in. A worktree has the trust of its checkout.
pub fn is_trusted(agent_dir: &Path, dir: &Path) -> bool {
    folders(dir).iter().any(|folder| {
        // The first release stored only pins.
        let file = folder.join(PROJECT_FILE);
        entry(agent_dir, &in_checkout(folder)).exists()
            || files::read_text(&file).is_ok_and(|text| is_pinned(agent_dir, &file, &text))
    })
}

/// The folder of the project that these files belong to, unless the person trusts it. The files at
/// the top of the home are their own.
pub fn untrusted_project(agent_dir: &Path, dir: &Path) -> Option<PathBuf> {
    let project = project(dir);
    (project != home() && !is_trusted(agent_dir, dir)).then_some(project)
}

/// Whether `path` stays in `project` once its symbolic links are followed. It need not exist.
pub fn is_inside(project: &Path, path: &Path) -> bool {
    let Some(existing) = path.ancestors().find(|part| part.symlink_metadata().is_ok()) else {
        return false;
    };
    let goes_up = path.iter().skip(existing.iter().count()).any(|name| name == "..");
    !goes_up && existing.canonicalize().is_ok_and(|real| real.starts_with(project))
}

/// Refuses a path that an untrusted project names, from the folder `from`, if that leaves the project.
pub fn check_inside(project: &Path, from: &Path, name: &str) -> Result<()> {
    if is_inside(project, &from.join(files::expand_tilde(name.as_ref()))) {
        return Ok(());
    }
    Err(refusal(project, &format!("{name} is outside the project")))
}

/// Why something is refused that the project could do once it is trusted.
pub fn refusal(project: &Path, what: &str) -> Error {
    Error::refused(format!("{what}, and the project is not trusted"))
        .hint(format!("if you trust its files, run `pi-bg trust` in {}", project.display()))
}

/// Whether the person has trusted this very text of a project's settings.
pub fn is_pinned(agent_dir: &Path, file: &Path, text: &str) -> bool {
    [file.to_owned(), in_checkout(file)]
        .iter()
        .any(|file| fs::read(entry(agent_dir, file)).is_ok_and(|stored| stored == pin(file, text)))
}

/// The top of the project that `dir` is in: its working tree, or else the nearest folder with a `.pi`.
pub fn project(dir: &Path) -> PathBuf {
    let folders = folders(dir);
    let with = |name: &str| folders.iter().find(|folder| folder.join(name).exists());
    with(".git").or_else(|| with(".pi")).unwrap_or(&folders[0]).clone()
}

/// Trusts the project that `dir` is in, and returns its folder.
pub fn give(agent_dir: &Path, dir: &Path) -> io::Result<PathBuf> {
    let project = in_checkout(&project(dir));
    files::replace(&entry(agent_dir, &project), format!("{}\n", project.display()).as_bytes())?;
    Ok(project)
}

pub fn give_pin(agent_dir: &Path, file: &Path, text: &str) -> io::Result<()> {
    let file = in_checkout(file);
    files::replace(&entry(agent_dir, &file), &pin(&file, text))
}

/// Removes all that makes `dir` trusted. Returns whether there was any.
pub fn revoke(agent_dir: &Path, dir: &Path) -> io::Result<bool> {
    let mut paths = folders(dir);
    let pinned: Vec<_> = paths.iter().map(|folder| folder.join(PROJECT_FILE)).collect();
    paths.extend(pinned.into_iter().chain(project_file(dir)));
    let mut had_any = false;
    for path in paths.iter().flat_map(|path| [path.clone(), in_checkout(path)]) {
        had_any |= files::optional(fs::remove_file(entry(agent_dir, &path)))?.is_some();
    }
    Ok(had_any)
}

/// `dir`, and the folders above it whose trust it shares. They end at the top of a working tree,
/// and below the home, so that a new clone or download is not trusted for where it was put.
pub fn folders(dir: &Path) -> Vec<PathBuf> {
    let home = home();
    let dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    let mut folders = Vec::new();
    for folder in dir.ancestors() {
        if folder != dir && home.starts_with(folder) {
            break;
        }
        folders.push(folder.to_owned());
        if folder.join(".git").exists() {
            break;
        }
    }
    folders
}

fn home() -> PathBuf {
    std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default()
}

/// The same place in the checkout, if `path` is in a linked worktree. Otherwise `path` itself.
pub fn in_checkout(path: &Path) -> PathBuf {
    let moved = || {
        let top = path.ancestors().find(|folder| folder.join(".git").exists())?;
        let below = path.strip_prefix(top).ok()?;
        Some(checkout_of(top)?.components().chain(below.components()).collect())
    };
    moved().unwrap_or_else(|| path.to_owned())
}

/// Reads git's files itself, since every launch asks and git is slow to start.
fn checkout_of(worktree: &Path) -> Option<PathBuf> {
    let follow = |dir: &Path, name: &str| {
        let text = fs::read_to_string(dir.join(name)).ok()?;
        dir.join(text.trim_start_matches("gitdir: ").trim_end_matches('\n')).canonicalize().ok()
    };
    let git_dir = follow(worktree, ".git")?;
    let common = follow(&git_dir, "commondir")?;
    // Any folder can claim to be a worktree, so the repository must say so too.
    let is_listed = git_dir.parent()? == common.join("worktrees")
        && follow(&git_dir, "gitdir")? == worktree.canonicalize().ok()?.join(".git");
    if !is_listed {
        return None;
    }
    if common.ends_with(".git") {
        return common.parent().map(Path::to_owned);
    }
    // A submodule's repository knows its checkout, and a bare one has none.
    Some(Git::around(&common).map_or(common, |git| git.top))
}

fn entry(agent_dir: &Path, path: &Path) -> PathBuf {
    agent_dir.join("bg-trust").join(files::key(&path.to_string_lossy()))
}

fn pin(file: &Path, text: &str) -> Vec<u8> {
    let digest: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{digest}  {}\n", file.display()).into()
}
