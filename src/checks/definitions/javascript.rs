//! Reads the configuration of a JavaScript test runner. The configuration is code, so this matches
//! patterns in its text and does not evaluate it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use fancy_regex::Regex;

use super::paths;
use super::tree::{Tree, joined};
use crate::error::Result;

/// The files that a JavaScript runner's configuration has it load before the tests.
pub fn setup_files(tree: &Tree) -> Result<Vec<PathBuf>> {
    static OPTION: LazyLock<Regex> = LazyLock::new(|| {
        let keys = "setupFiles\\w*|globalSetup|globalTeardown|testEnvironment|testResultsProcessor";
        Regex::new(&format!(r#"(?:{keys})["']?\s*:\s*(\[[^\]]*|.*)"#))
            .expect("the pattern is valid")
    });
    let is_config = |path: &&Path| {
        paths::configures_runner(path)
            || paths::name(path) == "package.json"
            || paths::name(path).starts_with("vite.config.")
    };
    let configs: Vec<_> = tree.under("".as_ref()).filter(is_config).collect();
    tree.load(configs.iter().copied())?;
    let mut files = Vec::new();
    for config in configs {
        for option in OPTION.captures_iter(&*tree.text(config)?).flatten() {
            for name in option[1].split(['"', '\'']).map(|it| it.trim_start_matches("<rootDir>/")) {
                let names = ["", ".js", ".ts"].map(|extension| format!("{name}{extension}"));
                files.extend(names.iter().filter_map(|name| joined(paths::parent(config), name)));
            }
        }
    }
    files.retain(|file| tree.has(file));
    Ok(files)
}

/// The part of Vite's configuration that is for vitest, without its layout.
pub fn test_options(config: &str) -> String {
    let config = config.replace(char::is_whitespace, "").replace(['"', '\''], "");
    let mut options = String::new();
    for rest in config.split("test:").skip(1) {
        let mut depth = 0;
        let is_inside = |&c: &char| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth > 0
        };
        options.extend(rest.chars().take_while(is_inside));
    }
    options
}
