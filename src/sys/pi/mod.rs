//! The pi coding agent as a program on this machine.

pub mod parent;
pub mod session;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::{env, files};
use crate::error::{Context, Error, Result};

pub const AGENT_DIR: &str = "PI_CODING_AGENT_DIR";

/// pi's configuration directory, by pi's own rule.
pub fn agent_dir() -> Result<PathBuf> {
    let dir = match env(AGENT_DIR) {
        Some(dir) => files::expand_tilde(Path::new(&dir)),
        None => std::env::home_dir()
            .ok_or(Error::failed("there is no home directory").hint("set HOME"))?
            .join(".pi/agent"),
    };
    let dir = std::path::absolute(dir).cannot("find pi's agent directory")?;
    match dir.to_str() {
        Some(_) => Ok(dir),
        None => Err(Error::refused(format!("the path {dir:?} is not UTF-8"))
            .hint(format!("set {AGENT_DIR} to another directory"))),
    }
}

/// The sources of the user's packages.
pub fn packages(agent_dir: &Path) -> Vec<String> {
    let settings: Value = files::read_json(&agent_dir.join("settings.json")).unwrap_or_default();
    let listed = settings["packages"].as_array().into_iter().flatten();
    listed.filter_map(|it| it.as_str().or(it["source"].as_str())).map(String::from).collect()
}

/// The provider of a model as `--model` takes it, or of pi's default model, as far as pi's own
/// files tell.
pub fn provider_of(agent_dir: &Path, model: Option<&str>) -> Option<String> {
    let read = |file| files::read_json::<Value>(&agent_dir.join(file)).ok();
    let Some(model) = model else {
        return Some(read("settings.json")?["defaultProvider"].as_str()?.to_owned());
    };
    let lists_it = |provider: &Value| {
        provider["models"].as_array().into_iter().flatten().any(|listed| listed["id"] == model)
    };
    let custom = read("models.json").unwrap_or_default();
    let mut custom = custom["providers"].as_object().into_iter().flatten();
    let listing = custom.find(|(_, provider)| lists_it(provider)).map(|(name, _)| name.as_str());
    listing.or(model.split_once('/').map(|(provider, _)| provider)).map(str::to_owned)
}

/// Whether the person's own `models.json` has the model, or its provider.
pub fn is_custom(agent_dir: &Path, model: &str) -> bool {
    let custom = files::read_json::<Value>(&agent_dir.join("models.json")).unwrap_or_default();
    provider_of(agent_dir, Some(model))
        .is_some_and(|provider| custom["providers"][provider]["models"].is_array())
}

/// Each as `provider/id`. pi lists only those that it has a login for.
pub async fn usable_models(pi: &[String]) -> io::Result<Vec<String>> {
    let (program, args) = pi.split_first().ok_or(io::ErrorKind::NotFound)?;
    let output =
        run(tokio::process::Command::new(program).args(args).args(["--no-mcp", "--list-models"]))
            .await?;
    let table = String::from_utf8_lossy(&output.stdout);
    let rows = table.lines().skip_while(|line| !line.starts_with("provider")).skip(1);
    let models = rows.map(|row| row.split_whitespace().take(2).collect::<Vec<_>>().join("/"));
    output.status.success().then(|| models.collect()).ok_or(io::Error::other("pi has failed"))
}

/// One of the user's extensions by its name, or else whatever `--extension` makes of the text.
pub fn extension(agent_dir: &Path, name: &str) -> String {
    let files = ["", ".ts", ".js"]
        .map(|ending| agent_dir.join("extensions").join(format!("{name}{ending}")));
    files
        .iter()
        .find(|file| file.exists())
        .map_or(name.to_owned(), |file| file.display().to_string())
}

/// Where a project keeps its extensions.
pub const PROJECT_EXTENSIONS: &str = ".pi/extensions";

/// The extensions that pi finds in a project: scripts, and folders with an entry point.
pub fn extensions_in(project: &Path) -> Vec<PathBuf> {
    let is_extension = |path: &PathBuf| {
        let has_entry = |file| path.join(file).is_file();
        path.extension().is_some_and(|ending| ending == "ts" || ending == "js")
            || ["index.ts", "index.js", "package.json"].into_iter().any(has_entry)
    };
    let entries = std::fs::read_dir(project.join(PROJECT_EXTENSIONS)).into_iter().flatten();
    let mut found: Vec<_> = entries.flatten().map(|it| it.path()).filter(is_extension).collect();
    found.sort();
    found
}

/// What `program --version` prints, for pi and for Node.
pub async fn version_of(program: &str) -> io::Result<String> {
    let output = run(tokio::process::Command::new(program).arg("--version")).await?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    } else {
        Err(io::Error::other(format!("`{program} --version` ended with {}", output.status)))
    }
}

/// Starts pi with its extensions and lets it exit again. Returns its complaints about them.
/// Only pi can tell which tools an extension registers.
pub async fn extension_errors(pi: &str, flags: &[&str]) -> io::Result<Vec<String>> {
    let mut command = tokio::process::Command::new(pi);
    command.args(["--mode", "rpc", "--no-session", "--offline", "--no-mcp"]).args(flags);
    let said = String::from_utf8_lossy(&run(&mut command).await?.stderr).into_owned();
    let errors = said.lines().filter(|line| line.contains("Failed to load extension"));
    Ok(errors.map(|line| line.trim_start_matches("Error: ").to_owned()).collect())
}

async fn run(command: &mut tokio::process::Command) -> io::Result<Output> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    tokio::time::timeout(Duration::from_secs(60), output).await?
}
