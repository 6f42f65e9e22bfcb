//! What a tree declares as its installed dependencies.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::paths;
use super::sections::Format;
use super::tree::Tree;
use crate::error::Result;
use crate::sys::git::Git;

/// A digest of the declared dependencies. Two trees with the same digest can share `node_modules`
/// or a virtual environment. Cargo and Go fetch what a build needs by themselves, so their files
/// don't count.
pub fn dependencies(git: &Git, tree: &str) -> Result<String> {
    let tree = Tree::read(git, tree)?;
    let all = || tree.files.keys().map(|path| path.as_path());
    tree.load(all().filter(|path| !sections(path).is_empty()))?;
    let mut digest = Sha256::new();
    for path in all().filter(|path| declares(path) || !sections(path).is_empty()) {
        let parsed = match Format::of(path) {
            Some(format) => format.parse(&tree.text(path)?),
            None => None,
        };
        let declared = match parsed {
            Some(mut value) => {
                value.sort_all_objects();
                let show = |key: &&str| Some(format!("{key}={}\n", value.pointer(key)?));
                sections(path).iter().filter_map(show).collect()
            }
            None => tree.files[path].object.clone(),
        };
        if !declared.is_empty() {
            digest.update([path.as_os_str().as_bytes(), declared.as_bytes(), b""].join(&0));
        }
    }
    Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Whether the whole file is about dependencies.
fn declares(path: &Path) -> bool {
    const NAMES: [&str; 24] = [
        "package-lock.json",
        "npm-shrinkwrap.json",
        "yarn.lock",
        ".yarnrc.yml",
        "pnpm-lock.yaml",
        "pnpm-workspace.yaml",
        "bun.lock",
        "bun.lockb",
        "deno.lock",
        "uv.lock",
        "poetry.lock",
        "pdm.lock",
        "pylock.toml",
        "Pipfile",
        "Pipfile.lock",
        "setup.py",
        "environment.yml",
        "environment.yaml",
        "pixi.toml",
        "pixi.lock",
        "Gemfile",
        "Gemfile.lock",
        "composer.json",
        "composer.lock",
    ];
    let is_requirements = paths::has_word(paths::name(path), &["requirements", "constraints"])
        || paths::is_in(path, &["requirements"]);
    NAMES.contains(&paths::name(path))
        || is_requirements && matches!(paths::extension(path), "txt" | "in")
        || paths::extension(path) == "patch" && paths::is_in(path, &["patches"])
}

/// The parts of a mixed file that are about dependencies, as JSON pointers.
fn sections(path: &Path) -> &'static [&'static str] {
    match paths::name(path) {
        "package.json" => &[
            "/dependencies",
            "/devDependencies",
            "/optionalDependencies",
            "/peerDependencies",
            "/overrides",
            "/resolutions",
            "/pnpm",
            "/workspaces",
        ],
        "pyproject.toml" => &[
            "/project/dependencies",
            "/project/optional-dependencies",
            "/project/requires-python",
            "/project/scripts",
            "/project/entry-points",
            "/dependency-groups",
            "/tool/uv",
            "/tool/poetry/dependencies",
            "/tool/poetry/dev-dependencies",
            "/tool/poetry/group",
            "/tool/poetry/scripts",
            "/tool/pdm/dev-dependencies",
            "/tool/pixi",
        ],
        "setup.cfg" => &["/options", "/options.extras_require", "/options.entry_points"],
        _ => &[],
    }
}
