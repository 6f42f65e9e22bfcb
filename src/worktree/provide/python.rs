//! Python's installs name the checkout by its path, so a worktree would test the wrong code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use fancy_regex::Regex;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::moves::Moves;
use crate::sys::{self, blocking, files};
use crate::text::listed;

const MARKERS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"];

/// At the top, or one folder down, as in `backend/`.
pub fn is_project(checkout: &Path) -> bool {
    let mut dirs = children(checkout).chain([checkout.to_owned()]);
    dirs.any(|dir| MARKERS.iter().any(|marker| dir.join(marker).exists()))
}

/// A virtual environment that ignores itself is listed by what is in it.
pub fn venvs_among(checkout: &Path, loose: &[PathBuf]) -> Vec<PathBuf> {
    let folder = |path: &PathBuf| match path.ends_with("pyvenv.cfg") {
        true => path.parent().map(Path::to_owned),
        false => Some(path.components().collect()),
    };
    let is_venv =
        |dir: &PathBuf| *dir != Path::new("") && checkout.join(dir).join("pyvenv.cfg").is_file();
    // These tools make their own.
    let is_persons = |dir: &PathBuf| !dir.starts_with(".tox") && !dir.starts_with(".nox");
    loose.iter().filter_map(folder).filter(is_venv).filter(is_persons).collect()
}

/// What an editable install leaves among the sources, and imports from there.
pub fn build_products(loose: &[PathBuf], ignored: &[PathBuf]) -> BTreeSet<PathBuf> {
    let is_product =
        |path: &&Path| path.extension().is_some_and(|it| it == "egg-info" || it == "so");
    let products = loose.iter().filter_map(|path| path.ancestors().find(is_product));
    // Generated Python files, such as one with a version number.
    let generated = ignored.iter().filter(|path| path.extension().is_some_and(|it| it == "py"));
    products
        .chain(generated.map(PathBuf::as_path))
        .map(|path| path.components().collect())
        .collect()
}

/// The project's virtual environment if that is not in the checkout, and its place in `top`.
pub fn outside_venv(
    checkout: &Path,
    inside: &[(PathBuf, PathBuf)],
    top: &Path,
) -> Option<(PathBuf, PathBuf)> {
    let of_poetry = || {
        let is_poetrys = inside.is_empty() && checkout.join("poetry.lock").exists();
        is_poetrys.then(|| ask(checkout, "poetry", &["env", "info", "--path"]))?
    };
    let venv =
        Path::new(sys::env("VIRTUAL_ENV").or_else(of_poetry)?.trim_end()).canonicalize().ok()?;
    let is_new =
        venv.join("pyvenv.cfg").is_file() && inside.iter().all(|(known, _)| *known != venv);
    let is_taken = inside.iter().any(|(_, place)| *place == top.join(".venv"));
    let place = top.join(if is_taken { ".venv-active" } else { ".venv" });
    (is_new && is_project(checkout)).then_some((venv, place))
}

/// The folders of installed packages: those of the venvs, and those of the Python on `PATH`.
pub fn sites<'a>(checkout: &Path, venvs: impl Iterator<Item = &'a PathBuf>) -> BTreeSet<PathBuf> {
    let versions = venvs.flat_map(|venv| children(&venv.join("lib")));
    let mut sites: BTreeSet<_> = versions.map(|version| version.join("site-packages")).collect();
    if is_project(checkout) {
        let script =
            "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')";
        // Isolated, so that it imports none of the project's files.
        let answer = ask(checkout, "python3", &["-I", "-c", script]).unwrap_or_default();
        sites.extend(answer.lines().map(PathBuf::from));
    }
    sites
}

/// The worktree's folders for `PYTHONPATH`, which reaches even an interpreter that has no mirror,
/// and warnings about the code that is still not the worktree's.
pub fn imports(
    sites: &BTreeSet<PathBuf>,
    moves: &Moves,
    checkout: &Path,
    provided: &[PathBuf],
) -> (Vec<PathBuf>, Vec<String>) {
    let mut dirs = BTreeSet::new();
    let mut caveats = Vec::new();
    for site in sites {
        let is_source = |dir: &PathBuf| dir.starts_with(checkout) && !moves.is_mirrored(dir);
        let roots: Vec<_> =
            children(site).flat_map(|file| import_roots(&file)).filter(is_source).collect();
        for (dir, is_editable) in children(site).filter_map(|package| installed_from(&package)) {
            let how = match is_editable {
                _ if !is_source(&dir) || !dir.is_dir() => continue,
                true if roots.iter().any(|root| root.starts_with(&dir)) => continue,
                true => "through a hook that pi-bg cannot redirect",
                false => "as a copy, and not with `pip install -e`",
            };
            let dir = dir.display();
            let site = site.display();
            caveats.push(format!(
                "{dir} is installed in {site} {how}, so an import may not get the worktree's code"
            ));
        }
        for own in roots.iter().filter_map(|root| moves.of(root)) {
            if own.exists() {
                dirs.insert(own);
            } else {
                caveats.push(format!(
                    "an editable install needs {}, which git does not carry",
                    own.display()
                ));
            }
        }
    }
    let compiled = provided.iter().filter(|path| path.extension().is_some_and(|it| it == "so"));
    if let compiled @ [_, ..] = &compiled.map(|path| path.display()).collect::<Vec<_>>()[..] {
        caveats.push(format!(
            "these are the checkout's builds until the job builds them again: {}",
            listed(compiled)
        ));
    }
    (dirs.into_iter().collect(), caveats)
}

/// The folders that a file among the packages makes importable.
fn import_roots(file: &Path) -> Vec<PathBuf> {
    // An import hook pairs each top-level name with its path.
    static MAPPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"['"](\w+)['"]\s*[:,]\s*['"](/[^'"]*)/\1(?:/__init__)?(?:\.py)?['"]"#)
            .expect("the pattern is valid")
    });
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let text = || fs::read_to_string(file).unwrap_or_default();
    if name.ends_with(".pth") {
        text().lines().filter(|line| line.starts_with('/')).map(PathBuf::from).collect()
    } else if name.starts_with('_') && name.ends_with(".py") {
        MAPPED
            .captures_iter(&text())
            .flatten()
            .filter_map(|found| Some(found.get(2)?.as_str().into()))
            .collect()
    } else {
        Vec::new()
    }
}

/// The folder that a package was installed from, and whether as editable (PEP 610).
fn installed_from(package: &Path) -> Option<(PathBuf, bool)> {
    let origin: Value = files::read_json(&package.join("direct_url.json")).ok()?;
    let path = percent_decode_str(origin["url"].as_str()?.strip_prefix("file://")?);
    Some((path.decode_utf8().ok()?.as_ref().into(), origin["dir_info"]["editable"] == true))
}

fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn ask(dir: &Path, program: &str, args: &[&str]) -> Option<String> {
    let output =
        blocking::output(Command::new(program).args(args).current_dir(dir).stdin(Stdio::null()))
            .ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
