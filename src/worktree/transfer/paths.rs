//! The plain files that travel beside git's objects: finding them, and putting them in their place.

use std::fs;
use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;

use crate::error::{Context, Error, Result};
use crate::sys::files;

/// The files below `dir` that match a glob, or that are in a folder which does.
pub fn matching(dir: &Path, globs: &[String]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for glob in globs.iter().map(|glob| glob.trim_start_matches("./").trim_end_matches('/')) {
        let matcher = GlobBuilder::new(glob).literal_separator(true).build();
        let matcher = matcher.cannot("read a pattern")?.compile_matcher();
        let fixed: PathBuf =
            glob.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
        let depth = if glob.contains("**") { usize::MAX } else { glob.split('/').count() };
        let mut paths = vec![fixed];
        while let Some(path) = paths.pop() {
            let place = dir.join(&path);
            let matches = path.ancestors().any(|above| matcher.is_match(above));
            if path.ends_with(".git") {
                continue;
            }
            if place.is_file() {
                found.extend(matches.then_some(path));
            } else if !place.is_symlink() && (matches || path.iter().count() < depth) {
                let entries = place.read_dir().into_iter().flatten().flatten();
                paths.extend(entries.map(|entry| path.join(entry.file_name())));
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
