//! What another vendor's agent may do: the stricter of its capability and the rules that the person
//! has written for that agent. A project's own rules narrow it further, and the project's hooks,
//! plugins and servers are loaded only if the project is trusted.
//!
//! Each agent is started so that it asks before whatever one of those could forbid. Its request does
//! not say why it asks, so we match the rules ourselves.

mod claude;
pub mod codex;
mod copilot;
mod gemini;
pub mod hook;
pub mod host;
mod opencode;
mod project;
mod read;
mod rules;
mod script;

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use self::project::Project;
pub use self::rules::{Call, RuleVerdict, Rules};
use crate::error::{Error, Result};
use crate::job::{Capability, Task};
use crate::sys::files;

/// What an agent is started with, and what its requests are judged by.
#[derive(Default)]
pub struct Permissions {
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    /// Files to write before it starts, with their text.
    pub files: Vec<(PathBuf, String)>,
    /// For `_meta` in the request that opens the session.
    pub meta: Value,
    /// The project's instructions, where the agent would not read them itself.
    pub instructions: String,
    pub rules: Rules,
    /// Whether it may start only with our `hook` in place.
    pub needs_hook: bool,
    /// The first of the project's files that is left out for lack of trust.
    pub left_out: Option<PathBuf>,
}

/// All that the permissions depend on.
struct Worker<'a> {
    task: &'a Task,
    capability: Capability,
    project: Project,
    /// A folder of the job's own, for `files`.
    scratch: &'a Path,
}

impl Worker<'_> {
    fn is_restricted(&self) -> bool {
        self.capability != Capability::All
    }
}

impl Permissions {
    pub fn warning(&self, backend: &str) -> Option<String> {
        let file = self.left_out.as_ref()?.display();
        Some(format!(
            "{backend} takes only restrictions from {file} until you run `pi-bg trust` in that project"
        ))
    }
}

fn unreadable(file: &Path, cause: impl ToString) -> Error {
    Error::refused(format!("cannot read the rules in {}", file.display()))
        .because(cause.to_string().trim().to_owned())
        .hint("fix that file; a worker is not started without the limits that it may set")
}

/// For an agent that cannot be told to leave out a project's code.
fn needs_trust(backend: &str, file: &Path) -> Error {
    Error::refused(format!(
        "{backend} would run {}, and the project is not trusted",
        file.display()
    ))
    .hint("read it and run `pi-bg trust` in the project, or use another backend")
}

/// Returns `None` if the file is missing or blank.
fn read_text(file: &Path) -> Result<Option<String>> {
    if file.metadata().is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied) {
        return Ok(None);
    }
    Ok(Some(files::read_text(file)?).filter(|text| !text.trim().is_empty()))
}

/// JSON that may have comments.
fn read_jsonc<T: DeserializeOwned + Default>(file: &Path) -> Result<T> {
    read_text(file)?.map_or_else(|| Ok(T::default()), |text| parse_jsonc(file, &text))
}

fn parse_jsonc<T: DeserializeOwned>(source: &Path, text: &str) -> Result<T> {
    let value: Value = jsonc_parser::parse_to_serde_value(text, &Default::default())
        .map_err(|cause| unreadable(source, cause))?;
    serde_json::from_value(value).map_err(|cause| unreadable(source, cause))
}

/// Lays `over` on `base`: objects key by key, with each key left where it first was.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}

/// Like `read_jsonc`, for TOML.
fn read_toml<T: DeserializeOwned + Default>(file: &Path) -> Result<T> {
    let Some(text) = read_text(file)? else { return Ok(T::default()) };
    toml_edit::de::from_str(&text).map_err(|cause| unreadable(file, cause))
}

/// The files in `dir` with this extension, in order.
fn files_in(dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    if dir.is_file() {
        return Ok(Vec::new());
    }
    let mut names = files::names_in(dir).map_err(|cause| unreadable(dir, cause))?;
    names.sort();
    let paths = names.iter().map(|name| dir.join(name));
    Ok(paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect())
}
