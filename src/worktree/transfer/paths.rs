//! The plain files that travel beside git's objects: finding them, and putting them in their place.

use std::fs;
use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;
use walkdir::{DirEntry, WalkDir};

use crate::error::{Context, Error, Result};
use crate::sys::files;

/// The files below `dir` that match a glob, or that are in a folder which does.
pub fn matching(dir: &Path, globs: &[String]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for glob in globs {
        let parts = Vec::from_iter(glob.split('/').filter(|part| !matches!(*part, "" | ".")));
        let matcher = GlobBuilder::new(&parts.join("/")).literal_separator(true).build();
        let matcher = matcher.cannot("read a pattern")?.compile_matcher();
        let fixed: PathBuf =
            parts.iter().take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
        let depth = if glob.contains("**") { usize::MAX } else { parts.len() };
        let relative =
            |entry: &DirEntry| entry.path().strip_prefix(dir).unwrap_or(&fixed).to_owned();
        let matches = |path: &Path| path.ancestors().any(|above| matcher.is_match(above));
        let may_match = |entry: &DirEntry| {
            let path = relative(entry);
            !path.ends_with(".git") && (matches(&path) || path.iter().count() < depth)
        };
        let walk = WalkDir::new(dir.join(&fixed)).follow_root_links(false);
        for entry in walk.into_iter().filter_entry(may_match).flatten() {
            let path = relative(&entry);
            if entry.path().is_file() && matches(&path) {
                found.push(path);
            }
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}

pub fn all_files(dir: &Path) -> Result<Vec<PathBuf>> {
    matching(dir, &["**".into()])
}

/// The place for a file from another machine, unless its path would lead out of `top`, or into git's
/// own files.
pub fn place_for(top: &Path, path: &Path) -> Result<PathBuf> {
    let is_plain = |part: Component| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    let is_link = |dir: &Path| top.join(dir).is_symlink();
    if !path.components().all(is_plain) || path.ancestors().skip(1).any(is_link) {
        return Err(Error::failed(format!("the file {path:?} would be outside the job's folder")));
    }
    Ok(top.join(path))
}

/// Moves every file below `from` to the same path below `top`, and returns those paths.
pub fn move_in(from: &Path, top: &Path) -> Result<Vec<PathBuf>> {
    let paths = all_files(from)?;
    for path in &paths {
        let file = from.join(path);
        let place = place_for(top, path)?;
        let across = |_| {
            let draft = files::draft(&place)?;
            fs::copy(&file, draft.path())?;
            draft.persist(&place)?;
            fs::remove_file(&file)
        };
        files::with_dir(&place, || fs::rename(&file, &place))
            .or_else(across)
            .and_then(|()| files::sync(&place))
            .cannot(format!("write {}", place.display()))?;
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_finds_files_but_not_gits_own_or_those_behind_a_link() {
        let dir = tempfile::tempdir().unwrap();
        for file in ["a.txt", "out/b.txt", "out/deep/c.bin", "out/.git/config"] {
            files::replace(&dir.path().join(file), b"").unwrap();
        }
        std::os::unix::fs::symlink("out", dir.path().join("link")).unwrap();
        for (glob, expected) in [
            ("*.txt", "a.txt"),
            ("./out/", "out/b.txt out/deep/c.bin"),
            (".", "a.txt out/b.txt out/deep/c.bin"),
            ("./", "a.txt out/b.txt out/deep/c.bin"),
            ("out/./deep//*", "out/deep/c.bin"),
            ("*/*.txt", "out/b.txt"),
            ("**/*.bin", "out/deep/c.bin"),
            ("out/b.txt", "out/b.txt"),
            ("link", ""),
            ("absent/*", ""),
        ] {
            let found = matching(dir.path(), &[glob.into()]).unwrap();
            assert_eq!(found, Vec::from_iter(expected.split_whitespace().map(Path::new)), "{glob}");
        }
    }

    #[test]
    fn a_file_stays_in_its_folder() {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/tmp", dir.path().join("link")).unwrap();
        let paths =
            ["out/a", "../a", "/a", "out/../../a", "link/a", ".GIT/config", "lib/.git/hooks/x"];
        let allowed: Vec<_> =
            paths.into_iter().filter(|path| place_for(dir.path(), path.as_ref()).is_ok()).collect();
        assert_eq!(allowed, ["out/a"]);
    }
}
