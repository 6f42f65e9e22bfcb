//! Giving a fresh working tree what git does not carry: packages, secrets and manifests. With them
//! it runs its own code, and not the checkout's.

mod cargo;
mod mirror;
mod moves;
mod python;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use globset::GlobBuilder;

use self::mirror::FolderCopy;
use self::moves::Moves;
use super::inventory::{Inventory, stamp};
use super::snapshot::Status;
use crate::error::{Context, Error, Result};
use crate::job::worktree::Runtime;
use crate::settings::Settings;
use crate::sys::git::{Git, REPOSITORY_VARIABLES};
use crate::sys::{blocking, files};

/// The variables that say where code is found.
const SEARCH_PATHS: [&str; 5] =
    ["PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"];

/// What agents read at their start. People keep their own out of git.
const INSTRUCTIONS: [&str; 5] =
    ["AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"];

/// Lists more files to copy, in the syntax of `.gitignore`. Other tools read it too.
const INCLUDE_FILE: &str = ".worktreeinclude";

/// These installers would link to a store, whose files the checkout's packages share.
const NO_HARD_LINKS: [(&str, &str); 2] =
    [("pnpm_config_package_import_method", "clone-or-copy"), ("UV_LINK_MODE", "copy")];

/// The checkout's files that a worktree gets.
pub struct Wanted {
    links: Vec<PathBuf>,
    copies: Vec<PathBuf>,
    venvs: Vec<PathBuf>,
    /// Whether the settings leave packages to pi-bg.
    shares_packages: bool,
}

impl Wanted {
    /// As in `.gitignore`, a pattern with no slash matches at any depth.
    pub fn among(git: &Git, status: &Status, settings: &Settings) -> Result<Self> {
        let checkout = git.top.as_path();
        let loose = [&status.ignored[..], &status.untracked].concat();
        let venvs = python::venvs_among(checkout, &loose);
        let is_apart = |path: &PathBuf| !venvs.iter().any(|venv| path.starts_with(venv));
        let mut links = matching(checkout, &settings.worktree_link, &status.ignored)?;
        links.retain(is_apart);
        let mut copies = matching(checkout, &settings.worktree_copy, &loose)?;
        copies.extend(matching(checkout, &INSTRUCTIONS, &status.ignored)?);
        copies.extend(included(git, &status.ignored)?);
        if python::is_project(checkout) || !venvs.is_empty() {
            copies.extend(python::build_products(&loose, &status.ignored));
        }
        copies.retain(|copy| is_apart(copy) && !links.iter().any(|link| copy.starts_with(link)));
        // Drop the paths inside a folder that is itself copied.
        copies.sort();
        copies.dedup_by(|later, earlier| later.starts_with(earlier));
        Ok(Self { links, copies, venvs, shares_packages: !settings.worktree_link.is_empty() })
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        [&self.links[..], &self.copies, &self.venvs].concat()
    }

    pub fn only_packages(mut self) -> Self {
        self.links.retain(|path| path.ends_with("node_modules"));
        self.copies.clear();
        self
    }

    /// Leaves out the compiled modules, and returns them.
    pub fn take_builds(&mut self) -> Vec<PathBuf> {
        self.copies.extract_if(.., |path| path.extension().is_some_and(|it| it == "so")).collect()
    }

    /// A digest that changes whenever a copy of these files would.
    pub fn fingerprint(&self, checkout: &Path) -> Result<String> {
        let packages = self.links.iter().filter(|path| path.ends_with("node_modules"));
        let active = env::var_os("VIRTUAL_ENV").map(PathBuf::from);
        let mut stamps = format!("{checkout:?}{:?}", self.links);
        for path in packages.chain(&self.copies).chain(&self.venvs).chain(&active) {
            let own =
                checkout.join(path).metadata().ok().filter(|it| it.is_file()).map(|it| stamp(&it));
            let inside = Inventory::of(checkout, path).cannot("list the dependencies")?;
            stamps += &format!("{path:?}{own:?}{}", inside.digest());
        }
        Ok(files::key(&stamps))
    }
}

/// Whether an ignored file is one that a person writes, and not a build.
pub fn is_personal(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(".env") || INSTRUCTIONS.contains(&&*name)
}

