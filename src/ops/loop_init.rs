//! `loop init`: a first manifest for a project.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::job::sensor_loop::manifest::DEFAULT_PATH;
use crate::sys::files;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Go,
    Node,
    Python,
}

const MARKERS: [(&str, Language); 6] = [
    ("Cargo.toml", Language::Rust),
    ("go.mod", Language::Go),
    ("package.json", Language::Node),
    ("pyproject.toml", Language::Python),
    ("setup.py", Language::Python),
    ("requirements.txt", Language::Python),
];

/// It never replaces a manifest.
pub fn run(caller: &Caller, language: Option<Language>, task: Option<String>) -> Result<PathBuf> {
    let dir = &caller.dir;
    let found =
        || MARKERS.iter().find(|(file, _)| dir.join(file).exists()).map(|(_, language)| *language);
    let language = language.or_else(found).ok_or_else(|| {
        Error::refused("cannot tell what kind of project this is")
            .hint("name it: pi-bg loop init rust|go|node|python")
    })?;
    let sensors: Vec<_> =
        sensors(language, dir).iter().map(|sensor| format!("    {sensor}")).collect();
    let task = json!(task.as_deref().unwrap_or("Make the checks pass."));
    let text = format!(
        "{{\n  \"task\": {task},\n  \"sensors\": [\n{}\n  ],\n  \"writeScope\": [],\n  \"models\": [],\n  \"rules\": [],\n  \"maxIterations\": 10\n}}\n",
        sensors.join(",\n")
    );
    let path = dir.join(DEFAULT_PATH);
    match fs::create_dir_all(dir.join(".pi")).and_then(|()| fs::File::create_new(&path)) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
            Err(Error::refused(format!("{} exists", path.display()))
                .hint("edit it, or move it away first"))
        }
        file => file
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .cannot(format!("write {}", path.display())),
    }
    .map(|()| path)
}

/// Each as a line of JSON. Where there is a build, the others come after it.
fn sensors(language: Language, dir: &Path) -> Vec<String> {
    let commands: Vec<(&str, String)> = match language {
        Language::Rust => vec![
            ("build", "cargo build --all-targets".into()),
            ("lint", "cargo clippy --all-targets -- -D warnings".into()),
            ("test", "cargo test".into()),
        ],
        Language::Go => {
            vec![
                ("build", "go build ./...".into()),
                ("vet", "go vet ./...".into()),
                ("test", "go test ./...".into()),
            ]
        }
        Language::Node => {
            let package: Value = files::read_json(&dir.join("package.json")).unwrap_or_default();
            let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun")];
            let runner = locks
                .iter()
                .find(|(lock, _)| dir.join(lock).exists())
                .map_or("npm", |(_, runner)| runner);
            let scripts = ["build", "typecheck", "lint"]
                .into_iter()
                .filter(|name| package["scripts"][name].is_string());
            scripts.chain(["test"]).map(|name| (name, format!("{runner} run {name}"))).collect()
        }
        Language::Python => {
            let python = if dir.join("uv.lock").exists() { "uv run python" } else { "python3" };
            vec![("test", format!("{python} -B -m pytest -q -p no:cacheprovider"))]
        }
    };
    let line = |(at, (name, cmd)): (usize, &(&str, String))| {
        let after = if at > 0 && commands[0].0 == "build" { r#", "after": ["build"]"# } else { "" };
        format!(r#"{{ "name": "{name}", "cmd": "{cmd}"{after} }}"#)
    };
    commands.iter().enumerate().map(line).collect()
}
