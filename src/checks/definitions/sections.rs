//! Files that configure both the program and its checks, such as package.json. Only the sections
//! for the checks are put back, so that a new dependency or module stays.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};

use super::paths::{self, TOOLS};

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Toml,
    Ini,
}

impl Format {
    /// Returns `None` if the file is not one of the known mixed files.
    pub fn of(path: &Path) -> Option<Self> {
        match paths::name(path) {
            "package.json" | "turbo.json" => Some(Self::Json),
            name if name.starts_with("tsconfig") && name.ends_with(".json") => Some(Self::Json),
            "pyproject.toml" | "Cargo.toml" => Some(Self::Toml),
            "setup.cfg" => Some(Self::Ini),
            _ => None,
        }
    }

    pub fn parse(self, text: &str) -> Option<Value> {
        let value: Value = match self {
            _ if text.trim().is_empty() => Map::new().into(),
            Self::Json => jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?,
            Self::Toml => toml_edit::de::from_str(text).ok()?,
            Self::Ini => ini_sections(text),
        };
        value.is_object().then_some(value)
    }

    pub fn print(self, value: &Value) -> Option<String> {
        match self {
            Self::Json => Some(format!("{value:#}\n")),
            Self::Toml => toml_edit::ser::to_string_pretty(value).ok(),
            Self::Ini => Some(value.as_object()?.values().filter_map(Value::as_str).collect()),
        }
    }
}

/// The text of each section, by its name.
fn ini_sections(text: &str) -> Value {
    let mut sections = Map::new();
    let mut name = "";
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if let Some(heading) = line.strip_prefix('[') {
            name = heading.split(']').next().unwrap_or_default();
        }
        if let Value::String(section) = sections.entry(name).or_insert("".into()) {
            *section += &format!("{line}\n");
        }
    }
    sections.into()
}

/// The keys that configure a test runner, and those for linters. A space leads one level down, and
/// `*` ends a pattern.
fn keys(name: &str) -> (&'static [&'static str], &'static [&'static str]) {
    match name {
        "package.json" => (
            &["jest", "mocha", "ava", "tap", "c8", "nyc"],
            &["eslintConfig", "eslintIgnore", "prettier", "xo", "standard"],
        ),
        "turbo.json" => (&["tasks test*", "pipeline test*"], &[]),
        "pyproject.toml" => (
            &[
                "tool pytest",
                "tool coverage",
                "tool tox",
                "tool poe",
                "tool taskipy",
                "tool pdm scripts",
                "tool hatch envs * scripts",
                "project entry-points pytest11",
            ],
            &[
                "tool ruff",
                "tool mypy",
                "tool pyright",
                "tool basedpyright",
                "tool ty",
                "tool black",
                "tool isort",
                "tool pylint",
                "tool flake8",
            ],
        ),
        "setup.cfg" => (
            &["tool:pytest", "coverage:*", "tox:*", "testenv*"],
            &["flake8", "mypy*", "isort", "pycodestyle", "pylint*"],
        ),
        // Any Rust file may hold tests, so these always count.
        "Cargo.toml" => (
            &[],
            &[
                "lints",
                "workspace lints",
                "package autotests",
                "package autobenches",
                "lib test",
                "lib doctest",
                "lib harness",
                "bin * test",
                "bin * harness",
                "profile test",
                "profile dev debug-assertions",
                "profile dev overflow-checks",
                "workspace default-members",
            ],
        ),
        _ => (
            &[],
            &[
                "exclude",
                "compilerOptions strict*",
                "compilerOptions noCheck",
                "compilerOptions noImplicit*",
                "compilerOptions noUn*",
                "compilerOptions checkJs",
                "compilerOptions skipLibCheck",
                "compilerOptions exactOptional*",
                "compilerOptions useUnknown*",
                "compilerOptions noFallthrough*",
            ],
        ),
    }
}

/// What is known of the project around the file.
pub struct Around<'a> {
    pub had_tests: bool,
    /// The scripts of a package.json that the checks run.
    pub scripts: Option<&'a BTreeSet<String>>,
    /// Whether the work has something at this path, which is relative to the file.
    pub exists: &'a dyn Fn(&str) -> bool,
}

pub fn put_back(path: &Path, start: &Value, work: &Value, around: &Around) -> Value {
    let name = paths::name(path);
    let (runners, linters) = keys(name);
    let mut value = work.clone();
    for key in linters.iter().chain(if around.had_tests { runners } else { &[] }) {
        restore(&mut value, start, &key.split(' ').collect::<Vec<_>>());
    }
    for script in around.scripts.into_iter().flatten() {
        restore(&mut value, start, &["scripts", script]);
    }
    for section in ["dependencies", "devDependencies"] {
        for tool in TOOLS {
            // A version has no colon. `file:`, `link:` and `npm:` put other code under the name.
            if work[section][tool].as_str().is_some_and(|source| source.contains([':', '/'])) {
                restore(&mut value, start, &[section, tool]);
            }
        }
    }
    // Entries may be added to these lists, but may be removed only if their files are gone.
    let lists: &[_] = match name {
        "Cargo.toml" => &["/workspace/members"],
        "package.json" => &["/workspaces"],
        _ => &["/include", "/files"],
    };
    for list in lists {
        if let (Some(Value::Array(old)), Some(Value::Array(new))) =
            (start.pointer(list), value.pointer_mut(list))
        {
            let exists = |item: &str| (around.exists)(item.split('*').next().unwrap_or_default());
            let lost = old.iter().filter(|it| !new.contains(it) && it.as_str().is_some_and(exists));
            new.extend(lost.cloned().collect::<Vec<_>>());
        }
    }
    value
}

/// Resets the value at `keys` to what it is in `start`.
pub fn restore(value: &mut Value, start: &Value, keys: &[&str]) {
    let Some((pattern, deeper)) = keys.split_first() else { return };
    if let Value::Array(items) = value {
        for item in items {
            let mut old = start.as_array().into_iter().flatten();
            if let Some(old) = old.find(|old| old["name"] == item["name"]) {
                restore(item, old, deeper);
            }
        }
        return;
    }
    let Value::Object(map) = value else { return };
    let is_match = |key: &&String| match pattern.strip_suffix('*') {
        Some(prefix) => key.starts_with(prefix),
        None => key == pattern,
    };
    let old_keys = start.as_object().into_iter().flat_map(Map::keys);
    let matches: BTreeSet<_> = map.keys().chain(old_keys).filter(is_match).cloned().collect();
    for key in matches {
        match (start.get(&key), map.get_mut(&key)) {
            (Some(old), _) if deeper.is_empty() => drop(map.insert(key, old.clone())),
            (None, _) if deeper.is_empty() => drop(map.shift_remove(&key)),
            (_, Some(inner)) => restore(inner, &start[&key], deeper),
            (_, None) => {
                let mut inner = Value::Object(Map::new());
                restore(&mut inner, &start[&key], deeper);
                if inner != Value::Object(Map::new()) {
                    map.insert(key, inner);
                }
            }
        }
    }
}
