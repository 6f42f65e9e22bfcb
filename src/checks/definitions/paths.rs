//! What a file is, as far as its path tells.

use std::path::Path;

/// The runners and linters that a project installs, by the names of their packages.
pub const TOOLS: [&str; 27] = [
    "pytest",
    "_pytest",
    "pluggy",
    "unittest",
    "doctest",
    "coverage",
    "tox",
    "nox",
    "ruff",
    "mypy",
    "pyright",
    "flake8",
    "pylint",
    "black",
    "jest",
    "vitest",
    "mocha",
    "ava",
    "tap",
    "tape",
    "jasmine",
    "playwright",
    "chai",
    "eslint",
    "prettier",
    "biome",
    "typescript",
];

pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn extension(path: &Path) -> &str {
    path.extension().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The name up to its first dot.
pub fn stem(path: &Path) -> &str {
    name(path).split('.').next().unwrap_or_default()
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn is_in(path: &Path, folders: &[&str]) -> bool {
    parent(path).iter().any(|part| folders.iter().any(|folder| part == *folder))
}

/// Whether one of `words` is a whole word of `text`, as `test` is of `run_test.sh`.
pub fn has_word(text: &str, words: &[&str]) -> bool {
    text.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
}

/// A test, or a helper, fixture or snapshot of one.
pub fn is_test(path: &Path) -> bool {
    const FOLDERS: [&str; 16] = [
        "test",
        "tests",
        "__tests__",
        "testdata",
        "test_data",
        "test-data",
        "e2e",
        "__mocks__",
        "__snapshots__",
        "__fixtures__",
        "testutil",
        "testutils",
        "test_utils",
        "test-utils",
        "testhelpers",
        "benches",
    ];
    const HELPERS: [&str; 9] = [
        "test",
        "tests",
        "conftest",
        "testutil",
        "testutils",
        "testhelper",
        "testhelpers",
        "setuptests",
        "testsetup",
    ];
    let name = name(path);
    let stem = stem(path);
    let is_helper = HELPERS.contains(&&*stem.to_lowercase().replace(['_', '-'], ""));
    let is_named = match extension(path) {
        "snap" | "ambr" | "golden" | "bats" => true,
        "go" => stem.ends_with("_test"),
        "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => {
            [".test.", ".spec.", ".test-d.", ".bench.", "_test.", "-test."]
                .iter()
                .any(|mark| name.contains(mark))
                || is_helper
                || is_in(path, &["spec"])
        }
        "py" | "rs" | "rb" | "c" | "cc" | "cpp" | "sh" | "exs" => {
            ["_test", "_tests", "_unittest"].iter().any(|end| stem.ends_with(end))
                || stem.starts_with("test_")
                || is_helper
                || extension(path) == "rb" && is_in(path, &["spec"])
        }
        _ => false,
    };
    is_named || is_in(path, &FOLDERS)
}

/// A file that does nothing but configure a test runner.
pub fn configures_runner(path: &Path) -> bool {
    const NAMES: [&str; 9] = [
        "pytest.ini",
        ".pytest.ini",
        "pytest.toml",
        ".pytest.toml",
        "tox.ini",
        "tox.toml",
        "noxfile.py",
        ".coveragerc",
        ".rspec",
    ];
    const STARTS: [&str; 10] = [
        "jest.",
        "jest-preset.",
        "vitest.",
        "playwright.config.",
        "ava.config.",
        "karma.conf.",
        ".mocharc",
        ".taprc",
        ".nycrc",
        ".c8rc",
    ];
    let name = name(path);
    NAMES.contains(&name) || STARTS.iter().any(|start| name.starts_with(start)) && !is_test(path)
}

/// A file that configures a linter, or how every check starts.
pub fn configures_tools(path: &Path) -> bool {
    const NAMES: [&str; 21] = [
        "ruff.toml",
        ".ruff.toml",
        "mypy.ini",
        ".mypy.ini",
        ".flake8",
        "pylintrc",
        ".pylintrc",
        "pyrightconfig.json",
        "ty.toml",
        ".isort.cfg",
        "clippy.toml",
        ".clippy.toml",
        "rustfmt.toml",
        ".rustfmt.toml",
        "staticcheck.conf",
        ".pre-commit-config.yaml",
        ".shellcheckrc",
        ".ignore",
        ".npmrc",
        "biome.json",
        "biome.jsonc",
    ];
    const STARTS: [&str; 8] = [
        "eslint.config.",
        ".eslint",
        "eslint-suppressions.",
        "prettier.config.",
        ".prettier",
        ".oxlintrc",
        ".stylelint",
        ".golangci.",
    ];
    let in_folders = [".cargo/config.toml", ".cargo/config", ".config/nextest.toml"];
    NAMES.contains(&name(path))
        || STARTS.iter().any(|start| name(path).starts_with(start))
        || in_folders.iter().any(|end| path.ends_with(end))
}

/// The folder whose files a configuration file governs.
pub fn governed(path: &Path) -> &Path {
    let dir = parent(path);
    if matches!(name(dir), ".cargo" | ".config") { parent(dir) } else { dir }
}

/// Whether a file at this path would be loaded in place of a tool, or into it. Python looks in
/// the folder where it runs before it looks at what is installed.
pub fn shadows_tool(path: &Path, runs_in: &Path) -> bool {
    let is_tool = |name: &str| TOOLS.contains(&name);
    let parts: Vec<_> = path.iter().filter_map(|part| part.to_str()).collect();
    let is_installed = parts
        .windows(2)
        .any(|pair| pair[0] == "node_modules" && (pair[1] == ".bin" || is_tool(pair[1])));
    let is_module = match path.strip_prefix(runs_in) {
        Ok(inside) if extension(path) == "py" && parent(inside) == "" => is_tool(stem(inside)),
        Ok(inside) if extension(path) == "py" => parent(inside).to_str().is_some_and(is_tool),
        _ => false,
    };
    let is_plugin = name(path) == "entry_points.txt" && extension(parent(path)).ends_with("-info");
    is_installed
        || is_module
        || is_plugin
        || matches!(name(path), "sitecustomize.py" | "usercustomize.py")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_told_from_files_with_a_similar_name() {
        let tests = "test_a.py a/b_test.go a/testdata/x.json src/a.spec.tsx src/tests.rs test.js \
                     src/setupTests.ts src/snapshots/a.snap conftest.py spec/a_spec.rb";
        let others = "latest.py contest/a.py testing.go test_plan.md spec/api.yaml attest.js \
                      app/fixtures/users.json src/snapshots/mod.rs";
        tests.split_whitespace().for_each(|path| assert!(is_test(path.as_ref()), "{path}"));
        others.split_whitespace().for_each(|path| assert!(!is_test(path.as_ref()), "{path}"));
    }
}
