//! `loop init`: a first manifest for a project.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::job::check_loop::manifest::DEFAULT_PATH;
use crate::sys::files;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Go,
    Node,
    Python,
}

/// A project's own options can silence pytest's summary, but not this.
const JUNIT: &str = ".pi/junit.xml";

/// The kind of project in this folder. Its manifest says so, or else the other files of its tools.
fn language_in(dir: &Path) -> Option<Language> {
    const PYTHON: [&str; 12] = [
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "pytest.ini",
        ".pytest.ini",
        "pytest.toml",
        ".pytest.toml",
        "tox.ini",
        "noxfile.py",
        "conftest.py",
        "Pipfile",
        "environment.yml",
    ];
    let has = |name: &str| dir.join(name).exists();
    let names = |folder: &str| files::names_in(&dir.join(folder)).unwrap_or_default();
    let is_python = PYTHON.into_iter().any(has)
        || ["", "test", "tests"].into_iter().flat_map(names).any(|name| {
            name.starts_with("test_") && name.ends_with(".py")
                || name.ends_with("_test.py")
                || name.starts_with("requirements") && name.ends_with(".txt")
        });
    // A Python project may have a package.json only for its style sheets or its formatter.
    let package: Value = files::read_json(&dir.join("package.json")).unwrap_or_default();
    let has_test_script =
        package["scripts"]["test"].as_str().is_some_and(|it| !it.contains("no test specified"));
    if has("Cargo.toml") {
        Some(Language::Rust)
    } else if has("go.mod") {
        Some(Language::Go)
    } else if has("package.json") && (has_test_script || !is_python) {
        Some(Language::Node)
    } else {
        is_python.then_some(Language::Python)
    }
}

/// The folder and those above it, up to the top of its repository.
fn upwards(dir: &Path) -> impl Iterator<Item = &Path> {
    let top = dir.ancestors().position(|dir| dir.join(".git").exists());
    dir.ancestors().take(top.unwrap_or(0) + 1)
}

/// It never replaces a manifest.
pub fn run(caller: &Caller, language: Option<Language>, task: Option<String>) -> Result<PathBuf> {
    let dir = &caller.dir;
    let found = || upwards(dir).find_map(language_in);
    let language = language.or_else(found).ok_or_else(|| {
        Error::refused("cannot tell what kind of project this is")
            .hint("name it: pi-bg loop init rust|go|node|python")
    })?;
    let checks: Vec<_> = checks(language, dir).iter().map(|check| format!("    {check}")).collect();
    let task = json!(task.as_deref().unwrap_or("Make the checks pass."));
    let text = format!(
        "{{\n  \"task\": {task},\n  \"checks\": [\n{}\n  ],\n  \"writeScope\": [],\n  \"models\": [],\n  \"rules\": [],\n  \"maxIterations\": 10\n}}\n",
        checks.join(",\n")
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
fn checks(language: Language, dir: &Path) -> Vec<String> {
    let commands: Vec<(&str, String)> = match language {
        Language::Rust => {
            let texts = ["Cargo.toml", "Makefile", "justfile"]
                .map(|file| fs::read_to_string(dir.join(file)));
            // Use clippy only if the project does. Otherwise its findings would keep the loop red
            // for reasons unrelated to the task.
            let uses_clippy = dir.join("clippy.toml").exists()
                || texts.iter().flatten().any(|text| text.contains("clippy"));
            let lint = ("lint", "cargo clippy --workspace --all-targets -- -D warnings".into());
            let build = ("build", "cargo build --workspace --all-targets".into());
            let test = ("test", "cargo test --workspace --no-fail-fast".into());
            [Some(build), uses_clippy.then_some(lint), Some(test)].into_iter().flatten().collect()
        }
        Language::Go => {
            vec![
                ("build", "go build ./...".into()),
                ("vet", "go vet ./...".into()),
                ("test", "go test -v ./...".into()),
            ]
        }
        Language::Node => {
            let package: Value = files::read_json(&dir.join("package.json")).unwrap_or_default();
            let locks = [
                ("pnpm-lock.yaml", "pnpm"),
                ("yarn.lock", "yarn"),
                ("bun.lock", "bun"),
                ("bun.lockb", "bun"),
                ("package-lock.json", "npm"),
            ];
            let declared =
                package["packageManager"].as_str().and_then(|name| name.split('@').next());
            let runner = locks
                .iter()
                .map(|lock| lock.1)
                .find(|runner| Some(*runner) == declared)
                .or(by_lock(dir, &locks))
                .unwrap_or("npm");
            let scripts = ["build", "typecheck", "lint"]
                .into_iter()
                .filter(|name| package["scripts"][name].is_string());
            scripts.chain(["test"]).map(|name| (name, format!("{runner} run {name}"))).collect()
        }
        Language::Python => {
            vec![(
                "test",
                format!("{} -m pytest -q -p no:cacheprovider --junitxml={JUNIT}", python(dir)),
            )]
        }
    };
    let line = |(at, (name, cmd)): (usize, &(&str, String))| {
        let after = if at > 0 && commands[0].0 == "build" { r#", "after": ["build"]"# } else { "" };
        let junit =
            if cmd.contains(JUNIT) { format!(r#", "junit": "{JUNIT}""#) } else { String::new() };
        format!(r#"{{ "name": "{name}", "cmd": {}{after}{junit} }}"#, json!(cmd))
    };
    commands.iter().enumerate().map(line).collect()
}

/// The runner whose lock file is nearest. In a workspace, that is further up.
fn by_lock(dir: &Path, locks: &[(&str, &'static str)]) -> Option<&'static str> {
    upwards(dir)
        .flat_map(|dir| locks.iter().find(|(lock, _)| dir.join(lock).exists()))
        .map(|lock| lock.1)
        .next()
}

/// The project's own Python, by a path that also works in a worktree.
fn python(dir: &Path) -> String {
    let has_pytest = |name: &String| {
        ["pyvenv.cfg", "bin/pytest"].iter().all(|file| dir.join(name).join(file).exists())
    };
    let venv = files::names_in(dir).unwrap_or_default().into_iter().filter(has_pytest).min();
    let locks = [
        ("uv.lock", "uv"),
        ("poetry.lock", "poetry"),
        ("pdm.lock", "pdm"),
        ("Pipfile.lock", "pipenv"),
    ];
    let in_venv =
        venv.and_then(|name| Some(format!("{}/bin/python", shlex::try_quote(&name).ok()?)));
    in_venv
        .or(by_lock(dir, &locks).map(|runner| format!("{runner} run python")))
        .unwrap_or("python3".into())
}
