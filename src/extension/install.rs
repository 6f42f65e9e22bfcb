//! Placing the extension in pi's agent directory, and keeping it current.

use std::fs;
use std::path::{Path, PathBuf};

use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::sys::{self, files, pi};
use crate::tools;

/// Holds the binary's path for the loader, and marks the folder as ours.
const BINARY_FILE: &str = "binary-path";

const BUNDLE: &str = "extension.cjs";

const SOURCES: [(&str, &str); 3] = [
    (BUNDLE, include_str!("../../dist/extension.cjs")),
    ("main.ts", include_str!("main.ts")),
    // Last, because it is what makes pi load the others.
    ("index.ts", include_str!("index.ts")),
];

/// The `.ts` files that a folder has in place of the bundle if an earlier release has filled it.
const UNBUNDLED: &str = "bash binary btw commands delivery digest foreground gate guidance pager panel \
    parent patch render rows tools transcript undo usage";

pub const SKILL: &str = "SKILL.md";
const SKILL_HEADER: &str = "---\nname: pi-bg\ndescription: Recipes and all `options` for bg_bash, bg_task, \
    bg_loop and the other bg_ tools. Read it for monitors, batches, limits, worktrees and races.\n---\n\n";

pub fn dir(caller: &Caller) -> PathBuf {
    caller.agent_dir.join("extensions/pi-bg")
}

/// The binary that the installed extension calls, if it is installed.
pub fn installed_binary(caller: &Caller) -> Option<String> {
    fs::read_to_string(dir(caller).join(BINARY_FILE)).ok()
}

/// The source under which `pi install` has recorded the npm package, if it has.
pub fn package(caller: &Caller) -> Option<String> {
    let is_ours = |source: &String| {
        source.split('@').next() == Some("npm:pi-bg") || source.ends_with("node_modules/pi-bg")
    };
    let source = pi::packages(&caller.agent_dir).into_iter().find(is_ours)?;
    // pi stores a path relative to its own folder, but takes one relative to the caller's.
    Some(
        caller
            .agent_dir
            .join(&source)
            .canonicalize()
            .map_or(source, |path| path.display().to_string()),
    )
}

pub async fn install(caller: &Caller) -> Result<PathBuf> {
    let dir = dir(caller);
    if installed_binary(caller).is_none() {
        if dir.join("index.ts").exists() {
            return Err(Error::refused(format!("{} holds another extension", dir.display()))
                .hint("move it away, then run `pi-bg install` again"));
        }
        // Without a working pi there is nothing to break; `doctor` reports that.
        if let Ok(Some(clash)) = find_clash(caller, &["--no-approve"]).await {
            return Err(clash);
        }
    }
    refresh(&dir).map(|()| dir)
}

/// Writes each file that differs from the embedded one.
pub fn refresh(dir: &Path) -> Result<()> {
    let skill = format!("{SKILL_HEADER}{}", tools::manual());
    let outdated = unbundled(dir);
    let own = [(BINARY_FILE, sys::own_binary()?), (SKILL, &skill)];
    for (name, text) in own.into_iter().chain(SOURCES) {
        let path = dir.join(name);
        if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            files::replace(&path, text.as_bytes())
                .cannot(format!("write {}", path.display()))
                .map_err(|error| error.hint("make pi's agent directory writable"))?;
        }
    }
    remove(outdated)
}

/// An earlier release's files. Ask before the bundle is written or removed: in a folder that has
/// it, files of these names are the user's.
fn unbundled(dir: &Path) -> Vec<PathBuf> {
    if !dir.join(BINARY_FILE).exists() || dir.join(BUNDLE).exists() {
        return Vec::new();
    }
    UNBUNDLED.split(' ').map(|stem| dir.join(format!("{stem}.ts"))).collect()
}

fn remove(paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    for path in paths {
        files::optional(fs::remove_file(&path)).cannot(format!("remove {}", path.display()))?;
    }
    Ok(())
}

/// Removes our files, and leaves any others.
pub fn uninstall(caller: &Caller) -> Result<Option<PathBuf>> {
    if installed_binary(caller).is_none() {
        return Ok(None);
    }
    let dir = dir(caller);
    let outdated = unbundled(&dir);
    remove(SOURCES.iter().rev().map(|(name, _)| dir.join(name)))?;
    remove(outdated)?;
    remove([SKILL, BINARY_FILE].map(|name| dir.join(name)))?;
    _ = fs::remove_dir(&dir);
    Ok(Some(dir))
}

/// Two extensions with one tool name stop pi from starting. This starts pi with ours, or with a
/// scratch copy of it, to see whether that happens.
pub async fn find_clash(caller: &Caller, flags: &[&str]) -> Result<Option<Error>> {
    let scratch = tempfile::tempdir().cannot("create a temporary directory")?;
    let copy = scratch.path().join("index.ts").display().to_string();
    let mut flags = flags.to_vec();
    if installed_binary(caller).is_none() {
        refresh(scratch.path())?;
        flags.extend(["--extension", &copy]);
    }
    let settings = caller.settings(&caller.dir)?;
    let errors = pi::extension_errors(settings.pi(), &flags).await.cannot("start pi")?;
    let tools = tools::definitions(true);
    let about_our_tool = |error: &&String| {
        tools.iter().any(|tool| error.contains(&format!("Tool \"{}\" conflicts", tool.name)))
    };
    Ok(errors.iter().find(about_our_tool).map(|error| {
        let error = error.replace(&copy, "pi-bg");
        Error::refused(format!("another extension has a tool of the same name: {error}"))
            .hint("remove that extension, or disable it with `pi config`")
    }))
}