/// The ignored files and folders that `.worktreeinclude` lists.
fn included(git: &Git, ignored: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if !git.top.join(INCLUDE_FILE).is_file() {
        return Ok(Vec::new());
    }
    let list = ["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-from"];
    let mut paths = git.call(list).args([INCLUDE_FILE]).paths()?;
    let ignored: HashSet<_> = ignored.iter().map(PathBuf::as_path).collect();
    let trees = super::relative(&git.top, &super::all_trees(git)?);
    // A listed folder may have only some of its files ignored.
    let inside = ignored.iter().filter(|file| paths.iter().any(|path| file.starts_with(path)));
    let inside: Vec<_> = inside.map(PathBuf::from).collect();
    paths.retain(|path| path.ancestors().any(|above| ignored.contains(above)));
    paths.extend(inside);
    paths
        .retain(|path| path.to_str().is_some() && !trees.iter().any(|tree| tree.starts_with(path)));
    Ok(paths.iter().map(|path| path.components().collect()).collect())
}

/// Makes the folders above `path` in `to`, and leaves none more open than it is in `from`.
pub fn make_parents(from: &Path, to: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(to.join(path.parent().unwrap_or(path)))?;
    for folder in path.ancestors().skip(1).filter(|folder| *folder != Path::new("")) {
        let Ok(original) = from.join(folder).metadata() else { continue };
        let mode = to.join(folder).metadata()?.mode() & (original.mode() | 0o7700);
        fs::set_permissions(to.join(folder), Permissions::from_mode(mode))?;
    }
    Ok(())
}

/// Closes `copy` to the group and to others, as far as they cannot read `original`.
pub fn keep_private(original: &Path, copy: &Path) -> io::Result<()> {
    let mode_of =
        |path: &Path| path.symlink_metadata().ok().filter(|it| it.is_file()).map(|it| it.mode());
    let (Some(original), Some(mode)) = (mode_of(original), mode_of(copy)) else { return Ok(()) };
    let closed: u32 =
        [0o070_u32, 0o007].into_iter().filter(|who| original & who & 0o444 == 0).sum();
    if mode & closed == 0 {
        return Ok(());
    }
    fs::set_permissions(copy, Permissions::from_mode(mode & !closed))
}

fn matching(
    checkout: &Path,
    patterns: &[impl AsRef<str>],
    entries: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for pattern in
        patterns.iter().map(|p| p.as_ref().trim_start_matches("./").trim_end_matches('/'))
    {
        let anchored = if pattern.contains('/') {
            pattern.trim_start_matches('/').into()
        } else {
            format!("**/{pattern}")
        };
        let glob =
            GlobBuilder::new(&anchored).literal_separator(true).build().map_err(|cause| {
                Error::refused(cause.to_string()).hint("correct worktree_link or worktree_copy")
            })?;
        // An ignored folder is one entry, so look into the one that the pattern spells out.
        let folder = Path::new(&anchored).parent().unwrap_or(Path::new(""));
        let is_ignored = entries.iter().any(|entry| folder.starts_with(entry));
        let inside = is_ignored.then(|| fs::read_dir(checkout.join(folder)).ok()).flatten();
        let inside =
            inside.into_iter().flatten().flatten().map(|entry| folder.join(entry.file_name()));
        let glob = glob.compile_matcher();
        let is_literal = !pattern.contains(['*', '?', '[']);
        // `.env*` is not meant to take a virtual environment along.
        let fits =
            |path: &PathBuf| glob.is_match(path) && (is_literal || !checkout.join(path).is_dir());
        found.extend(
            entries.iter().map(|entry| entry.components().collect()).chain(inside).filter(fits),
        );
    }
    found.retain(|path| path.to_str().is_some() && !path.iter().any(|part| part == ".."));
    found.sort();
    found.dedup();
    Ok(found)
}

