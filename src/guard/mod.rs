//! The git guard. A worker's `PATH` begins with links named `git` and `gh` that lead to this
//! program, which refuses a command or hands it on to the real one.

mod gh;
mod git;
mod options;
pub mod reading;

use std::convert::Infallible;
use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use self::git::{push_remote, verb_at};
use crate::error::{Context, Error, Result};
use crate::store::Store;
use crate::sys::git::{GUARDED, Git};
use crate::sys::{self, files};

pub const PROGRAMS: [&str; 2] = ["git", "gh"];

const FOLDER_PREFIX: &str = "pi-bg-guard-";
const MAX_ALIASES: usize = 20;

/// The variables that put a worker in `dir` under the guard.
pub fn variables(
    store: &Store,
    dir: &Path,
    own_path: &OsStr,
) -> Result<[(&'static str, OsString); 2]> {
    let binary = sys::own_binary()?;
    let mut path = Vec::new();
    // Link only the programs that exist, so that a script can still test whether one is installed.
    for program in PROGRAMS.into_iter().filter(|program| real(program).is_some()) {
        let folder =
            store.kit_dir().join(format!("{FOLDER_PREFIX}{program}-{}", files::key(binary)));
        let link = folder.join(program);
        match files::with_dir(&link, || symlink(binary, &link)) {
            Err(error) if !link.is_symlink() => {
                return Err(store.cannot("set up the git guard")(error));
            }
            _ => path.push(folder),
        }
    }
    path.extend(split_paths(own_path));
    let guarded = guarded().into_iter().chain(Git::at(dir).common_dir());
    // Never empty, which would mean that there is no guard.
    let guarded = guarded.map(|dir| format!("{}\n", dir.display())).collect::<String>() + "\n";
    Ok([("PATH", join_paths(path).cannot("set up the git guard")?), (GUARDED, guarded.into())])
}

/// Whether this process is a worker's, and may not change that repository.
pub fn covers(common_dir: &Path) -> bool {
    guarded().iter().any(|guarded| common_dir.starts_with(guarded))
}

pub fn refusal(what: &str) -> Error {
    Error::refused(format!("pi-bg does not let a worker run `{what}`: git belongs to the parent"))
        .hint("leave your edits uncommitted, and report what is ready; do not work around this")
}

/// Acts as `program`, with this process's arguments.
pub fn stand_in(program: &str) -> Result<Infallible> {
    let real = real(program).ok_or_else(|| Error::failed(format!("{program} is not on PATH")))?;
    let given: Vec<_> = std::env::args_os().skip(1).collect();
    let args: Vec<_> = given.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let mut command = Command::new(&real);
    match (sys::env(GUARDED), program) {
        (None, _) => command.args(given),
        (_, "gh") if gh::is_harmless(&args) => command.args(given).env_remove(GUARDED),
        (_, "gh") => return Err(refusal(&format!("gh {}", args[..args.len().min(2)].join(" ")))),
        _ => match check_git(&real, args)? {
            Some(rewritten) => command.args(rewritten),
            None => command.args(given),
        },
    };
    Err(command.exec()).cannot(format!("run {}", real.display()))
}

/// Refuses the command, or lets it run, perhaps with other arguments.
fn check_git(git: &Path, mut args: Vec<String>) -> Result<Option<Vec<String>>> {
    for _ in 0..MAX_ALIASES {
        let at =
            verb_at(&args).ok_or_else(|| refusal("git with an option that pi-bg does not know"))?;
        if at == args.len() {
            return Ok(None);
        }
        let globals = &args[..at];
        let verb = &args[at];
        let rest = &args[at + 1..];
        if git::is_harmless(verb, rest) {
            return Ok(None);
        }
        // Use the command's own global options and environment, so that git answers for the same
        // repository.
        let ask = |question: &[&str]| {
            let output = Command::new(git)
                .args(globals)
                .args(question)
                .stdin(Stdio::null())
                .output()
                .ok()?;
            output
                .status
                .success()
                .then(|| String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
        };
        let is_command =
            || ask(&["--list-cmds=main,others"]).is_some_and(|all| all.lines().any(|c| c == verb));
        let alias = match ask(&["config", "--get", &format!("alias.{verb}")]) {
            Some(alias) if !is_command() => Some(alias),
            _ => None,
        };
        let Some(alias) = alias else {
            let repository = ask(&["rev-parse", "--path-format=absolute", "--git-common-dir"]);
            let is_guarded = repository.is_some_and(|dir| covers(dir.as_ref()))
                || (verb == "push"
                    && push_remote(rest).is_none_or(|remote| pushes_to_guarded(remote, &ask)));
            return if is_guarded { Err(refusal(&format!("git {verb}"))) } else { Ok(None) };
        };
        // git puts its own folder first on the PATH of a shell alias.
        if let Some(script) = alias.strip_prefix('!') {
            let path = sys::env("PATH").unwrap_or_default();
            let path = shlex::try_quote(&path).cannot("quote PATH")?;
            args.splice(at..at, ["-c".into(), format!("alias.{verb}=!PATH={path}; {script}")]);
            return Ok(Some(args));
        }
        args.splice(at..=at, shlex::split(&alias).unwrap_or_default());
    }
    Err(refusal("git with so many aliases"))
}

/// Whether a push from some other repository goes to a guarded one, or to one of its remotes.
fn pushes_to_guarded(remote: &str, ask: &impl Fn(&[&str]) -> Option<String>) -> bool {
    let url = ask(&["remote", "get-url", "--push", remote]).unwrap_or(remote.into());
    let top = ask(&["rev-parse", "--show-toplevel"]).unwrap_or_default();
    let local = Path::new(&top).join(url.trim_start_matches("file://")).canonicalize().ok();
    let is_remote_of = |guarded: &PathBuf| {
        let remotes = Git::at(guarded).call(["remote", "--verbose"]).text().unwrap_or_default();
        remotes.split_whitespace().skip(1).step_by(3).any(|known| known == url)
    };
    let is_itself = |dir: PathBuf| Git::at(dir).common_dir().is_ok_and(|dir| covers(&dir));
    local.is_some_and(is_itself) || guarded().iter().any(is_remote_of)
}

fn guarded() -> Vec<PathBuf> {
    let value = sys::env(GUARDED).unwrap_or_default();
    value.lines().filter(|line| !line.is_empty()).map(PathBuf::from).collect()
}

fn real(program: &str) -> Option<PathBuf> {
    let is_ours =
        |path: &Path| path.iter().any(|part| part.to_string_lossy().starts_with(FOLDER_PREFIX));
    which::which_all(program).ok()?.find(|path| !is_ours(path))
}
