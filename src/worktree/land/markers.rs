//! Finds the conflict markers that the work has added. Markers that a file had before, as a test's
//! fixture may, do not count.

use std::ffi::OsString;
use std::path::Path;

use super::Setback;
use crate::error::Result;
use crate::job::Worktree;
use crate::sys::git::Git;
use crate::worktree::{Work, exists};

const USUAL_SIZE: usize = 7;

pub fn check(worktree: &Worktree, work: &Work) -> Result<(), Setback> {
    let git = Git::at(if exists(worktree) { &worktree.path } else { &worktree.checkout });
    let search = ["diff-tree", "-r", "-z", "--name-status", "--find-renames", "--diff-filter=d"];
    let suspects = git.call(search).args(["-G^(<{7,}|>{7,}) ", &worktree.base, &work.tree]);
    let mut fields = suspects.paths()?.into_iter();
    let mut marked = Vec::new();
    while let (Some(status), Some(old)) = (fields.next(), fields.next()) {
        let is_renamed = status.to_string_lossy().starts_with('R');
        let new = if is_renamed { fields.next().unwrap_or_default() } else { old.clone() };
        let size = marker_size(&git, &new)?;
        let count_in = |tree: &str, path: &Path| {
            let mut object = OsString::from(format!("{tree}:"));
            object.push(path);
            let text = git.call(["cat-file", "blob"]).args([object]).bytes();
            count(&text.unwrap_or_default(), size)
        };
        if count_in(&work.tree, &new) > count_in(&worktree.base, &old) {
            marked.push(new.display().to_string());
        }
    }
    if marked.is_empty() { Ok(()) } else { Err(Setback::Markers(marked)) }
}

fn marker_size(git: &Git, path: &Path) -> Result<usize> {
    let said = git.call(["check-attr", "conflict-marker-size", "--"]).args([path]).text()?;
    Ok(said.rsplit(' ').next().and_then(|size| size.parse().ok()).unwrap_or(USUAL_SIZE))
}

/// A line of `=` alone does not count, since it also underlines headings. git makes the markers
/// one longer where a file was renamed too.
fn count(text: &[u8], size: usize) -> usize {
    let is_marker = |line: &&[u8]| {
        let length = line.iter().take_while(|byte| **byte == line[0]).count();
        (size..=size + 1).contains(&length)
            && b"<>".contains(&line[0])
            && line.get(length) == Some(&b' ')
    };
    text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).filter(is_marker).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_that_git_writes_are_markers() {
        assert_eq!(count(b"<<<<<<< a\r\nx\n=======\ny\n>>>>>>> b\n", 7), 2);
        assert_eq!(count(b"Heading\n=======\n\n>>> 1 + 1\n <<<<<<< a\n<<<<<<<\n", 7), 0);
        assert_eq!(count(b"<<<<<<< a\n<<<<<<<<<<<< b\n", 12), 1);
    }
}