/// Returns the paths that it has provided. It never replaces one of the tree's own files.
pub fn provide(checkout: &Git, wanted: &Wanted, top: &Path) -> Result<(Vec<PathBuf>, Runtime)> {
    let checkout = checkout.top.as_path();
    let is_free = |path: &&PathBuf| top.join(path).symlink_metadata().is_err();
    let source =
        |path: &PathBuf| checkout.join(path).canonicalize().ok().filter(|dir| dir.is_dir());
    let (packages, links): (Vec<_>, Vec<_>) = wanted
        .links
        .iter()
        .filter(is_free)
        .partition(|path| path.ends_with("node_modules") && source(path).is_some());

    let mut venvs: Vec<_> =
        wanted.venvs.iter().filter_map(|venv| Some((source(venv)?, top.join(venv)))).collect();
    venvs.extend(python::outside_venv(checkout, &venvs, top));
    let sites = python::sites(checkout, venvs.iter().map(|(venv, _)| venv));
    venvs.retain(|(_, to)| wanted.shares_packages && to.symlink_metadata().is_err());
    let packages = packages.into_iter().filter_map(|path| Some((source(path)?, top.join(path))));
    let mirrors: Vec<_> = venvs.iter().cloned().chain(packages).collect();
    let moves = Moves::new(&mirrors, checkout, top);

    let mut provided = Vec::new();
    let mut give = |to: &Path, how: &dyn Fn() -> io::Result<()>| {
        let path = to.strip_prefix(top).unwrap_or(to);
        provided.push(path.to_owned());
        let given = make_parents(checkout, top, path).and_then(|()| how());
        given.cannot(format!("provide {}", path.display()))
    };
    for &path in &links {
        give(&top.join(path), &|| symlink(checkout.join(path), top.join(path)))?;
    }
    // A link that leads nowhere has nothing to give.
    for path in wanted.copies.iter().filter(|path| checkout.join(path).exists()).filter(is_free) {
        let from = checkout.join(path);
        let to = top.join(path);
        give(&to, &|| copy(&from, &to))?;
    }
    for (from, to) in &mirrors {
        give(to, &|| FolderCopy::make(from, to, &moves))?;
    }
    let (python_path, mut caveats) = python::imports(&sites, &moves, checkout, &provided);
    caveats.extend(neighbours(checkout, top));
    let cargo_target = cargo::own_target(top).cannot("make a build folder")?;
    let shared = links.into_iter().cloned().collect();
    Ok((provided, Runtime { venvs, python_path, cargo_target, shared, caveats }))
}

/// Copies a file with its mode and its time, since a build uses the time to tell whether a
/// generated file is current.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_file() {
        return blocking::succeed(Command::new("cp").arg("-RHp").args([from, to]));
    }
    fs::copy(from, to)?;
    fs::File::open(to)?.set_modified(from.metadata()?.modified()?)
}

/// A warning if the project depends on folders beside the checkout, and the worktree is elsewhere.
fn neighbours(checkout: &Path, top: &Path) -> Option<String> {
    let reaches_out = |file: &&str| {
        let text = fs::read_to_string(top.join(file)).unwrap_or_default().replace(' ', "");
        text.contains("path=\"../") || text.contains("=>../")
    };
    let file = ["Cargo.toml", "go.mod", "pyproject.toml"].into_iter().find(reaches_out)?;
    (checkout.parent() != top.parent()).then(|| {
        format!(r#"{file} names a folder beside the checkout, which the worktree will not find unless worktree_dir is "..""#)
    })
}

/// The changes to this process's environment that lead a job in `top` to that tree's code, and
/// its git to that tree.
pub fn environment(
    checkout: &Path,
    top: &Path,
    runtime: &Runtime,
) -> Vec<(&'static str, Option<OsString>)> {
    let moves = Moves::new(&runtime.venvs, checkout, top);
    let moved = |dir: PathBuf| {
        let real = if dir.is_absolute() { dir.canonicalize().ok() } else { None };
        real.and_then(|real| moves.of(&real)).filter(|own| own.exists()).unwrap_or(dir)
    };
    let mut changes = Vec::from(REPOSITORY_VARIABLES.map(|name| (name, None)));
    for name in SEARCH_PATHS {
        let mut dirs = if name == "PYTHONPATH" { runtime.python_path.clone() } else { Vec::new() };
        dirs.extend(env::var_os(name).iter().flat_map(env::split_paths).map(moved));
        if !dirs.is_empty()
            && let Ok(value) = env::join_paths(&dirs)
        {
            changes.push((name, Some(value)));
        }
    }
    changes.extend(NO_HARD_LINKS.map(|(name, value)| (name, Some(value.into()))));
    if !runtime.venvs.is_empty() {
        changes.push(("POETRY_VIRTUALENVS_IN_PROJECT", Some("true".into())));
    }
    if let Some(target) = &runtime.cargo_target {
        changes.extend(cargo::VARIABLES.map(|name| (name, Some(target.into()))));
    }
    changes
}
